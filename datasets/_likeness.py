"""Which pictures are copies of one another: the same file, or nearly the same once shrunk, or mirrored."""

import re
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from yolo2dpu.common._console import track_each
from yolo2dpu.common._machine import parallel_map, slices
from yolo2dpu.datasets._images import Photo

_SIDE = 16
_ALIKE = 0.97  # the correlation of two thumbnails
_ROBOFLOW = re.compile(r"\.rf\.[0-9a-f]{32}$")  # its augmented copies differ only in this ending


def _thumbnail(photo: Photo) -> np.ndarray:
    """Without its slow changes of brightness, which all pictures from one camera share."""
    grey = cv2.cvtColor(photo.pixels(), cv2.COLOR_BGR2GRAY)
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    small -= cv2.GaussianBlur(small, (0, 0), 3)
    return np.asarray(small / max(float(np.linalg.norm(small)), _SIDE))


def copies(photos: Sequence[Photo]) -> np.ndarray:
    """A number for each picture, which copies share. From a fixed camera all look alike, and then only files count."""
    parts = track_each(slices(len(photos), 32), "comparing pictures")
    thumbnails = np.stack([each for part in parts for each in parallel_map(_thumbnail, photos[part])])
    plain, mirrored = (each.reshape(len(photos), -1) for each in (thumbnails, thumbnails[:, :, ::-1]))
    rows = slices(len(photos), max(1, (1 << 23) // len(photos)))
    alike = np.concatenate(
        [(np.maximum(plain[part] @ plain.T, plain[part] @ mirrored.T) > _ALIKE).argmax(axis=1) for part in rows]
    )
    alike = np.where(np.square(plain).sum(axis=1) > _ALIKE, alike, np.arange(len(photos)))  # a blank one is like none
    stems = [
        _ROBOFLOW.sub("", photo.path.stem) if _ROBOFLOW.search(photo.path.stem) else photo.path for photo in photos
    ]
    same = [_first_with([photo.sha256 for photo in photos]), _first_with(stems)]
    groups = _joined(*same, alike)
    return groups if np.bincount(groups).max() <= len(photos) / 2 else _joined(same[0])


def _first_with(keys: Sequence[object]) -> np.ndarray:
    first: dict[object, int] = {}
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)])


def _joined(*links: np.ndarray) -> np.ndarray:
    count = len(links[0])
    pairs = np.tile(np.arange(count), len(links)), np.concatenate(links)
    return np.asarray(connected_components(coo_array((np.ones(len(pairs[0])), pairs), (count, count)), False)[1])
