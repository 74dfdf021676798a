"""Which input sizes, with how much pruning or widening, are worth trying for a frame rate. Nothing is built here."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from yolo2dpu.board.model.tiling import tiles_of
from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.checks import require_attention_fits
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.model import Model, total_stride
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.settings import as_text

_WIDENINGS = 0.2, 0.1, 0.05
_SMALLEST_GRID = 3  # cells on the long side of the coarsest head
# The longest side that is tried is the frame's, within these multiples of the model's own.
_LEAST_GROWTH = 1.25
_MOST_GROWTH = 2
_LONGEST_SIDE = 832  # twice the usual one. Training and calibration need memory by the area
_CLEARLY_SMALLER = 0.65  # a share of the area


class Variant(NamedTuple):
    """The settings that make one int8 model from a float one."""

    size: Size
    prune: float = 0
    widen: float = 0

    def __str__(self) -> str:
        text = as_text(self.size)
        if self.prune:
            text += f" pruned by {self.prune:g}"
        if self.widen:
            text += f" widened by {self.widen:g}"
        return text


IsFastEnough = Callable[[Variant], bool]


def input_size(model: Model) -> Size:
    """The width and height of a model's input."""
    return model.preprocessor.width, model.preprocessor.height


def input_sizes(model: Model, frame: Size, dpu: Dpu) -> list[Size]:
    """Input sizes for frames of one shape, in steps of the model's stride, largest first. Its attention fits at each.

    The short side is the least that holds a whole frame, or a whole tile if the model has tiles.
    """
    view = tiles_of(model.tiling, frame)[0].size
    stride = total_stride(model.graph.layers)
    own = max(input_size(model))
    longest = min(max(max(view), _LEAST_GROWTH * own), _MOST_GROWTH * own, max(_LONGEST_SIDE, own))
    fewest_cells = min(_SMALLEST_GRID, own // stride)
    sizes = []
    for cells in range(math.ceil(longest / stride), fewest_cells - 1, -1):
        width, height = [stride * math.ceil(cells * side / max(view)) for side in view]
        if attention_fits(model, (width, height), dpu):
            sizes.append((width, height))
    return sizes


def attention_fits(model: Model, size: Size, dpu: Dpu) -> bool:
    """Whether the DPU can run a model's attention, if it has any, at an input size."""
    try:
        require_attention_fits(model.resized(*size).graph, dpu)
    except UserError:
        return False
    return True


def least_pruned(size: Size, prunes: Sequence[float], is_fast_enough: IsFastEnough) -> Variant | None:
    """A size at the mildest pruning level that makes it fast enough, or None if none does."""
    return next(filter(is_fast_enough, (Variant(size, prune) for prune in sorted(prunes))), None)


def largest_variants(sizes: Sequence[Size], prunes: Sequence[float], is_fast_enough: IsFastEnough) -> list[Variant]:
    """For each pruning level, mildest first, the largest of `sizes` that needs that very level to be fast enough."""
    largest: dict[float, Variant] = {}
    for size in sizes:
        if variant := least_pruned(size, prunes, is_fast_enough):
            largest.setdefault(variant.prune, variant)
            if variant.prune == min(prunes):
                break
    return [largest[prune] for prune in sorted(largest)]


def smaller_sizes(sizes: Sequence[Size], first: Size, own: Size) -> list[Size]:
    """Some of `sizes` below `first`, each clearly smaller than the last: one, and then more as far as `own`."""
    smaller = []
    last = first
    for size in sizes:
        if math.prod(size) <= _CLEARLY_SMALLER * math.prod(last):
            smaller.append(size)
            last = size
            if max(size) <= max(own):
                break
    return smaller


def promising_variants(
    sizes: Sequence[Size], own: Size, prunes: Sequence[float], is_fast_enough: IsFastEnough
) -> list[Variant]:
    """The variants that are fast enough and may be the most accurate. `sizes` go from the largest.

    They are the largest at each pruning level and some smaller ones, since a model is often best near its `own` size.
    """
    largest = largest_variants(sizes, prunes, is_fast_enough)
    if not largest:
        return []
    first = largest[0].size
    next_down = sizes[sizes.index(first) + 1 :][:1]
    like_own = [size for size in sizes if max(size) == max(own)]
    others = [*like_own, *next_down, *smaller_sizes(sizes, first, own)]
    more = [least_pruned(size, prunes, is_fast_enough) for size in others]
    return list(dict.fromkeys([*largest, *filter(None, more)]))


def widened(size: Size, is_fast_enough: IsFastEnough) -> Variant | None:
    """A size widened as far as its spare time allows, or None if it has too little."""
    return next(filter(is_fast_enough, (Variant(size, 0, widen) for widen in _WIDENINGS)), None)
