"""A training checkpoint is a pickle, which runs code when it is loaded. So it is only searched, for its family."""

import shlex
import zipfile
from contextlib import suppress
from pathlib import Path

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
# What the pickle names, the project, and the command to run there. The first that fits is taken.
_EXPORTS = (
    ((b"ultralytics.nn",), "Ultralytics", "yolo export model={} format=onnx imgsz=416"),
    (
        (b"IDetect", b"IAuxDetect", b"common\nMP\n"),
        "YOLOv7",
        _EXPORTER + _WHOLE_PICKLE + "python export.py --weights {} --grid --img-size 416 416",
    ),
    ((b"models.yolo",), "yolov5 or yolov3", "python export.py --weights {} --include onnx --imgsz 416"),
    ((b"head.obj_preds",), "YOLOX", _EXPORTER + _YOLOX),
    (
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
    start = (
        f"{path} is a checkpoint, which could run code if it were loaded. Export it, and give model= the .onnx file."
    )
    if path.suffix.lower().startswith(".pd"):
        return UserError(f"{start} Keep infer_cfg.yml beside that. In PaddleDetection:\n  {_PADDLE}")
    pickle = first_bytes(path, _SEARCHED_BYTES)
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # older files are no zips, and any may be damaged
        pickle = archive.open(next(name for name in archive.namelist() if name.endswith("data.pkl"))).read(
            _SEARCHED_BYTES
        )
    matching = [export for export in _EXPORTS if any(sign in pickle for sign in export[0])][:1] or _EXPORTS
    commands = (f"\nIn {project}:\n  {command.format(shlex.quote(str(path)))}" for _, project, command in matching)
    return UserError(start + "".join(commands))
