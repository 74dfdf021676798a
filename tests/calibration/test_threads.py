"""The same seed gives the same integers with any number of threads, so that a cluster's result is a local run's."""

import os
import subprocess
import sys

from support.models import conv, head, net, pool, shortcut, write_model

# Wide enough for several panels of a Gram matrix, and for the libraries to use their threads.
CFG = net(
    conv(24, 3, 2, "swish"), conv(72, 3), pool(2, 2), conv(72, 3, activation="swish"), conv(72, 3, groups=72),
    shortcut(-3), conv(72, 1, activation="linear"), conv(144, 3), head(), width=64, height=64,
)  # fmt: skip
PROGRAM = """
import hashlib, sys
from pathlib import Path
from yolo2dpu.common import machine
machine.CORES = int(sys.argv[2])
from support.models import pictures, read
from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy

images = pictures(12, (64, 64, 3))
quantized = Recipe(prune=0.2).run(read(Path(sys.argv[1])), Feed(lambda _: images, 1))
print(hashlib.sha256(write_deploy(quantized.graph)).hexdigest())
"""
THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"


def test_pruning_and_refinement_give_the_same_integers_with_any_number_of_threads(tmp_path):
    cfg = write_model(tmp_path, CFG)

    def checksum(threads):
        variables = dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-c", PROGRAM, cfg, str(threads)]
        return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout

    assert checksum(1) == checksum(5) != b""
