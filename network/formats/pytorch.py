"""Telling the user how to export a PyTorch or Paddle checkpoint to ONNX.

A checkpoint is a pickle, which runs code when it is loaded. So it is only searched, for the project that it is from.
"""

import shlex
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes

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


# The first whose sign is found is taken.
_PROJECTS = (
    _Project((b"ultralytics.nn",), "Ultralytics", "yolo export model={} format=onnx imgsz=416"),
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


def how_to_export(path: Path) -> UserError:
    """The error that refuses a checkpoint, with the export command of its project, or of all if that is not found."""
    start = (
        f"{path} is a checkpoint, which could run code if it were loaded. Export it, and give model= the .onnx file."
    )
    if path.suffix.lower().startswith(".pd"):
        return UserError(f"{start} Keep infer_cfg.yml beside that. In PaddleDetection:\n  {_PADDLE}")
    pickle = _start_of_pickle(path)
    recognised = [project for project in _PROJECTS if any(sign in pickle for sign in project.signs)]
    projects = recognised[:1] or _PROJECTS
    quoted = shlex.quote(str(path))
    return UserError(start + "".join(f"\nIn {each.title}:\n  {each.command.format(quoted)}" for each in projects))


def _start_of_pickle(path: Path) -> bytes:
    """The first bytes of the pickle in a checkpoint's zip, or of the file itself if it is older or damaged."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
        return archive.open(name).read(_SEARCHED_BYTES)
    return first_bytes(path, _SEARCHED_BYTES)
