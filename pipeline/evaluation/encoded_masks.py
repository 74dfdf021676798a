"""Masks in COCO's run-length encoding (RLE), in which those of a whole set fit in memory: some 400 bytes each."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from yolo2dpu.board.model.coco import rle_of
from yolo2dpu.board.model.masks import BoxMask, Masks, Window
from yolo2dpu.board.model.preprocessing import Size
from yolo2dpu.datasets.labels.base import Rle
from yolo2dpu.datasets.shapes import moved_rle


class EncodedMask(BoxMask):
    """One mask, which is made from its RLE and not from prototypes."""

    def __init__(self, rle: Rle) -> None:
        height, width = rle["size"]
        self.size = width, height
        self._rle = rle

    def detach(self) -> None:
        """Do nothing, since the mask refers to no prototypes."""

    @property
    def window(self) -> Window:
        """The smallest box that holds the mask."""
        left, top, width, height = map(int, coco_masks.toBbox(self._rle))
        return left, top, left + width, top + height

    def inside(self) -> np.ndarray:
        """The mask in its `window` alone, as booleans."""
        left, top, right, bottom = self.window
        return np.ascontiguousarray(self.whole()[top:bottom, left:right])

    def whole(self) -> np.ndarray:
        """The mask as booleans of the picture's size."""
        return np.ascontiguousarray(coco_masks.decode(self._rle), bool)

    def resized(self, size: Size) -> "EncodedMask":
        """The same mask on a copy of the picture that is resized to `size`."""
        return EncodedMask(moved_rle(self._rle, size))


class EncodedMasks(Masks):
    """The column `masks` of a whole set's `Detections`.

    counts: an array of objects, with each RLE's text as bytes.
    sizes: [masks, 2], with each picture's height and width.
    """

    def __init__(self, counts: np.ndarray, sizes: np.ndarray) -> None:
        self.counts = counts
        self.sizes = sizes

    @classmethod
    def from_rles(cls, rles: Iterable[Rle]) -> "EncodedMasks":
        """Gather compressed RLEs, whose counts are text or bytes."""
        rles = list(rles)
        counts = [rle["counts"] if isinstance(rle["counts"], bytes) else rle["counts"].encode() for rle in rles]
        return cls(np.array(counts, object), np.array([rle["size"] for rle in rles], np.int32).reshape(-1, 2))

    @property
    def rles(self) -> list[Rle]:
        """Each mask as pycocotools takes it."""
        return [{"size": size, "counts": counts} for size, counts in zip(self.sizes.tolist(), self.counts, strict=True)]

    @property
    def is_empty(self) -> np.ndarray:
        """Whether each mask has no pixel."""
        return np.array([not coco_masks.area(rle) for rle in self.rles], bool)

    @property
    def box_masks(self) -> list[BoxMask]:  # type: ignore[override]
        """Each row's mask, for drawing."""
        return list(map(EncodedMask, self.rles))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return self[np.array([rows])].box_masks[0].whole()
        return EncodedMasks(self.counts[rows], self.sizes[rows])


def as_encoded(masks: Masks) -> EncodedMasks:
    """Masks in RLE, unless they are that already. None of them is ever made at its picture's size."""
    return masks if isinstance(masks, EncodedMasks) else EncodedMasks.from_rles(map(rle_of, masks.box_masks))
