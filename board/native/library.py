"""The C library's functions, called with numpy arrays. Each releases the GIL while it runs."""

import ctypes
from ctypes import POINTER, Structure, c_double, c_int, c_void_p
from typing import Callable

import numpy as np

from ..model.decoder import Loops
from ..model.masks import Samples
from ..model.preprocessing import Preprocessor, size_of
from ..model.suppression import MAX_BOXES, MAX_ROTATED_BOXES, MAX_ROTATED_CANDIDATES, VOTING_SHARE

POSITIONS = range(1, 8)  # of an input that the library can write


class _Picture(Structure):
    _fields_ = (
        ("pixels", c_void_p),
        ("width", c_int),
        ("height", c_int),
        ("row_bytes", c_int),
        ("pixel_bytes", c_int),
    )


class _Input(Structure):
    _fields_ = (
        ("values", c_void_p),
        ("width", c_int),
        ("height", c_int),
        ("channels", c_int),
        ("position", c_int),
        ("padding", c_int),
    )


class _Placement(Structure):
    _fields_ = (("left", c_int), ("top", c_int), ("width", c_int), ("height", c_int))


class Library(Loops):
    """The compiled preprocessing.c, decoding.c and masks.c."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._preprocess = library.yolo2dpu_preprocess
        self._preprocess.argtypes = POINTER(_Picture), POINTER(_Input), POINTER(_Placement)
        self._scan = library.yolo2dpu_scan
        self._scan.argtypes = c_void_p, c_int, c_int, c_int, c_int, c_void_p
        self._suppress = library.yolo2dpu_suppress
        self._suppress.argtypes = c_void_p, c_void_p, c_int, c_double, c_int, c_void_p
        self._suppress_rotated = library.yolo2dpu_suppress_rotated
        self._suppress_rotated.argtypes = self._suppress.argtypes
        self._vote = library.yolo2dpu_vote
        self._vote.argtypes = c_void_p, c_void_p, c_void_p, c_int, c_void_p, c_int, c_double, c_double, c_void_p
        self._vote.restype = None
        self._weighted_sum = library.yolo2dpu_weighted_sum
        self._weighted_sum.argtypes = c_void_p, c_int, c_int, c_int, c_int, c_void_p, c_void_p
        self._weighted_sum.restype = None
        self._enlarge = library.yolo2dpu_enlarge
        self._enlarge.argtypes = (c_void_p, c_int, c_int) + 4 * (c_double,) + (c_void_p, c_int, c_int, c_int)

    def preprocess(self, preprocessor: Preprocessor, pixels: np.ndarray, position: int, out: np.ndarray) -> None:
        """Write a BGR or YUYV picture into `out`, a dense int8 input with one of POSITIONS."""
        assert out.shape == preprocessor.shape
        assert out.flags.c_contiguous
        height, width, pixel_bytes = pixels.shape
        if pixels.strides[1:] != (pixel_bytes, 1):  # only the rows may lie apart
            pixels = np.ascontiguousarray(pixels)
        picture = _Picture(_address(pixels), width, height, pixels.strides[0], pixel_bytes)
        input_width, input_height, channels, _, padding = preprocessor
        target = _Input(_address(out), input_width, input_height, channels, position, padding)
        if self._preprocess(picture, target, _Placement(*preprocessor.placement(size_of(pixels)))):
            raise MemoryError

    def passing_rows(self, logits: np.ndarray, lowest: int) -> np.ndarray:
        """The indices of the rows of int8 `logits` that have a value of at least `lowest`, which is an int8 too."""
        rows, count = logits.shape
        assert count == 1 or logits.strides[1] == 1
        found = np.empty(rows, np.intp)
        length = self._scan(_address(logits), rows, logits.strides[0], count, lowest, _address(found))
        return found[:length]

    def kept_rows(self, corners: np.ndarray, class_indices: np.ndarray, threshold: float) -> np.ndarray:
        """The indices of the boxes that NMS keeps, as model/suppression.py has it."""
        return _kept_by(self._suppress, corners, class_indices, threshold, MAX_BOXES)

    def voted_corners(
        self, corners: np.ndarray, scores: np.ndarray, class_indices: np.ndarray, kept: np.ndarray, threshold: float
    ) -> np.ndarray:
        """The corners of the kept boxes after box voting, as model/suppression.py has it."""
        corners = np.ascontiguousarray(corners, np.float64)
        scores = np.ascontiguousarray(scores, np.float64)
        classes = np.ascontiguousarray(class_indices, np.intp)
        kept = np.ascontiguousarray(kept, np.intp)
        voted = np.empty((len(kept), 4))
        boxes = _address(corners), _address(scores), _address(classes), len(classes)
        self._vote(*boxes, _address(kept), len(kept), threshold, VOTING_SHARE, _address(voted))
        return voted

    def kept_rotated_rows(self, boxes: np.ndarray, class_indices: np.ndarray, threshold: float) -> np.ndarray:
        """The indices of the rotated boxes that NMS keeps, as model/suppression.py has it."""
        best = slice(MAX_ROTATED_CANDIDATES)
        return _kept_by(self._suppress_rotated, boxes[best], class_indices[best], threshold, MAX_ROTATED_BOXES)

    def weighted_sum(self, prototypes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The sum of int8 [rows, columns, channels] over its channels, weighted by `coefficients`, as float32."""
        rows, columns, channels = prototypes.shape
        assert prototypes.dtype == np.int8
        assert prototypes[0].flags.c_contiguous
        weights = coefficients.astype(np.float32).reshape(channels)
        logits = np.empty((rows, columns), np.float32)
        row_bytes = prototypes.strides[0]
        self._weighted_sum(
            _address(prototypes), rows, row_bytes, columns, channels, _address(weights), _address(logits)
        )
        return logits

    def enlarge(self, logits: np.ndarray, x: Samples, y: Samples, out: np.ndarray) -> None:
        """Write a part of a mask into `out`, whose rows may lie apart, from the logits that `weighted_sum` gave."""
        rows, columns = logits.shape
        height, width = out.shape
        arguments = (_address(logits), rows, columns) + x + y + (_address(out), height, out.strides[0], width)
        if out.size and self._enlarge(*arguments):
            raise MemoryError


def _kept_by(
    suppress: Callable[..., int], boxes: np.ndarray, class_indices: np.ndarray, threshold: float, most: int
) -> np.ndarray:
    """The indices of the first `most` boxes that one of the library's two kinds of NMS keeps."""
    boxes = np.ascontiguousarray(boxes, np.float64)
    classes = np.ascontiguousarray(class_indices, np.intp)
    kept = np.empty(most, np.intp)
    length = suppress(_address(boxes), _address(classes), len(classes), threshold, most, _address(kept))
    if length < 0:
        raise MemoryError
    return kept[:length]


def _address(array: np.ndarray) -> int:
    """The address of an array's first value."""
    return int(array.__array_interface__["data"][0])
