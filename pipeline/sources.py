"""Where the model and the images that the settings name come from. Every command imports this, so it stays light."""

import hashlib
import re
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Literal

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, require_file
from yolo2dpu.network.formats.anchors import GivenAnchors
from yolo2dpu.network.formats.model_files import ModelFile, identify
from yolo2dpu.network.formats.name_advice import advice_for, is_well_known_file
from yolo2dpu.network.formats.named_models import DARKNET_NAMES, NAMED_MODELS
from yolo2dpu.pipeline.settings import Settings

DEMO = Path(str(files("yolo2dpu.demo") / "demo.cfg"))

_Purpose = Literal["train", "valid", "test"]
_ANCHOR_NUMBERS = re.compile(r"[\d\s,.;/x()\[\]]+")
# A setting may hold text that is too long to ask the system about, such as a list of anchors.
_LONGEST_FILE_NAME = 255
_LONGEST_PATH = 4095
_ALWAYS_NAMES = "yolov3", "yolov3-tiny"  # the settings that users have stored mean the official models by these


@dataclass(frozen=True)
class ModelSource:
    """The files, and any anchors from the settings, that together make up a model."""

    file: ModelFile | None  # None for a named model, which is downloaded
    cfg: str | Path | None  # a file, or the name of an official model
    names: Path | None
    anchors: GivenAnchors | None = None
    name: str = ""  # of a model that model= gives by name

    def files(self) -> dict[str, Path | None]:
        """Each of the user's files that the model is read from, under the name that messages and stamps give it."""
        parts = self.file.parts() if self.file else []
        further_parts = {f"model's part {number}": path for number, path in enumerate(parts[1:], 2)}
        anchors = self.anchors.anchors if self.anchors else None
        return {
            "model": parts[0] if parts else None,
            **further_parts,
            "cfg": self.cfg if isinstance(self.cfg, Path) else None,
            "names": self.names,
            "anchors": anchors if isinstance(anchors, Path) else None,
        }

    @property
    def may_hold_heads(self) -> bool:
        """Whether the model's own file may hold its heads and class names, as ONNX files and our own do."""
        if self.file is None:
            return self.is_named_onnx
        return self.file.kind == "onnx" or self.file.is_ours

    @property
    def is_named_onnx(self) -> bool:
        """Whether it is a model that is given by name, and is published as an ONNX file."""
        return bool(self.name) and self.name not in DARKNET_NAMES

    @property
    def official_name(self) -> str:
        """The name of the published model whose cfg or ONNX file is used, such as yolov3-tiny, or else ""."""
        if self.is_named_onnx:
            return self.name
        return self.cfg if isinstance(self.cfg, str) else ""


def is_named(model: str, folder: str = "") -> bool:
    """Whether a value of model= is the name of a published model.

    A SavedModel or a checkpoint of that name in `folder` is meant instead, unless the name is one of YOLOv3's.
    """
    if model not in NAMED_MODELS:
        return False
    if model in _ALWAYS_NAMES:
        return True
    try:
        identify(Path(folder, model))
    except UserError:  # nothing is there, or no model: an output folder may well have the model's name
        return True
    return False


def is_demo(settings: Settings) -> bool:
    """Whether the built-in demo model is used, as it is with neither model= nor data=."""
    return settings.model is None and settings.data is None


def is_onnx(settings: Settings) -> bool:
    """Whether the model that is read is an ONNX file, or is published as one."""
    model = settings.start or ""
    return _model_suffix(settings) == ".onnx" or (is_named(model) and model not in DARKNET_NAMES)


def is_elf(settings: Settings) -> bool:
    """Whether model= names a compiled kernel."""
    return _model_suffix(settings) == ".elf"


def deploy_model_path(settings: Settings) -> Path | None:
    """The path in model= if that is a deploy model, and otherwise None. Such a model goes straight to `compile`."""
    path = Path(settings.model or "")
    is_deploy_model = _model_suffix(settings) == ".pb" and path.is_file() and identify(path).is_deploy_model
    return path if is_deploy_model else None


def _model_suffix(settings: Settings) -> str:
    """The extension of model= in lower case, with its dot, or "" if there is none."""
    return Path(settings.model or "").suffix.lower()


def model_source(settings: Settings) -> ModelSource:
    """Find the files of the model that the settings describe. With data=, that is the model to start training from.

    Missing files are refused, and so are settings that contradict each other or the model's format.
    """
    source = _locate(settings)
    source = replace(source, anchors=_given_anchors(settings, has_cfg=bool(source.cfg)))
    for path in source.files().values():
        if path:
            require_file(path)
    _refuse_settings_of_other_formats(settings, source)
    return source


def _locate(settings: Settings) -> ModelSource:
    """Find the weights, the cfg and the class names of the demo, of a named model or of the user's own."""
    model = settings.start
    cfg = settings.cfg if settings.cfg is None or settings.cfg in DARKNET_NAMES else Path(settings.cfg)
    weights = ModelFile("darknet", settings.weights) if settings.weights else None
    if not model:
        if weights or cfg:
            raise UserError("weights= and cfg= need a model. For Darknet, give model=my.cfg weights=my.weights.")
        weights = ModelFile("darknet", DEMO.with_suffix(".weights"))
        return ModelSource(weights, DEMO, settings.names or DEMO.with_suffix(".names"))
    if is_named(model):
        is_darknet = model in DARKNET_NAMES
        if weights and not is_darknet:
            raise _already_has(model, "weights")
        if cfg and not weights:
            raise _already_has(model, "cfg")
        return ModelSource(weights, cfg or (model if is_darknet else None), settings.names, name=model)

    file = _identify_model(model)
    if file.path.suffix.lower() == ".cfg":
        if cfg not in (None, file.path):
            raise _already_has(model, "cfg")
        weights = weights or ModelFile("darknet", _file_beside(file.path, "weights"))
        return ModelSource(weights, file.path, settings.names)
    if weights:
        raise _already_has(model, "weights")
    if file.kind == "darknet" and not cfg:
        cfg = _file_beside(file.path, "cfg")
    source = ModelSource(file, cfg, settings.names)
    _check_names_have_heads(settings, source, file.path)
    return source


def _identify_model(model: str) -> ModelFile:
    """Find the format of the file that model= names. A name with no extension may be a checkpoint's prefix."""
    candidates = (Path(model + ending) for ending in ("", ".meta", ".index"))
    is_like_a_name = not Path(model).suffix or is_well_known_file(model)
    if is_like_a_name and not any(path.exists() for path in candidates):
        raise advice_for(model)
    return identify(Path(model))


def _file_beside(path: Path, kind: Literal["cfg", "weights"]) -> Path:
    """The other half of a Darknet model: the file of the same name with the extension `kind`. It must exist."""
    other = path.with_suffix(f".{kind}")
    if not other.exists():
        raise UserError(f"{path} has no .{kind} file of the same name beside it. Add {kind}=.")
    return other


def _already_has(model: str, setting: str) -> UserError:
    """The error for a setting that gives a file which the model brings itself."""
    return UserError(f"model={model} already has its own {setting}. Remove {setting}=.")


def _check_names_have_heads(settings: Settings, source: ModelSource, path: Path) -> None:
    """Refuse names= if nothing can tell how many classes the model in `path` has."""
    if settings.names and not (source.cfg or settings.anchors or source.may_hold_heads):
        raise UserError(f"names= needs the anchors and class count, which {path} lacks. Add cfg= or anchors=.")


def _given_anchors(settings: Settings, has_cfg: bool) -> GivenAnchors | None:
    """What anchors= and masks= give, or None without both. anchors= is a file unless it reads as a list of numbers."""
    text = settings.anchors
    if text:
        is_numbers = _ANCHOR_NUMBERS.fullmatch(text) and not Path(text[:_LONGEST_FILE_NAME]).is_file()
        return GivenAnchors(text if is_numbers else Path(text), settings.masks, settings.force)
    if not settings.masks:
        return None
    if not has_cfg:
        raise UserError("masks= shares out the anchors of anchors= or cfg=. Add one, or remove masks=.")
    return GivenAnchors(None, settings.masks)


def _refuse_settings_of_other_formats(settings: Settings, source: ModelSource) -> None:
    """Refuse input_nodes=, output_nodes= and family= where the model's format has no use for them."""
    has_nodes = source.file.kind not in ("darknet", "archive") if source.file else source.is_named_onnx
    if (settings.input_nodes or settings.output_nodes) and not has_nodes:
        raise UserError("input_nodes= and output_nodes= are for TensorFlow and Keras models. Remove them.")
    if settings.input_nodes and is_onnx(settings):
        raise UserError("input_nodes= is for TensorFlow and Keras models. Remove it.")
    if settings.family and not is_onnx(settings):
        raise UserError("family= is for ONNX models. Remove it.")


def given_paths(settings: Settings) -> set[Path]:
    """Every file or folder that the user may have named as an input, resolved. Some may not exist."""
    paths_or_words = [
        settings.model,
        settings.cfg,
        settings.data,
        settings.calib,
        settings.val,
        settings.images,
        settings.anchors,
        *settings.models,
    ]
    paths = [value for name, value in settings if isinstance(value, Path) and name != "out"]
    return {Path(path).resolve() for path in (*paths_or_words, *paths) if path and len(str(path)) <= _LONGEST_PATH}


def listed_inputs(source: str | None, purpose: _Purpose) -> list[Path | str]:
    """The inputs for the stamp of a task that reads the images of `source`: files to hash, and text to compare.

    An archive or a video is hashed whole. Pictures count as one digest of their names, so a folder costs one listing.
    """
    if source is None or source == "coco":
        return []
    from yolo2dpu.datasets.archives import is_archive
    from yolo2dpu.datasets.labels.layout import find_layout
    from yolo2dpu.datasets.listing import videos_among

    if is_archive(Path(source)):
        return [Path(source)]
    paths = find_layout(Path(source), purpose).pictures
    names = "\0".join([str(Path.cwd()), *paths]).encode(errors="surrogateescape")
    videos = map(Path, videos_among(paths))
    return [hashlib.sha256(names).hexdigest(), *videos]


def labelled_inputs(
    source: str, labels: Path | None, purpose: _Purpose, drafts: Path | None = None
) -> list[Path | str]:
    """The inputs for the stamp of a task that reads labelled images: those of `listed_inputs`, and the label files.

    `drafts` is a folder of batches, of which those that were drafted for `source` are read with it.
    """
    from yolo2dpu.datasets.archives import is_archive
    from yolo2dpu.datasets.drafts.batch import batches_for
    from yolo2dpu.datasets.drafts.locating import batch_inputs, locate_truth, with_batches
    from yolo2dpu.datasets.labels.layout import find_layout
    from yolo2dpu.datasets.listing import videos_among

    batches = batches_for(Path(source), drafts)
    images = [*listed_inputs(source, purpose), *batch_inputs(batches)]
    brings_its_labels = source == "coco" or (is_archive(Path(source)) and not labels)
    if brings_its_labels:
        return [*images, labels or ""]
    layout = find_layout(Path(source), purpose)
    if labels and videos_among(layout.pictures) and (labels.is_dir() or is_archive(labels)):
        # Which of the files belong to frames is known only once those have been saved.
        files = sorted(filter(Path.is_file, labels.rglob("*"))) if labels.is_dir() else [labels]
        return [*images, *map(str, files), *files]
    label_files = locate_truth(with_batches(layout, batches), labels, purpose)
    return [*images, *label_files.per_picture, *map(str, label_files.orphans), *label_files.paths(layout.root)]


def manifest_files(path: Path) -> dict[Path, str | None]:
    """The SHA-256 that an image set's JSON file records for each of its images, and None for each that was skipped."""
    content = read_json(path)
    used = {path.parent / image["path"]: image["sha256"] for image in content["images"]}
    skipped = dict.fromkeys(path.parent / name for name in content["skipped"])
    return used | skipped
