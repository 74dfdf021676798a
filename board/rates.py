"""The frame rate of the whole board: what each stage of a frame costs, and which part of the board limits the rate.

Two threads each capture a frame and preprocess it. A worker process copies the input to the DPU and the outputs back,
which takes CPU time but never stalls the DPU. The main thread decodes the boxes. All of them share two cores.

The estimates are counts of ARM instructions and of bytes copied. They leave out the camera's own rate, the kernel's
work for USB, and the sinks. Only the standard library is imported, so that a rate can be printed at once.
"""

from typing import TYPE_CHECKING, NamedTuple, Tuple

if TYPE_CHECKING:
    from .model.description import Description

Size = Tuple[int, int]  # width first

USUAL_FRAME = 640, 480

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

_Costs = NamedTuple(
    "_Costs",
    [
        ("jpeg_pixel", float),  # capture: for each pixel of a Motion JPEG frame
        ("yuyv_pixel", float),  # preprocess: for each pixel of a YUYV frame
        ("resized_from_yuyv", float),  # preprocess: for each pixel of the resized picture
        ("resized_from_bgr", float),  # the same, from a decoded JPEG
        ("hand_over", float),  # transfer: for each frame
        ("boxes", float),  # postprocess: for each frame of a plain scene, which has a few objects
        ("objectness", float),  # postprocess: for each objectness that is scanned
        ("class_score", float),  # postprocess: for each class score that is scanned
    ],
)
# ARM instructions, with the C library and with the Python alone.
_NATIVE = _Costs(
    jpeg_pixel=42,
    yuyv_pixel=0,
    resized_from_yuyv=9.2,
    resized_from_bgr=10.8,
    hand_over=0.3e6,
    boxes=1.1e6,
    objectness=10,
    class_score=0.7,
)
_PYTHON = _Costs(
    jpeg_pixel=42,
    yuyv_pixel=42,
    resized_from_yuyv=115,
    resized_from_bgr=115,
    hand_over=0.3e6,
    boxes=0.9e6,
    objectness=110,
    class_score=10,
)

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
    """

    __slots__ = ()

    def resized_pixels(self, frame: Size) -> float:
        """How many of the input's pixels a frame of that size covers. The rest are padding."""
        if self.is_stretched:
            return self.width * self.height
        frame_width, frame_height = frame
        scale = min(self.width / frame_width, self.height / frame_height)
        return frame_width * frame_height * scale**2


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
    )


def estimate_stages(
    workload: Workload, dpu_ms: float, frame: Size = USUAL_FRAME, pixel_format: str = YUYV, is_native: bool = True
) -> Stages:
    """Estimate a PYNQ-Z2's time for each stage, on frames of one size in YUYV or MJPEG, of a plain scene.

    `dpu_ms` is the DPU's time, which may be 0 for the rate that the CPU alone allows. `is_native` is whether the C
    library preprocesses and scans, and not the Python.
    """
    costs = _NATIVE if is_native else _PYTHON
    frame_pixels = frame[0] * frame[1]
    resized_pixels = workload.resized_pixels(frame)
    if pixel_format == MJPEG:
        capture_ms = costs.jpeg_pixel * frame_pixels * _MS_PER_INSTRUCTION
        preprocessing = costs.resized_from_bgr * resized_pixels
    else:
        capture_ms = _YUYV_BYTES * frame_pixels * _MS_PER_COPIED_BYTE
        preprocessing = costs.yuyv_pixel * frame_pixels + costs.resized_from_yuyv * resized_pixels
    tensor_bytes = workload.width * workload.height * workload.channels + workload.output_bytes
    scanning = costs.objectness * workload.objectness_values + costs.class_score * workload.class_values
    return Stages(
        capture=capture_ms,
        preprocess=preprocessing * _MS_PER_INSTRUCTION,
        transfer=costs.hand_over * _MS_PER_INSTRUCTION + tensor_bytes * (_MS_PER_COPIED_BYTE + _MS_PER_FLUSHED_BYTE),
        dpu=dpu_ms,
        postprocess=(costs.boxes + scanning) * _MS_PER_INSTRUCTION,
    )
