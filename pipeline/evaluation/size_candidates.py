"""Which input sizes, with how much pruning or widening, `fit` should try for a frame rate. Nothing is built here."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from yolo2dpu.network.model import Model, total_stride
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.settings import Settings, as_text

FrameRate = Callable[[Size, float], float]  # frames a second, from the input's size and the DPU's cycles
_IsFastEnough = Callable[[Size, float], bool]  # for a size, with its DPU time multiplied by that factor
_WIDENINGS = 0.2, 0.1, 0.05
_SMALLEST_GRID = 3  # cells on the long side of the coarsest head


class Choice(NamedTuple):
    """The settings that make one candidate."""

    size: Size
    prune: float
    widen: float = 0

    def __str__(self) -> str:
        text = as_text(self.size)
        if self.prune:
            text += f" pruned by {self.prune:g}"
        if self.widen:
            text += f" widened by {self.widen:g}"
        return text


def input_sizes(model: Model, frame: Size) -> Iterator[Size]:
    """Input sizes for frames of one shape, from the model's own long side downward, in steps of its stride.

    The short side is the least that holds a whole frame.
    """
    stride = total_stride(model.graph.layers)
    most_cells = max(model.graph.input.shape[:2]) // stride
    fewest_cells = min(_SMALLEST_GRID, most_cells)
    for cells in range(most_cells, fewest_cells - 1, -1):
        width, height = [stride * math.ceil(cells * side / max(frame)) for side in frame]
        yield width, height


def choose_candidates(settings: Settings, fps: float, cycles: Mapping[Size, float], rate: FrameRate) -> list[Choice]:
    """The candidates that are worth building for `fps`, given the unpruned model's DPU cycles at each size."""
    sizes = sorted(cycles, key=lambda size: cycles[size], reverse=True)

    def is_fast_enough(size: Size, factor: float) -> bool:
        """Whether a size reaches the frame rate with its DPU time multiplied by `factor`."""
        return rate(size, cycles[size] * factor) >= fps

    if settings.sizes:
        choices = [Choice(size, prune) for prune in settings.prunes for size in sizes]
    else:
        choices = _around_the_rate(sizes, settings.prunes, is_fast_enough)
    if settings.refine and 0 in settings.prunes:
        choices += _widened(sizes, is_fast_enough)
    return choices


def _around_the_rate(sizes: list[Size], prunes: Sequence[float], is_fast_enough: _IsFastEnough) -> list[Choice]:
    """For each pruning level, the largest size that is fast enough. The mildest level adds that size's two neighbours.

    `sizes` go from the slowest. A later level is tried only if it allows a larger size than the level before. If no
    size is fast enough even at the hardest level, that level is tried at the smallest size.
    """
    choices: list[Choice] = []
    none = len(sizes)  # the index that stands for no size
    previous = none
    for prune in sorted(prunes):
        largest = next((index for index, size in enumerate(sizes) if is_fast_enough(size, 1 - prune)), none)
        if not choices:
            choices += [Choice(size, prune) for size in sizes[max(largest - 1, 0) : largest + 2]]
        elif largest < previous:
            choices.append(Choice(sizes[largest], prune))
        elif largest == none and prune == max(prunes):
            choices.append(Choice(sizes[-1], prune))
        previous = largest
    return choices


def _widened(sizes: list[Size], is_fast_enough: _IsFastEnough) -> list[Choice]:
    """The first of `sizes` that is fast enough, widened as far as its spare time allows. Nothing if it has none."""
    for size in sizes:
        for widen in _WIDENINGS:
            if is_fast_enough(size, 1 + widen):
                return [Choice(size, 0, widen)]
        if is_fast_enough(size, 1):
            break
    return []
