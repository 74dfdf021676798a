"""The part of instructions.py that runs on the emulated ARM, in a scene's folder. It prints its counts as JSON.

Its arguments are the package, the counter's folder, and a library with `spin`, a loop of a known length.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

import cv2
import numpy as np
from instruction_counter import InstructionCounter

package_folder, counts_folder, spin_library = sys.argv[1:]
sys.path.insert(0, package_folder)

from yolo2dpu.board import Detector  # noqa: E402
from yolo2dpu.board.flow import Frame, Sink  # noqa: E402
from yolo2dpu.board.inference import Inference  # noqa: E402
from yolo2dpu.board.overlap import run_frames  # noqa: E402
from yolo2dpu.board.package import Package  # noqa: E402
from yolo2dpu.board.sources.opening import open_source  # noqa: E402

SETTLING_FRAMES = 5
CAMERA_FRAMES = 40
SPINS = 1_000_000
SPIN_INSTRUCTIONS = 4

counter = InstructionCounter(counts_folder)
millions = counter.millions


def round_trip(inference: Inference) -> None:
    inference.submit(0)
    inference.wait()


class CountingSink(Sink):
    """Lists the instructions so far at each frame."""

    def __init__(self) -> None:
        self.counts = []

    def write(self, frame, detections) -> None:
        self.counts.append(counter.executed())


def millions_from_camera(inference: Inference, size: tuple[int, int]) -> float:
    """The millions of instructions of all threads for a frame of the YUYV camera, with the reading of the counter."""
    sink = CountingSink()
    run_frames(open_source("camera", size), inference, sink, count=SETTLING_FRAMES + CAMERA_FRAMES + 1)
    return (sink.counts[-1] - sink.counts[SETTLING_FRAMES]) / CAMERA_FRAMES / 1e6


cv2.setNumThreads(0)
spin = ctypes.CDLL(spin_library).spin
assert abs(millions(lambda: spin(SPINS)) - SPIN_INSTRUCTIONS * SPINS / 1e6) < 0.02, "the counter is wrong"

bgr = np.load("bgr.npy")
size = bgr.shape[1], bgr.shape[0]
yuyv = np.load("yuyv.npy")
jpeg = Path("frame.jpg").read_bytes()
package = Package(package_folder)
inference = Inference(package, package.score, package.nms, None)
assert inference.is_native == (os.environ["CC"] != "false")
counts = {
    "jpeg": millions(lambda: Frame("", 0, 0, jpeg).pixels),
    "from_bgr": millions(lambda: inference.preprocess(bgr, 0)),
    "from_yuyv": millions(lambda: inference.preprocess(yuyv, 0)),
    "transfer": millions(lambda: round_trip(inference)),
    "postprocess": millions(lambda: inference.decode(0, size)),
    "whole_camera": millions_from_camera(inference, size),
}
inference.close()
with Detector() as detector:
    counts["boxes"] = len(detector.detect(bgr))
    counts["whole_bgr"] = millions(lambda: detector.detect(bgr))
    counts["whole_yuyv"] = millions(lambda: detector.detect(yuyv))
    counts["whole_jpeg"] = millions(lambda: detector.detect(jpeg))
print(json.dumps(counts))
