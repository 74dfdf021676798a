"""Makes 1.1.tar.gz: what a user of release 1.1 (commit cb63689) had on disk.

usage: OLD_PYTHON make_1_1.py OLD_CHECKOUT, where OLD_PYTHON has that checkout installed.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

sys.path.insert(0, f"{sys.argv[1]}/tests")

import yolo2dpu
from support.graphs import Builder
from support.models import conv, head, net, pool, write_model
from yolo2dpu.calibration._training import loop
from yolo2dpu.network._model import Model
from yolo2dpu.network._model_archive import write_archive
from yolo2dpu.network._simulator import run_once

ARCHIVE = Path(__file__).resolve().with_name("1.1.tar.gz")


def write_set():
    """Pictures of one bright square each, on grounds that differ."""
    Path("set").mkdir()
    Path("set/classes.txt").write_text("square\n")
    random = np.random.default_rng(0)
    for index in range(20):
        pixels = random.integers(0, 90, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        left, top = random.integers(0, 20, 2)
        pixels[top : top + 12, left : left + 12] = 255
        cv2.imwrite(f"set/{index}.png", pixels)
        Path(f"set/{index}.txt").write_text(f"0 {(left + 6) / 32} {(top + 6) / 32} 0.375 0.375\n")


def write_every_layer():
    """An int8 archive with every kind of layer, and what the simulator made of one input."""
    build = Builder((8, 8, 3))
    first = build.conv(build.pad("image", (1, 0), (0, 1)), 4, (2, 2), padding="VALID")
    curved = build.curve(first)
    filtered = build.conv(curved, 4, (3, 3), activation="relu6", kind="depthwise")
    summed = build.add(filtered, build.conv(curved, 4, kind="scale", activation="leaky"), activation="relu")
    pools = [build.pool(summed, (2, 2), (2, 2), kind=kind) for kind in ("max", "average")]
    joined = build.relu(build.concat(*pools))
    flat = build.reshape(joined, 128)
    graph = build.graph(build.upsample(joined), build.conv(flat, 5, kind="dense"))
    write_archive(Path("every_layer.npz"), Model(graph))
    image = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 3), np.uint8)
    np.savez("every_layer_results.npz", *run_once(graph, image), image=image)


def interrupted_step(run, step, *others, usual=loop._Run.step):
    if len(run.marks) > 2:
        raise KeyboardInterrupt
    return usual(run, step, *others)


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith("checksums.json") else member


os.chdir(tempfile.mkdtemp())
write_model(Path(), net(conv(8, 3, 2), pool(2, 2), conv(16, 3, 2), conv(16, 3), head()))
Path("model.names").write_text("cat\ndog\n")
write_set()
write_every_layer()
shutil.copytree("set", "photos", ignore=shutil.ignore_patterns("*.txt"))
few = {"calib_count": 6, "images": "set/0.png"}
yolo2dpu.build("package", "detect", model="model.cfg", names="model.names", calib="photos", padding=114, **few)
training = {"data": "set", "model": "model.cfg", "size": 32, "epochs": 40}
yolo2dpu.build("package", "detect", "evaluate", **training, **few, finetune=4, out="finished")
with mock.patch.object(loop._Run, "step", interrupted_step), suppress(KeyboardInterrupt):
    yolo2dpu.build("train", **training, out="interrupted")
for unpacked in "out/package", "finished/package":  # each is in the archive beside it
    shutil.rmtree(unpacked)
with tarfile.open(ARCHIVE, "w:gz") as archive:
    archive.add(".", filter=without_owner)
