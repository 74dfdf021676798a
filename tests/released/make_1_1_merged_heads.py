"""Makes 1.1_merged_heads.tar.gz: folders in which release 1.1 (commit cb63689) had merged each head's outputs.

usage: OLD_PYTHON make_1_1_merged_heads.py OLD_CHECKOUT, where OLD_PYTHON has that checkout installed.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(sys.argv[1], "tests").resolve()))

import yolo2dpu
from support import exports
from yolo2dpu.calibration._training import loop

HERE = Path(__file__).resolve().parent


def interrupted_step(run, step, *others, usual=loop._Run.step):
    if len(run.marks) > 2:
        raise KeyboardInterrupt
    return usual(run, step, *others)


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith("checksums.json") else member


os.chdir(tempfile.mkdtemp())
with tarfile.open(HERE / "1.1.tar.gz") as earlier:
    earlier.extractall(members=[each for each in earlier if each.name.startswith("./set")], filter="data")
few = {"calib_count": 6, "images": "set/0.png", "score": 0.05}
yolo2dpu.build("package", "detect", model=exports.yolox("yolox.onnx"), calib="set", out="yolox", **few)
training = {"data": "set", "model": exports.yolov8("yolov8.onnx"), "size": 32, "epochs": 20}
yolo2dpu.build("package", "detect", **training, **few, out="yolov8")
with mock.patch.object(loop._Run, "step", interrupted_step), suppress(KeyboardInterrupt):
    yolo2dpu.build("train", **training, out="interrupted")
for out in "yolox", "yolov8":  # the tests need none of these
    for folder in "package", "compile", "quantize_results":
        shutil.rmtree(Path(out, folder))
    for name in "frozen.pb", "curves.npz", "detect/0.png.boxes.jpg":
        Path(out, name).unlink()
with tarfile.open(HERE / "1.1_merged_heads.tar.gz", "w:gz") as archive:
    archive.add(".", filter=without_owner)
