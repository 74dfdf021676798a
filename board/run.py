"""What `detect` and `Application` both set up for a source: its analytics, its dashboard and the DPU."""

import hashlib
import json
import os
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Iterator, List, NamedTuple, Optional

from .analytics.analytics import Analytics
from .analytics.edits import Edits
from .analytics.rules import Rules
from .dashboard.access import Address
from .dashboard.sink import DashboardSink
from .events.recorder import Recorder
from .flow import Frame, ResumableSink
from .inference import Inference
from .model.detections import Detections
from .model.preprocessing import Size
from .native.checking import library_status
from .package import Package
from .sinks.progress import note
from .sources.camera_modes import estimated_rate
from .sources.opening import open_source

_IDENTIFIER_DIGITS = 12
_LIVE_EVENTS = "events"  # folders in a package's state folder
_VIDEO_EVENTS = "video-events"

_RunOptions = NamedTuple(
    "_RunOptions",
    [
        ("source", str),
        ("camera_size", Optional[Size]),
        ("serve", Optional[Address]),
        ("bitstream", Optional[str]),
        ("score", Optional[float]),
        ("nms", Optional[float]),
        ("track", bool),
        ("events", Optional[str]),
        ("fixed_score", Optional[float]),
    ],
)


class RunOptions(_RunOptions):
    """The arguments of `detect` that do not name a sink. Where one is None, the package's setting holds.

    fixed_score: for an evaluation, the score that boxes are decoded down to. Such a run has no tracks and no edits.
    """

    __slots__ = ()


class Run:
    """A source with its `analytics`, and its `dashboard` if one is served. Use it in a `with` block.

    An error that ends the block is shown on the dashboard too.
    """

    def __init__(self, package: Package, options: RunOptions) -> None:
        self._package = package
        self._options = options
        self._nms = package.nms if options.nms is None else options.nms
        self._inference = None  # type: Optional[Inference]
        camera_size = options.camera_size or package.usual_frame
        self.source = open_source(options.source, camera_size, self._processing_rate, bool(options.serve))
        default_events = _LIVE_EVENTS if self.source.is_live else _VIDEO_EVENTS
        self.events_folder = options.events or os.path.join(package.state_folder, default_events)
        self.dashboard = None  # type: Optional[DashboardSink]
        with ExitStack() as stack:
            self.analytics = stack.enter_context(closing(self._open_analytics()))
            self._first_rules = self.analytics.rules
            # A video's recorder clears the previous video's events, so it is opened only at the first frame.
            if self.source.is_live:
                self.analytics.start_recording()
            if options.serve:
                title = self.source.name if self.source.is_live else os.path.basename(self.source.name)
                sink = DashboardSink(options.serve, title, self.analytics, self.restarts, self.source.is_live)
                self.dashboard = stack.enter_context(closing(sink))
            self._stack = stack.pop_all()

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, _: Any, error: Optional[BaseException], __: Any) -> None:
        with self._stack:
            if self.dashboard and isinstance(error, Exception):
                self.dashboard.fail(str(error) or type(error).__name__)

    def restarts(self) -> int:
        """How often the DPU has been restarted in this run."""
        return self._inference.dpu.restarts if self._inference else 0

    @contextmanager
    def opened_dpu(self) -> Iterator[Inference]:
        """Hold the DPU for the length of a block."""
        with closing(Inference(self._package, self._lowest_score(), self._nms, self._options.bitstream)) as inference:
            self._inference = inference
            if self.source.is_live and not inference.is_native:
                note(library_status(self._package))
            yield inference

    def analyse(self, frame: Frame, detections: Detections) -> Detections:
        """The `Step` that passes a frame's boxes through the analytics, and has the decoder follow their threshold."""
        assert self._inference
        self._inference.decoder.score = self._lowest_score()
        return self.analytics(frame, detections)

    def identifier(self, rules: Rules) -> str:
        """A short digest of all that the results depend on, under `rules`. Only a run with the same one may resume."""
        score = self._options.fixed_score or rules.score
        identity = [self._package.files, score, self._nms] + self.source.identity()  # type: List[Any]
        counting = self._package.counting
        is_tracked = self.source.is_timed and (self._options.track or counting.track or rules.has_regions)
        if not self._options.fixed_score and (is_tracked or rules.classes != counting.rules.classes):
            identity += [rules.as_json(), counting.trigger]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:_IDENTIFIER_DIGITS]

    def _lowest_score(self) -> float:
        """The score that boxes are decoded down to, as the rules stand."""
        return self._options.fixed_score or self.analytics.lowest_score

    def _processing_rate(self, is_jpeg: bool, size: Size) -> float:
        """The estimated frames a second in one of a camera's modes. A camera asks once the DPU is open."""
        assert self._inference
        return estimated_rate(self._package, self._inference.is_native, is_jpeg, size)

    def _open_analytics(self) -> Analytics:
        """The analytics for the package's settings and these options.

        The dashboard's edits apply to videos and cameras, and to pictures only while the dashboard shows them.
        """
        options = self._options
        counting = self._package.counting
        rules = counting.rules if options.score is None else counting.rules._replace(score=options.score)
        counting = counting._replace(rules=rules, track=counting.track or options.track)
        if options.fixed_score:
            return Analytics(counting, None)
        edits = Edits(self._package, options.score) if self.source.is_timed or options.serve else None
        return Analytics(counting, self._open_recorder if self.source.is_timed else None, edits)

    def _open_recorder(self, rules: Rules) -> Recorder:
        """The recorder of this source's events. A video's are kept apart from a camera's counts."""
        counting = self._package.counting
        if self.source.is_live:
            return Recorder(self.events_folder, self.source.name, None, counting.webhook, counting.snapshots)
        name = os.path.basename(self.source.name)
        identifier = self.identifier(rules)
        if rules != self._first_rules:  # a log that lacks the video's start must never be resumed
            identifier += os.urandom(_IDENTIFIER_DIGITS).hex()
        return Recorder(self.events_folder, name, identifier, counting.webhook, counting.snapshots)


class RunSink(ResumableSink):
    """Passes the frames, and their end, to a run's dashboard and analytics. Those outlive it, so it closes neither."""

    def __init__(self, run: Run) -> None:
        self._dashboard = run.dashboard
        self._analytics = run.analytics

    def write(self, frame: Frame, detections: Detections) -> None:
        """Show a frame on the dashboard, if there is one."""
        if self._dashboard:
            self._dashboard.write(frame, detections)

    def can_skip(self, name: str, was_readable: bool) -> bool:
        """Whether a resumed run may skip frames, which it may not if the tracker needs them."""
        return not self._analytics.is_tracking

    def finish(self) -> None:
        """Settle the last crossings, and mark the dashboard as finished."""
        self._analytics.finish()
        if self._dashboard:
            self._dashboard.finish()
