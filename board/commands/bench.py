"""`bench`: the time of each stage of ../rates.py alone, and the rate of them all through the real threads."""

import json
import platform
import time
from argparse import Namespace
from contextlib import closing
from itertools import count
from typing import Any, Callable, Container, Dict, Iterator, Optional

import cv2
import numpy as np

from ..device.system import emulator
from ..errors import BoardError
from ..flow import Branch, Frame, Source
from ..inference import Inference
from ..model.preprocessing import Size, size_of
from ..native.checking import library_status
from ..overlap import run_frames
from ..own_files import OwnFile
from ..package import CAUTIOUS, Package
from ..rates import Stages, workload_of
from ..sources.camera_jpeg import decode_camera_jpeg
from ..sources.image_files import require_room
from ..sources.pictures import board_bgr

BENCH_VERSION = 1
_JPEG_QUALITY = 85
# ITU-R BT.601 in video range, as cameras send it: a row for each of Y, U and V, from blue, green, red and 1.
_YUV_FROM_BGR = np.array([[0.098, 0.504, 0.257, 16], [0.439, -0.291, -0.148, 128], [-0.071, -0.368, 0.439, 128]])


def bench(package: Package, options: Namespace) -> None:
    """Print the median time of each stage, the rate when they overlap, and its limit. Write them to --json too."""
    results_file = OwnFile(options.json) if options.json else None
    image = _picture(package, options.image, options.camera_size)
    yuyv = yuyv_of(image)
    width, height = size_of(image)
    print(library_status(package))
    message = "Timing the {} program on {}x{} YUYV frames, on {}."
    print(message.format(package.program.name, width, height, platform.machine()))
    if package.model.tiling:
        print("Each time is for a whole frame, which is cut into {} tiles.".format(package.model.tiling))

    with closing(Inference(package, package.score, package.nms, options.bitstream)) as inference:
        stages = _time_stages(inference, yuyv, options.frames)
        for name, milliseconds in zip(stages._fields, stages):
            print("{:12} {:8.2f} ms".format(name, milliseconds))
        fps = _frame_rate(inference, yuyv, options.frames)
        print("{:12} {:8.2f} frames a second, overlapped, limited by {}".format("together", fps, stages.limit))
        jpeg_stages = _with_motion_jpeg(stages, inference, image, options.frames)
    message = "Motion JPEG takes {:.2f} ms to decode, which would give an estimated {:.1f} a second, limited by {}."
    print(message.format(jpeg_stages.capture, jpeg_stages.fps, jpeg_stages.limit))
    if emulator():
        print("These are the times of this machine and of the emulator. They say nothing about a board's.")

    if results_file:
        results = _conditions(package, (width, height), inference.is_native)
        results.update((name + "_ms", milliseconds) for name, milliseconds in zip(stages._fields, stages))
        results.update(fps=fps, limit=stages.limit, jpeg_ms=jpeg_stages.capture)
        results_file.write_text([json.dumps(results, indent=1, sort_keys=True)])


def _picture(package: Package, path: Optional[str], size: Optional[Size]) -> np.ndarray:
    """The BGR picture to time: the file at `path`, or else the package's own, resized to `size` if that is given.

    Without `size`, a file keeps its size and the package's picture gets the usual one. The width is made even for YUYV.
    """
    image = board_bgr(path or package.path("selftest/picture.jpg"))
    width, height = size or (size_of(image) if path else package.usual_frame)
    if size and not (width and height):
        raise BoardError("--camera-size {}x{} has no pixels. Give a size such as 640x480.".format(width, height))
    require_room(width, height, "The frame")
    return cv2.resize(image, (width + width % 2, height))


def yuyv_of(image: np.ndarray) -> np.ndarray:
    """A BGR picture of an even width as a camera's YUYV. Each pair of pixels gets the colour of its first."""
    yuv = cv2.transform(image, _YUV_FROM_BGR)
    yuyv = yuv[..., :2].copy()
    yuyv[:, 1::2, 1] = yuv[:, ::2, 2]
    return yuyv


def _time_stages(inference: Inference, yuyv: np.ndarray, runs: int) -> Stages:
    """The median milliseconds of `runs` runs of each stage alone.

    Capture is the copy of a camera's buffer. Transfer is a round trip to the DPU less the DPU's own time.
    Postprocess makes every mask, as the estimates assume.
    """
    dpu_times = []
    transfer_times = []
    preprocess_ms = _median_ms(lambda: inference.preprocess(yuyv, 0), runs)
    for _ in range(runs):
        started = time.perf_counter()
        inference.submit(0)
        _, dpu_seconds = inference.wait()
        transfer_times.append(time.perf_counter() - started - dpu_seconds)
        dpu_times.append(dpu_seconds)
    return Stages(
        capture=_median_ms(yuyv.copy, runs),
        preprocess=preprocess_ms,
        transfer=max(1000 * float(np.median(transfer_times)), 0),
        dpu=1000 * float(np.median(dpu_times)),
        postprocess=_median_ms(lambda: list(inference.decode(0, size_of(yuyv)).masks or ()), runs),
    )


def _with_motion_jpeg(stages: Stages, inference: Inference, image: np.ndarray, runs: int) -> Stages:
    """Replace the two stages that differ for Motion JPEG: capture decodes the picture, and preprocessing takes BGR."""
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    jpeg = encoded.tobytes()
    return stages._replace(
        capture=_median_ms(lambda: decode_camera_jpeg(jpeg, "The frame"), runs),
        preprocess=_median_ms(lambda: inference.preprocess(image, 0), runs),
    )


class _Copies(Source):
    """A source that gives copies of one YUYV frame for ever, as a camera with no limit to its rate would."""

    def __init__(self, yuyv: np.ndarray) -> None:
        super().__init__("bench")
        self._yuyv = yuyv

    def frames(self, done: Container[str]) -> Iterator[Frame]:
        """Yield a new copy whenever one is asked for."""
        for number in count():
            yield Frame(str(number), number, time.monotonic(), self._yuyv.copy())


def _frame_rate(inference: Inference, yuyv: np.ndarray, frames: int) -> float:
    """The frames a second over that many frames, through the threads that `detect` uses, with no sink."""
    started = time.perf_counter()
    run_frames(_Copies(yuyv), inference, Branch(), count=frames)
    return frames / (time.perf_counter() - started)


def _conditions(package: Package, frame: Size, is_native: bool) -> Dict[str, Any]:
    """The keys of bench.json that say what was timed, by which bench= scales the times to another model or frame."""
    return {
        "version": BENCH_VERSION,
        "width": package.model.preprocessor.width,
        "height": package.model.preprocessor.height,
        "machine": platform.machine(),
        "emulated": bool(emulator()),
        "conditions": {
            "frame": frame,
            "native": is_native,
            "cpu_work": workload_of(package.model)._asdict(),
            "cycles": package.program.cycles,
            "cautious": package.program.name == CAUTIOUS,
        },
    }


def _median_ms(action: Callable[[], object], runs: int) -> float:
    """Call `action` `runs` times, and return the median time of a call in milliseconds."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))
