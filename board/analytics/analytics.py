"""The step between the detector and the sinks: it filters the boxes, tracks them, and counts and records events."""

import threading
from typing import Any, Callable, Dict, List, Optional

import numpy as np

from ..errors import BoardError
from ..events.event import Event
from ..events.recorder import Recorder
from ..events.totals import Totals
from ..flow import Frame
from ..model.detections import NO_TRACK, Detections
from ..model.drawing import annotated
from .counter import Counter
from .edits import Edits
from .overlay import draw_regions
from .rules import Counting, Rules, read_rules
from .tracker import WEAK_SCORE, Tracker


class Analytics:
    """A `Step` that applies the settings in `counting` to each frame's boxes. Decode those down to `lowest_score`.

    open_recorder: called with the first rules that have a line or a zone. None for pictures, which are not tracked.
    edits: where the dashboard's changes come from and go to, if they apply to this run.

    One thread gives it the frames and reads `events`. Any thread may use the rest.
    """

    def __init__(
        self, counting: Counting, open_recorder: Optional[Callable[[Rules], Recorder]], edits: Optional[Edits] = None
    ) -> None:
        self.classes = counting.rules.classes
        self.packaged_rules = counting.rules
        self.rules = edits.load() if edits else counting.rules
        self.can_count = open_recorder is not None
        self.trigger = counting.trigger
        self.events = []  # type: List[Event]  # of the last frame
        self._counting = counting
        self._open_recorder = open_recorder
        self._edits = edits
        self._editing = threading.Lock()
        self._edit_count = 0
        self._recorder = None  # type: Optional[Recorder]
        self._tracker = None  # type: Optional[Tracker]
        self._counter = None  # type: Optional[Counter]
        self._occupancy = {}  # type: Dict[str, int]
        self._occupancy_changes = 0
        self._last_frame = None  # type: Optional[Frame]
        self._applied = None  # type: Optional[Rules]
        self._is_chosen = None  # type: Optional[np.ndarray]  # for each class, unless all are
        self._has_had_regions = self.rules.has_regions
        self.edit_refusal = None  # type: Optional[str]  # why the rules may not change just now

    @property
    def is_counting(self) -> bool:
        """Whether there is a line or a zone to count at, in frames that follow each other in time."""
        return self.can_count and self.rules.has_regions

    @property
    def is_tracking(self) -> bool:
        """Whether objects are tracked: on request, or to count them, from the first line or zone to the run's end."""
        return self.can_count and (self._counting.track or self._has_had_regions)

    @property
    def lowest_score(self) -> float:
        """The score down to which boxes are wanted. Weak ones keep a track going."""
        return min(self.rules.score, WEAK_SCORE) if self.is_tracking else self.rules.score

    @property
    def edited(self) -> List[str]:
        """The names of the fields of `rules` that differ from those of `packaged_rules`."""
        return [name for name, now, packaged in zip(Rules._fields, self.rules, self.packaged_rules) if now != packaged]

    @property
    def revision(self) -> int:
        """A number that changes whenever the rules, the totals, the occupancy or the recent events do."""
        return self._edit_count + self._occupancy_changes + (self._recorder.revision if self._recorder else 0)

    def start_recording(self) -> None:
        """Open the recorder, if the rules need one, without waiting for the first frame."""
        with self._editing:
            self._require_recorder(self.rules)

    def __call__(self, frame: Frame, detections: Detections) -> Detections:
        """The boxes of the chosen classes that reach the threshold or have a track, with one for each object."""
        rules = self.rules
        if rules is not self._applied:
            self._apply(rules)
        self._last_frame = frame
        is_shown = detections.scores >= rules.score
        if self._tracker:
            detections = self._tracker.update(detections, frame.time)
            self._count(rules, frame, detections)
            is_shown = (is_shown & ~self._tracker.duplicates) | (detections.tracks != NO_TRACK)
        if self._is_chosen is not None:  # after the tracker, so that a label which flickers breaks no track
            is_shown &= self._is_chosen[detections.class_indices]
        return detections if is_shown.all() else detections[is_shown]

    def draw(self, frame: Frame, detections: Detections) -> np.ndarray:
        """A BGR copy of a frame with its boxes, and with any lines and zones and their counts."""
        canvas = annotated(frame.image, detections)
        if self.is_counting:
            draw_regions(canvas, self.rules, self.totals(), self.occupancy())
        return canvas

    def totals(self) -> Totals:
        """A copy of the counts so far."""
        return self._recorder.totals() if self._recorder else Totals()

    def occupancy(self) -> Dict[str, int]:
        """How many objects are in each zone, by its name."""
        return {zone.name: self._occupancy.get(zone.name, 0) for zone in self.rules.zones}

    def recent_events(self, after: int = 0) -> List[Dict[str, Any]]:
        """Of the last events, those with an id above `after`, as their JSON lines have them, oldest first."""
        return self._recorder.recent(after) if self._recorder else []

    def snapshot(self, event_id: int) -> Optional[bytes]:
        """The JPEG of an event, if there is one."""
        return self._recorder.snapshot(event_id) if self._recorder else None

    def edit(self, changes: Dict[str, Any]) -> None:
        """Change some members of `Rules.as_json()`, from the next frame on and in later runs. Or raise BoardError."""
        if type(changes) is not dict or changes.keys() - set(Rules._fields):
            raise BoardError("Only these can be changed: {}.".format(", ".join(Rules._fields)))
        if self.edit_refusal:
            raise BoardError(self.edit_refusal)
        with self._editing:
            try:
                rules = read_rules(dict(self.rules.as_json(), **changes), self.classes)
                self._require_recorder(rules)
                if self._edits:
                    self._edits.save(rules, list(changes))
            except ValueError as error:
                raise BoardError("Nothing was changed: {}.".format(error)) from None
            except OSError as error:
                message = (
                    "Nothing was changed, since it cannot be stored: {}. Check the permissions and the free space."
                )
                raise BoardError(message.format(error)) from None
            self.rules = rules
            self._edit_count += 1

    def undo_edits(self) -> None:
        """Go back to the package's settings."""
        self.edit(self.packaged_rules.as_json())

    def reset_counts(self) -> None:
        """Count from zero again."""
        if self._recorder:
            self._recorder.reset()

    def finish(self) -> None:
        """Record the crossings of objects that are just past a line as the frames end, which `events` then has."""
        last = self._last_frame
        if self._counter and last:
            after_last = Frame(last.name, last.number + 1, last.time, last.pixels)  # the log takes each frame once
            self._record(after_last, self._counter.finish(last.time))
        if self._recorder:
            self._recorder.finish()

    def close(self) -> None:
        """Put all that was recorded on the card."""
        if self._recorder:
            self._recorder.close()

    def _require_recorder(self, rules: Rules) -> None:
        """Open the recorder if `rules` need one, and it is not open yet."""
        if self._open_recorder and rules.has_regions and not self._recorder:
            self._recorder = self._open_recorder(rules)
            self._has_had_regions = True

    def _apply(self, rules: Rules) -> None:
        """Take up new rules, and start the tracker and the counter if they are needed for the first time."""
        self.start_recording()
        self._applied = rules
        chosen = set(rules.classes)
        self._is_chosen = None if rules.classes == self.classes else np.array([name in chosen for name in self.classes])
        if self.is_tracking and not self._tracker:
            self._tracker = Tracker(first_track=1 + (self._recorder.last_track if self._recorder else 0))
        if self._tracker:
            self._tracker.score = rules.score
            if self._recorder and not self._counter:
                self._counter = Counter(self._tracker, self._counting.trigger, self._recorder.open_entries)

    def _count(self, rules: Rules, frame: Frame, tracked: Detections) -> None:
        """Find and record a frame's events, and note the occupancy."""
        if not self._counter:
            return
        events = self._counter.update(rules, tracked, frame.time, frame.size)
        for event in events if self._counting.snapshots else ():
            event.in_frame = tracked[tracked.tracks == event.track]
        self._record(frame, events)
        occupancy = self._counter.occupancy
        if occupancy != self._occupancy:
            self._occupancy = occupancy
            self._occupancy_changes += 1

    def _record(self, frame: Frame, events: List[Event]) -> None:
        """Hand a frame's events to the recorder, and keep them in `events`."""
        self.events = events
        if events and self._recorder:
            self._recorder.record(frame, events)
