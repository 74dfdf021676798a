"""What the settings say about where the model and the images come from. Nothing heavy is imported."""

import hashlib
import re
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Literal

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, require_file
from yolo2dpu.network.formats.anchors import GivenAnchors
from yolo2dpu.network.formats.model_files import OFFICIAL_NAMES, ModelFile, identify
from yolo2dpu.pipeline.settings import USUAL_START, Settings

DEMO = Path(str(files("yolo2dpu.demo") / "demo.cfg"))


@dataclass(frozen=True)
class ModelSource:
    file: ModelFile | None  # None for official weights that are to be downloaded
    cfg: str | Path | None  # text only for an official model
    names: Path | None
    anchors: GivenAnchors | None = None

    def files(self) -> dict[str, Path | None]:
        parts = self.file.parts() if self.file else []
        numbered = {f"model's part {number}": path for number, path in enumerate(parts[1:], 2)}
        cfg = self.cfg if isinstance(self.cfg, Path) else None
        listed = self.anchors and self.anchors.anchors
        return {
            "model": parts[0] if parts else None,
            **numbered,
            "cfg": cfg,
            "names": self.names,
            "anchors": listed if isinstance(listed, Path) else None,
        }

    @property
    def may_hold_heads(self) -> bool:
        """Whether the model's own file may hold its heads and names."""
        return self.file is not None and (self.file.kind == "onnx" or self.file.is_ours)

    @property
    def official_name(self) -> str:
        return self.cfg if isinstance(self.cfg, str) else ""


def is_demo(settings: Settings) -> bool:
    return settings.model is None and settings.data is None


def model_source(settings: Settings) -> ModelSource:
    start = settings.model or (USUAL_START if settings.data else None)
    source = _locate(settings.model_copy(update={"model": start}))
    if settings.masks and not settings.anchors:
        if not source.cfg:
            raise UserError("masks= shares out the anchors of anchors= or cfg=. Add one, or remove masks=.")
        source = replace(source, anchors=GivenAnchors(None, settings.masks))
    if settings.anchors:
        typed = re.fullmatch(r"[\d\s,.;/x()\[\]]+", settings.anchors) and not Path(settings.anchors[:255]).is_file()
        anchors = settings.anchors if typed else Path(settings.anchors)
        source = replace(source, anchors=GivenAnchors(anchors, settings.masks, settings.force))
    for path in filter(None, source.files().values()):
        require_file(path)
    if (settings.input_nodes or settings.output_nodes) and (
        source.file is None or source.file.kind in ("darknet", "archive")
    ):
        raise UserError("input_nodes= and output_nodes= are for TensorFlow and Keras models. Remove them.")
    if settings.input_nodes and is_onnx(settings):
        raise UserError("input_nodes= is for TensorFlow and Keras models. Remove it.")
    if settings.family and not is_onnx(settings):
        raise UserError("family= is for ONNX models. Remove it.")
    return source


def deploy_model_path(settings: Settings) -> Path | None:
    """model=, if it is quantized already. Then nothing comes before `compile`."""
    path = Path(settings.model or "")
    return path if path.suffix.lower() == ".pb" and path.is_file() and identify(path).is_deploy_model else None


def is_onnx(settings: Settings) -> bool:
    return Path(settings.model or "").suffix.lower() == ".onnx"


def is_elf(settings: Settings) -> bool:
    return Path(settings.model or "").suffix.lower() == ".elf"


def _locate(settings: Settings) -> ModelSource:
    cfg = settings.cfg if settings.cfg is None or settings.cfg in OFFICIAL_NAMES else Path(settings.cfg)
    weights = ModelFile("darknet", settings.weights) if settings.weights else None
    if settings.model is None:
        if weights or cfg:
            raise UserError("weights= and cfg= need a model. For Darknet, give model=my.cfg weights=my.weights.")
        return ModelSource(
            ModelFile("darknet", DEMO.with_suffix(".weights")), DEMO, settings.names or DEMO.with_suffix(".names")
        )
    if settings.model in OFFICIAL_NAMES:
        return (
            ModelSource(weights, cfg or settings.model, settings.names)
            if weights or not cfg
            else _conflict(settings, "cfg")
        )
    places = (Path(settings.model + ending) for ending in ("", ".meta", ".index"))
    if not Path(settings.model).suffix and not any(place.exists() for place in places):
        raise UserError(f"model={settings.model} is no file, and not one of {', '.join(OFFICIAL_NAMES)}. Check it.")
    file = identify(Path(settings.model))
    if file.path.suffix.lower() == ".cfg":
        if cfg not in (None, file.path):
            return _conflict(settings, "cfg")
        if not weights and not file.path.with_suffix(".weights").exists():
            raise UserError(f"{file.path} has no .weights file of the same name beside it. Add weights=.")
        return ModelSource(
            weights or ModelFile("darknet", file.path.with_suffix(".weights")), file.path, settings.names
        )
    if weights:
        return _conflict(settings, "weights")
    if file.kind == "darknet" and not cfg:
        cfg = file.path.with_suffix(".cfg")
        if not cfg.exists():
            raise UserError(f"{file.path} has no .cfg file of the same name beside it. Add cfg=.")
    source = ModelSource(file, cfg, settings.names)
    if settings.names and not (cfg or settings.anchors or source.may_hold_heads):
        raise UserError(f"names= needs the anchors and class count, which {file.path} lacks. Add cfg= or anchors=.")
    return source


def _conflict(settings: Settings, name: str) -> ModelSource:
    raise UserError(f"model={settings.model} already has its own {name}. Remove {name}=.")


def given_paths(settings: Settings) -> set[Path]:
    """Every file or folder that the user named as an input."""
    places = (
        settings.model,
        settings.cfg,
        settings.data,
        settings.calib,
        settings.val,
        settings.images,
        settings.anchors,
    )
    files = (value for name, value in settings if isinstance(value, Path) and name != "out")
    return {Path(path).resolve() for path in (*places, *files) if path and len(str(path)) < 4096}


def listed_inputs(source: str | None, purpose: Literal["train", "valid", "test"]) -> list[Path | str]:
    """One digest of the names, so that a folder of any size costs one listing, and any videos themselves."""
    if source in (None, "coco"):
        return []
    from yolo2dpu.datasets.archives import is_zip
    from yolo2dpu.datasets.labels.layout import find_layout
    from yolo2dpu.datasets.listing import is_video

    if is_zip(Path(str(source))):
        return [Path(str(source))]
    paths = find_layout(Path(str(source)), purpose).pictures
    names = "\0".join([str(Path.cwd()), *paths]).encode(errors="surrogateescape")
    return [hashlib.sha256(names).hexdigest(), *map(Path, filter(is_video, paths))]


def labelled_inputs(source: str, labels: Path | None, purpose: Literal["train", "valid", "test"]) -> list[Path | str]:
    from yolo2dpu.datasets.archives import is_zip
    from yolo2dpu.datasets.labels.layout import find_layout
    from yolo2dpu.datasets.labels.locating import locate_labels

    facts = listed_inputs(source, purpose)
    if source == "coco" or (is_zip(Path(source)) and not labels):
        return [*facts, labels or ""]
    layout = find_layout(Path(source), purpose)
    files = locate_labels(layout, labels, purpose)
    return [*facts, *files.per_picture, *map(str, files.orphans), *files.paths(layout.root)]


def manifest_files(path: Path) -> dict[Path, str | None]:
    content = read_json(path)
    skipped = dict.fromkeys(path.parent / name for name in content["skipped"])
    return {path.parent / image["path"]: image["sha256"] for image in content["images"]} | skipped
