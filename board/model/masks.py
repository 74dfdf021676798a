"""Instance masks, which are kept at the prototypes' resolution, and enlarged to the picture's when asked for.

A mask's logits are the prototypes, weighted by its box's coefficients. The mask is where they are above 0, once
enlarged bilinearly, and inside the box.
"""

import copy
import math
from typing import Any, Dict, Iterable, Iterator, Sequence, Tuple, Union, overload

import numpy as np

from .preprocessing import Size

Window = Tuple[int, int, int, int]  # left, top, right and bottom, in whole pixels. The last two lie just outside it.
Samples = Tuple[float, float]  # where the first pixel lies along an axis of the logits, and the step to the next


class MaskArithmetic:
    """The two loops that make a mask, in numpy. The board's C library has a faster subclass."""

    def weighted_sum(self, prototypes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The sum of [rows, columns, channels] over its channels, weighted by `coefficients`, as float32."""
        return np.asarray(np.einsum("rck,k->rc", prototypes.astype(np.float32), coefficients.astype(np.float32)))

    def enlarge(self, logits: np.ndarray, x: Samples, y: Samples, out: np.ndarray) -> None:
        """Write into the booleans `out` whether `logits` are above 0 at each pair of a row's and a column's sample."""
        lefts, rights, right_shares = _neighbours(x, out.shape[1], logits.shape[1])
        tops, bottoms, bottom_shares = _neighbours(y, out.shape[0], logits.shape[0])
        left_values = logits.take(lefts, axis=1)
        wide = left_values + right_shares * (logits.take(rights, axis=1) - left_values)
        top_values = wide.take(tops, axis=0)
        out[:] = top_values + bottom_shares[:, None] * (wide.take(bottoms, axis=0) - top_values) > 0


IN_NUMPY = MaskArithmetic()


def _neighbours(samples: Samples, count: int, length: int) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices before and after each of `count` samples on an axis of `length`, and the share of the one after."""
    first, step = samples
    places = np.clip(first + step * np.arange(count), 0, length - 1)
    before = places.astype(np.intp)
    return before, np.minimum(before + 1, length - 1), (places - before).astype(np.float32)


class BoxMask:
    """The mask of one box, before it is enlarged. It refers to the prototypes until `detach` is called.

    prototypes: [rows, columns, channels], in any positive unit.
    coefficients: the weight of each channel.
    box: left, top, right and bottom, in the picture's pixels.
    size: the picture's width and height.
    placement: the left, top, width and height of the picture in the prototypes, in their pixels.
    """

    def __init__(
        self,
        prototypes: np.ndarray,
        coefficients: np.ndarray,
        box: Sequence[float],
        size: Size,
        placement: Sequence[float],
        arithmetic: MaskArithmetic = IN_NUMPY,
    ) -> None:
        self.coefficients = coefficients
        self.size = size
        self._box = box
        self._arithmetic = arithmetic
        left, top, width, height = placement
        x_step = width / size[0]
        y_step = height / size[1]
        columns = _covering(left + box[0] * x_step, left + (box[2] + 1) * x_step, prototypes.shape[1])
        rows = _covering(top + box[1] * y_step, top + (box[3] + 1) * y_step, prototypes.shape[0])
        self._placement = left - columns.start, top - rows.start, width, height
        self._values = prototypes[rows, columns]  # `detach` puts their weighted sum here

    def detach(self) -> None:
        """Keep only the logits around the box, so that the prototypes may be overwritten or freed."""
        if self._values.ndim == 3:
            self._values = self._arithmetic.weighted_sum(self._values, self.coefficients)

    @property
    def window(self) -> Window:
        """The picture's pixels that lie in the box: those with left <= x < right and top <= y < bottom."""
        limits = self.size + self.size
        left, top, right, bottom = [min(max(math.ceil(side), 0), limit) for side, limit in zip(self._box, limits)]
        return left, top, max(left, right), max(top, bottom)

    def inside(self) -> np.ndarray:
        """The mask in its `window` alone, as booleans."""
        left, top, right, bottom = self.window
        out = np.empty((bottom - top, right - left), bool)
        self._enlarge(left, top, out)
        return out

    def whole(self) -> np.ndarray:
        """The mask as booleans of the picture's size."""
        left, top, right, bottom = self.window
        out = np.zeros(self.size[::-1], bool)
        self._enlarge(left, top, out[top:bottom, left:right])
        return out

    def resized(self, size: Size) -> "BoxMask":
        """The same mask on a copy of the picture that is resized to `size`."""
        self.detach()
        changed = copy.copy(self)
        changed.size = size
        changed._box = [side * new / old for side, new, old in zip(self._box, size + size, self.size + self.size)]
        changed._arithmetic = self._arithmetic  # which the copy lost, in `__getstate__`
        return changed

    def placed(self, left: int, top: int, size: Size) -> "BoxMask":
        """The same mask on a larger picture of `size`, in which this mask's picture starts at that pixel."""
        self.detach()
        x, y, width, height = self._placement
        x_step = width / self.size[0]
        y_step = height / self.size[1]
        changed = copy.copy(self)
        changed.size = size
        changed._box = [side + shift for side, shift in zip(self._box, (left, top, left, top))]
        changed._placement = x - left * x_step, y - top * y_step, size[0] * x_step, size[1] * y_step
        changed._arithmetic = self._arithmetic  # which the copy lost, in `__getstate__`
        return changed

    def _enlarge(self, left: int, top: int, out: np.ndarray) -> None:
        """Write into `out` the part of the mask that starts at that pixel of the picture."""
        self.detach()
        x, y, width, height = self._placement
        x_step = width / self.size[0]
        y_step = height / self.size[1]
        x_samples = x + (left + 0.5) * x_step - 0.5, x_step
        y_samples = y + (top + 0.5) * y_step - 0.5, y_step
        self._arithmetic.enlarge(self._values, x_samples, y_samples, out)

    def __getstate__(self) -> Dict[str, Any]:
        self.detach()
        return dict(self.__dict__, _arithmetic=IN_NUMPY)  # the C library cannot be pickled


class JoinedMask(BoxMask):
    """The union of the masks of an object's pieces, which are all on one picture. It has the first's coefficients."""

    def __init__(self, pieces: Sequence[BoxMask]) -> None:
        self.coefficients = pieces[0].coefficients
        self.size = pieces[0].size
        self._pieces = pieces
        lefts, tops, rights, bottoms = zip(*(piece.window for piece in pieces))
        self._box = min(lefts), min(tops), max(rights), max(bottoms)

    def detach(self) -> None:
        """Detach each piece."""
        for piece in self._pieces:
            piece.detach()

    def resized(self, size: Size) -> "JoinedMask":
        """The same mask on a copy of the picture that is resized to `size`."""
        return JoinedMask([piece.resized(size) for piece in self._pieces])

    def _enlarge(self, left: int, top: int, out: np.ndarray) -> None:
        """Write the mask into `out`, which is its window and starts at that pixel of the picture."""
        out[:] = False
        for piece in self._pieces:
            piece_left, piece_top, right, bottom = piece.window
            out[piece_top - top : bottom - top, piece_left - left : right - left] |= piece.inside()


def _covering(low: float, high: float, length: int) -> slice:
    """The pixels of an axis of `length` that bilinear samples from `low` to `high` need. It has at least one."""
    start = min(max(math.floor(low - 0.5), 0), length - 1)
    return slice(start, max(math.floor(high + 1.5), start + 1))


class Masks(Sequence[np.ndarray]):
    """The masks of some boxes. An integer index makes one, as booleans of the picture's size.

    A slice, a mask or an array of indices gives those rows as `Masks`. `box_masks` has the `BoxMask` of each row.
    """

    def __init__(self, box_masks: Iterable[BoxMask]) -> None:
        self.box_masks = list(box_masks)

    @property
    def coefficients(self) -> np.ndarray:
        """The weights of the prototypes, with a row for each mask."""
        return np.array([each.coefficients for each in self.box_masks])

    def __len__(self) -> int:
        return len(self.box_masks)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (each.whole() for each in self.box_masks)

    @overload
    def __getitem__(self, rows: int) -> np.ndarray: ...

    @overload
    def __getitem__(self, rows: Union[slice, np.ndarray]) -> "Masks": ...

    def __getitem__(self, rows: Union[int, slice, np.ndarray]) -> Union[np.ndarray, "Masks"]:
        if isinstance(rows, (int, np.integer)):
            return self.box_masks[rows].whole()
        return Masks(self.box_masks[row] for row in np.arange(len(self))[rows].tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Masks) and len(self) == len(other) and all(map(np.array_equal, self, other))

    def __repr__(self) -> str:
        return "<{} masks>".format(len(self))
