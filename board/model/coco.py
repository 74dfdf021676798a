"""Boxes, keypoints and masks as COCO's results have them. The board has no pycocotools."""

from typing import Any, Dict, Tuple

import numpy as np

from .masks import BoxMask

_WORD_BYTES = 8
# A run's length is written in groups of five bits, the lowest first, with one character for each.
_GROUP_BITS = 5
_SHIFTS = _GROUP_BITS * np.arange(7, dtype=np.int32)  # enough for 32 bits
_HAS_MORE = 1 << _GROUP_BITS
_FIRST_CHARACTER = ord("0")
_PLAIN_RUNS = 3  # each later one is written as its difference from the last run of the same value


def coco_members(found: Dict[str, Any]) -> Dict[str, Any]:
    """The members of a COCO result that say where an object is, from its row of `Detections.as_json`.

    They are `bbox`, and any of `keypoints`, `segmentation` and `rotated`. COCO itself has no rotated boxes.
    """
    left, top, right, bottom = found["box"]
    members = {"bbox": [left, top, round(right - left, 2), round(bottom - top, 2)]}  # type: Dict[str, Any]
    if "keypoints" in found:
        members["keypoints"] = [value for point in found["keypoints"] for value in point]
    if "mask" in found:
        members["segmentation"] = found["mask"]
    if "rotated" in found:
        members["rotated"] = found["rotated"]
    return members


def rle_of(mask: BoxMask) -> Dict[str, Any]:
    """A mask in COCO's compressed run-length encoding (RLE): `size` is rows and columns, and `counts` is text."""
    width, height = mask.size
    return {"size": [height, width], "counts": _compressed(_runs(mask))}


def _runs(mask: BoxMask) -> np.ndarray:
    """The lengths of a mask's runs, down each column of the picture in turn. The first is of zeros, and may be 0."""
    width, height = mask.size
    left, top, _, _ = mask.window
    rows, columns = _vertical_edges(mask.inside())
    changes = np.sort((left + columns) * height + top + rows)
    # A run that goes on from the foot of a column to the head of the next has not ended.
    repeats = np.flatnonzero(changes[1:] == changes[:-1])
    changes = np.delete(changes, np.concatenate([repeats, repeats + 1]))
    return np.diff(np.concatenate([[0], changes[changes < width * height], [width * height]]))


def _vertical_edges(pixels: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the booleans that differ from the one above, with False above and below them all.

    Few do, so they are compared eight at a time, as words.
    """
    height, width = pixels.shape
    padded = np.zeros((height + 2, (width // _WORD_BYTES + 1) * _WORD_BYTES), bool)
    padded[1:-1, :width] = pixels
    words = padded.view(np.uint64)
    differences = (words[1:] ^ words[:-1]).ravel()
    changed = np.flatnonzero(differences != 0)
    indices, offsets = np.divmod(np.flatnonzero(differences[changed].view(bool)), _WORD_BYTES)
    rows, columns = np.divmod(_WORD_BYTES * changed[indices] + offsets, padded.shape[1])
    return rows, columns


def _compressed(runs: np.ndarray) -> str:
    """The lengths of runs as COCO's text."""
    numbers = runs.astype(np.int32)
    numbers[_PLAIN_RUNS:] -= runs[_PLAIN_RUNS - 2 : -2]
    rests = numbers[:, None] >> _SHIFTS
    has_more = (rests < -_HAS_MORE // 2) | (rests >= _HAS_MORE // 2)  # the last group's top bit is the sign
    is_written = np.ones_like(has_more)
    is_written[:, 1:] = has_more[:, :-1]
    characters = (rests[is_written] & (_HAS_MORE - 1)) + _HAS_MORE * has_more[is_written] + _FIRST_CHARACTER
    return str(characters.astype(np.uint8).tobytes().decode("ascii"))
