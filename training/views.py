"""Whether a labelled set's objects are too small for one view of each picture, and the tiles that then show them.

A view is an input size together with any tiling. An object's size is the root of its box's area.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.preprocessing import Preprocessor, Size
from yolo2dpu.board.model.tiling import Tiling, tile_count
from yolo2dpu.dpu.cycles import layer_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.model import Model, total_stride
from yolo2dpu.training.start import LONGEST_SIDE, preprocessed_sides, suited_size, thinned

TOO_SMALL = 8  # input pixels, which is one cell of most detectors' finest head
_LARGE_ENOUGH = 16
_FULL_DETAIL = 0.9  # a scale at which a picture has no more to show

_FEWEST_BOXES = 3  # that can ask for tiles
_FEWEST_OF_CLASS = 10  # boxes, for a class to ask for tiles by itself
_LEAST_CLASS_SHARE = 0.05  # of all boxes, likewise
_SMALLEST_PICTURE = 800  # the longer side. For a smaller picture, a larger input costs less than tiles
_LEAST_GAIN = 1.5  # in the objects' size, that is worth any tiles
_MOST_TILES = 32
_SIDE_STEP = 32
_MOST_ELONGATED = 1.5  # a tile's input. A strip would cut more objects, and show less around them

_OVERLAPS = 0.1, 0.15, 0.2, 0.25
_WHOLE_SHARE = 0.9  # of the boxes must fit in a tile, and should fit in the overlap
_MARGIN = 1.5  # the overlap, in lengths of a box
_MOST_BOXES = 500  # that are looked at
_VIEWS_COMPARED = 6  # by their cycles


class View(NamedTuple):
    """How a model sees a picture: at an input size, and whole or in tiles."""

    size: Size
    tiling: Tiling | None = None


class Objects(NamedTuple):
    """The boxes of a set, with a row for each."""

    sides: np.ndarray  # the width and height in the picture's pixels
    pictures: np.ndarray  # the width and height of the picture
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> "Objects":
        """Some of the rows."""
        return Objects(self.sides[rows], self.pictures[rows], self.labels[rows])

    def thinned(self) -> "Objects":
        """As many of the rows, evenly spaced, as are worth looking at."""
        return self.take(thinned(np.arange(len(self.sides)), _MOST_BOXES))

    def input_sides(self, preprocessor: Preprocessor, tiling: Tiling | None) -> np.ndarray:
        """Each box's width and height in the input's pixels, as if no seam cut it."""
        return preprocessed_sides(self.sides, tile_sizes(self.pictures, tiling), preprocessor)

    def input_size(self, preprocessor: Preprocessor, tiling: Tiling | None) -> float:
        """The median object's size in the input's pixels."""
        return float(np.median(_sizes(self.input_sides(preprocessor, tiling))))


def tile_sizes(pictures: np.ndarray, tiling: Tiling | None) -> np.ndarray:
    """The width and height of the tiles of pictures of those sizes, unrounded."""
    if not tiling:
        return pictures
    upright = [tiling.span(count) for count in tiling.grid((1, 2))]
    level = [tiling.span(count) for count in tiling.grid((2, 1))]
    square = [tiling.span(count) for count in tiling.grid((1, 1))]
    excess = pictures[:, :1] - pictures[:, 1:]
    return np.asarray(pictures / np.select([excess < 0, excess > 0], [upright, level], square))


def smallest_objects(objects: Objects, preprocessor: Preprocessor) -> Objects:
    """The objects that decide on tiles: the smaller half in one view, or a class whose median is smaller still."""
    sizes = _sizes(objects.input_sides(preprocessor, None))
    groups = [np.argsort(sizes, kind="stable")[: max(len(sizes) // 2, _FEWEST_BOXES)]]
    for label, count in zip(*np.unique(objects.labels, return_counts=True), strict=True):
        if count >= max(_FEWEST_OF_CLASS, _LEAST_CLASS_SHARE * len(sizes)):
            groups.append(np.flatnonzero(objects.labels == label))
    return objects.take(min(groups, key=lambda rows: float(np.median(sizes[rows])))).thinned()


def needs_tiles(objects: Objects, preprocessor: Preprocessor) -> bool:
    """Whether the objects are too small in one view, and their pictures large enough for tiles to be the remedy."""
    if len(objects.sides) < _FEWEST_BOXES:
        return False
    small = smallest_objects(objects, preprocessor)
    are_pictures_large = np.median(small.pictures.max(axis=1)) >= _SMALLEST_PICTURE
    return bool(are_pictures_large and small.input_size(preprocessor, None) < TOO_SMALL)


def choose_view(model: Model, pictures: np.ndarray, objects: Objects, size: Size | None, grid: Size | None) -> View:
    """The view to train a model with. `size` and `grid` are those that the user gave, and a grid of 1x1 is no tiles.

    `pictures` has the width and height of each picture of the set.
    """
    if grid and math.prod(grid) > 1:
        tiling = _with_suited_overlap(grid, objects.thinned())
        return View(size or suited_size(model, tile_sizes(pictures, tiling), Dpu()), tiling)
    whole = View(size or suited_size(model, pictures, Dpu()))
    if grid or not needs_tiles(objects, _preprocessor(model, whole.size)):
        return whole
    return _cheapest_tiles(model, objects, whole, [size] if size else _tile_inputs(model))


def _cheapest_tiles(model: Model, objects: Objects, whole: View, sizes: list[Size]) -> View:
    """The tiled view that is quickest on the DPU and shows the small objects large enough, or else nearest to that.

    No view enlarges them. If none shows them clearly larger than `whole` does, that is the result.
    """
    small = smallest_objects(objects, _preprocessor(model, whole.size))
    in_one_view = small.input_size(_preprocessor(model, whole.size), None)
    in_picture = float(np.median(_sizes(small.sides)))
    preprocessors = [_preprocessor(model, size) for size in sizes]
    shown: dict[View, float] = {}
    for tiling in _tilings(objects.thinned()):
        tiles = tile_sizes(small.pictures, tiling)
        sides = np.stack([preprocessed_sides(small.sides, tiles, preprocessor) for preprocessor in preprocessors])
        medians = np.median(_sizes(sides), axis=1).tolist()
        shown.update(zip([View(size, tiling) for size in sizes], medians, strict=True))
    useful = {view: side for view, side in shown.items() if _LEAST_GAIN * in_one_view <= side <= in_picture}
    if not useful:
        return whole
    wanted = min(_LARGE_ENOUGH, _FULL_DETAIL * in_picture, max(useful.values()))
    enough = [view for view, side in useful.items() if side >= wanted]
    fewest_pixels = sorted(enough, key=lambda view: math.prod(view.size) * tile_count(view.tiling))[:_VIEWS_COMPARED]
    return min(
        fewest_pixels, key=lambda view: layer_cycles(model.resized(*view.size).graph, Dpu()) * tile_count(view.tiling)
    )


def _tilings(objects: Objects) -> Iterator[Tiling]:
    """Each grid that is not too fine for the board or for the large objects, with the overlap that suits it."""
    for columns in range(2, _MOST_TILES + 1):
        for rows in range(1, min(columns, _MOST_TILES // columns) + 1):
            tiling = _with_suited_overlap((columns, rows), objects)
            if _longest_share(objects, tiling) <= 1:
                yield tiling


def _with_suited_overlap(grid: Size, objects: Objects) -> Tiling:
    """A grid with the least overlap that leaves most objects whole in some tile, or else with the most there is."""
    tilings = [Tiling(*grid, overlap) for overlap in _OVERLAPS]
    return next((each for each in tilings if _MARGIN * _longest_share(objects, each) <= each.overlap), tilings[-1])


def _longest_share(objects: Objects, tiling: Tiling) -> float:
    """The share of a tile's width or height that all but the largest few boxes stay within."""
    shares = (objects.sides / tile_sizes(objects.pictures, tiling)).max(axis=1)
    return float(np.quantile(shares, _WHOLE_SHARE))


def _tile_inputs(model: Model) -> list[Size]:
    """The input sizes that a tile may have: nearly square, with half to all of the area of the usual square."""
    step = math.lcm(total_stride(model.graph.layers), _SIDE_STEP)
    sides = range(step, 2 * LONGEST_SIDE, step)
    nearly_square = [size for size in product(sides, sides) if max(size) <= _MOST_ELONGATED * min(size)]
    return [size for size in nearly_square if LONGEST_SIDE**2 / 2 <= math.prod(size) <= LONGEST_SIDE**2]


def _preprocessor(model: Model, size: Size) -> Preprocessor:
    """A model's preprocessor for another input size."""
    width, height = size
    return model.preprocessor._replace(width=width, height=height)


def _sizes(sides: np.ndarray) -> np.ndarray:
    """The root of each box's area."""
    return np.asarray(np.sqrt(sides.prod(axis=-1)))
