"""Telling the user how to export a PyTorch or Paddle checkpoint to ONNX.

A checkpoint is a pickle, which runs code when it is loaded. So it is only searched, for the project and the family
that it is from.
"""

import re
import shlex
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.board.model.tasks import OBB, POSE, SEGMENT
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes
from yolo2dpu.network.formats import other_models
from yolo2dpu.network.formats.name_advice import other_model_named, refusal
from yolo2dpu.network.formats.other_models import OtherModel

SUFFIXES = ".pt", ".pth", ".pdparams", ".pdmodel"
_SEARCHED_BYTES = 4 << 20

# From PyTorch 2.9 the exporter needs onnxscript, and from 2.6 only plain weights load unless this is set.
_EXPORTER = "pip install onnx onnxscript\n  "
_WHOLE_PICKLE = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1 "
_YOLOX = (
    "sed -i.bak 's/torch.onnx._export/torch.onnx.export/' tools/export_onnx.py\n  "  # gone since PyTorch 2.5
    + _WHOLE_PICKLE
    + "python tools/export_onnx.py -f YOUR_EXP.py -c {} --output-name model.onnx --opset 18"
)


class _Project(NamedTuple):
    """A project that trains YOLOs, and how to export its checkpoints."""

    signs: tuple[bytes, ...]  # names, any of which its pickles hold
    title: str
    command: str  # with {} for the checkpoint


_ULTRALYTICS = _Project((b"ultralytics.nn",), "Ultralytics", "yolo export model={} format=onnx imgsz=416")
# The first whose sign is found is taken.
_PROJECTS = (
    _ULTRALYTICS,
    _Project(
        (b"IDetect", b"IAuxDetect", b"common\nMP\n"),
        "YOLOv7",
        _EXPORTER + _WHOLE_PICKLE + "python export.py --weights {} --grid --img-size 416 416",
    ),
    _Project((b"models.yolo",), "yolov5 or yolov3", "python export.py --weights {} --include onnx --imgsz 416"),
    _Project((b"head.obj_preds",), "YOLOX", _EXPORTER + _YOLOX),
    _Project(
        (b"module_list.",),
        "PyTorch-YOLOv3",
        _EXPORTER
        + "python -c 'import sys, torch; from pytorchyolo.models import load_model; torch.onnx.export(load_model("
        '*sys.argv[1:]).cpu().eval(), torch.zeros(1, 3, 416, 416), "model.onnx")\' YOUR.cfg {}',
    ),
)
_PADDLE = (
    "python tools/export_model.py -c YOUR.yml -o weights=YOUR.pdparams\n  paddle2onnx "
    "--model_dir output_inference/YOUR --model_filename model.pdmodel --params_filename model.pdiparams "
    "--opset_version 11 --save_file model.onnx"
)
# What the classes in one of Ultralytics' pickles show. In each table, the first that is found is taken.
_OTHER_MODELS = {
    "ClassificationModel": other_models.CLASSIFIER,
    "SemanticSegmentationModel": other_models.SEMANTIC,
    "DepthModel": other_models.DEPTH,
    "RTDETRDecoder": other_models.TRANSFORMER,
    "WorldDetect": other_models.OPEN_VOCABULARY,
    "AAttn": other_models.YOLO12,
}
_TASKS = {"PoseModel": POSE, "SegmentationModel": SEGMENT, "OBBModel": OBB}
_FAMILIES = (
    ({"SAVPE"}, "YOLOE"),
    ({"v10Detect"}, "YOLOv10"),
    ({"C3k2", "DFL"}, "YOLO11"),
    ({"C3k2"}, "YOLO26"),
    ({"RepNCSPELAN4"}, "YOLOv9"),
    ({"C2f"}, "YOLOv8"),
)


def how_to_export(path: Path) -> UserError:
    """The error that refuses a checkpoint, with the export command of its project, or of all if that is not found.

    A model whose export could not be read either is named for what it is instead.
    """
    if path.suffix.lower().startswith(".pd"):
        return UserError(f"{_opening(path)} Keep infer_cfg.yml beside that. In PaddleDetection:\n  {_PADDLE}")
    pickle = _start_of_pickle(path)
    classes = {name.decode() for name in re.findall(rb"ultralytics\.nn[\w.]{0,40}\n(\w{1,40})\n", pickle)}
    project = next((each for each in _PROJECTS if any(sign in pickle for sign in each.signs)), None)
    other = _other_model(classes) if project else other_model_named(path.stem)
    if other:
        return refusal(str(path), other)
    family = next((name for signs, name in _FAMILIES if signs <= classes), None)
    if not project and (named := re.match(r"yolo(v8|v10|11|26)(?!\d)", path.stem.lower())):
        project = _ULTRALYTICS
        family = f"YOLO{named[1]}"
    quoted = shlex.quote(str(path))
    projects = [project] if project else _PROJECTS
    commands = [f"\nIn {each.title}:\n  {each.command.format(quoted)}" for each in projects]
    return UserError(_opening(path, family) + "".join(commands))


def _opening(path: Path, family: str | None = None) -> str:
    """The sentences that say what a checkpoint is, and that it must be exported."""
    what = f"a {family} checkpoint" if family else "a checkpoint"
    return f"{path} is {what}, which could run code if it were loaded. Export it, and give model= the .onnx file."


def _other_model(classes: set[str]) -> OtherModel | None:
    """The kind of model that cannot be read which a pickle with those of Ultralytics' classes holds, if any."""
    other = next((other for name, other in _OTHER_MODELS.items() if name in classes), None)
    task = next((task for name, task in _TASKS.items() if name in classes), None)
    return other.for_task(task) if other else None


def _start_of_pickle(path: Path) -> bytes:
    """The first bytes of the pickle in a checkpoint's zip, or of the file itself if it is older or damaged."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
        return archive.open(name).read(_SEARCHED_BYTES)
    return first_bytes(path, _SEARCHED_BYTES)
