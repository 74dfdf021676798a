"""Joining the boxes of a picture's tiles into the picture's. Evaluation and the board both come through here."""

from typing import Sequence

import numpy as np

from .detections import Detections
from .suppression import kept_rows
from .tiling import Tile


def join_tiles(found: Sequence[Detections], tiles: Sequence[Tile]) -> Detections:
    """A picture's boxes in its own pixels, best first, from each tile's boxes in that tile's pixels."""
    if len(tiles) == 1:
        return found[0]
    boxes = Detections.of_images(found)
    corners = boxes.corners + np.array(tiles)[boxes.image_indices][:, [0, 1, 0, 1]]
    boxes = boxes.replace(corners=corners, image_indices=None)[(-boxes.scores).argsort(kind="mergesort")]
    return boxes[kept_rows(boxes.corners, boxes.class_indices, 0.45)]
