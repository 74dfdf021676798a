"""The detector for users' own programs and notebooks."""

import os
from collections import deque
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Optional, Sequence, Union

import cv2
import numpy as np

from .device.supervisor import SLOTS, open_dpu
from .errors import BadImage, BoardError
from .model.decoder import Decoder
from .model.detections import Detection, Detections
from .model.drawing import annotated
from .model.preprocessing import Size, input_table, size_of
from .package import Package, own_folder
from .sources.image_decoding import decode_image, read_bytes
from .sources.image_files import read_image

if TYPE_CHECKING:
    from PIL.Image import Image

Picture = Union[np.ndarray, str, "os.PathLike[str]", "Image"]


def is_file(image: Picture) -> bool:
    """Whether a picture is given as a path, and not as an array or a PIL image."""
    return not isinstance(image, np.ndarray) and not hasattr(image, "getbands")


def _from_pillow(image: Any) -> np.ndarray:
    """A PIL image as BGR bytes, turned upright as its file would be read."""
    from PIL import ImageOps

    if hasattr(ImageOps, "exif_transpose"):  # from Pillow 6 on
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip 16 bits, and not scale them
        grey = (np.asarray(image) >> 8).astype(np.uint8)
        return np.dstack([grey] * 3)
    rgb = np.asarray(image.convert("RGB"))
    return np.ascontiguousarray(rgb[..., ::-1])


def as_bgr(image: Picture) -> np.ndarray:
    """Any kind of picture as BGR bytes, [height, width, 3]. One that cannot be read is a BadImage."""
    if isinstance(image, np.ndarray):
        return _from_array(image)
    if is_file(image):
        return decode_image(read_bytes(str(image)), str(image))
    return _from_pillow(image)


def _from_array(image: np.ndarray) -> np.ndarray:
    """A uint8 array in grey, BGR or BGRA as BGR. One in BGR is not copied. Any other is a BadImage."""
    channels = image.shape[2:]
    if image.dtype != np.uint8 or not image.size or image.ndim < 2 or channels not in ((), (1,), (3,), (4,)):
        raise BadImage("A picture must be uint8 and height x width x 3, not {} {}.".format(image.dtype, image.shape))
    if channels == (3,):
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGRA2BGR if channels == (4,) else cv2.COLOR_GRAY2BGR)


def board_bgr(image: Picture) -> np.ndarray:
    """Any kind of picture as BGR bytes, with a file held to the board's limits, which `as_bgr` does not apply."""
    return read_image(str(image), str(image)) if is_file(image) else as_bgr(image)


def draw(image: Picture, detections: Sequence[Detection]) -> np.ndarray:
    """A copy of the picture with its boxes, as a BGR array. One under 320 pixels is enlarged."""
    return annotated(board_bgr(image), detections)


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
        score = opened.score if score is None else score
        nms = opened.nms if nms is None else nms
        self.classes = opened.model.classes
        self._preprocessor = opened.model.preprocessor
        self._decoder = Decoder(opened.model, score, nms)
        self._dpu = open_dpu(opened, str(bitstream) if bitstream else None)
        self._streams_started = 0
        self._table = input_table(self._dpu.scales[0])

    @property
    def restarts(self) -> int:
        """How often the DPU has timed out or crashed, and been restarted."""
        return self._dpu.restarts

    def detect(self, image: Picture) -> Detections:
        """The boxes in one picture, in its own pixels, best first. A notebook shows them on the picture."""
        self._last_image = board_bgr(image)  # kept, since `show_on` holds only a weak reference
        found = next(self.stream([self._last_image]))
        found.show_on(self._last_image)
        return found

    def stream(self, images: Iterable[Picture]) -> Iterator[Detections]:
        """Yield the boxes of each picture in turn, with the CPU preparing the next picture while the DPU works.

        A later call of `stream` or `detect` ends this stream, which raises BoardError if it is continued.
        """
        self._dpu.drain()  # of a stream that was left unfinished
        self._streams_started += 1
        this_stream = self._streams_started
        sizes = deque()  # type: deque[Size]
        for index, picture in enumerate(images):
            self._require_newest(this_stream)
            image = board_bgr(picture)
            slot = index % SLOTS
            self._preprocessor.preprocess_int8(image, self._table, self._dpu.inputs[slot])
            self._dpu.submit(slot)
            sizes.append(size_of(image))
            if len(sizes) == SLOTS:
                yield self._finish(sizes.popleft())
        while sizes:
            self._require_newest(this_stream)
            yield self._finish(sizes.popleft())

    def _require_newest(self, stream: int) -> None:
        """Raise BoardError if another stream has taken over the DPU since the one with that number began."""
        if stream != self._streams_started:
            raise BoardError("This detector was used in the middle of a stream. Make a second one for that.")

    def _finish(self, size: Size) -> Detections:
        """Wait for the oldest picture on the DPU, whose size is `size`, and decode its boxes."""
        slot, _ = self._dpu.wait()
        return self._decoder.decode(self._dpu.outputs[slot], self._dpu.scales[1:], size)

    def close(self) -> None:
        """Release the DPU and its memory. The detector cannot be used afterwards."""
        self._dpu.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()
