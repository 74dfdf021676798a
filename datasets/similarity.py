"""Which pictures belong together: variants of one picture, near copies, and consecutive frames of one scene."""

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
from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.datasets.images import Photo

_SIDE = 16
_NEAR_COPY = 0.97  # the correlation of two thumbnails
_SAME_SCENE = 0.8  # the same, for two that follow each other by name
_MOST_VARIANTS = 50  # Roboflow makes no more of one picture
_ROBOFLOW = re.compile(r"\.rf\.[0-9a-f]{32}$")  # its augmented copies differ only in this ending


@dataclass(frozen=True)
class Likeness:
    """Three groupings, each coarser than the one before. They give each picture the number of its group."""

    variants: np.ndarray
    near_copies: np.ndarray
    scenes: np.ndarray
    position: np.ndarray  # in the order of names, with numbers by their value. Variants share one


def compare(entries: Sequence[Entry], own_splits: Sequence[int]) -> Likeness:
    """Group the pictures. `own_splits` says which of the set's own splits each is in."""
    photos = [entry.photo for entry in entries]
    parts = track_each(slices(len(photos), 32), "reading pictures")
    thumbnails = np.stack([each for part in parts for each in parallel_map(_thumbnail, photos[part])])
    alike = _near_copies(thumbnails)

    names = [_ROBOFLOW.sub("", photo.path.stem) if _ROBOFLOW.search(photo.path.stem) else None for photo in photos]
    variants = _joined(np.arange(len(photos)), *_sharing([photo.sha256 for photo in photos], len(photos)))
    most = min(_MOST_VARIANTS, len(photos) // 3)
    # Different uploads share names, but Roboflow never puts variants of one picture in two splits.
    for marks, within in (names, own_splits), (names, alike), ([entry.boxes for entry in entries], alike):
        keys = [(mark, group) if mark else None for mark, group in zip(marks, within, strict=True)]
        variants = _joined(variants, *_sharing(keys, most))
    near_copies = _joined(alike, *_sharing(variants.tolist(), len(photos)))

    order = np.array(sorted(range(len(photos)), key=lambda index: natural_key(str(photos[index].path))))
    ordered = thumbnails[order].reshape(len(photos), -1)
    follows = np.einsum("ij,ij->i", ordered[:-1], ordered[1:]) > _SAME_SCENE
    scenes = _joined(near_copies, order[:-1][follows], order[1:][follows])
    first = np.full(len(photos), len(photos))
    np.minimum.at(first, variants[order], np.arange(len(photos)))
    return Likeness(variants, near_copies, scenes, first[variants])


def _thumbnail(photo: Photo) -> np.ndarray:
    """A small grey copy without its slow changes of brightness, which all pictures from one camera share."""
    grey = cv2.cvtColor(photo.pixels(), cv2.COLOR_BGR2GRAY)
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    small -= cv2.GaussianBlur(small, (0, 0), 3)
    return np.asarray(small / max(float(np.linalg.norm(small)), _SIDE))  # a blank one is like none


def _near_copies(thumbnails: np.ndarray) -> np.ndarray:
    """Group the thumbnails that correlate, as they are or mirrored or turned by quarters."""
    count = len(thumbnails)
    flat = thumbnails.reshape(count, -1)
    groups = np.arange(count)
    for part in track_each(slices(count, max(1, (1 << 23) // count)), "comparing pictures"):
        rows = np.arange(count)[part]
        alike = np.zeros((len(rows), rows[-1] + 1), bool)
        for mirrored in thumbnails[part], thumbnails[part, :, ::-1]:
            for quarters in range(4):
                turned = np.rot90(mirrored, quarters, axes=(1, 2)).reshape(len(rows), -1)
                alike |= turned @ flat[: rows[-1] + 1].T > _NEAR_COPY
        # One link each comes first, as it leaves few pairs to list where all pictures are alike.
        linked = alike.any(axis=1)
        groups = _joined(groups, rows[linked], alike.argmax(axis=1)[linked])
        row, column = np.nonzero(alike & (groups[rows, None] != groups[: rows[-1] + 1]))
        groups = _joined(groups, rows[row], column)
    return groups


def _sharing(keys: Sequence[Hashable], most: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of indices that have the same key. None is no key, and neither is one that over `most` share."""
    counts = Counter(keys)
    first: dict[Hashable, int] = {}
    indices = [index for index, key in enumerate(keys) if key is not None and counts[key] <= most]
    return np.array(indices, int), np.array([first.setdefault(keys[index], index) for index in indices], int)


def _joined(groups: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The grouping in which each pair of pictures is in one group too."""
    links = coo_array((np.ones(len(left)), (groups[left], groups[right])), (len(groups), len(groups)))
    return np.asarray(connected_components(links, directed=False)[1][groups])
