"""The frame rate of the whole board: what each stage of a frame costs, and which part of the board limits the rate.

Two threads each capture a frame and preprocess it. A worker process copies the input to the DPU and the outputs back,
which takes CPU time but never stalls the DPU. The main thread decodes the boxes. All of them share two cores.
A model with tiles has every stage but the capture once for each tile.

The estimates are counts of ARM instructions and of bytes copied. They leave out the camera's own rate, the kernel's
work for USB, and the sinks. Only the standard library is imported, so that a rate can be printed at once.
"""

from typing import TYPE_CHECKING, NamedTuple, Optional, Tuple

from .model.tiling import Tiling, tile_count, tiles_of

if TYPE_CHECKING:
    from .model.description import Description

Size = Tuple[int, int]  # width first

USUAL_FRAME = 640, 480
# Those that a model with tiles may ask for.
_CAMERA_FRAMES = USUAL_FRAME, (1280, 720), (1920, 1080), (2560, 1440), (3840, 2160)
USUAL_RATE = 30  # a camera's frames a second
_USB_BYTES = 3 * 1024 * 8000  # a second: the most that USB 2 gives a camera, in three packets for each microframe

# The pixel formats of frames.
YUYV = "YUYV"
MJPEG = "Motion JPEG"

# What can limit the rate, each as the words that follow "limited by".
DPU = "the DPU"
MAIN_THREAD = "the CPU's decoding of boxes"
BOTH_CORES = "the CPU's two cores"

_CORES = 2
_MS_PER_INSTRUCTION = 3.1e-6  # a Cortex-A9 at 650 MHz, which ends an instruction every two cycles
_MS_PER_COPIED_BYTE = 1 / 300e3  # 300 MB/s
_MS_PER_FLUSHED_BYTE = 2.7e-6  # the driver flushes the DPU's input from the caches, and invalidates its outputs
_YUYV_BYTES = 2  # for each pixel

# The costs below are ARM instructions, fitted by least squares to the counts of benchmarks/instructions.py.
_THREADS = 0.5e6  # for each frame: the camera's reader, and the hand-overs between the threads
_JPEG_PIXEL = 41.7  # to decode a pixel of a webcam's 4:2:2 JPEG with OpenCV. jpeg.c takes a quarter less
_ROUND_TRIP = 0.14e6  # a request to the worker and its reply, without the copies
_JOINING = 2.1e6  # the boxes of a frame's tiles, from benchmarks/joining.py

_Resizing = NamedTuple(
    "_Resizing",
    [
        ("call", float),
        ("frame_pixel", float),  # for each pixel of the frame
        ("row_pixel", float),  # for each pixel that the horizontal pass makes
        ("resized_pixel", float),  # for each pixel that the vertical pass makes
    ],
)
_Decoding = NamedTuple(
    "_Decoding",
    [
        ("call", float),  # on a plain scene, which has a few objects
        ("objectness", float),  # for each that is scanned
        ("class_score", float),  # the same
    ],
)
# By whether the C library does the work, and for resizing also by the frame's format.
_RESIZING = {
    (True, YUYV): _Resizing(call=0.06e6, frame_pixel=0.44, row_pixel=1.3, resized_pixel=10.9),
    (True, MJPEG): _Resizing(call=0.1e6, frame_pixel=0, row_pixel=5.5, resized_pixel=5.9),
    (False, YUYV): _Resizing(call=0.09e6, frame_pixel=37, row_pixel=24.5, resized_pixel=76),
    (False, MJPEG): _Resizing(call=0.09e6, frame_pixel=0, row_pixel=24.5, resized_pixel=76),
}
_DECODING = {
    True: _Decoding(call=0.88e6, objectness=55, class_score=1.8),
    False: _Decoding(call=1.1e6, objectness=86, class_score=5.6),
}
# What five objects add to that, by the model's task, from benchmarks/instructions_tasks.py. Their masks are all made.
_FIVE_OBJECTS = {
    True: {"detect": 0, "pose": 0.5e6, "segment": 3.4e6, "obb": 0.7e6},
    False: {"detect": 0, "pose": 0.5e6, "segment": 23e6, "obb": 1.5e6},
}

_Workload = NamedTuple(
    "_Workload",
    [
        ("width", int),
        ("height", int),
        ("channels", int),
        ("is_stretched", bool),
        ("output_bytes", int),
        ("objectness_values", int),
        ("class_values", int),
        ("task", str),
        ("tiling", Optional[Tiling]),
    ],
)
_Stages = NamedTuple(
    "_Stages", [("capture", float), ("preprocess", float), ("transfer", float), ("dpu", float), ("postprocess", float)]
)


class Workload(_Workload):
    """All of a model that the CPU's time for a frame depends on.

    width, height, channels: the input's.
    is_stretched: whether a frame fills the input, and is not resized in proportion.
    output_bytes: the size of all the outputs.
    objectness_values, class_values: how many of each are scanned for candidates. A head has only one kind scanned.
    task: what the model finds, as `Description.task` names it.
    tiling: how a frame is cut up, if it is. The other fields are then those of one tile.
    """

    __slots__ = ()

    @property
    def tensor_bytes(self) -> int:
        """The size of the input and all the outputs, for one run of the DPU."""
        return self.width * self.height * self.channels + self.output_bytes

    @property
    def usual_frame(self) -> Size:
        """The frame size that a camera is asked for, and that rates are given for, unless the user names another.

        With tiles, it is the smallest of cameras' common sizes whose tiles need not be enlarged to fill the input.
        """
        if self.tiling is None:
            return USUAL_FRAME
        for frame in _CAMERA_FRAMES:
            tile_width, tile_height = self.tiling.tiles(frame)[0].size
            width, height = self.resized((tile_width, tile_height))
            if round(width) <= tile_width and round(height) <= tile_height:
                return frame
        return _CAMERA_FRAMES[-1]

    def resized(self, frame: Size) -> Tuple[float, float]:
        """The width and height that a frame of that size has in the input, unrounded. The rest is padding."""
        if self.is_stretched:
            return self.width, self.height
        frame_width, frame_height = frame
        scale = min(self.width / frame_width, self.height / frame_height)
        return frame_width * scale, frame_height * scale


class Stages(_Stages):
    """The milliseconds that each stage takes for one frame, estimated or measured. All but `dpu` are the CPU's."""

    __slots__ = ()

    @property
    def cpu(self) -> float:
        """The milliseconds of all the CPU's stages together, on one core."""
        return self.capture + self.preprocess + self.transfer + self.postprocess

    @property
    def fps(self) -> float:
        """The frames a second when the stages overlap."""
        milliseconds, _ = self._bottleneck()
        return 1000 / milliseconds

    @property
    def limit(self) -> str:
        """The part of the board that sets `fps`: DPU, MAIN_THREAD or BOTH_CORES."""
        _, part = self._bottleneck()
        return part

    def _bottleneck(self) -> Tuple[float, str]:
        """The milliseconds that the busiest part of the board spends on each frame, and that part."""
        parts = [(self.dpu, DPU), (self.postprocess, MAIN_THREAD), (self.cpu / _CORES, BOTH_CORES)]
        return max(parts, key=lambda part: part[0])


def workload_of(model: "Description") -> Workload:
    """Count what the CPU must resize, copy and scan for a model. One with no heads has nothing to scan."""
    from .model.preprocessing import STRETCH

    objectness_values = 0
    class_values = 0
    for index, head in enumerate(model.heads):
        rows, columns = model.grid(index)
        places = rows * columns * len(head.anchors)
        if head.coding.has_objectness:
            objectness_values += places
        else:
            class_values += places * len(model.classes)
    return Workload(
        width=model.preprocessor.width,
        height=model.preprocessor.height,
        channels=model.preprocessor.channels,
        is_stretched=model.preprocessor.resize == STRETCH,
        output_bytes=sum(rows * columns * channels for rows, columns, channels in model.shapes),
        objectness_values=objectness_values,
        class_values=class_values,
        task=model.task,
        tiling=model.tiling,
    )


def usual_format(frame: Size) -> str:
    """The pixel format that rates are given for: YUYV, or MJPEG if USB 2 cannot carry YUYV at a camera's usual rate."""
    return YUYV if _YUYV_BYTES * frame[0] * frame[1] * USUAL_RATE <= _USB_BYTES else MJPEG


def estimate_stages(
    workload: Workload,
    dpu_ms: float,
    frame: Optional[Size] = None,
    pixel_format: Optional[str] = None,
    is_native: bool = True,
) -> Stages:
    """Estimate a PYNQ-Z2's time for each stage, on frames of one size in YUYV or MJPEG, of a plain scene.

    `dpu_ms` is the DPU's time for one run, which may be 0 for the rate that the CPU alone allows. `frame` and
    `pixel_format` are by default the usual ones. `is_native` is whether the C library preprocesses and scans, and not
    the Python.
    """
    frame = frame or workload.usual_frame
    pixel_format = pixel_format or usual_format(frame)
    runs = tile_count(workload.tiling)
    tile = tiles_of(workload.tiling, frame)[0]
    frame_pixels = frame[0] * frame[1]
    if pixel_format == MJPEG:
        reading_ms = _JPEG_PIXEL * frame_pixels * _MS_PER_INSTRUCTION
    else:
        reading_ms = _YUYV_BYTES * frame_pixels * _MS_PER_COPIED_BYTE
    resizing = _resizing_instructions(workload, tile.size, _RESIZING[is_native, pixel_format])
    copying_ms = workload.tensor_bytes * (_MS_PER_COPIED_BYTE + _MS_PER_FLUSHED_BYTE)
    return Stages(
        capture=_THREADS * _MS_PER_INSTRUCTION + reading_ms,
        preprocess=runs * resizing * _MS_PER_INSTRUCTION,
        transfer=runs * (_ROUND_TRIP * _MS_PER_INSTRUCTION + copying_ms),
        dpu=runs * dpu_ms,
        postprocess=_decoding_instructions(workload, is_native) * _MS_PER_INSTRUCTION,
    )


def _resizing_instructions(workload: Workload, frame: Size, costs: _Resizing) -> float:
    """The instructions that preprocess a frame or a tile. Bilinear resizing is a pass along some rows, and one down."""
    frame_width, frame_height = frame
    width, height = workload.resized(frame)
    rows_read = min(frame_height, 2 * height)  # each resized row lies between two of the frame's
    return (
        costs.call
        + costs.frame_pixel * frame_width * frame_height
        + costs.row_pixel * width * rows_read
        + costs.resized_pixel * width * height
    )


def _decoding_instructions(workload: Workload, is_native: bool) -> float:
    """The instructions that scan a plain scene's outputs, and make boxes, keypoints and masks of the candidates."""
    costs = _DECODING[is_native]
    scan = costs.objectness * workload.objectness_values + costs.class_score * workload.class_values
    runs = tile_count(workload.tiling)
    joining = _JOINING if runs > 1 else 0
    return runs * (costs.call + scan) + joining + _FIVE_OBJECTS[is_native][workload.task]
