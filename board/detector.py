"""The detector for users' own programs and notebooks."""

import os
import time
from collections import deque
from contextlib import closing
from functools import partial
from pathlib import PurePath
from typing import Any, Iterable, Iterator, Optional, Sequence, Union, cast

import numpy as np

from .device.supervisor import TASKS
from .errors import BoardError
from .flow import Frame, Unreadable
from .inference import Inference
from .model.detections import Detection, Detections
from .model.drawing import annotated
from .model.name_bitmaps import use_packed
from .model.preprocessing import Size
from .overlap import Results, detected_frames
from .package import Package, own_folder
from .sinks.progress import warn_of_unreadable
from .sources.camera_modes import estimated_rate
from .sources.opening import open_source
from .sources.pictures import Picture, board_bgr, board_pixels, is_file, is_one_picture


def draw(image: Picture, detections: Sequence[Detection]) -> np.ndarray:
    """A copy of the picture with its boxes, as a BGR array. One under 320 pixels is enlarged."""
    use_packed(own_folder())  # for a program that has opened no `Detector`
    return annotated(board_bgr(image), detections)


class Detector:
    """Finds objects with the DPU. Pictures are BGR or YUYV arrays, PIL images, paths, or an image file's bytes.

    with Detector() as detector:
        for found in detector.detect("dog.jpg"):
            print(found.label, found.score, found.box)
        for detections in detector.stream("clip.mp4"):
            print(detections.seconds, len(detections), detector.image.shape)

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
        self._inference = Inference(opened, score, nms, str(bitstream) if bitstream else None)
        self._dpu = self._inference.dpu
        self._package = opened
        self._streams_started = 0
        self._source_results = None  # type: Optional[Results]
        self._frame = None  # type: Optional[Frame]  # the latest result's, since a result holds it only weakly
        self._is_closed = False

    @property
    def restarts(self) -> int:
        """How often the DPU has timed out or crashed, and been restarted."""
        return self._dpu.restarts

    @property
    def image(self) -> Optional[np.ndarray]:
        """The picture of the latest result, as BGR, or None before the first. YUYV is converted only when asked for."""
        return None if self._frame is None else self._frame.image

    @property
    def frame_name(self) -> Optional[str]:
        """What `detect` would call the latest result's frame, such as a file's path in its folder.

        It is None before the first result, and empty for a picture that was not given as a path.
        """
        return None if self._frame is None else self._frame.name

    def detect(self, image: Picture) -> Detections:
        """The boxes in one picture, in its own pixels, best first. A notebook shows them on the picture."""
        (found,) = self.stream([image])
        return found

    def stream(
        self, images: Union[Picture, int, Iterable[Picture]], camera_size: Optional[Size] = None
    ) -> Iterator[Detections]:
        """Yield the boxes of each frame in turn, with the CPU preparing the next frames while the DPU works.

        `images` is an iterable of pictures, or any source of `run.py detect`: the path of an image, a folder or a
        video, "camera" or a camera's number, or an address. A result's `seconds` is its frame's time. For a picture
        of an iterable, that is the monotonic clock's when the picture was taken from it. A camera is asked for
        `camera_size`: by default 640x480, or more if the model has tiles.

        Leaving the loop releases the source. So does `close`, or a later `stream` or `detect`, after which this stream
        raises BoardError if it is continued.
        """
        self._release_source()
        self._streams_started += 1
        this_stream = self._streams_started
        self._require_newest(this_stream)
        self._dpu.drain()  # of a stream that was left unfinished
        name = _source_name(images)
        if name is None:
            yield from self._stream_pictures(_as_iterable(images), this_stream)
        else:
            yield from self._stream_source(name, camera_size or self._package.usual_frame, this_stream)

    def _stream_source(self, name: str, camera_size: Size, this_stream: int) -> Iterator[Detections]:
        """Yield the boxes of each frame of the named source, which is read on other threads, as `detect` reads it."""
        processing_rate = partial(estimated_rate, self._package, self._inference.is_native)
        results = detected_frames(open_source(name, camera_size, processing_rate), self._inference)
        self._source_results = results
        with closing(results):
            for result in results:
                if isinstance(result, Unreadable):
                    warn_of_unreadable(result)
                    continue
                yield self._as_latest(*result)
                self._require_newest(this_stream)

    def _stream_pictures(self, pictures: Iterable[Picture], this_stream: int) -> Iterator[Detections]:
        """Yield the boxes of each picture. The iterable is the user's, so it is read on the user's thread."""
        frames = deque()  # type: deque[Frame]
        most_frames = min(TASKS, self._inference.slots)
        for index, picture in enumerate(pictures):
            self._require_newest(this_stream)
            name = str(picture) if is_file(picture) else ""
            frame = Frame(name, index, time.monotonic(), board_pixels(picture))
            slot = index % most_frames
            self._inference.preprocess(frame.pixels, slot)
            self._inference.submit(slot)
            frames.append(frame)
            if len(frames) == most_frames:
                yield self._finish(frames.popleft())
        while frames:
            self._require_newest(this_stream)
            yield self._finish(frames.popleft())

    def _require_newest(self, stream: int) -> None:
        """Raise BoardError if the detector is closed, or another stream has begun since the one with that number."""
        if self._is_closed:
            raise BoardError("This detector is closed. Make a new one.")
        if stream != self._streams_started:
            raise BoardError("This detector was used in the middle of a stream. Make a second one for that.")

    def _finish(self, frame: Frame) -> Detections:
        """Wait for the oldest frame on the DPU, which is `frame`, and decode its boxes."""
        slot, _ = self._inference.wait()
        return self._as_latest(frame, self._inference.decode(slot, frame.size))

    def _as_latest(self, frame: Frame, found: Detections) -> Detections:
        """Keep a frame as the latest result's, and return its boxes, with its time and for a notebook its picture."""
        self._frame = frame
        found.seconds = frame.time
        found.show_on(frame.pixels)
        return found

    def _release_source(self) -> None:
        """Close the source of an unfinished stream, if there is one, and end its threads."""
        if self._source_results is not None:
            self._source_results.close()
            self._source_results = None

    def close(self) -> None:
        """Release any stream's source, the DPU and its memory. The detector cannot be used afterwards."""
        self._is_closed = True
        self._release_source()
        self._inference.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def _source_name(images: Any) -> Optional[str]:
    """The argument of `Detector.stream` as the name of a source, or None if it is no text, number or path."""
    if hasattr(images, "__fspath__"):
        return os.fsdecode(images.__fspath__())
    return str(images) if isinstance(images, (str, int, PurePath)) else None  # Python 3.5's paths lack that method


def _as_iterable(images: Any) -> Iterable[Picture]:
    """One picture or an iterable of them as an iterable. Anything else is a BoardError."""
    if is_one_picture(images):
        return [images]
    if not isinstance(images, Iterable) and not hasattr(images, "__getitem__"):
        message = 'stream takes a path, "camera", an address or an iterable of pictures, and not a {}.'
        raise BoardError(message.format(type(images).__name__))
    return cast("Iterable[Picture]", images)
