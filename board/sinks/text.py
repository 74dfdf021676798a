"""The results as plain text on stdout."""

import math

from ..flow import Frame, ResumableSink
from ..model.detections import Detection, Detections
from ..model.keypoints import VISIBLE

_CORNERS = "{:.0f},{:.0f} to {:.0f},{:.0f}"
_ROTATED = "{:.0f},{:.0f}, {:.0f}x{:.0f} turned by {} degrees"


class TextSink(ResumableSink):
    """Prints a line for each frame, for a person to read."""

    def write(self, frame: Frame, detections: Detections) -> None:
        """Print the frame's name, and each box's label, track, score and place."""
        boxes = ["{} {:.2f} at {}".format(_name(found), found.score, _place(found)) for found in detections]
        print("{}: {}".format(frame.name, "; ".join(boxes) or "nothing"), flush=True)


def _place(found: Detection) -> str:
    """A box's corners, with how many of any keypoints are visible. Or a rotated box's centre, size and angle."""
    if found.rotated is not None:
        x, y, width, height, radians = found.rotated
        return _ROTATED.format(x, y, width, height, round(math.degrees(radians)))
    corners = _CORNERS.format(*found.box)
    if found.keypoints is None:
        return corners
    return "{} with {} of {} keypoints".format(corners, (found.keypoints[:, 2] >= VISIBLE).sum(), len(found.keypoints))


def _name(found: Detection) -> str:
    """A box's label, followed by its track's number if it has one."""
    return found.label if found.track is None else "{} #{}".format(found.label, found.track)
