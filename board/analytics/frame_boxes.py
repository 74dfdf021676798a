"""One frame's boxes as the tracker works on them, and which of them look like one object."""

from typing import Dict, List, Sequence, Tuple

import numpy as np

from ..model.rotated import rotated_overlaps
from .boxes import Overlap
from .track import Class

_COINCIDING = 0.65  # the IoU from which two boxes look like one object. A rider and a motorcycle reach about 0.6


class FrameBoxes:
    """A frame's boxes. `corners`, `scores` and `classes` have a row for each. `relate` fills in the rest.

    rotated: the rotated box of each row, if the model gives those.
    coinciding: for the row of each box that lies on a better one, the row of the best such box that lies on none.
    overlapping: the rows of each two boxes of different classes that overlap, the better first.
    """

    def __init__(
        self, corners: np.ndarray, scores: List[float], classes: List[Class], rotated: Sequence[Sequence[float]] = ()
    ) -> None:
        self.corners = corners
        self.scores = scores
        self.classes = classes
        self._rotated = rotated
        self.coinciding = {}  # type: Dict[int, int]
        self.overlapping = []  # type: List[Tuple[int, int]]

    def relate(self, overlaps: List[Overlap]) -> None:
        """Take note of the boxes that overlap. Of two with the same score, the earlier row is the better."""
        ranked = []
        for one, other, iou in overlaps:
            if (self.scores[one], other) > (self.scores[other], one):
                ranked.append((-self.scores[one], one, other, iou))
            else:
                ranked.append((-self.scores[other], other, one, iou))
        for _, better, lesser, iou in sorted(ranked):
            if iou >= _COINCIDING and better not in self.coinciding and not self._lie_apart(better, lesser):
                self.coinciding.setdefault(lesser, better)
            if self.classes[better] != self.classes[lesser]:
                self.overlapping.append((better, lesser))

    def _lie_apart(self, one: int, other: int) -> bool:
        """Whether two rows are rotated boxes that do not coincide. Slanted neighbours have much the same corners."""
        if not self._rotated:
            return False
        overlap = rotated_overlaps(np.array([self._rotated[one]]), np.array([self._rotated[other]]))
        return bool(overlap[0, 0] < _COINCIDING)
