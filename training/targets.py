"""Label assignment: which cells and anchors of each head are trained to find each of a picture's true boxes."""

from collections.abc import Sequence

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.network.model import Model

# A target is a box's left, top, right and bottom in input pixels, and then its class.
CORNERS = slice(0, 4)
CLASS = 4
_TARGET_FIELDS = 5
# What a place with no box has for a class.
IGNORED = -1
BACKGROUND = -2

_LARGEST_RATIO = 2.5  # between a side of a box and that of an anchor which it goes to
_CELLS_TO_A_BOX = 6  # the side that a head without anchors is best at


def assign_targets(model: Model, truths: Sequence[Detections]) -> list[np.ndarray]:
    """Each head's targets for a batch's true boxes, as [pictures, rows, columns, anchors, corners and class].

    A place with no box is background, unless it lies under an ignored box.
    """
    description = model.description
    strides = [description.stride(head) for head in range(len(model.heads))]
    grids = []
    for index, head in enumerate(model.heads):
        grid = np.zeros((len(truths), *description.grid(index), len(head.anchors), _TARGET_FIELDS), np.float32)
        grid[..., CLASS] = BACKGROUND
        for picture, truth in enumerate(truths):
            for left, top, right, bottom in (truth.corners[truth.ignored] / strides[index]).astype(int):
                grid[picture, top : bottom + 1, left : right + 1, :, CLASS] = IGNORED
        grids.append(grid)

    for picture, truth in enumerate(truths):
        sides = truth.corners[:, 2:] - truth.corners[:, :2]
        for box in np.argsort(-sides.prod(axis=1)):  # the largest first, so that a small box wins a shared place
            if truth.ignored[box]:
                continue
            target = (*truth.corners[box], truth.class_indices[box])
            for head_index, anchor in _matching_anchors(model, sides[box]):
                for column, row in _matching_cells(model, head_index, truth.corners[box] / strides[head_index]):
                    grids[head_index][picture, row, column, anchor] = target
    return grids


def _matching_anchors(model: Model, sides: np.ndarray) -> list[tuple[int, int]]:
    """The heads and anchors for a box of that width and height: all that are near in both, and always the nearest."""
    places = [(index, anchor) for index, head in enumerate(model.heads) for anchor in range(len(head.anchors))]
    anchors = np.concatenate([head.anchors for head in model.heads])
    if not model.heads[0].coding.has_anchors:  # the one anchor of such a head is its cell, and the longer side counts
        anchors = anchors * _CELLS_TO_A_BOX
        sides = sides.max()
    distances = np.abs(np.log(sides / anchors)).max(axis=1)
    limit = max(distances.min(), np.log(_LARGEST_RATIO))
    return [places[index] for index in np.flatnonzero(distances <= limit)]


def _matching_cells(model: Model, index: int, corners: np.ndarray) -> list[np.ndarray]:
    """The cells of head `index`, as (column, row), for a box whose `corners` are given in cells.

    They are the one under the box's centre, and its nearest neighbour across and down if the head can give the box
    from there.
    """
    head = model.heads[index]
    rows, columns = model.description.grid(index)
    last = np.array([columns - 1, rows - 1])
    centre = (corners[:2] + corners[2:]) / 2
    own = np.minimum(centre.astype(int), last)
    cells = [own]
    for step in np.diag(np.where(centre - own < 0.5, -1, 1)):
        neighbour = (own + step).clip(0, last)
        if head.coding.has_anchors:  # its centres reach half a cell into the next at a scale_x_y of 2
            can_reach = head.scale_x_y >= 2
        else:  # an anchor-free head is trained on the cells whose middle is inside the box
            middle = neighbour + 0.5
            can_reach = ((corners[:2] < middle) & (middle < corners[2:])).all()
        if can_reach:
            cells.append(neighbour)
    return cells
