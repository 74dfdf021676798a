"""The part of overlap.py that reads the stand-in camera. It prints the rate and the ages of boxes as JSON.

Its arguments are the package, and each stage's milliseconds as JSON.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from yolo2dpu.board import flow
from yolo2dpu.board.flow import Sink
from yolo2dpu.board.inference import Inference
from yolo2dpu.board.overlap import run_frames
from yolo2dpu.board.package import Package
from yolo2dpu.board.sources.camera import CameraSource
from yolo2dpu.board.sources.camera_jpeg import decode_camera_jpeg

CORES = 2
TICK_SECONDS = 0.001
SETTLING_FRAMES = 20
FRAMES = 300

package = Package(sys.argv[1])
times = json.loads(sys.argv[2])
running = []  # the stages that want a core


def work(stage: str, action=lambda: None):
    """Do the real work of a stage, and sleep for the rest of its time. Beyond two, stages share the cores evenly."""
    running.append(stage)
    left = times[stage] / 1000
    last = time.monotonic()
    result = action()
    while True:
        now = time.monotonic()
        left -= (now - last) * min(1, CORES / len(running))
        last = now
        if left <= 0:
            running.remove(stage)
            return result
        time.sleep(min(left, TICK_SECONDS))


class SlowCamera(CameraSource):
    def frames(self, done):
        for frame in super().frames(done):
            work("capture")
            yield frame


class SlowInference(Inference):
    worker = ThreadPoolExecutor(CORES)

    def preprocess(self, pixels, slot):
        work("preprocess", lambda: Inference.preprocess(self, pixels, slot))
        self.worker.submit(work, "transfer")  # the stand-in library waits that long, and this takes a core meanwhile

    def decode(self, slot, size):
        return work("postprocess", lambda: Inference.decode(self, slot, size))


class AgeSink(Sink):
    """Lists when each frame was whole in the driver's buffer, and when its boxes came."""

    def __init__(self):
        self.moments = []

    def write(self, frame, detections):
        assert detections
        self.moments.append((frame.time, time.monotonic()))


flow.decode_camera_jpeg = lambda *arguments: work("jpeg", lambda: decode_camera_jpeg(*arguments))
sink = AgeSink()
inference = SlowInference(package, package.score, package.nms, None)
run_frames(SlowCamera("camera", None, (640, 480)), inference, sink, count=SETTLING_FRAMES + FRAMES)
inference.close()
captured, written = np.transpose(sink.moments[SETTLING_FRAMES:])
ages = np.percentile(1000 * (written - captured), [50, 99, 100])
print(json.dumps({"rate": (FRAMES - 1) / (written[-1] - written[0]), "ages": ages.tolist()}))
