"""A tiling: how a job's result is cut into chunks of channels, tiles of columns and strips of rows.

A job's loops nest in that order. One step of the innermost computes one strip of one tile of one chunk.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from yolo2dpu.dpu.compiler.plan import Axis, ConvJob
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import OBSERVED_MAX
from yolo2dpu.dpu.isa import WINDOW_BASES
from yolo2dpu.network.graph import Shape


@dataclass(frozen=True)
class Strips:
    """How a job's output rows are taken in turn, and how the input rows under them lie in the banks.

    Input rows are dealt to the banks of a group in turn, `stride` rows to each. One round of the banks is a lap.
    """

    height: int  # in output rows
    stride: int  # consecutive input rows that share a bank
    sliding: bool  # a strip finds the rows that it shares with the one before; otherwise it loads them again
    laps: int  # that the input of one strip may span


@dataclass(frozen=True)
class Tiling:
    """The sizes of a job's strips, tiles and chunks. The last of each kind may be smaller."""

    strips: Strips
    width: int  # of a tile, in output pixels
    groups: int  # of a chunk: the words that its channels take in one pixel

    def chunks(self, shape: Shape, dpu: Dpu) -> list[range]:
        """The channels of each chunk of a result of that shape."""
        return split_range(shape.channels, self.groups * dpu.output_parallel)

    def steps(self, shape: Shape) -> list[tuple[range, range]]:
        """The tile's columns and the strip's rows for each step of a chunk: down the first tile, and then the next."""
        return list(product(split_range(shape.width, self.width), split_range(shape.height, self.strips.height)))


def split_range(total: int, size: int) -> list[range]:
    """Cut `range(total)` into consecutive ranges of that size. The last may be shorter."""
    return [range(start, min(start + size, total)) for start in range(0, total, size)]


def strip_choices(rows: Axis, lanes: int, dpu: Dpu) -> Iterator[Strips]:
    """Yield the ways to cut rows into strips on an engine that computes `lanes` rows at once, the quickest first.

    Only very tall windows and very deep inputs need any but the first.
    """
    banks = dpu.pixel_parallel
    halo = (rows.size - 1) // rows.stride  # the banks that a strip's input takes beyond one for each output row
    sliding_laps = math.ceil((banks + halo) / banks)
    if sliding_laps <= OBSERVED_MAX.window_laps:
        yield Strips(lanes, rows.stride, sliding=True, laps=sliding_laps)
    for height in range(lanes, 1, -1):
        laps = math.ceil((height + halo) / banks)
        if laps <= OBSERVED_MAX.window_laps:
            yield Strips(height, rows.stride, sliding=False, laps=laps)
    # One row at a time needs no stride.
    yield Strips(height=1, stride=1, sliding=False, laps=min(math.ceil(rows.size / banks), WINDOW_BASES))


def fused_strips(rows: Axis, dpu: Dpu) -> Strips:
    """The strips of a depthwise convolution whose input a fused convolution makes in the banks.

    The producer fills each lap from its first bank, so a window may start in any bank, and at any row within it.
    """
    banks = dpu.pixel_parallel
    input_rows = (dpu.misc_rows - 1) * rows.stride + rows.size
    banks_spanned = math.ceil((rows.stride - 1 + input_rows) / rows.stride)
    return Strips(dpu.misc_rows, rows.stride, sliding=True, laps=math.ceil((banks - 1 + banks_spanned) / banks))


def producer_tiling(producer: ConvJob, reader_tiling: Tiling, reader_columns: Axis, dpu: Dpu) -> Tiling:
    """The tiling of a convolution that feeds a fused depthwise layer, wide enough for each of that layer's tiles."""
    strips = next(strip_choices(producer.rows, dpu.pixel_parallel, dpu))
    return Tiling(strips, reader_columns.most_inputs(reader_tiling.width), reader_tiling.groups)
