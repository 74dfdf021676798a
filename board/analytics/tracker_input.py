"""The checks of what a user's program gives to `Tracker.update`, and its conversion to plain numbers."""

import math
import numbers
from itertools import islice
from typing import Any, List, Tuple

import numpy as np

from ..errors import BoardError
from ..model.detections import Detection, Detections
from .frame_boxes import FrameBoxes
from .track import Class

MOST_BOXES = 500  # in a frame. The decoder gives at most 300, and the joining of tiles 500
_HIGHEST_FIRST_TRACK = 2 * 10**9  # the board's integers end at 2.1 billion
_CORNERS = 4
_ROTATED_VALUES = 5
_USAGE = 'Give a label, a class index, a score and four corners, as in Detection("car", 2, 0.9, (10, 20, 90, 60)).'


def checked_seconds(seconds: Any) -> float:
    """A frame's time as a float. Raises BoardError unless it is a finite number."""
    time = _as_float(seconds)
    if not math.isfinite(time):
        message = "The frame's time is {!r:.60}. Give seconds as a number, such as time.monotonic() or frame / rate."
        raise BoardError(message.format(seconds))
    return time


def checked_score(score: Any) -> float:
    """The threshold for strong boxes as a float. Raises BoardError unless it is a number from 0 to 1."""
    threshold = _as_float(score)
    if not 0 <= threshold <= 1:
        raise BoardError("The tracker's score is {!r:.60}. Give a number from 0 to 1.".format(score))
    return threshold


def checked_first_track(first_track: Any) -> int:
    """The first track's number as an int. Raises BoardError unless it is a whole number from 1 to 2 billion."""
    if not isinstance(first_track, numbers.Integral) or not 1 <= int(first_track) <= _HIGHEST_FIRST_TRACK:
        raise BoardError("The first track is {!r:.60}. Give a whole number from 1 to 2 billion.".format(first_track))
    return int(first_track)


def frame_of(detections: Detections) -> FrameBoxes:
    """The boxes of a frame's `Detections`. Raises BoardError if its columns do not go together."""
    count = len(detections)
    _require_few_boxes(count)
    names = detections.classes
    try:
        corners = np.asarray(detections.corners, np.float64).reshape(count, _CORNERS)
        scores = np.asarray(detections.scores, np.float64).reshape(count).tolist()
        classes = [(names[index], index) for index in detections.class_indices.reshape(count).tolist()]
        rotated = () if detections.rotated is None else detections.rotated.reshape(count, _ROTATED_VALUES).tolist()
    except (AttributeError, IndexError, TypeError, ValueError):
        raise BoardError(
            "The columns of the Detections do not go together. Give numpy arrays with four corners, a score and "
            "an index into `classes` for each box."
        ) from None
    return FrameBoxes(corners, scores, classes, rotated)


def frame_of_items(detections: Any) -> Tuple[List[Any], FrameBoxes]:
    """The items of an iterable as a list, and their boxes. Raises BoardError unless each is like a `Detection`."""
    is_iterable = hasattr(detections, "__iter__") or hasattr(detections, "__getitem__")
    if isinstance(detections, Detection) or not is_iterable:
        message = "The tracker was given {!r:.120}. Give a list of a frame's boxes, or [] if it has none."
        raise BoardError(message.format(detections))
    items = list(islice(detections, MOST_BOXES + 1))
    _require_few_boxes(len(items))
    corners = []  # type: List[float]
    scores = []
    classes = []  # type: List[Class]
    for index, item in enumerate(items):
        try:
            label, class_index, score, (left, top, right, bottom) = item
            if not isinstance(label, str) or int(class_index) != class_index:
                raise ValueError
            scores.append(float(score))
            classes.append((label, int(class_index)))
            corners += float(left), float(top), float(right), float(bottom)
        except (TypeError, ValueError, OverflowError):
            raise BoardError("Box {} of the frame is {!r:.120}. {}".format(index, item, _USAGE)) from None
    rotated = [item.rotated for item in items if isinstance(item, Detection) and item.rotated is not None]
    all_corners = np.array(corners).reshape(-1, _CORNERS)
    return items, FrameBoxes(all_corners, scores, classes, rotated if len(rotated) == len(items) else ())


def _require_few_boxes(count: int) -> None:
    """Raise BoardError if a frame has more than MOST_BOXES boxes."""
    if count > MOST_BOXES:
        message = "A frame has over {} boxes, which is the tracker's limit. Apply NMS, or leave out the weakest."
        raise BoardError(message.format(MOST_BOXES))


def _as_float(value: Any) -> float:
    """A number as a float, and anything that does not convert as NaN."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
