"""`bench`: the time of each stage alone, and the rate of them all together."""

import json
import platform
import time
from argparse import Namespace
from contextlib import closing
from typing import Callable, Dict

import cv2
import numpy as np

from ..detector import Detector, board_bgr, open_dpu
from ..device.system import emulator
from ..model.decoder import Decoder
from ..model.preprocessing import input_table, size_of
from ..own_files import OwnFile
from ..package import Package

BENCH_VERSION = 1


def _median_ms(action: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(count):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))


def bench(package: Package, options: Namespace) -> None:
    results = OwnFile(options.json) if options.json else None
    image = board_bgr(options.image or package.path("selftest/picture.jpg"))
    image = image if options.image else cv2.resize(image, (640, 480))
    size, count = size_of(image), options.frames
    decoder, preprocessor = Decoder(package.model, package.score, package.nms), package.model.preprocessor
    stages = {}  # type: Dict[str, float]
    with closing(open_dpu(package, options.bitstream)) as dpu:
        table, profiles = input_table(dpu.scales[0]), []

        def run() -> None:
            dpu.submit(0)
            profiles.append(dpu.wait()[1])

        stages["preprocess_ms"] = _median_ms(lambda: preprocessor.preprocess_int8(image, table, dpu.inputs[0]), count)
        round_trip = _median_ms(run, count)
        stages["dpu_ms"] = 1000 * float(np.median(profiles))
        stages["transfer_ms"] = max(round_trip - stages["dpu_ms"], 0)
        stages["postprocess_ms"] = _median_ms(lambda: decoder.decode(dpu.outputs[0], dpu.scales[1:], size), count)
    with Detector(package.folder, bitstream=options.bitstream) as detector:
        started = time.perf_counter()
        fps = sum(1 for _ in detector.stream([image] * count)) / (time.perf_counter() - started)
    for name in "preprocess", "transfer", "dpu", "postprocess":
        print("{:12} {:8.2f} ms".format(name, stages[name + "_ms"]))
    print(
        "{:12} {:8.2f} frames a second, overlapped, at {}x{} on {}".format(
            "together", fps, size[0], size[1], platform.machine()
        )
    )
    if emulator():
        print("These are the times of this machine and of the emulator. They say nothing about a board's.")
    if results:
        about = {"version": BENCH_VERSION, "width": preprocessor.width, "height": preprocessor.height}
        where = {"machine": platform.machine(), "emulated": bool(emulator())}
        results.write_text([json.dumps(dict(about, fps=fps, **where, **stages), indent=1, sort_keys=True)])
