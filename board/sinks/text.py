"""The results as plain text on stdout."""

from ..flow import Frame, ResumableSink
from ..model.detections import Detections

_BOX = "{} {:.2f} at {:.0f},{:.0f} to {:.0f},{:.0f}"


class TextSink(ResumableSink):
    """Prints a line for each frame, for a person to read."""

    def write(self, frame: Frame, detections: Detections) -> None:
        """Print the frame's name, and each box's label, score and corners."""
        boxes = [_BOX.format(found.label, found.score, *found.box) for found in detections]
        print("{}: {}".format(frame.name, "; ".join(boxes) or "nothing"), flush=True)
