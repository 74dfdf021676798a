"""The settings: yolo2dpu.toml in the working folder, then name=value, as one frozen and validated object."""

import json
import math
import re
import shlex
import tomllib
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from yolo2dpu.board.addresses import HIDDEN, argument_without_secrets, is_address
from yolo2dpu.board.analytics.regions import require_distinct_names
from yolo2dpu.board.model.tiling import MAX_TILES
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import FORMAT_VERSION, read_text
from yolo2dpu.network.formats.named_models import DARKNET_NAMES, NAMED_MODELS
from yolo2dpu.pipeline.regions import parse_lines, parse_zones, regions_text

SETTINGS_FILE = Path("yolo2dpu.toml")
# How to reach the board, and what it runs.
BOARD_SETTINGS = "host", "ssh", "remote", "boot"
# Those that say where and how a run works, and not what it builds.
NOT_ABOUT_RESULTS = "out", *BOARD_SETTINGS, "scheduler", "force"
# What a video or a camera is tracked and counted by. Not webhook=, which `as_text` masks in stamps.
COUNTING_SETTINGS = "track", "lines", "zones", "trigger", "snapshots"
# Those that may name the user's files or folders.
PATH_SETTINGS = (
    *("model", "weights", "cfg", "names", "anchors", "data", "calib", "val", "labels"),
    *("detections", "images", "bench", "dcf", "elf", "bitstream", "dnnc", "app", "models"),
)
USUAL_START = "yolox-nano"  # what data= trains from, without model=
# The same in earlier releases, and still with the settings that only a Darknet model takes.
DARKNET_START = "yolov3-tiny"
# What the model was fed in training.
PIXEL_SETTINGS = "channel_order", "input_range", "mean", "std"
NO_TILES = 1, 1  # what tiles=no means: the whole picture is the only tile


def _parse_size(value: Any) -> Any:
    """Parse 416 or 416x320 into a width and a height. A list or a tuple is left for pydantic to check."""
    if isinstance(value, tuple | list):
        return value
    match = re.fullmatch(r"([1-9]\d{0,8})(?:\s*[xX×]\s*([1-9]\d{0,8}))?", str(value).strip())  # noqa: RUF001
    if not match:
        raise ValueError("should be one number, or WIDTHxHEIGHT as in 416x320")
    return int(match[1]), int(match[2] or match[1])


def _parse_tiles(value: Any) -> Any:
    """Parse 3x2 into columns and rows. `no` is one tile. A list or a tuple is left for pydantic to check."""
    if str(_yes_or_no(value)).strip().lower() in ("no", "false", "off"):
        return NO_TILES
    try:
        return _parse_size(value)
    except ValueError:
        raise ValueError("should be COLUMNSxROWS as in 3x2, or no") from None


def _few_tiles(grid: tuple[int, int]) -> tuple[int, int]:
    """Refuse more tiles than a model may have."""
    if math.prod(grid) > MAX_TILES:
        raise ValueError(f"should be at most {MAX_TILES} tiles in all")
    return grid


def _split_commas(value: Any) -> Any:
    """Split a single value at its commas into a list. Anything else is left for pydantic to check."""
    if isinstance(value, str | int | float):
        return [part.strip() for part in str(value).split(",") if part.strip()]
    return value


def _join_lists(value: Any) -> Any:
    """Write a settings file's list as the command line does: with commas, and with slashes between inner lists."""
    if not isinstance(value, list | tuple):
        return value
    is_nested = any(isinstance(item, list | tuple) for item in value)
    separator = "/" if is_nested else ","
    return separator.join(str(_join_lists(item)) for item in value)


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """The values without repeats, in their order."""
    return tuple(dict.fromkeys(values))


def _yes_or_no(value: Any) -> Any:
    """Spell a truth value as yes or no. Any other value is returned as it is."""
    if not isinstance(value, bool):
        return value
    return "yes" if value else "no"


def _expand_home(value: Any) -> Any:
    """Expand a leading ~/ in text. No shell does so in a settings file, and some do not after an equals sign."""
    return str(Path(value).expanduser()) if isinstance(value, str) and value.startswith("~/") else value


def _path_as_text(value: Any) -> Any:
    """Turn a `Path` into text, and expand a leading ~/."""
    return _expand_home(str(value) if isinstance(value, Path) else value)


class SecretAddress(str):
    """A webhook's address, of which only the scheme and the host may be shown. A path can be as good as a password."""

    @property
    def origin(self) -> str:
        """The part that may be shown."""
        from yolo2dpu.board.events.webhook import check_address

        return check_address(self).origin


def _checked_webhook(address: str) -> SecretAddress:
    """Refuse an address that events cannot be posted to."""
    from yolo2dpu.board.events.webhook import check_address

    check_address(address)
    return SecretAddress(address)


def _no_address(value: str) -> str:
    """Refuse a camera's address where pictures are read from files."""
    if is_address(value):
        raise ValueError(
            "tasks read only files. Record a clip, or give the address to `detect` of the board or of run.sh"
        )
    return value


def _british_centre(value: Any) -> Any:
    """Take center for centre."""
    return "centre" if value == "center" else value


def _lines_text(value: Any) -> str | None:
    """Check lines=, and write it as the command line has it."""
    return regions_text(parse_lines(value))


def _zones_text(value: Any) -> str | None:
    """Check zones=, and write it as the command line has it."""
    return regions_text(parse_zones(value))


Size = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_parse_size)]
Tiles = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_parse_tiles), AfterValidator(_few_tiles)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas), AfterValidator(_distinct)]
PathOrWord = Annotated[str, BeforeValidator(_path_as_text)]  # a word is such as coco or yolov3
Pictures = Annotated[PathOrWord, AfterValidator(_no_address)]
File = Annotated[Path, BeforeValidator(_expand_home)]
Share = Annotated[float, Field(ge=0, lt=1)]


def _setting(default: Any, description: str, **bounds: Any) -> Any:
    """Declare a field of `Settings`, with the description that `help` and errors show, and pydantic's bounds."""
    return Field(default, description=description, **bounds)


class Settings(BaseModel):
    """Every setting of a run, validated and frozen. A size is a width and then a height."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: PathOrWord | None = _setting(
        None,
        "a .cfg, .onnx, .pb, .h5, .keras, .meta, SavedModel or trained .npz, or a name to download: "
        f"{', '.join(NAMED_MODELS)}; without it, the demo, or with data= {USUAL_START}",
    )
    weights: File | None = _setting(None, "Darknet weights; by default the .weights beside the cfg")
    cfg: PathOrWord | None = _setting(
        None, f"for a TensorFlow or Keras model, the cfg that has its anchors (or {', '.join(DARKNET_NAMES)})"
    )
    names: File | None = _setting(None, "class names, one a line; 80 classes are taken for COCO's")
    anchors: Annotated[PathOrWord, BeforeValidator(_join_lists)] | None = _setting(
        None, "for a model with no cfg, its anchors in pixels, as 10,13,16,30,... or a file of them"
    )
    masks: Annotated[str, BeforeValidator(_join_lists)] | None = _setting(
        None, "each head's anchors, coarsest head first, as 3,4,5/0,1,2; by default an equal share, largest first"
    )
    family: Literal["yolov3", "yolov5", "yolov8", "yolov10", "yolo11", "yolo26", "yolox", "paddle"] | None = _setting(
        None,
        "an ONNX model's, if not detected: yolov3, yolov5 (also v7), yolov8, yolov10, yolo11, yolo26, yolox or paddle",
    )
    resize: Literal["letterbox", "stretch", "corner"] | None = _setting(
        None, "letterbox, stretch or corner, as the model was trained; by default what its file tells, or its family's"
    )
    padding: int | None = _setting(
        None, "the grey around a picture, from 0 to 255; by default the model's", ge=0, le=255
    )
    channel_order: Literal["rgb", "bgr"] | None = _setting(None, "bgr, for a model trained on blue, green, red")
    input_range: float | None = _setting(None, "255, for a model trained on pixels in 0..255", gt=0, le=65535)
    mean: Annotated[tuple[float, ...], BeforeValidator(_split_commas)] = _setting(
        (), "what was subtracted from each channel in training"
    )
    std: Annotated[tuple[PositiveFloat, ...], BeforeValidator(_split_commas)] = _setting(
        (), "what each channel was then divided by in training"
    )
    size: Size | None = _setting(
        None, "input size, as 416 or 416x320, width first; by default the file's own, and 416 for a named model"
    )
    tiles: Tiles | None = _setting(
        None,
        "cut each picture into overlapping tiles, as 3x2, columns first, or no; by default the model's own, "
        "and with data= as its objects' sizes need",
    )
    input_nodes: str | None = _setting(
        None, "the node where a TensorFlow graph's network starts; by default it is found"
    )
    output_nodes: Names = _setting(
        (), "the nodes where the network ends, separated by commas; by default they are found"
    )
    classes: Names = _setting((), "keep only these classes, separated by commas")
    data: PathOrWord | None = _setting(None, "a labelled data set, folder or archive to train on, starting from model=")
    minutes: float = _setting(15, "how many minutes to train", gt=0, le=1e6)
    epochs: int | None = _setting(
        None, "passes over the training pictures, in place of minutes=, for a repeatable result", ge=1
    )
    mirror: bool | None = _setting(
        None, "whether training mirrors pictures; by default it does, unless a class is another's mirror image"
    )
    recolour: bool | None = _setting(
        None, "whether training recolours pictures; by default it does, unless classes differ only in colour"
    )
    run_size: Size | None = _setting(None, "with data=, the size to run at, if not the size= that it is trained at")
    draft_count: int | None = _setting(None, "how many pictures draft keeps, the least certain; by default all", ge=1)
    calib: Pictures | None = _setting(None, "calibration images: coco, or a data set, folder, archive, list or video")
    calib_count: int = _setting(128, "how many calibration images to sample", ge=1)
    batch: int = _setting(16, "images per min-diffs vote", ge=1, le=1024)
    seed: int = _setting(0, "the random seed of the calibration sample and of refinement", ge=0, lt=2**32)
    method: Literal["min-diffs", "non-overflow"] = _setting(
        "min-diffs", "how positions are chosen: min-diffs or non-overflow"
    )
    refine: bool = _setting(True, "no skips refinement, and gives exactly the vendor's algorithm")
    prune: Share = _setting(0, "share of the DPU's cycles to remove, such as 0.25")
    widen: Share | None = _setting(
        None, "share of the DPU's cycles to add, for less rounding error; by default some of what a camera leaves"
    )
    finetune: int = _setting(0, "steps of quantization-aware fine-tuning against the float model", ge=0)
    val: Pictures | None = _setting(None, "validation images: coco, or a data set, folder, archive, list or video")
    labels: File | None = _setting(
        None, "the images' labels, as a file or a folder; by default looked for beside the images"
    )
    rename: Annotated[tuple[Annotated[str, Field(pattern="^[^:]+:")], ...], BeforeValidator(_split_commas)] = _setting(
        (), "the labels' class names that the model calls otherwise, as lorry:truck,van:car"
    )
    val_count: int | None = _setting(None, "how many validation images to use; by default all, or 500 of coco", ge=1)
    detections: File | None = _setting(None, "a board's results, for evaluate to score")
    photographs: bool = _setting(True, "no leaves every photograph out of the report")
    scheduler: str | None = _setting(None, "address of a Dask scheduler, for evaluate and fit")
    images: Pictures | None = _setting(
        None, "what detect, dump and rehearse run on, by default a few calibration images; or what draft labels"
    )
    score: float = _setting(0.3, "lowest score that detect and the board report, and that draft keeps", gt=0, lt=1)
    nms: float = _setting(0.45, "overlap (IoU) at which detect and the board suppress a box", ge=0, le=1)
    track: bool = _setting(False, "yes numbers each object in a video or a camera's view; any line or zone does too")
    lines: Annotated[str | None, BeforeValidator(_lines_text)] = _setting(
        None, "lines to count crossings at, in fractions of the picture, as gate:0,0.5,1,0.5; several joined by /"
    )
    zones: Annotated[str | None, BeforeValidator(_zones_text)] = _setting(
        None, "zones to count in, each a rectangle's two corners or a polygon's, as door:0.1,0.2,0.5,0.9"
    )
    trigger: Annotated[Literal["centre", "bottom"], BeforeValidator(_british_centre)] = _setting(
        "centre", "the point of a box that crosses and enters: centre, or bottom for feet and wheels"
    )
    webhook: Annotated[str, AfterValidator(_checked_webhook)] | None = _setting(
        None, "an http:// or https:// address that each event is posted to"
    )
    snapshots: bool = _setting(False, "yes keeps a picture of each event")
    format: Annotated[tuple[Literal["onnx", "tflite"], ...], BeforeValidator(_split_commas)] = _setting(
        ("onnx",), "what export writes: onnx, tflite, or both with a comma", min_length=1
    )
    sizes: Annotated[tuple[Size, ...], BeforeValidator(_split_commas), AfterValidator(_distinct)] = _setting(
        (), "input sizes for export to write or fit to try, as 320,416x320"
    )
    fps: float | None = _setting(None, "the whole board's frame rate for fit to reach", gt=0)
    fit_minutes: float = _setting(
        30, "the most minutes that fit may take, with all its training, quantizing and scoring", gt=0, le=1e6
    )
    models: Annotated[tuple[PathOrWord, ...], BeforeValidator(_split_commas), AfterValidator(_distinct)] = _setting(
        (),
        "with data=, the models that fit may start from, by name or as files; "
        "by default those whose licence lets you ship the result",
    )
    camera: Size | None = _setting(
        None, "the camera's frame size, for frame rates (by default 640x480) and for the shape of fit's sizes"
    )
    prunes: Annotated[tuple[Share, ...], BeforeValidator(_split_commas), AfterValidator(_distinct)] = _setting(
        (0, 0.15, 0.3), "pruning levels for fit to try", min_length=1
    )
    bench: File | None = _setting(
        None, "the board's `bench --json` file, whose times replace the estimates in frame rates"
    )
    name: str = _setting(
        "yolo", "the DPU kernel's name: letters, digits and _", pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$"
    )
    dcf: File | None = _setting(
        None, "the DPU, as a .dcf or Vivado's .hwh, .xsa or .hdf; by default the tutorial's B1152"
    )
    clock: float = _setting(150, "the DPU's clock in MHz, for time estimates", ge=1, le=2000)
    compiler: Literal["builtin", "dnnc"] | None = _setting(
        None, "builtin or dnnc; by default dnnc if it is named or on PATH, and otherwise builtin"
    )
    dnnc: PathOrWord | None = _setting(
        None, "the command that runs Xilinx's compiler; by default dnnc, if it is on PATH"
    )
    elf: File | None = _setting(None, "a dpu_<name>.elf that was compiled elsewhere")
    bitstream: File | None = _setting(None, "for a PYNQ image, the .bit to pack and load")
    host: str | None = _setting(None, "the board, as user@address or user@address:port")
    ssh: str = _setting("ssh", "the ssh command, with any options")
    remote: str | None = _setting(None, "the folder on the board; by default yolo2dpu-<name> in the home folder")
    boot: Annotated[str, BeforeValidator(_yes_or_no)] | None = _setting(
        None, "start at boot: yes, no, or arguments such as 'detect camera --serve 8080'"
    )
    app: File | None = _setting(
        None, "your own program for the board: a .py file, or a folder with main.py and its pure-Python libraries"
    )
    force: bool = _setting(False, "yes, to go on where the result is known to be wrong; it is never remembered")
    out: File = _setting(Path("out"), "where everything is written")

    @field_validator("zones")
    @classmethod
    def _require_own_names(cls, zones: str | None, info: ValidationInfo) -> str | None:
        """Refuse a zone that has a line's name."""
        require_distinct_names([*parse_lines(info.data.get("lines")), *parse_zones(zones)])
        return zones

    @property
    def is_tracking(self) -> bool:
        """Whether objects are tracked: on request, or to count them."""
        return bool(self.track or self.lines or self.zones)

    @property
    def renaming(self) -> dict[str, str]:
        """The model's name for each of the labels' classes that rename= lists."""
        pairs = [pair.rpartition(":") for pair in self.rename]
        return {old.strip(): new.strip() for old, _, new in pairs}

    @property
    def start(self) -> str | None:
        """The name or path of the model that is read: model=, or else what data= starts from. None is the demo."""
        if self.model or not self.data:
            return self.model
        is_for_darknet = self.weights or self.cfg or self.anchors or self.masks
        return DARKNET_START if is_for_darknet else USUAL_START

    @property
    def subject(self) -> str:
        """The model, and any data that it is trained on, in words for a title or a message."""
        if self.data:
            return f"{self.start}, trained on {self.data}"
        return self.model or "the built-in demo"

    def paths(self) -> list[str | Path]:
        """Every value that may name one of the user's files or folders."""
        values = [getattr(self, name) for name in PATH_SETTINGS]
        return [path for value in values for path in (value if isinstance(value, tuple) else [value]) if path]

    def as_plain(self, without: Collection[str] = ()) -> dict[str, Any]:
        """The settings that are not at their defaults, as values that JSON can hold. `without` names any to omit."""
        values = self.model_dump(exclude=set(without), exclude_defaults=True)
        return {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}


def load_settings(overrides: Mapping[str, Any]) -> Settings:
    """Read the settings file and apply the command line's `overrides`. What an output folder remembers is not used."""
    return validated(given_values(overrides), overrides)


def given_values(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings file's values with the command line's `overrides` on top, not yet validated.

    `settings=` names another file, and then only the board's settings are taken from yolo2dpu.toml.
    """
    file = _settings_file(overrides)
    stored = _read_file(SETTINGS_FILE) if SETTINGS_FILE.exists() else {}
    if overrides.get("settings"):  # the board is the same, whichever model the other file describes
        stored = {name: stored[name] for name in BOARD_SETTINGS if name in stored} | _read_file(file)
    return stored | {name: value for name, value in overrides.items() if name != "settings"}


def _settings_file(overrides: Mapping[str, Any]) -> Path:
    """The file that `settings=` names, or else yolo2dpu.toml."""
    return Path(_expand_home(overrides.get("settings") or SETTINGS_FILE))


def validated(given: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """Check the `given` values and make settings of them. An empty value puts a setting back to its default.

    `overrides` has those that were on the command line. The error for any other names the settings file.
    """
    values = {
        name: value for name, value in given.items() if value not in ("", None) or name not in Settings.model_fields
    }
    try:
        return Settings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        place = "" if name in overrides else f"{_settings_file(overrides)}: "
        raise UserError(place + _explain(name, values, problem["msg"])) from None


def _explain(name: str, values: Mapping[str, Any], complaint: str) -> str:
    """Word pydantic's `complaint` about a setting for the user, with its description or the nearest known name."""
    if name not in Settings.model_fields:
        nearest = get_close_matches(name, Settings.model_fields, n=1, cutoff=0.5)
        hint = f"Did you mean {nearest[0]}?" if nearest else "`help` lists them."
        return f"there is no setting {name}. {hint}"
    cause = complaint.removeprefix("Value error, ").removeprefix("Input ")
    shown = HIDDEN if name == "webhook" else argument_without_secrets(str(values[name]))
    return f"{name}={shown}: {cause}. ({name}: {Settings.model_fields[name].description}.)"


def _read_file(path: Path) -> dict[str, Any]:
    """Read the values in a settings file, without its version. A file for a newer release is refused."""
    try:
        stored = tomllib.loads(read_text(path, most=limits.SETTINGS_BYTES))
    except RecursionError:
        raise UserError(f"{path} nests its lists too deeply. Is it the right file?") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Put text in single quotes, as in model = 'my.cfg'."
        ) from None
    if stored.pop("version", FORMAT_VERSION) not in range(FORMAT_VERSION + 1):
        raise UserError(f"{path} was written for a newer yolo2dpu. Upgrade this one, or remove its version line.")
    return {name: value.strip() if isinstance(value, str) else value for name, value in stored.items()}


def as_text(value: Any) -> str:
    """Write a setting's value as it would be typed after name=, or as "unset" if it has none."""
    if value is None or value == ():
        return "unset"
    if isinstance(value, SecretAddress):
        return f"{value.origin}/{HIDDEN}"
    if isinstance(value, tuple):
        is_size = len(value) == 2 and all(type(side) is int and side > 0 for side in value)
        separator = "x" if is_size else ","
        return separator.join(map(as_text, value))
    return f"{value:.10g}" if isinstance(value, float) else str(_yes_or_no(value))


def as_toml(values: Mapping[str, Any]) -> str:
    """The text of a settings file that has these values, and the format's version."""
    pairs = "size", "run_size", "camera", "tiles"

    def literal(name: str, value: Any) -> str:
        """One value in TOML, with a size or a path as text."""
        plain = as_text(value) if name in pairs or isinstance(value, Path) else value
        return json.dumps(plain, ensure_ascii=False)  # JSON's strings, numbers and lists are TOML's too

    entries = {"version": FORMAT_VERSION, **values}
    return "".join(f"{name} = {literal(name, value)}\n" for name, value in entries.items())


def restored(given: Mapping[str, Any] | None, out: Path) -> Settings:
    """Rebuild the settings that `Settings.as_plain` stored, for the folder `out`. Unknown names are dropped."""
    known = {name: value for name, value in (given or {}).items() if name in Settings.model_fields and value != ""}
    return Settings(**known, out=out)


def as_typed(settings: Settings, names: Collection[str]) -> str:
    """Write the settings of those `names` that have a value as the words of a shell command."""
    return shlex.join(f"{name}={as_text(value)}" for name, value in settings if name in names and value is not None)
