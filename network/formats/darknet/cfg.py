"""The text of a Darknet cfg: sections, keys and line numbers, with everything unknown refused."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes
from yolo2dpu.common.spelling import setting
from yolo2dpu.network.formats.obstacles import Obstacle, refuse_obstacles

_MOST_BYTES = 1 << 20  # YOLOv3's has 8 kB
_LARGEST_INTEGER = 1 << 20

_ALIASES = {"network": "net", "conv": "convolutional", "max": "maxpool"}

# Keys that the reader acts on. All other keys of [net] and [dropout] concern training.
_READ = {
    "net": "width height channels letter_box",
    "convolutional": "filters size stride pad padding groups batch_normalize cbn activation",
    "shortcut": "from activation",
    "route": "layers groups group_id",
    "upsample": "stride",
    "maxpool": "size stride padding",
    "dropout": "",
    "yolo": "mask anchors classes num scale_x_y new_coords",
}
# Keys of Darknet's forks that change inference, with the value at which they do not.
_NEUTRAL = {
    "convolutional": {"dilation": "1", "xnor": "0", "binary": "0", "bin_output": "0", "flipped": "0"}
    | {"antialiasing": "0", "coordconv": "0", "sway": "0", "rotate": "0", "stretch": "0"},
    "shortcut": {"alpha": "1", "beta": "1", "weights_type": "none"},
    "route": {},
    "upsample": {"scale": "1"},
    "maxpool": {"maxpool_depth": "0", "antialiasing": "0"},
    "yolo": {},
}
# Keys that concern only training, in any layer and in [yolo].
_TRAINING = "stopbackward onlyforward dont_update burnin_update train_only_bn learning_rate smooth cbn"
_YOLO_TRAINING = (
    "jitter random resize max max_delta ignore_thresh truth_thresh iou_thresh iou_thresh_kind iou_loss "
    "iou_normalizer cls_normalizer obj_normalizer delta_normalizer uc_normalizer focal_loss label_smooth_eps "
    "counters_per_class objectness_smooth show_details nms_kind beta_nms"
)
_ACTIVATIONS = "leaky", "relu", "relu6", "linear", "swish", "mish"
DEFAULT_ACTIVATION = {"convolutional": "logistic", "shortcut": "linear"}
# Keys that only AlexeyAB's Darknet knows. It stretches pictures by default, where the original letterboxes them.
_FORK_ONLY = (
    "scale_x_y iou_loss iou_normalizer iou_thresh iou_thresh_kind cls_normalizer obj_normalizer delta_normalizer "
    "uc_normalizer nms_kind beta_nms max_delta focal_loss label_smooth_eps counters_per_class objectness_smooth "
    "new_coords resize mosaic mosaic_bound mixup cutmix blur gaussian_noise ema_alpha cbn group_id weights_type"
)


@dataclass
class Section:
    """One [section] of a cfg. `entries` has the line number and the text of each key's value."""

    kind: str
    source: str
    line: int
    entries: dict[str, tuple[int, str]] = field(default_factory=dict)

    def add(self, key: str, value: str, line: int) -> None:
        """Record a key's value. The first one stands, and a different second one is refused if the key is read."""
        first_line, first_value = self.entries.setdefault(key, (line, value))
        if first_value != value and key in _READ.get(self.kind, "").split():
            raise UserError(f"{self.source}, line {line}: {key}= differs from line {first_line}. Keep one of them.")

    def obstacle(self, key: str, problem: str) -> Obstacle:
        """A problem as an obstacle at the line of `key`, or at the section's own line if it lacks that key."""
        line = self.entries[key][0] if key in self.entries else self.line
        return Obstacle(f"line {line}", f": [{self.kind}] {problem}")

    def error(self, key: str, problem: str) -> UserError:
        """A problem as an error that names the cfg, the line of `key` and the section."""
        obstacle = self.obstacle(key, problem)
        return UserError(f"{self.source}, {obstacle.place}{obstacle.problem}")

    def text(self, key: str, default: str) -> str:
        """A key's value as it is written, or `default` if the section lacks the key."""
        return self.entries[key][1] if key in self.entries else default

    def numbers(self, key: str, default: str = "") -> list[float]:
        """A key's list of finite numbers. With no `default`, the key is required."""
        text = self.text(key, default)
        if not text:
            raise self.error(key, f"needs a value for {key}=. Add it.")
        try:
            values = [float(part) for part in text.rstrip(", ").split(",")]
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise self.error(key, f"{key}={text} is not a number or a list of numbers. Correct it.")
        return values

    def integers(self, key: str, default: str = "") -> list[int]:
        """A key's list of whole numbers. With no `default`, the key is required."""
        values = self.numbers(key, default)
        if not all(value.is_integer() for value in values):
            raise self.error(key, f"{key}= takes whole numbers. Correct it.")
        return [int(value) for value in values]

    def integer(self, key: str, default: int | None, lowest: int = 1, highest: int = _LARGEST_INTEGER) -> int:
        """A key's one whole number, from `lowest` to `highest`. With a `default` of None, the key is required."""
        values = self.integers(key, "" if default is None else str(default))
        if len(values) != 1 or not lowest <= values[0] <= highest:
            raise self.error(key, f"{key}= must be one number from {lowest} to {highest:,}. Correct it.")
        return values[0]

    def flag(self, key: str, highest: int = _LARGEST_INTEGER) -> bool:
        """Whether a key is present and not 0."""
        return self.integer(key, 0, lowest=0, highest=highest) != 0


def read_cfg(path: Path) -> list[Section]:
    """Read a cfg file's sections. Its comments may be in any code page, since Darknet never decodes them."""
    with path.open(encoding=json.detect_encoding(first_bytes(path)), errors="replace") as file:
        limits.enforce(path.stat().st_size, _MOST_BYTES, f"{path}, size in bytes", "Is it a Darknet cfg?")
        return parse_cfg(enumerate(file, 1), str(path))


def parse_cfg(lines: Iterable[tuple[int, str]], source: str) -> list[Section]:
    """Parse numbered lines into sections, of which the first is [net]. Unsupported ones are refused all at once."""
    sections: list[Section] = []
    for number, line in lines:
        text = line.split("#")[0].split(";")[0].replace("\ufeff", "").replace("\x1a", "").strip()
        if "\ufffd" in text or "\0" in text:
            raise UserError(f"{source}, line {number}: this is not UTF-8 or UTF-16 text. Save the cfg as UTF-8.")
        if not text:
            continue
        if text.startswith("[") and text.endswith("]"):
            kind = text[1:-1].strip()
            sections.append(Section(_ALIASES.get(kind, kind), source, number))
            limits.enforce(len(sections) - 1, limits.LAYERS, f"{source}, layers", "Is it the right file?")
        elif "=" in text and sections:
            key, value = text.split("=", 1)
            sections[-1].add(key.strip(), value.strip(), number)
        else:
            raise UserError(
                f"{source}, line {number}: {text[:40]!r} is neither a [section] nor a key=value inside one. "
                f"Is this a Darknet cfg? A file of anchors goes to {setting('anchors')}."
            )
    if not sections or sections[0].kind != "net":
        raise UserError(f"{source} does not start with a [net] section. Is this a Darknet cfg?")
    refuse_obstacles(_obstacles(sections[1:]), source)
    return sections


def trained_resize(sections: list[Section]) -> str | None:
    """How the Darknet that the cfg was written for resizes pictures, or None if the cfg does not tell."""
    if "letter_box" in sections[0].entries:
        return "letterbox" if sections[0].flag("letter_box") else "stretch"
    is_for_fork = any(section.entries.keys() & _FORK_ONLY.split() for section in sections)
    return "stretch" if is_for_fork else None


def _obstacles(sections: list[Section]) -> Iterator[Obstacle]:
    """Yield every unsupported layer, value and key of the sections after [net]."""
    supported = [kind for kind in _READ if kind != "net"]
    if refused := [section for section in sections if section.kind not in supported]:
        others = {section.kind: section.line for section in reversed(refused) if section.kind != refused[0].kind}
        also = "".join(f", nor is [{kind}] on line {line}" for kind, line in others.items())
        yield refused[0].obstacle("", f"is not a supported layer{also}. Use a model made of {', '.join(supported)}.")
    for section, following in zip(sections, [*sections[1:], None], strict=False):
        if section.kind in _NEUTRAL:
            yield from _unsupported_values(section, following)
            yield from _unsupported_keys(section)


def _unsupported_values(section: Section, following: Section | None) -> Iterator[Obstacle]:
    """Yield a section's obstacles among the keys that are read: activations, shortcuts and a pool's padding."""
    if section.kind in DEFAULT_ACTIVATION:
        activation = section.text("activation", DEFAULT_ACTIVATION[section.kind])
        if following and following.kind == "yolo" and following.flag("new_coords", highest=1):
            if activation != "logistic":  # which the decoder applies
                yield section.obstacle("activation", "needs activation=logistic before new_coords=1. Correct it.")
        elif activation not in _ACTIVATIONS:
            fix = f"Train with one of {', '.join(_ACTIVATIONS)}."
            yield section.obstacle("activation", f"activation={activation} is not supported by the DPU. {fix}")
    if section.kind == "shortcut" and len(section.integers("from")) != 1:
        yield section.obstacle("from", "with several layers is not supported. Use one shortcut each.")
    if section.kind == "maxpool":
        usual = section.integer("size", section.integer("stride", 1)) - 1
        if section.integer("padding", usual, lowest=0) != usual:
            yield section.obstacle("padding", "padding= is only supported at its default, size - 1. Remove it.")


def _unsupported_keys(section: Section) -> Iterator[Obstacle]:
    """Yield an obstacle for each key that is unknown, or is a fork's and has a value that changes inference."""
    known = _READ[section.kind].split() + _TRAINING.split()
    if section.kind == "yolo":
        known += _YOLO_TRAINING.split()
    neutral = _NEUTRAL[section.kind]
    for key, (_, value) in section.entries.items():
        if key in neutral and value.removesuffix(".0") != neutral[key]:
            yield section.obstacle(key, f"{key}={value} is not supported. Train the model without it.")
        if key not in known and key not in neutral:
            nearest = get_close_matches(key, known, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else "Remove it if it only concerns training."
            yield section.obstacle(key, f"has the unknown key {key}, which may change inference. {hint}")


def section_text(kind: str, **keys: object) -> str:
    """One section as the text of a cfg, with a blank line after it."""
    return f"[{kind}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items()) + "\n"
