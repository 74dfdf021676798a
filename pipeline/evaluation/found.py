"""The boxes that a model found on a set of images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yolo2dpu.board.model.decoder import DEFAULT_SCORE
from yolo2dpu.board.model.detections import Detections


@dataclass(frozen=True, eq=False)
class Found:
    images: np.ndarray  # for each box, the index of its image
    corners: np.ndarray  # left, top, right and bottom
    scores: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Found":
        return Found(self.images[chosen], self.corners[chosen], self.scores[chosen], self.classes[chosen])

    @property
    def confident(self) -> "Found":
        return self[self.scores >= DEFAULT_SCORE]

    @property
    def sides(self) -> np.ndarray:
        return np.asarray(self.corners[:, 2:] - self.corners[:, :2])

    def on(self, image: int, names: Sequence[str] = ()) -> Detections:
        chosen = self[self.images == image]
        return Detections(chosen.corners, chosen.scores, chosen.classes, names)

    @classmethod
    def of(cls, each_image: Sequence[Detections], first: int = 0) -> "Found":
        joined = Detections.of_images(each_image, first)
        return cls(joined.images, joined.corners, joined.scores, joined.class_indices)

    # As it is stored: rows of image, left, top, right, bottom, score and class.
    def as_rows(self) -> np.ndarray:
        return np.column_stack([self.images, self.corners, self.scores, self.classes])

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> "Found":
        return cls(rows[:, 0].astype(int), rows[:, 1:5], rows[:, 5], rows[:, 6].astype(int))
