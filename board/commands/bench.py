"""`bench`: the time of each stage alone, and the rate of them all together."""

import json
import platform
import time
from argparse import Namespace
from contextlib import closing
from typing import Callable, Dict, Optional

import cv2
import numpy as np

from ..detector import Detector
from ..device.supervisor import open_dpu
from ..device.system import emulator
from ..model.decoder import Decoder
from ..model.preprocessing import input_table, size_of
from ..own_files import OwnFile
from ..package import Package
from ..sources.pictures import board_bgr

BENCH_VERSION = 1
_DEFAULT_SIZE = 640, 480


def bench(package: Package, options: Namespace) -> None:
    """Print the median time of each stage and the frames a second of a stream, and write them to --json."""
    results_file = OwnFile(options.json) if options.json else None
    if options.image:
        image = board_bgr(options.image)
    else:
        image = cv2.resize(board_bgr(package.path("selftest/picture.jpg")), _DEFAULT_SIZE)
    stages = _time_stages(package, options.bitstream, image, options.frames)
    fps = _frame_rate(package, options.bitstream, image, options.frames)

    for name in "preprocess", "transfer", "dpu", "postprocess":
        print("{:12} {:8.2f} ms".format(name, stages[name + "_ms"]))
    width, height = size_of(image)
    message = "{:12} {:8.2f} frames a second, overlapped, at {}x{} on {}"
    print(message.format("together", fps, width, height, platform.machine()))
    if emulator():
        print("These are the times of this machine and of the emulator. They say nothing about a board's.")
    if results_file:
        results = {
            "version": BENCH_VERSION,
            "width": package.model.preprocessor.width,
            "height": package.model.preprocessor.height,
            "machine": platform.machine(),
            "emulated": bool(emulator()),
            "fps": fps,
        }
        results.update(stages)
        results_file.write_text([json.dumps(results, indent=1, sort_keys=True)])


def _time_stages(package: Package, bitstream: Optional[str], image: np.ndarray, count: int) -> Dict[str, float]:
    """The median milliseconds of `count` runs of each stage alone. Transfer is a round trip less the DPU's time."""
    decoder = Decoder(package.model, package.score, package.nms)
    preprocessor = package.model.preprocessor
    size = size_of(image)
    with closing(open_dpu(package, bitstream)) as dpu:
        table = input_table(dpu.scales[0])
        dpu_seconds = []

        def round_trip() -> None:
            dpu.submit(0)
            _, seconds = dpu.wait()
            dpu_seconds.append(seconds)

        preprocess_ms = _median_ms(lambda: preprocessor.preprocess_int8(image, table, dpu.inputs[0]), count)
        round_trip_ms = _median_ms(round_trip, count)
        postprocess_ms = _median_ms(lambda: decoder.decode(dpu.outputs[0], dpu.scales[1:], size), count)
    dpu_ms = 1000 * float(np.median(dpu_seconds))
    return {
        "preprocess_ms": preprocess_ms,
        "transfer_ms": max(round_trip_ms - dpu_ms, 0),
        "dpu_ms": dpu_ms,
        "postprocess_ms": postprocess_ms,
    }


def _frame_rate(package: Package, bitstream: Optional[str], image: np.ndarray, count: int) -> float:
    """The frames a second of a stream of `count` copies of an image, in which the CPU's and the DPU's work overlap."""
    with Detector(package.folder, bitstream=bitstream) as detector:
        started = time.perf_counter()
        for _ in detector.stream([image] * count):
            pass
        return count / (time.perf_counter() - started)


def _median_ms(action: Callable[[], object], count: int) -> float:
    """Call `action` `count` times, and return the median time of a call in milliseconds."""
    times = []
    for _ in range(count):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))
