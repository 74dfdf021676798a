"""Joining the boxes of a picture's tiles into the picture's. Evaluation and the board both come through here."""

from typing import List, Sequence

import numpy as np

from .detections import Detections
from .masks import JoinedMask, Masks
from .rotated import enclosing_box, upright_corners
from .seams import edges_of, same_objects
from .tiling import Tile

MAX_JOINED_BOXES = 500  # which is also the most that the tracker takes
# A box shapes its object only if it has a share of the best one's score, or is a fair piece of one that is cut. So the
# very weak boxes that evaluation asks for leave the strong ones as the board gives them.
_LEAST_SHARE_OF_SCORE = 0.25
LEAST_PIECE_SCORE = 0.02


def join_tiles(found: Sequence[Detections], tiles: Sequence[Tile], score: float = 0) -> Detections:
    """A picture's boxes of at least `score` in its own pixels, best first, from each tile's in that tile's pixels.

    An object that several tiles show gets one box, with the best of their scores. That is the best box that no edge
    has cut, or else the one around all the pieces. Fragments are dropped, since the next tile shows their objects.
    """
    boxes = _in_picture(found, tiles)
    if len(boxes):
        is_cut, is_fragment = edges_of(boxes, tiles)
        is_kept = ~is_fragment
        scores = boxes.scores.tolist()
        for rows in same_objects(boxes, tiles, is_cut):
            views = [row for row in rows if is_kept[row]]
            if len(views) > 1 and scores[views[0]] >= score:
                least_score = _LEAST_SHARE_OF_SCORE * scores[views[0]]
                if is_cut[views[0]]:
                    least_score = min(least_score, LEAST_PIECE_SCORE)
                _merge(boxes, [row for row in views if scores[row] >= least_score], tiles)
                is_kept[views[1:]] = False
        boxes = boxes[np.flatnonzero(is_kept & (boxes.scores >= score))[:MAX_JOINED_BOXES]]
    return boxes.replace(image_indices=None)


def _in_picture(found: Sequence[Detections], tiles: Sequence[Tile]) -> Detections:
    """A copy of all the tiles' boxes in the picture's pixels, best first, with their tiles in `image_indices`."""
    boxes = Detections.of_images(found)
    boxes = boxes[(-boxes.scores).argsort(kind="mergesort")]
    origins = np.array(tiles)[boxes.image_indices, :2]
    boxes.corners = boxes.corners + np.hstack([origins, origins])
    if boxes.keypoints is not None:
        boxes.keypoints[..., :2] += origins[:, None]
    if boxes.rotated is not None:
        boxes.rotated[:, :2] += origins
    if boxes.masks is not None:
        size = tiles[-1].right, tiles[-1].bottom
        pairs = zip(boxes.masks.box_masks, origins.tolist())
        boxes.masks = Masks(mask.placed(left, top, size) for mask, (left, top) in pairs)
    return boxes


def _merge(boxes: Detections, rows: List[int], tiles: Sequence[Tile]) -> None:
    """Give the first of an object's rows the shape of the whole object.

    A tile shows the object whole if no other tile's box reaches out of it.
    """
    lefts, tops, rights, bottoms = zip(*(boxes.corners[row].tolist() for row in rows))
    left = min(lefts)
    top = min(tops)
    right = max(rights)
    bottom = max(bottoms)
    for row in rows:
        tile = tiles[boxes.image_indices[row]]
        if tile.left <= left and tile.top <= top and right <= tile.right and bottom <= tile.bottom:
            _copy_shape(boxes, row, rows[0])
            return
    if boxes.keypoints is not None:
        boxes.keypoints[rows[0]] = _best_keypoints(boxes.keypoints[rows], np.array(tiles)[boxes.image_indices[rows]])
    boxes.corners[rows[0]] = left, top, right, bottom
    if boxes.rotated is not None:
        boxes.rotated[rows[0]] = enclosing_box(boxes.rotated[rows])
        boxes.corners[rows[0]] = np.clip(upright_corners(boxes.rotated[rows[:1]]), 0, tiles[-1][2:] * 2)
    if boxes.masks is not None:
        boxes.masks.box_masks[rows[0]] = JoinedMask([boxes.masks.box_masks[row] for row in rows])


def _copy_shape(boxes: Detections, source: int, target: int) -> None:
    """Give one row the corners of another, with any keypoints, rotated box and mask."""
    for column in boxes.corners, boxes.keypoints, boxes.rotated:
        if column is not None:
            column[target] = column[source]
    if boxes.masks is not None:
        boxes.masks.box_masks[target] = boxes.masks.box_masks[source]


def _best_keypoints(keypoints: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """Each keypoint from the piece that sees it best, given [pieces, keypoints, 3] and the corners of their tiles.

    The decoder puts a keypoint that lies outside a tile on its edge, so any that lies inside is better.
    """
    points = keypoints[..., :2]
    is_inside = ((tiles[:, None, :2] < points) & (points < tiles[:, None, 2:])).all(axis=2)
    best = (is_inside + keypoints[..., 2]).argmax(axis=0)
    return np.asarray(keypoints[best, np.arange(len(best))])
