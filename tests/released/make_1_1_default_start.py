"""Makes 1.1_default_start.tar.gz: folders that release 1.1 (commit cb63689) trained with data= and no model=.

The model of 1.1.tar.gz takes the place of YOLOv3-tiny in the cache, and is not in this archive.

usage: OLD_PYTHON make_1_1_default_start.py, where OLD_PYTHON has that release installed.
"""

import hashlib
import os
import shutil
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import yolo2dpu
from yolo2dpu.calibration._training import loop
from yolo2dpu.network._formats.darknet.official import OFFICIAL, OfficialModel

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
    earlier.extractall(filter="data")
os.environ["YOLO2DPU_CACHE"] = "."
shutil.copyfile("model.weights", "yolov3-tiny.weights")
checksum = hashlib.sha256(Path("model.weights").read_bytes()).hexdigest()
OFFICIAL["yolov3-tiny"] = OfficialModel(Path("model.cfg").read_text(), checksum, ())
training = {"data": "set", "size": 32, "epochs": 40}
yolo2dpu.build("train", **training, out="from_tiny")
with mock.patch.object(loop._Run, "step", interrupted_step), suppress(KeyboardInterrupt):
    yolo2dpu.build("train", **training, out="interrupted_from_tiny")
with tarfile.open(HERE / "1.1_default_start.tar.gz", "w:gz") as archive:
    for out in "from_tiny", "interrupted_from_tiny":
        archive.add(out, filter=without_owner)
