"""The detector for users' own programs and notebooks."""

import os
from collections import deque
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Optional, Sequence, Tuple, Union

import cv2
import numpy as np

from .device.driver import design_loaded
from .device.supervisor import SLOTS, Supervisor
from .device.system import emulator
from .errors import BadImage, BoardError
from .model.decoder import Decoder
from .model.detections import Detection, Detections
from .model.drawing import annotated
from .model.preprocessing import input_table, size_of
from .package import Package, own_folder
from .sources.image_decoding import decode_image, read_bytes
from .sources.image_files import read_image

if TYPE_CHECKING:
    from PIL.Image import Image

Picture = Union[np.ndarray, str, "os.PathLike[str]", "Image"]


def is_file(image: Picture) -> bool:
    return not isinstance(image, np.ndarray) and not hasattr(image, "getbands")


def _from_pillow(image: Any) -> np.ndarray:
    """Upright, as its file would be read. Pillow's own conversion would clip 16 bits, and not scale them."""
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image) if hasattr(ImageOps, "exif_transpose") else image
    if image.mode.startswith("I;16"):
        return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
    return np.ascontiguousarray(np.asarray(image.convert("RGB"))[..., ::-1])


def as_bgr(image: Picture) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        return decode_image(read_bytes(str(image)), str(image)) if is_file(image) else _from_pillow(image)
    if image.dtype != np.uint8 or not image.size or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise BadImage("A picture must be uint8 and height x width x 3, not {} {}.".format(image.dtype, image.shape))
    if image.shape[2:] == (3,):
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGRA2BGR if image.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR)


def board_bgr(image: Picture) -> np.ndarray:
    """`as_bgr`, which a workstation uses too, with a file held to the board's limits."""
    return read_image(str(image), str(image)) if is_file(image) else as_bgr(image)


def draw(image: Picture, detections: Sequence[Detection]) -> np.ndarray:
    """A copy of the picture with its boxes, as a BGR array. One under 320 pixels is enlarged."""
    return annotated(board_bgr(image), detections)


def open_dpu(package: Package, bitstream: Optional[str] = None) -> Supervisor:
    """On a PYNQ image the DPU is not there until its bitstream is loaded. Elsewhere it loads at boot."""
    bitstream = bitstream or package.bitstream
    if not bitstream or emulator():
        return Supervisor(package)
    with design_loaded(bitstream):
        return Supervisor(package)


class Detector:
    """Finds objects with the DPU. Pictures are BGR arrays as OpenCV gives them, PIL images, or paths.

    with Detector() as detector:
        for found in detector.detect("dog.jpg"):
            print(found.label, found.score, found.box)

    `score` and `nms` are the package's own, unless they are given.
    """

    def __init__(
        self,
        package: Optional[str] = None,
        score: Optional[float] = None,
        nms: Optional[float] = None,
        bitstream: Optional[str] = None,
    ) -> None:
        opened = Package(str(package or own_folder()))
        self.classes, self._preprocessor = opened.model.classes, opened.model.preprocessor
        self._decoder = Decoder(
            opened.model, opened.score if score is None else score, opened.nms if nms is None else nms
        )
        self._dpu = open_dpu(opened, bitstream and str(bitstream))
        self._turn = object()  # whose frames are on the DPU
        self._table = input_table(self._dpu.scales[0])

    @property
    def restarts(self) -> int:
        """How often the DPU has timed out or crashed, and been restarted."""
        return self._dpu.restarts

    def detect(self, image: Picture) -> Detections:
        self._last = board_bgr(image)
        found = next(self.stream([self._last]))
        found.show_on(self._last)
        return found

    def stream(self, images: Iterable[Picture]) -> Iterator[Detections]:
        """`detect` for each in turn, with the CPU preparing the next while the DPU works."""
        self._dpu.drain()  # of a stream that was left unfinished
        turn = self._turn = object()
        sizes = deque()  # type: deque[Tuple[int, int]]
        for index, picture in enumerate(images):
            self._require(turn)
            image = board_bgr(picture)
            self._preprocessor.preprocess_int8(image, self._table, self._dpu.inputs[index % SLOTS])
            self._dpu.submit(index % SLOTS)
            sizes.append(size_of(image))
            if len(sizes) == SLOTS:
                yield self._finish(sizes.popleft())
        while sizes:
            self._require(turn)
            yield self._finish(sizes.popleft())

    def _require(self, turn: object) -> None:
        if turn is not self._turn:
            raise BoardError("This detector was used in the middle of a stream. Make a second one for that.")

    def _finish(self, size: Tuple[int, int]) -> Detections:
        slot, _ = self._dpu.wait()
        return self._decoder.decode(self._dpu.outputs[slot], self._dpu.scales[1:], size)

    def close(self) -> None:
        self._dpu.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()
