"""Follows objects from frame to frame, and numbers them. docs/tracking.md has the method."""

from typing import Dict, Iterable, List, Optional, Set, Tuple, Union, overload

import numpy as np

from ..errors import BoardError
from ..model.decoder import DEFAULT_SCORE
from ..model.detections import NO_TRACK, Detection, Detections
from ..native.tracking import fastest_geometry
from . import tracker_input
from .association import Association, cost_limits
from .frame_boxes import FrameBoxes
from .geometry import NO_ROW
from .track import Track

WEAK_SCORE = 0.1  # the decoder's threshold while tracking, where score= is higher
MOST_TRACKS = 1000  # tentative and lost ones too
LONGEST_GAP = 3.0  # seconds between two frames, after which no track goes on
_SHORTEST_GAP = 1e-6
_USUAL_GAP = 1 / 30  # taken for the gap where the time did not advance by that much
_MOST_SECONDS_APART = 2.0  # so two tracks whose boxes coincide for longer become one
_OVERLAPPING_WEIGHT = 0.25  # what a second counts towards a track's seconds apart, while another class overlaps it


class Tracker:
    """Gives each object in a video a number, which stays with it from frame to frame.

    Boxes under `score` keep a track going, and start none. Tracks are numbered upward from `first_track`.

    After `update`, `duplicates` is a mask of the boxes that were lesser boxes of an object that has a better one.
    `next_track` is the number that the next confirmed track will get.
    """

    def __init__(self, score: float = DEFAULT_SCORE, first_track: int = 1) -> None:
        self._score = tracker_input.checked_score(score)
        self.duplicates = np.zeros(0, bool)
        self.next_track = tracker_input.checked_first_track(first_track)
        self._tracks = []  # type: List[Track]  # in the order of their motions in _geometry
        self._confirmed = {}  # type: Dict[int, Track]  # by number
        self._geometry = fastest_geometry()
        self._seconds = None  # type: Optional[float]  # the last frame's time, as it was given
        self._now = 0.0  # the tracker's own clock, which only advances

    @property
    def score(self) -> float:
        """The lowest score of a strong box: one that may start a track, and that votes for the track's class."""
        return self._score

    @score.setter
    def score(self, score: float) -> None:
        self._score = tracker_input.checked_score(score)
        # Or their boxes, which are now weak, would keep them going for ever.
        self._end([index for index, track in enumerate(self._tracks) if track.best_score < self._score])

    @overload
    def update(self, detections: Detections, seconds: float) -> Detections: ...  # type: ignore[overload-overlap]

    @overload
    def update(self, detections: Iterable[Detection], seconds: float) -> List[Detection]: ...

    def update(self, detections: Iterable[Detection], seconds: float) -> Union[Detections, List[Detection]]:
        """Take one frame's boxes and its time in seconds, and return the same boxes in order, each with `.track`.

        That is the object's number, or None for a box of an object that is not confirmed yet, and for a duplicate.
        A box with a number has its track's class. `Detections` give `Detections`, and any other iterable a list.
        Raises BoardError, and changes nothing, if an argument is not of that kind.
        """
        seconds = tracker_input.checked_seconds(seconds)
        if isinstance(detections, Detections):
            return _with_tracks(detections, self._follow(tracker_input.frame_of(detections), seconds))
        items, boxes = tracker_input.frame_of_items(detections)
        tracks = self._follow(boxes, seconds)
        return [_with_track(item, tracks.get(row)) for row, item in enumerate(items)]

    def is_alive(self, track: int) -> bool:
        """Whether a track's number can still come up. Once this is False for a number that was given, it stays so."""
        return track in self._confirmed

    def origin(self, track: int) -> Tuple[float, ...]:
        """The left, top, right and bottom of a live track's first box, which is from before it was confirmed."""
        if track not in self._confirmed:
            raise BoardError("Track {} is not alive, so it has no origin. Ask is_alive() first.".format(track))
        return self._confirmed[track].origin

    def _follow(self, boxes: FrameBoxes, seconds: float) -> Dict[int, Track]:
        """Take a frame's boxes through every step, set `duplicates`, and return the confirmed tracks by their rows."""
        is_first_frame = self._seconds is None or seconds - self._seconds > LONGEST_GAP
        previous = self._now
        gap = self._advance_clock(seconds)
        limits = cost_limits(self._tracks, previous)
        trackable, overlaps, likely = self._geometry.compare(boxes.corners, boxes.scores, gap, limits)
        boxes.relate(overlaps)
        association = Association(boxes, self._tracks, likely, previous)

        free = set(trackable).difference(association.matches, association.duplicates)
        tracks = self._continue_and_start(boxes, association.matches, sorted(free))
        _note_overlaps(boxes, tracks, gap)
        for row in sorted([row for row, track in tracks.items() if track.number == NO_TRACK]):
            if is_first_frame or tracks[row].can_be_confirmed(boxes.scores[row]):
                self._confirm(tracks[row])
            else:
                del tracks[row]
        self._end_tracks(association.redundant)

        self.duplicates = np.zeros(len(boxes.scores), bool)
        for row in association.duplicates:
            self.duplicates[row] = True
        return tracks

    def _advance_clock(self, seconds: float) -> float:
        """Move the clock on to a frame's time, and return by how much. A gap of over LONGEST_GAP ends all tracks."""
        gap = 0.0 if self._seconds is None else seconds - self._seconds
        self._seconds = seconds
        if gap > LONGEST_GAP:
            self._end(range(len(self._tracks)))
        if not _SHORTEST_GAP < gap <= LONGEST_GAP:
            gap = _USUAL_GAP
        self._now += gap
        return gap

    def _continue_and_start(self, boxes: FrameBoxes, matches: Dict[int, int], free: List[int]) -> Dict[int, Track]:
        """Update each matched track with its box, and start one at each strong box of the rows `free`.

        Returns all those tracks by their boxes' rows.
        """
        tracks = {}
        rows = [NO_ROW] * len(self._tracks)
        for row, index in matches.items():
            track = self._tracks[index]
            track.last_seen = self._now
            if boxes.scores[row] >= self._score:
                track.vote(boxes.classes[row], boxes.scores[row])
            tracks[row] = track
            rows[index] = row
        for row in free:
            if boxes.scores[row] >= self._score:
                origin = tuple(boxes.corners[row].tolist())
                tracks[row] = Track(origin, boxes.classes[row], boxes.scores[row], self._now)
                self._tracks.append(tracks[row])
                rows.append(row)
        self._geometry.correct(rows)
        return tracks

    def _confirm(self, track: Track) -> None:
        """Give a tentative track the next number."""
        track.number = self.next_track
        self._confirmed[track.number] = track
        self.next_track += 1

    def _end_tracks(self, redundant: Set[int]) -> None:
        """End the tracks at the indices `redundant`, those lost for too long, and past MOST_TRACKS the longest lost."""
        now = self._now
        lost = [index for index, track in enumerate(self._tracks) if track.last_seen < now and track.has_ended(now)]
        self._end(redundant.union(lost))
        if len(self._tracks) > MOST_TRACKS:
            by_last_box = sorted(range(len(self._tracks)), key=lambda index: self._tracks[index].last_seen)
            self._end(by_last_box[:-MOST_TRACKS])

    def _end(self, indices: Iterable[int]) -> None:
        """Forget the tracks at some indices."""
        for index in sorted(indices, reverse=True):
            self._confirmed.pop(self._tracks.pop(index).number, None)
            self._geometry.remove(index)


def _note_overlaps(boxes: FrameBoxes, tracks: Dict[int, Track], seconds: float) -> None:
    """Tell a frame's tracks, given by their rows, what lay on their boxes during the `seconds` since the last frame.

    A track's seconds apart rise while its box is clear of other classes, rise slowly while one overlaps it, and fall
    while it coincides with another track's.
    """
    weights = {row: _OVERLAPPING_WEIGHT for pair in boxes.overlapping for row in pair}
    for lesser, better in boxes.coinciding.items():
        if lesser in tracks:
            weights[lesser] = -1.0
            weights[better] = -1.0
        elif better in tracks:
            tracks[better].add_duplicate(boxes.classes[lesser])
    for row, track in tracks.items():
        if row in weights or track.seconds_apart < _MOST_SECONDS_APART:
            track.seconds_apart = min(track.seconds_apart + weights.get(row, 1.0) * seconds, _MOST_SECONDS_APART)


def _with_tracks(detections: Detections, tracks: Dict[int, Track]) -> Detections:
    """A copy of a frame's boxes, in which each row of `tracks` has its track's number and class."""
    numbers = [NO_TRACK] * len(detections)
    class_indices = detections.class_indices.tolist()
    class_count = len(detections.classes)
    for row, track in tracks.items():
        numbers[row] = track.number
        _, class_index = track.majority
        if 0 <= class_index < class_count:  # earlier frames may have been of another model
            class_indices[row] = class_index
    return detections.replace(tracks=np.array(numbers, np.intp), class_indices=np.array(class_indices, np.intp))


def _with_track(item: Detection, track: Optional[Track]) -> Detection:
    """A copy of an item as a `Detection`, with the number and the class of its track if it has one."""
    found = item if isinstance(item, Detection) else Detection(*item)
    label, class_index = track.majority if track else found[:2]
    tracked = found._replace(label=label, class_index=class_index)
    tracked.track = track.number if track else None
    return tracked
