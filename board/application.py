"""Tracks, counts and events for users' own programs."""

import atexit
from contextlib import ExitStack, closing
from typing import Any, Iterator, Optional, Tuple, Union

import numpy as np

from .analytics.analytics import Analytics
from .dashboard.access import parse_address
from .errors import BoardError
from .flow import Frame, Unreadable
from .model.detections import Detections
from .model.preprocessing import Size
from .overlap import detected_frames
from .package import Package, own_folder
from .run import Run, RunOptions, RunSink
from .sinks.progress import warn_of_unreadable


class Result:
    """One frame's boxes and events, with the counts after that frame.

    detections: its boxes, with their tracks if objects are tracked.
    events: its crossings, entries and exits, which are in the log already.
    totals: the counts so far, with those of a camera's earlier runs.
    occupancy: how many objects are in each zone, by its name.
    seconds: its time: a video's own, or the monotonic clock's.
    """

    def __init__(self, frame: Frame, detections: Detections, analytics: Analytics) -> None:
        self.detections = detections
        self.events = analytics.events
        self.totals = analytics.totals()
        self.occupancy = analytics.occupancy()
        self.seconds = frame.time
        self._frame = frame
        self._image = None  # type: Optional[np.ndarray]

    @property
    def image(self) -> np.ndarray:
        """A BGR copy of the frame, made when first asked for, which the caller may draw on."""
        if self._image is None:
            self._image = self._frame.image.copy()
        return self._image


class Application:
    """Runs a package as `run.py detect` does, with its lines, zones and webhook, and gives each frame's `Result`.

    for result in Application().run("camera", serve=8080):
        for event in result.events:
            print(event.label, event.direction, result.totals.count(event.region))
    """

    def __init__(self, package: Optional[str] = None, bitstream: Optional[str] = None) -> None:
        self._package = Package(str(package or own_folder()))
        self._bitstream = str(bitstream) if bitstream else None
        self.classes = self._package.model.classes

    def run(
        self, source: Any = "camera", serve: Union[int, str, None] = None, camera_size: Optional[Size] = None
    ) -> Iterator[Result]:
        """Yield the result of each frame of a source that `detect` takes. Leaving the loop releases all that it held.

        `serve` is the dashboard's PORT or HOST:PORT. Crossings that are settled only by a video's end come in one
        more result, which has no boxes. `camera_size` is by default 640x480, or more if the model has tiles.
        """
        try:
            address = None if serve is None else parse_address(serve)
        except ValueError as error:
            raise BoardError("serve={!r} is no address: {}.".format(serve, error)) from None
        options = RunOptions(
            source=str(source),
            camera_size=camera_size,
            serve=address,
            bitstream=self._bitstream,
            score=None,
            nms=None,
            track=False,
            events=None,
            fixed_score=None,
        )
        with ExitStack() as stack:
            # A generator in a variable is closed only after Python has frozen the threads that closing waits for.
            atexit.register(stack.close)
            stack.callback(atexit.unregister, stack.close)
            run = stack.enter_context(Run(self._package, options))
            inference = stack.enter_context(run.opened_dpu())
            frames = stack.enter_context(closing(detected_frames(run.source, inference)))
            yield from _results(run, frames)


def _results(run: Run, frames: Iterator[Union[Tuple[Frame, Detections], Unreadable]]) -> Iterator[Result]:
    """Yield the result of each frame once the run's analytics and its dashboard have had that frame."""
    analytics = run.analytics
    sink = RunSink(run)
    last = None
    for item in frames:
        if isinstance(item, Unreadable):
            warn_of_unreadable(item)
            continue
        frame, found = item
        detections = run.analyse(frame, found)
        sink.write(frame, detections)
        last = frame, detections
        yield Result(frame, detections, analytics)
    sink.finish()
    if last and analytics.events:
        frame, detections = last
        yield Result(frame, detections[:0], analytics)
