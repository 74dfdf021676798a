"""What to do about a model= that is neither a file nor a name that we download: export it, or spell it otherwise."""

import re
from difflib import get_close_matches
from itertools import product

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats import other_models
from yolo2dpu.network.formats.named_models import NAMED_MODELS
from yolo2dpu.network.formats.other_models import OtherModel

_WITH_TASKS = "", "-pose", "-seg", "-obb"
# Each of Ultralytics' families that can be read, with its scales and the endings of its names.
_ULTRALYTICS_FAMILIES = (
    ("yolov8", "nsmlx", _WITH_TASKS),
    ("yolo11", "nsmlx", _WITH_TASKS),
    ("yolo26", "nsmlx", _WITH_TASKS),
    ("yolov10", "nsmblx", ("",)),
    ("yolov5", "nsmlx", ("u",)),
)
_ULTRALYTICS_NAMES = [
    f"{family}{scale}{ending}"
    for family, scales, endings in _ULTRALYTICS_FAMILIES
    for scale, ending in product(scales, endings)
]
# For each well-known name, what to run. Each command downloads the checkpoint itself, and writes NAME.onnx.
_EXPORTS = {
    **{
        name: f"With Ultralytics installed (AGPL-3.0), run\n  yolo export model={name}.pt format=onnx imgsz=416"
        for name in _ULTRALYTICS_NAMES
    },
    **{
        name: f"In a clone of ultralytics/yolov5 (AGPL-3.0), run\n"
        f"  python export.py --weights {name}.pt --include onnx --imgsz 416"
        for name in ("yolov5m", "yolov5l", "yolov5x")
    },
}
# Well-known names that no export would help, as patterns.
_NOT_READ = (
    (r"yolo.*-cls", other_models.CLASSIFIER),
    (r"yolo.*-sem", other_models.SEMANTIC),
    (r"yolo.*-depth", other_models.DEPTH),
    (r"yolov?12.*", other_models.YOLO12),
    (r"rt-?detr.*|rf-?detr.*", other_models.TRANSFORMER),
    (r"yolo.*-world.*", other_models.OPEN_VOCABULARY),
)
_SUFFIXES = ".onnx", ".pt", ".weights"
_LEAST_SIMILARITY = 0.7


def is_well_known_file(name: str) -> bool:
    """Whether a file's name, such as yolo11n.pt, is that of a model that can be downloaded or exported."""
    stem = _stem(name)
    return stem != name and (stem in NAMED_MODELS or stem in _EXPORTS)


def advice_for(model: str) -> UserError:
    """The error for a model= that names no file and no model that we download, with the nearest thing that works."""
    name = _stem(model)
    if name in NAMED_MODELS:
        return UserError(f"model={model} is no file. To download that model, give model={name}.")
    if name in _EXPORTS:
        return UserError(f"model={model} is no file, and has no download that can be verified. {_how_to_get(name)}")
    if other := other_model_named(name):
        return refusal(f"model={model}", other)
    meant = _nearest_name(name)
    hint = f"Did you mean {meant}? {_how_to_get(meant)}" if meant else "Check it."
    return UserError(f"model={model} is no file, and not one of {', '.join(NAMED_MODELS)}. {hint}")


def other_model_named(name: str) -> OtherModel | None:
    """The kind of model that cannot be read which a name such as yolo12n-seg stands for, if any."""
    name = name.lower()
    other = next((other for pattern, other in _NOT_READ if re.fullmatch(pattern, name)), None)
    task = next((task for task, ending in other_models.NAME_ENDINGS.items() if name.endswith(ending)), None)
    return other.for_task(task) if other else None


def refusal(subject: str, other: OtherModel) -> UserError:
    """The error that says what `subject` is, which model is nearest to it, and how to get that."""
    nearest = other.nearest
    return UserError(f"{subject} is {other.what}. The nearest that works is {nearest}. {_how_to_get(nearest)}")


def _stem(model: str) -> str:
    """A model's name without the extension of its published file, if it has that."""
    return next((model.removesuffix(suffix) for suffix in _SUFFIXES if model.endswith(suffix)), model)


def _how_to_get(name: str) -> str:
    """The sentence that says how to use a well-known model."""
    if name in NAMED_MODELS:
        return f"model={name} downloads it."
    return f"{_EXPORTS[name]}\nand then give model={name}.onnx."


def _nearest_name(misspelt: str) -> str | None:
    """The well-known name that is most like `misspelt`, if any is much like it."""
    names = {_plain(name): name for name in (*_EXPORTS, *NAMED_MODELS)}
    wanted = _plain(misspelt)
    # A family's name alone, such as yolo11, stands for its smallest model.
    for candidate in wanted, f"{wanted}n", f"{wanted}nano":
        if candidate in names:
            return names[candidate]
    nearest = get_close_matches(wanted, names, n=1, cutoff=_LEAST_SIMILARITY)
    return names[nearest[0]] if nearest else None


def _plain(name: str) -> str:
    """A name without what people spell in several ways: capitals, separators, and the v before its version."""
    return re.sub(r"[-_ ]|v(?=\d)", "", name.lower())
