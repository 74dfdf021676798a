"""Cutting a picture into overlapping tiles. Training, calibration, evaluation and the board all come through here.

Only the standard library is imported, so that a frame rate can be printed at once.
"""

import math
from typing import TYPE_CHECKING, Any, Dict, List, NamedTuple, Optional, Tuple

if TYPE_CHECKING:
    import numpy as np

Size = Tuple[int, int]  # width first

DEFAULT_OVERLAP = 0.2
MAX_OVERLAP = 0.5  # with more, a tile would also overlap its neighbour's neighbour
MAX_TILES = 64

_Tile = NamedTuple("_Tile", [("left", int), ("top", int), ("right", int), ("bottom", int)])
_Tiling = NamedTuple("_Tiling", [("columns", int), ("rows", int), ("overlap", float)])


class Tile(_Tile):
    """A rectangle of a picture, in whole pixels. `right` and `bottom` lie just outside it."""

    __slots__ = ()

    @property
    def size(self) -> Size:
        """The tile's width and height."""
        return self.right - self.left, self.bottom - self.top

    def cut(self, picture: "np.ndarray") -> "np.ndarray":
        """The tile's part of a picture in BGR or YUYV, as a view."""
        return picture[self.top : self.bottom, self.left : self.right]


class Tiling(_Tiling):
    """A grid of equal tiles that covers a picture of any size, so that every frame costs as many runs of the network.

    `overlap` is the share of a tile's width or height that it has in common with its neighbour.
    The larger of `columns` and `rows` goes along a picture's longer side, so an upright picture is cut as finely.
    """

    __slots__ = ()

    def __new__(cls, columns: int, rows: int, overlap: float = DEFAULT_OVERLAP) -> "Tiling":
        """Raise ValueError unless there are 1 to MAX_TILES tiles, and the overlap is above 0 and up to MAX_OVERLAP."""
        if not (type(columns) is int and type(rows) is int and columns > 0 and 0 < columns * rows <= MAX_TILES):
            raise ValueError("a grid has 1 to {} tiles, and not {}x{}".format(MAX_TILES, columns, rows))
        if not 0 < overlap <= MAX_OVERLAP:
            raise ValueError("tiles overlap by more than 0 and up to {}, and not {}".format(MAX_OVERLAP, overlap))
        return super().__new__(cls, columns, rows, overlap)

    def __str__(self) -> str:
        return "{}x{}".format(self.columns, self.rows)

    @property
    def tile_count(self) -> int:
        """How many tiles each picture has."""
        return self.columns * self.rows

    def grid(self, size: Size) -> Tuple[int, int]:
        """The columns and the rows of tiles on a picture of that size."""
        width, height = size
        is_turned = (self.columns - self.rows) * (width - height) < 0
        return (self.rows, self.columns) if is_turned else (self.columns, self.rows)

    def span(self, count: int) -> float:
        """The length that a row of `count` overlapping tiles covers, in tiles."""
        return count - (count - 1) * self.overlap

    def tiles(self, size: Size) -> List[Tile]:
        """The tiles of a picture of that size, row by row. On a picture of very few pixels, some are the same."""
        columns, rows = self.grid(size)
        across = self._intervals(size[0], columns)
        down = self._intervals(size[1], rows)
        return [Tile(left, top, right, bottom) for top, bottom in down for left, right in across]

    def _intervals(self, length: int, count: int) -> List[Tuple[int, int]]:
        """The start and the stop of each of `count` tiles along a side of `length` pixels.

        On an even side all are even, because YUYV gives one colour to each pair of pixels.
        """
        if count == 1:
            return [(0, length)]
        unit = 1 if length % 2 else 2
        units = length // unit
        side = min(math.ceil(units / self.span(count)), units)
        starts = [index * (units - side) // (count - 1) for index in range(count)]
        return [(unit * start, unit * (start + side)) for start in starts]


def tiles_of(tiling: Optional[Tiling], size: Size) -> List[Tile]:
    """The tiles of a picture of that size. Without a tiling, the whole picture is the only one."""
    return tiling.tiles(size) if tiling else [Tile(0, 0, size[0], size[1])]


def tile_count(tiling: Optional[Tiling]) -> int:
    """How many runs of the network each picture takes."""
    return tiling.tile_count if tiling else 1


def read_tiling(stored: Dict[str, Any]) -> Optional[Tiling]:
    """The tiling in a model.json or in an archive's header, if it has one. Raises ValueError or TypeError if bad."""
    return Tiling(**stored["tiling"]) if stored.get("tiling") else None


def stored_tiling(tiling: Optional[Tiling]) -> Dict[str, Any]:
    """The members that a model.json or an archive's header has for a tiling: none at all without one."""
    return {"tiling": dict(tiling._asdict())} if tiling else {}
