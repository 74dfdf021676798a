"""One thing that a tracked object did: it crossed a line, entered a zone or left one."""

from typing import NamedTuple, Optional, Tuple

from ..model.detections import Detections

CROSSING = "crossing"
ENTRY = "entry"
EXIT = "exit"

_Event = NamedTuple(
    "_Event",
    [
        ("kind", str),
        ("region", str),
        ("label", str),
        ("track", int),
        ("seconds", float),
        ("box", Tuple[float, ...]),
        ("direction", Optional[str]),
        ("occupancy", Optional[int]),
        ("dwell", Optional[float]),
    ],
)


class Event(_Event):
    """A crossing of a line, or an entry into a zone, or an exit from one.

    kind: CROSSING, ENTRY or EXIT.
    region: the name of the line or the zone.
    label, track: the object's. An exit has those of its entry.
    seconds: the frame's time, which is not the date: a video's own, or the monotonic clock's.
    box: where the object was last seen, in the picture's pixels.
    direction: of a crossing, as up, down, left or right.
    occupancy: how many objects are in the zone after an entry or an exit.
    dwell: for an exit, the seconds since its entry, unless that was before a restart.

    `in_frame` is no part of the tuple, and is not stored. It has the object's row of this frame's detections, or no
    row if the object has gone, so that a snapshot can show its keypoints, its mask or its rotated box.
    """

    in_frame = None  # type: Optional[Detections]
