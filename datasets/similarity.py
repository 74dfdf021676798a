"""Which pictures belong together: variants of one picture, near copies, and consecutive frames of one scene.

A grouping is an array that gives each picture the number of its group.
"""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from yolo2dpu.board.sources.listing import natural_key
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.datasets.boxes import as_manifest_rows
from yolo2dpu.datasets.drafts.locating import original_names
from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.datasets.images import Photo

_SIDE = 16  # of a thumbnail
_BLUR_SIGMA = 3  # in a thumbnail's pixels
_BATCH = 32  # images that are decoded in parallel
_MOST_PAIRS = 1 << 23  # that are compared at once
_NEAR_COPY = 0.97  # the correlation of two thumbnails
_SAME_SCENE = 0.8  # the correlation of two that follow each other by name
_MOST_VARIANTS = 50  # Roboflow makes no more of one picture
_ROBOFLOW_ENDING = re.compile(r"\.rf\.[0-9a-f]{32}$")  # the names of its augmented copies differ only in this


@dataclass(frozen=True)
class Groups:
    """Three groupings of a set's pictures, each coarser than the one before, and the pictures' order."""

    variants: np.ndarray  # the same file, or augmented copies of one picture
    near_copies: np.ndarray  # also those that look alike
    scenes: np.ndarray  # also consecutive frames
    ranks: np.ndarray  # each picture's place in the natural order of the names. Variants share their first's


def group_pictures(entries: Sequence[Entry], own_parts: Sequence[int]) -> Groups:
    """Group a set's pictures. `own_parts` says which of the set's own splits each is in."""
    photos = [entry.photo for entry in entries]
    count = len(photos)
    batches = track_each(slices(count, _BATCH), "reading pictures")
    thumbnails = np.stack([each for batch in batches for each in parallel_map(_thumbnail, photos[batch])])
    look_alikes = _look_alikes(thumbnails)
    variants = _variants(entries, own_parts, look_alikes)
    near_copies = _merged_by_key(look_alikes, variants.tolist(), largest=count)

    names = original_names([str(photo.path) for photo in photos])  # a draft's own would sort it by certainty
    order = np.array(sorted(range(count), key=lambda index: natural_key(names[index])))
    in_order = thumbnails[order].reshape(count, -1)
    is_like_next = np.einsum("ij,ij->i", in_order[:-1], in_order[1:]) > _SAME_SCENE
    scenes = _merged(near_copies, order[:-1][is_like_next], order[1:][is_like_next])

    first_rank = np.full(count, count)  # of each group of variants
    np.minimum.at(first_rank, variants[order], np.arange(count))
    return Groups(variants, near_copies, scenes, first_rank[variants])


def _thumbnail(photo: Photo) -> np.ndarray:
    """A small grey copy of a picture, of unit length, so that the dot product of two is their correlation.

    It is high-pass filtered, because all pictures from one camera share their slow changes of brightness.
    """
    grey = cv2.cvtColor(photo.pixels(), cv2.COLOR_BGR2GRAY)
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    small -= cv2.GaussianBlur(small, (0, 0), _BLUR_SIGMA)
    return np.asarray(small / max(float(np.linalg.norm(small)), _SIDE))  # a blank one stays short, and is like none


def _look_alikes(thumbnails: np.ndarray) -> np.ndarray:
    """Group the thumbnails that correlate, as they are or mirrored or turned by quarters."""
    count = len(thumbnails)
    flat = thumbnails.reshape(count, -1)
    groups = np.arange(count)
    for block in track_each(slices(count, max(1, _MOST_PAIRS // count)), "comparing pictures"):
        rows = np.arange(count)[block]
        alike = np.zeros((len(rows), block.stop), bool)  # each of the block against all up to the block's end
        for mirrored in thumbnails[block], thumbnails[block, :, ::-1]:
            for quarters in range(4):
                turned = np.rot90(mirrored, quarters, axes=(1, 2)).reshape(len(rows), -1)
                alike |= turned @ flat[: block.stop].T > _NEAR_COPY
        # One link each comes first, as it leaves few pairs to list where all pictures are alike.
        linked = alike.any(axis=1)
        groups = _merged(groups, rows[linked], alike.argmax(axis=1)[linked])
        row, column = np.nonzero(alike & (groups[rows, None] != groups[: block.stop]))
        groups = _merged(groups, rows[row], column)
    return groups


def _variants(entries: Sequence[Entry], own_parts: Sequence[int], look_alikes: np.ndarray) -> np.ndarray:
    """Group identical files, Roboflow's copies of one upload, and pictures that look alike and have the same boxes."""
    count = len(entries)
    variants = _merged_by_key(np.arange(count), [entry.photo.sha256 for entry in entries], largest=count)
    uploads = [_roboflow_upload(entry.photo) for entry in entries]
    boxes = [tuple(as_manifest_rows(entry.boxes)) for entry in entries]
    # Different uploads share names, but Roboflow never puts variants of one picture in two splits.
    for marks, within in (uploads, own_parts), (uploads, look_alikes), (boxes, look_alikes):
        keys = [(mark, group) if mark else None for mark, group in zip(marks, within, strict=True)]
        variants = _merged_by_key(variants, keys, largest=min(_MOST_VARIANTS, count // 3))
    return variants


def _roboflow_upload(photo: Photo) -> str | None:
    """The name under which a picture's original was uploaded to Roboflow, if the file is one of its exports."""
    ending = _ROBOFLOW_ENDING.search(photo.path.stem)
    return photo.path.stem[: ending.start()] if ending else None


def _merged_by_key(groups: np.ndarray, keys: Sequence[Hashable], largest: int) -> np.ndarray:
    """Merge the groups of pictures with equal keys. None is no key, and nor is one that over `largest` share."""
    counts = Counter(keys)
    indices = [index for index, key in enumerate(keys) if key is not None and counts[key] <= largest]
    first_with_key: dict[Hashable, int] = {}
    firsts = [first_with_key.setdefault(keys[index], index) for index in indices]
    return _merged(groups, np.array(indices, int), np.array(firsts, int))


def _merged(groups: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Merge the group of each picture in `left` with that of the picture at the same place in `right`."""
    links = coo_array((np.ones(len(left)), (groups[left], groups[right])), (len(groups), len(groups)))
    _, components = connected_components(links, directed=False)
    return np.asarray(components[groups])
