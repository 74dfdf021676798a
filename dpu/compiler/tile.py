"""Pass: cut each job into chunks of channels, tiles of columns and strips of rows.

Three questions are kept apart. This file lists the tilings that stay inside the envelope of real programs,
layout.py says which of them fit the banks, and cost.py says which of those is the quickest.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import product

from yolo2dpu.dpu.compiler.cost import estimated_cost
from yolo2dpu.dpu.compiler.layout import DOUBLE_BUFFERED, PIECEWISE_START, BankLayout
from yolo2dpu.dpu.compiler.plan import ConvJob, DepthwiseJob, DpuJob, PoolJob, SumJob
from yolo2dpu.dpu.compiler.tiling import Strips, Tiling, fused_strips, strip_choices
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.envelope import OBSERVED_MAX

# The search stops at chunks whose one window has this many words. The banks would hold more.
_MOST_POOL_WINDOW_WORDS = BANK_WORDS // DOUBLE_BUFFERED
_MOST_FUSED_WINDOW_WORDS = PIECEWISE_START // DOUBLE_BUFFERED


class Tiler:
    """Chooses tilings for one DPU. A network has many jobs of the same sizes, and those share one search."""

    def __init__(self, dpu: Dpu) -> None:
        self.dpu = dpu
        self._tilings: dict[tuple[object, ...], Tiling] = {}

    def tiling(self, job: DpuJob) -> Tiling:
        """The tiling that `tile` chooses for a job."""
        sizes = _sizes(job)
        if sizes not in self._tilings:
            self._tilings[sizes] = tile(job, self.dpu)
        return self._tilings[sizes]


def _sizes(job: DpuJob) -> tuple[object, ...]:
    """All that the layout and the cost of a job depend on, which is neither its values nor its place in memory."""
    if isinstance(job, SumJob):
        return job.shape, len(job.sources)
    window = type(job), job.shape, job.rows, job.columns, job.source.shape.channels, job.source.stride
    if isinstance(job, PoolJob):
        return window
    pieces = (job.piecewise.method, job.piecewise.count) if job.piecewise else None
    if isinstance(job, DepthwiseJob):
        return window, pieces, _sizes(job.producer) if job.producer else None
    copies = tuple(view.factor for view in job.targets)
    return window, pieces, copies, len(job.pooled), job.shortcut is None, job.augmented, job.is_bound_by_saves


def tile(job: DpuJob, dpu: Dpu) -> Tiling:
    """Choose a job's tiling: the first kind of strips with which any fits, then the tiles and chunks of least cost."""
    if isinstance(job, SumJob):
        return _tile_sum(job, dpu)
    cost = _fewest_saves_cost if isinstance(job, ConvJob) and job.is_bound_by_saves else estimated_cost
    for strips in _strips_to_try(job, dpu):
        layouts = (BankLayout(job, tiling, dpu) for tiling in _candidates(job, strips, dpu))
        allowed = (layout for layout in layouts if _rows_are_in_envelope(layout) and layout.fits)
        if best := min(allowed, key=cost, default=None):
            return best.tiling
    raise AssertionError("one row of one pixel fits wherever the weights do")


def _fewest_saves_cost(layout: BankLayout) -> float:
    """A cost that ranks the tilings with the deepest chunks first, and of those the ones with the widest tiles."""
    return -(layout.tiling.groups * BANK_WORDS + layout.tiling.width)


def _tile_sum(job: SumJob, dpu: Dpu) -> Tiling:
    """Tile an add or a copy, which loads nothing twice: the deepest chunks, and then the widest tiles that fit."""
    strips = Strips(height=dpu.pixel_parallel, stride=1, sliding=False, laps=1)
    groups = _chunk_sizes(job, dpu)[0]
    tilings = (Tiling(strips, width, groups) for width in _tile_widths(job))
    return next(tiling for tiling in tilings if BankLayout(job, tiling, dpu).fits)


def _strips_to_try(job: ConvJob | DepthwiseJob | PoolJob, dpu: Dpu) -> Iterable[Strips]:
    """The ways to cut a job's rows into strips, the quickest first."""
    if isinstance(job, ConvJob):
        return strip_choices(job.rows, dpu.pixel_parallel, dpu)
    if isinstance(job, DepthwiseJob) and job.producer:
        return [fused_strips(job.rows, dpu)]
    return strip_choices(job.rows, dpu.misc_rows, dpu)


def _candidates(job: DpuJob, strips: Strips, dpu: Dpu) -> Iterator[Tiling]:
    """Yield a tiling with those strips for each width of tile and size of chunk, the widest and deepest first."""
    for width, groups in product(_tile_widths(job), _chunk_sizes(job, dpu)):
        yield Tiling(strips, width, groups)


def _even_sizes(total: int, most: int) -> list[int]:
    """The sizes up to `most` that cut `total` into about equal parts, the largest first."""
    sizes = {math.ceil(total / parts) for parts in range(1, total + 1)}
    return sorted((size for size in sizes if size <= most), reverse=True)


def _narrowest_tile(job: DpuJob) -> int:
    """The width of which every tile's is a multiple: a fused pool takes its columns in pairs."""
    return 2 if isinstance(job, ConvJob) and job.pooled else 1


def _has_elementwise(job: DpuJob) -> bool:
    """Whether the job's rows pass through an ELEW, for which real programs show the tightest limits."""
    return isinstance(job, SumJob) or (isinstance(job, ConvJob) and job.shortcut is not None)


def _tile_widths(job: DpuJob) -> list[int]:
    """The widths of tile, in pixels, that keep the length of a job's instructions in the envelope, the widest first."""
    if _has_elementwise(job):
        widest = OBSERVED_MAX.elementwise_length
    elif isinstance(job, ConvJob):
        widest = OBSERVED_MAX.conv_length
    else:
        widest = OBSERVED_MAX.save_length
    unit = _narrowest_tile(job)
    return [unit * size for size in _even_sizes(job.shape.width // unit, widest // unit)]


def _chunk_sizes(job: DpuJob, dpu: Dpu) -> list[int]:
    """The sizes of chunk, in words, that each of a job's kinds of instruction allows, the largest first."""
    limits = [OBSERVED_MAX.save_channels // dpu.output_parallel]
    if _has_elementwise(job):
        limits.append(OBSERVED_MAX.elementwise_groups)
    if isinstance(job, DepthwiseJob | PoolJob) or (isinstance(job, ConvJob) and job.piecewise):
        limits.append(OBSERVED_MAX.depthwise_groups)
    if isinstance(job, PoolJob):
        limits.append(_MOST_POOL_WINDOW_WORDS // job.taps)
    if isinstance(job, DepthwiseJob) and job.producer:
        limits.append(_MOST_FUSED_WINDOW_WORDS // job.taps)
    return _even_sizes(dpu.words(job.shape.channels), min(limits))


def _rows_are_in_envelope(layout: BankLayout) -> bool:
    """Whether real programs have rows as long in the banks as this layout's."""
    job = layout.job
    if isinstance(job, ConvJob):
        longest = OBSERVED_MAX.conv_out_row if job.pooled else OBSERVED_MAX.conv_result_words
        return layout.result_row_words <= longest and _conv_is_in_envelope(layout)
    # In real programs, the rows that a DPTWISE or a POOL reads are those that a CONV wrote.
    if layout.misc_input.row_words > OBSERVED_MAX.conv_out_row:
        return False
    return not layout.has_conv or _conv_is_in_envelope(layout)


def _conv_is_in_envelope(layout: BankLayout) -> bool:
    """Whether real programs have CONVs as long as this layout's, over input rows that lie as far apart in a bank.

    A very deep input passes the limit on `in_row` even in the narrowest tile, and that tile is allowed.
    """
    if layout.conv_tiling.width > OBSERVED_MAX.conv_length:
        return False
    return layout.conv_input.in_row <= OBSERVED_MAX.conv_in_row or layout.tiling.width == _narrowest_tile(layout.job)
