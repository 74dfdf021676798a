"""Finding the boxes of neighbouring tiles that show one object.

Two tiles both see the pixels that they share, so an object's two boxes agree there, even if an edge has cut either.
"""

from functools import lru_cache
from typing import Dict, List, NamedTuple, Sequence, Tuple

import numpy as np

from .detections import Detections
from .rotated import paired_rotated_overlaps
from .tiling import Tile

# A box counts as cut if it ends this near an inner edge, since a network draws no side exactly.
_MARGIN_OF_TILE = 0.01
_MARGIN_OF_BOX = 0.05
_MOST_MARGIN = 1 / 6  # of the overlap
# A cut box is a fragment if it reaches no farther than this share into the overlap. It leaves room for the margin and
# for the network's error, so that an object is not a fragment in both tiles.
_FRAGMENT_DEPTH = 2 / 3
_LEAST_IOU = 0.3  # of two boxes of one object, within the pixels that their tiles share
_LEAST_IOU_OF_CUT = 0.1  # the visible part of a slanted object has a smaller box across the cut, too
_TINY = 1e-12

_Edges = NamedTuple("_Edges", [("is_cut", np.ndarray), ("is_fragment", np.ndarray)])


class Edges(_Edges):
    """How each box lies to the inner edges of its tile, which are those that are not the picture's.

    is_cut: whether it reaches one.
    is_fragment: whether it also lies well inside the neighbour there, which sees more of the object.
    """

    __slots__ = ()


def edges_of(boxes: Detections, tiles: Sequence[Tile]) -> Edges:
    """How boxes lie in their tiles. They are in the picture's pixels, with their tile's index in `image_indices`."""
    own = np.array(tiles)[boxes.image_indices]
    overlaps = _overlap_widths(tuple(tiles))[boxes.image_indices]
    gaps = np.abs(boxes.corners - own)
    lengths = np.hstack([boxes.sizes] * 2)
    margins = _MARGIN_OF_TILE * np.array(tiles[0].size * 2) + _MARGIN_OF_BOX * lengths
    is_cut = gaps < np.minimum(margins, _MOST_MARGIN * overlaps)
    is_fragment = is_cut & (gaps + lengths <= _FRAGMENT_DEPTH * overlaps)
    return Edges(is_cut.any(axis=1), is_fragment.any(axis=1))


@lru_cache(maxsize=8)
def _overlap_widths(tiles: Tuple[Tile, ...]) -> np.ndarray:
    """For each tile, the pixels that it shares with its neighbour at the left, top, right and bottom, or else 0."""
    return np.array(
        [
            [
                max((other.right - tile.left for other in tiles if other.left < tile.left <= other.right), default=0),
                max((other.bottom - tile.top for other in tiles if other.top < tile.top <= other.bottom), default=0),
                max((tile.right - other.left for other in tiles if other.left <= tile.right < other.right), default=0),
                max((tile.bottom - other.top for other in tiles if other.top <= tile.bottom < other.bottom), default=0),
            ]
            for tile in tiles
        ]
    )


def same_objects(boxes: Detections, tiles: Sequence[Tile], is_cut: np.ndarray) -> List[List[int]]:
    """The rows of each object that has a box in more than one tile, in rising order.

    The likeliest pairs are joined first. An object has one box at most in each tile, so boxes that a tile has kept
    apart stay apart, however much they overlap.
    """
    tile_of = boxes.image_indices.tolist()
    objects = {}  # type: Dict[int, Dict[int, int]]  # by row, the rows of its object by their tiles
    for one, other in _matches(boxes, tiles, is_cut):
        rows = objects.get(one) or {tile_of[one]: one}
        other_rows = objects.get(other) or {tile_of[other]: other}
        if rows.keys().isdisjoint(other_rows):
            rows.update(other_rows)
            objects.update(dict.fromkeys(rows.values(), rows))
    return [sorted(rows.values()) for row, rows in sorted(objects.items()) if row == min(rows.values())]


def _matches(boxes: Detections, tiles: Sequence[Tile], is_cut: np.ndarray) -> List[Tuple[int, int]]:
    """The rows of each two boxes of one class that agree within the pixels that their tiles share, likeliest first."""
    ones, others = _touching_pairs(boxes)
    if not len(ones):
        return []
    own = np.array(tiles)[boxes.image_indices]
    shared = _intersections(own[ones], own[others])
    first = _intersections(boxes.corners[ones], shared)
    second = _intersections(boxes.corners[others], shared)
    both = _areas(_intersections(first, second))
    ious = both / np.maximum(_areas(first) + _areas(second) - both, _TINY)
    has_cut = is_cut[ones] | is_cut[others]
    if boxes.rotated is not None:  # slanted neighbours have much the same corners
        ious = np.where(has_cut, ious, paired_rotated_overlaps(boxes.rotated[ones], boxes.rotated[others]))
    agreeing = np.flatnonzero(ious >= np.where(has_cut, _LEAST_IOU_OF_CUT, _LEAST_IOU))
    likelihoods = ious * np.sqrt(boxes.scores[ones] * boxes.scores[others])
    # Tiles that share only a corner have the least to tell objects apart by, so their pairs come last.
    is_diagonal = (own[ones, :2] != own[others, :2]).all(axis=1)
    order = agreeing[np.lexsort((-likelihoods[agreeing], is_diagonal[agreeing]))]
    return list(zip(ones[order].tolist(), others[order].tolist()))


def _touching_pairs(boxes: Detections) -> Tuple[np.ndarray, np.ndarray]:
    """The rows of each two boxes of one class and of different tiles that intersect, found by sweep and prune."""
    lefts, tops, rights, bottoms = boxes.corners.T
    offsets = boxes.class_indices * (rights.max() + 1)  # which put the classes side by side
    order = (lefts + offsets).argsort(kind="mergesort")
    starts = np.arange(1, len(order) + 1)
    stops = (lefts + offsets)[order].searchsorted((rights + offsets)[order])
    counts = np.maximum(stops - starts, 0)
    ones = order.repeat(counts)
    others = order[np.arange(len(ones)) + (starts + counts - counts.cumsum()).repeat(counts)]
    is_level = (tops[ones] < bottoms[others]) & (tops[others] < bottoms[ones])
    chosen = np.flatnonzero(is_level & (boxes.image_indices[ones] != boxes.image_indices[others]))
    return ones[chosen], others[chosen]


def _intersections(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The corners of what two boxes share, row by row. They are crossed if that is nothing."""
    return np.hstack([np.maximum(ones[:, :2], others[:, :2]), np.minimum(ones[:, 2:], others[:, 2:])])


def _areas(corners: np.ndarray) -> np.ndarray:
    """The area of each box, which is 0 if its corners are crossed."""
    sides = np.maximum(corners[:, 2:] - corners[:, :2], 0)
    return np.asarray(sides[:, 0] * sides[:, 1])
