"""What a tiling costs: a rough count of cycles, in closed form, by which the tile pass ranks those that fit.

The engines work at once, so the busiest sets the pace, and the first and last steps overlap with nothing.
The count only has to rank tilings. The time of a finished program comes from dpu/timing.py.
"""

import math
from typing import NamedTuple

from yolo2dpu.dpu.compiler.layout import BankLayout
from yolo2dpu.dpu.compiler.plan import Axis, ConvJob, DepthwiseJob, PieceMethod, PiecewiseConstants, PoolJob
from yolo2dpu.dpu.compiler.tiling import Strips, split_range
from yolo2dpu.dpu.isa import SAVE_PORTS
from yolo2dpu.dpu.timing import OVERHEAD, transfer_cycles

# Prices in cycles for what the time model leaves out: real memory is slower than the model's.
_TRAFFIC_PRICE = 0.05  # of each cycle of loading or saving, even one that hides behind arithmetic
_BURST_PRICE = 0.5  # of each burst that a convolution saves, since short ones use memory worst
_CHUNK_PRICE = 100  # of each chunk of a convolution

_CYCLES_PER_WEIGHT_WORD = 1.5  # to load a producer's weights: 12 bytes, at 8 a cycle
_ADD_OPERANDS = 2
_ADD_INSTRUCTIONS = _ADD_OPERANDS + 1  # an INIT for each operand, and the ELEW
_POOL_SHRINKS_BY = 4  # a 2x2 pool's input over its result


class _Counts(NamedTuple):
    """How many times each of a job's three loops runs."""

    chunks: int
    tiles: int
    strips: int


def estimated_cost(layout: BankLayout) -> float:
    """About how many cycles a convolution, a depthwise convolution or a pool takes with a layout that fits."""
    job = layout.job
    if isinstance(job, ConvJob):
        return _conv_cost(job, layout)
    if isinstance(job, DepthwiseJob) and job.producer:
        return _fused_depthwise_cost(job, job.producer, layout)
    assert isinstance(job, DepthwiseJob | PoolJob), "the tilings of a sum are not ranked"
    return _misc_cost(job, layout)


def _conv_cost(job: ConvJob, layout: BankLayout) -> float:
    """The cost of a convolution: its busiest engine, its last strip's saves, and the prices of its use of memory."""
    dpu = layout.dpu
    tiling = layout.tiling
    counts = _count_loops(layout)
    all_groups = dpu.words(job.filters)
    mean_width = job.columns.outputs / counts.tiles
    one_conv = OVERHEAD + mean_width * layout.conv_weights.slot_words
    if layout.piece_method == PieceMethod.CONV:  # with the CONVs of its pieces, and its share of the two INITs
        one_conv += layout.piece_count * (OVERHEAD + mean_width) + 2 * OVERHEAD / tiling.groups
    one_weight_slot = dpu.output_parallel * transfer_cycles(job.taps, job.bank_channels, job.bank_channels, dpu)
    one_input_row = _conv_input_row_cycles(layout)
    one_result_row = transfer_cycles(tiling.width, tiling.groups * dpu.output_parallel, job.filters, dpu)

    input_passes = 1 if layout.conv_input_is_resident else counts.chunks
    inputs = input_passes * counts.tiles * _loaded_rows(job.rows, tiling.strips) * one_input_row
    results = counts.chunks * counts.tiles * job.rows.outputs * one_result_row
    loading = all_groups * one_weight_slot + inputs + (results if job.shortcut else 0)
    copies = sum(math.prod(view.factor) for view in job.targets) + len(job.pooled) / _POOL_SHRINKS_BY
    saving = results / SAVE_PORTS * copies

    computing = all_groups * counts.tiles * counts.strips * one_conv
    first_rows = job.rows.most_inputs(tiling.strips.height) * one_input_row
    waiting = _conv_waiting(layout, counts.chunks, one_conv, one_weight_slot, first_rows, inputs)
    one_activation, activating = _conv_piecewise_cycles(job, layout, counts)
    if activating:  # it starts after the first strip's CONVs. Its own last strip is added below
        first_strip = first_rows + tiling.groups * max(one_weight_slot, one_conv)
        activating += first_strip - one_activation
    # However quick the first chunk's CONVs are, the other chunks' cannot start until its input and weights have come.
    first_chunk_loads = inputs / input_passes + tiling.groups * one_weight_slot
    after_first_chunk = first_chunk_loads + tiling.groups * one_conv + computing * (1 - tiling.groups / all_groups)

    busiest = max(computing + waiting, after_first_chunk, loading + one_conv, saving, activating) + one_activation
    bursts = counts.chunks * job.rows.outputs * job.columns.outputs
    prices = bursts * _BURST_PRICE + counts.chunks * _CHUNK_PRICE
    return busiest + tiling.strips.height * one_result_row + _TRAFFIC_PRICE * (loading + saving) + prices


def _conv_waiting(
    layout: BankLayout, chunks: int, one_conv: float, one_weight_slot: float, first_rows: float, inputs: float
) -> float:
    """The cycles for which the CONV engine waits for loads.

    The floats are cycles: of one CONV, and of loading its weights, a chunk's first strip of input, and all the input.
    """
    groups = layout.tiling.groups
    resident = layout.conv_input_is_resident
    # Each later chunk waits for its first rows, and for the weights that had no free slot while the chunk before ran.
    # The CONVs of that chunk's last strip and of its own first one hide some of it.
    late_slots = max(0, 2 * groups - layout.conv_weights.slots)
    late_loads = late_slots * one_weight_slot + (0 if resident else first_rows)
    waiting = (chunks - 1) * max(0, late_loads - (2 * groups - 1) * one_conv)
    if not resident and not layout.conv_input.has_spare_slot:  # no row can be loaded ahead
        waiting += inputs
    # The first chunk waits for its first rows and for all of its weights.
    waiting += first_rows + one_weight_slot + groups * max(0, one_weight_slot - one_conv)
    return waiting


def _conv_piecewise_cycles(job: ConvJob, layout: BankLayout, counts: _Counts) -> tuple[float, float]:
    """The MISC engine's cycles for a convolution's piecewise-linear activation: in one strip, and in the whole job.

    The whole includes a fused add, which runs on that engine too. Without such an activation both are 0.
    """
    if not job.piecewise:
        return 0, 0
    all_groups = layout.dpu.words(job.filters)
    mean_row_words = job.columns.outputs / counts.tiles * all_groups / counts.chunks
    one_turn = _piecewise_cycles(job.piecewise, mean_row_words)
    strips = split_range(job.rows.outputs, layout.tiling.strips.height)
    turns = [math.ceil(len(strip) / layout.dpu.misc_rows) for strip in strips]
    one_strip = turns[0] * one_turn
    whole = counts.chunks * counts.tiles * sum(turns) * one_turn
    if job.shortcut:
        overheads = _ADD_INSTRUCTIONS * OVERHEAD * counts.chunks * counts.tiles
        whole += job.rows.outputs * (_ADD_OPERANDS * all_groups * job.columns.outputs + overheads)
    return one_strip, whole


def _misc_cost(job: DepthwiseJob | PoolJob, layout: BankLayout) -> float:
    """The cost of a depthwise convolution or a pool that loads its input. With a spare slot, loads overlap the work."""
    tiling = layout.tiling
    counts = _count_loops(layout)
    sweeps = counts.chunks * counts.tiles
    channels = tiling.groups * layout.dpu.input_parallel
    one_input_row = transfer_cycles(job.columns.most_inputs(tiling.width), channels, channels, layout.dpu)
    one_strip = _misc_strip_cycles(job, layout)

    loading = sweeps * _loaded_rows(job.rows, tiling.strips) * one_input_row
    computing = sweeps * counts.strips * one_strip
    busiest = max(loading, computing) if layout.misc_input.has_spare_slot else loading + computing
    start_and_finish = job.rows.most_inputs(tiling.strips.height) * one_input_row + one_strip
    return busiest + start_and_finish + _TRAFFIC_PRICE * loading


def _fused_depthwise_cost(job: DepthwiseJob, producer: ConvJob, layout: BankLayout) -> float:
    """The cost of a convolution and the depthwise one that it feeds, as a pipeline of loading, producing and filtering.

    Two stages overlap only if the region between them has a spare slot. Each chunk loads the producer's input again.
    """
    dpu = layout.dpu
    groups = layout.tiling.groups
    counts = _count_loops(layout)
    sweeps = counts.chunks * counts.tiles
    all_groups = dpu.words(producer.filters)
    filter_words = layout.conv_weights.slot_words
    one_input_row = _conv_input_row_cycles(layout)
    one_conv_strip = groups * (OVERHEAD + layout.conv_tiling.width * filter_words)
    one_strip = _misc_strip_cycles(job, layout)
    weights = all_groups * dpu.output_parallel * (OVERHEAD + _CYCLES_PER_WEIGHT_WORD * filter_words)

    loading = sweeps * producer.rows.length * one_input_row + weights
    producing = sweeps * math.ceil(job.rows.length / dpu.pixel_parallel) * one_conv_strip
    if not layout.conv_input.has_spare_slot:
        producing += round(loading)
    filtering = sweeps * counts.strips * one_strip
    computing = max(producing, filtering) if layout.misc_input.has_spare_slot else producing + filtering
    start_and_finish = dpu.pixel_parallel * one_input_row + weights * groups / all_groups + one_conv_strip + one_strip
    return max(loading, computing) + start_and_finish + _TRAFFIC_PRICE * loading


def _count_loops(layout: BankLayout) -> _Counts:
    """Count the chunks, tiles and strips into which a layout's tiling cuts its job."""
    height, width, channels = layout.job.shape
    return _Counts(
        chunks=math.ceil(layout.dpu.words(channels) / layout.tiling.groups),
        tiles=math.ceil(width / layout.tiling.width),
        strips=math.ceil(height / layout.tiling.strips.height),
    )


def _loaded_rows(rows: Axis, strips: Strips) -> int:
    """How many input rows are loaded for one tile: each once if the strips slide, and otherwise once for each strip."""
    if strips.sliding:
        return rows.length
    return math.ceil(rows.outputs / strips.height) * rows.most_inputs(strips.height)


def _conv_input_row_cycles(layout: BankLayout) -> float:
    """The cycles to load one row of one tile of the input of a layout's convolution."""
    conv = layout.conv
    pixels = conv.bank_columns.most_inputs(layout.conv_tiling.width)
    step = conv.source.stride * (conv.columns.stride if conv.augmented else 1)
    return transfer_cycles(pixels, conv.bank_channels, step, layout.dpu)


def _misc_strip_cycles(job: DepthwiseJob | PoolJob, layout: BankLayout) -> float:
    """The cycles of one strip's DPTWISE or POOL, and of any piecewise-linear activation after it."""
    piecewise = job.piecewise if isinstance(job, DepthwiseJob) else None
    activation = _piecewise_cycles(piecewise, layout.result_row_words) if piecewise else 0
    return OVERHEAD + job.taps * layout.result_row_words + activation


def _piecewise_cycles(constants: PiecewiseConstants, row_words: float) -> float:
    """The MISC engine's cycles for a piecewise-linear activation, over as many rows as it takes at once."""
    summing = OVERHEAD + constants.count * row_words
    if constants.method == PieceMethod.CONV:
        return summing
    return summing + len(constants.computed_pieces) * (OVERHEAD + row_words) + OVERHEAD  # two turns share two INITs
