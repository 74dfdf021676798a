"""The settings: yolo2dpu.toml in the working folder, then name=value, as one frozen and validated object."""

import json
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
)

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import FORMAT_VERSION, read_text

SETTINGS_FILE = Path("yolo2dpu.toml")
BOARD_SETTINGS = "host", "ssh", "remote", "boot"
NOT_ABOUT_RESULTS = "out", *BOARD_SETTINGS, "scheduler", "force"
PATH_SETTINGS = (
    *("model", "weights", "cfg", "names", "anchors", "data", "calib", "val", "labels"),
    *("detections", "images", "bench", "dcf", "elf", "bitstream", "dnnc"),
)
USUAL_START = "yolov3-tiny"
PIXEL_SETTINGS = "channel_order", "input_range", "mean", "std"


def _size(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return value
    match = re.fullmatch(r"([1-9]\d{0,8})(?:\s*[xX×]\s*([1-9]\d{0,8}))?", str(value).strip())  # noqa: RUF001
    if not match:
        raise ValueError("should be one number, or WIDTHxHEIGHT as in 416x320")
    return int(match[1]), int(match[2] or match[1])


def _list(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return [part.strip() for part in str(value).split(",") if part.strip()]
    return value


def _joined(value: Any) -> Any:
    """A settings file may have lists where the command line has commas, and lists of lists where it has slashes."""
    if not isinstance(value, list | tuple):
        return value
    nested = any(isinstance(item, list | tuple) for item in value)
    return ("/" if nested else ",").join(str(_joined(item)) for item in value)


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


def _yes_or_no(value: Any) -> Any:
    return ("yes" if value else "no") if isinstance(value, bool) else value


def _location(value: Any) -> Any:
    """No shell expands the ~ in a settings file, and some do not after an equals sign."""
    return str(Path(value).expanduser()) if isinstance(value, str) and value.startswith("~/") else value


Size = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_size)]
Names = Annotated[tuple[str, ...], BeforeValidator(_list), AfterValidator(_distinct)]
Place = Annotated[str, BeforeValidator(lambda value: _location(str(value) if isinstance(value, Path) else value))]
File = Annotated[Path, BeforeValidator(_location)]
Share = Annotated[float, Field(ge=0, lt=1)]


def _setting(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Place | None = _setting(
        None,
        "yolov3, yolov3-tiny, or a .cfg, .onnx, .pb, .h5, .keras, .meta, SavedModel or trained .npz; "
        "without it, the demo, or with data= yolov3-tiny",
    )
    weights: File | None = _setting(None, "Darknet weights; by default the .weights beside the cfg")
    cfg: Place | None = _setting(
        None, "for a TensorFlow or Keras model, the cfg that has its anchors (or yolov3, yolov3-tiny)"
    )
    names: File | None = _setting(None, "class names, one a line; 80 classes are taken for COCO's")
    anchors: Annotated[Place, BeforeValidator(_joined)] | None = _setting(
        None, "for a model with no cfg, its anchors in pixels, as 10,13,16,30,... or a file of them"
    )
    masks: Annotated[str, BeforeValidator(_joined)] | None = _setting(
        None, "each head's anchors, coarsest head first, as 3,4,5/0,1,2; by default an equal share, largest first"
    )
    family: Literal["yolov3", "yolov5", "yolov8", "yolox", "paddle"] | None = _setting(
        None, "for an ONNX file, if it is not the one found: yolov3, yolov5 (also v7), yolov8, yolox or paddle"
    )
    resize: Literal["letterbox", "stretch", "corner"] | None = _setting(
        None, "letterbox, stretch or corner, as the model was trained; by default what its file tells, or its family's"
    )
    padding: int | None = _setting(
        None, "the grey around a picture, from 0 to 255; by default the model's", ge=0, le=255
    )
    channel_order: Literal["rgb", "bgr"] | None = _setting(None, "bgr, for a model trained on blue, green, red")
    input_range: float | None = _setting(None, "255, for a model trained on pixels in 0..255", gt=0, le=65535)
    mean: Annotated[tuple[float, ...], BeforeValidator(_list)] = _setting((), "taken off each channel in training")
    std: Annotated[tuple[PositiveFloat, ...], BeforeValidator(_list)] = _setting((), "and what it was then divided by")
    size: Size | None = _setting(None, "input size, as 416 or 416x320, width first; by default the model's")
    input_nodes: str | None = _setting(None, "where a TensorFlow graph's network starts; found by itself otherwise")
    output_nodes: Names = _setting((), "where it ends, separated by commas")
    classes: Names = _setting((), "keep only these classes, separated by commas")
    data: Place | None = _setting(None, "a labelled data set, folder or zip to train on, starting from model=")
    minutes: float = _setting(15, "how long to train", gt=0, le=1e6)
    epochs: int | None = _setting(None, "or how many times to go through the pictures, which is repeatable", ge=1)
    mirror: bool = _setting(True, "no, if a class differs from another by being its mirror image")
    recolour: bool = _setting(True, "no, if a class differs from another only in colour or brightness")
    run_size: Size | None = _setting(None, "with data=, the size to run at, if not the size= that it is trained at")
    calib: Place | None = _setting(None, "calibration images: coco, or a data set, folder, zip, list or video")
    calib_count: int = _setting(128, "how many of them to sample", ge=1)
    batch: int = _setting(16, "images per min-diffs vote", ge=1, le=1024)
    seed: int = _setting(0, "of the sample and of refinement", ge=0, lt=2**32)
    method: Literal["min-diffs", "non-overflow"] = _setting("min-diffs", "min-diffs or non-overflow")
    refine: bool = _setting(True, "no gives exactly the vendor's algorithm")
    prune: Share = _setting(0, "share of the DPU's cycles to remove, such as 0.25")
    widen: Share = _setting(0, "share of the DPU's cycles to add, for less rounding error where it counts")
    finetune: int = _setting(0, "steps of training against the float model", ge=0)
    val: Place | None = _setting(None, "validation images: coco, or a data set, folder, zip, list or video")
    labels: File | None = _setting(None, "their labels, as a file or a folder; looked for beside them otherwise")
    rename: Annotated[tuple[Annotated[str, Field(pattern="^[^:]+:")], ...], BeforeValidator(_list)] = _setting(
        (), "the labels' class names that the model calls otherwise, as lorry:truck,van:car"
    )
    val_count: int | None = _setting(None, "how many of them to use; by default all, or 500 of coco", ge=1)
    detections: File | None = _setting(None, "a board's results, for evaluate to score")
    photographs: bool = _setting(True, "no leaves every photograph out of the report")
    scheduler: str | None = _setting(None, "address of a Dask scheduler, for evaluate and fit")
    images: Place | None = _setting(None, "what detect, dump and rehearse run on; by default a few calibration images")
    score: float = _setting(0.3, "lowest score that detect and the board report", gt=0, lt=1)
    nms: float = _setting(0.45, "overlap at which they suppress a box", ge=0, le=1)
    format: Annotated[tuple[Literal["onnx", "tflite"], ...], BeforeValidator(_list)] = _setting(
        ("onnx",), "what export writes: onnx, tflite, or both with a comma", min_length=1
    )
    sizes: Annotated[tuple[Size, ...], BeforeValidator(_list), AfterValidator(_distinct)] = _setting(
        (), "input sizes for export to write or fit to try, as 320,416x320"
    )
    fps: float | None = _setting(None, "the frame rate for fit to reach", gt=0)
    camera: Size | None = _setting(None, "frame size, whose shape fit follows; by default the calibration images'")
    prunes: Annotated[tuple[Share, ...], BeforeValidator(_list), AfterValidator(_distinct)] = _setting(
        (0, 0.15, 0.3), "pruning levels for fit to try", min_length=1
    )
    bench: File | None = _setting(None, "the board's `bench --json` file, so that fit counts the CPU too")
    name: str = _setting(
        "yolo", "the DPU kernel's name: letters, digits and _", pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$"
    )
    dcf: File | None = _setting(None, "the DPU, as a .dcf or Vivado's .hwh; by default the tutorial's B1152")
    clock: float = _setting(150, "the DPU's clock in MHz, for time estimates", ge=1, le=2000)
    compiler: Literal["builtin", "dnnc"] | None = _setting(
        None, "builtin or dnnc; by default dnnc if it is named or on PATH, and otherwise builtin"
    )
    dnnc: Place | None = _setting(None, "the command that runs Xilinx's compiler; by default dnnc, if it is on PATH")
    elf: File | None = _setting(None, "a dpu_<name>.elf that was compiled elsewhere")
    bitstream: File | None = _setting(None, "for a PYNQ image, the .bit to pack and load")
    host: str | None = _setting(None, "the board, as user@address or user@address:port")
    ssh: str = _setting("ssh", "the ssh command, with any options")
    remote: str | None = _setting(None, "the folder on the board; by default yolo2dpu-<name> in the home folder")
    boot: Annotated[str, BeforeValidator(_yes_or_no)] | None = _setting(
        None, "start at boot: yes, no, or arguments such as 'detect camera --serve 8080'"
    )
    force: bool = _setting(False, "yes, to go on where the result is known to be wrong; it is never remembered")
    out: File = _setting(Path("out"), "where everything is written")

    @property
    def renaming(self) -> dict[str, str]:
        return {old.strip(): new.strip() for old, _, new in (pair.rpartition(":") for pair in self.rename)}

    @property
    def subject(self) -> str:
        """The model, in words."""
        start = self.model or (USUAL_START if self.data else "the built-in demo")
        return f"{start}, trained on {self.data}" if self.data else start

    def as_plain(self, without: Collection[str] = ()) -> dict[str, Any]:
        """Those that are not at their defaults, as JSON holds them."""
        values = self.model_dump(exclude=set(without), exclude_defaults=True)
        return {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}


def load_settings(overrides: Mapping[str, Any]) -> Settings:
    """The settings file and the command's own, without what any output folder remembers."""
    return validated(given_values(overrides), overrides)


def given_values(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings file's values, changed by `overrides`. `settings=` names another file."""
    file = _settings_file(overrides)
    stored = _read_file(SETTINGS_FILE) if SETTINGS_FILE.exists() else {}
    if overrides.get("settings"):  # the board is the same, whichever model the other file describes
        stored = {name: stored[name] for name in BOARD_SETTINGS if name in stored} | _read_file(file)
    return stored | {name: value for name, value in overrides.items() if name != "settings"}


def _settings_file(overrides: Mapping[str, Any]) -> Path:
    return Path(_location(overrides.get("settings") or SETTINGS_FILE))


def validated(given: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """An empty value puts a setting back to its default. A bad value that is not in `overrides` is the file's."""
    file = _settings_file(overrides)
    values = {
        name: value for name, value in given.items() if value not in ("", None) or name not in Settings.model_fields
    }
    try:
        return Settings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        place = "" if name in overrides else f"{file}: "
        if name not in Settings.model_fields:
            nearest = get_close_matches(name, Settings.model_fields, n=1, cutoff=0.5)
            hint = f"Did you mean {nearest[0]}?" if nearest else "`help` lists them."
            raise UserError(f"{place}there is no setting {name}. {hint}") from None
        cause = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise UserError(
            f"{place}{name}={values[name]}: {cause}. ({name}: {Settings.model_fields[name].description}.)"
        ) from None


def _read_file(path: Path) -> dict[str, Any]:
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
    """A value as it would be typed after name=."""
    if value is None or value == ():
        return "unset"
    if isinstance(value, tuple):
        is_size = len(value) == 2 and all(type(side) is int and side > 0 for side in value)
        return ("x" if is_size else ",").join(map(as_text, value))
    return f"{value:.10g}" if isinstance(value, float) else str(_yes_or_no(value))


def as_toml(values: Mapping[str, Any]) -> str:
    def literal(name: str, value: Any) -> str:
        plain = as_text(value) if name in ("size", "run_size") or isinstance(value, Path) else value
        return json.dumps(plain, ensure_ascii=False)  # JSON's strings, numbers and lists are TOML's too

    return "".join(
        f"{name} = {literal(name, value)}\n" for name, value in {"version": FORMAT_VERSION, **values}.items()
    )


def restored(given: Mapping[str, Any] | None, out: Path) -> Settings:
    """The settings that `Settings.as_plain` stored."""
    known = {name: value for name, value in (given or {}).items() if name in Settings.model_fields and value != ""}
    return Settings(**known, out=out)


def as_typed(settings: Settings, names: Collection[str]) -> str:
    """These of the settings, as a command line."""
    return shlex.join(f"{name}={as_text(value)}" for name, value in settings if name in names and value is not None)
