"""Pass: cut each job into chunks of channels, tiles of columns and strips of rows that fit the banks.

Of the cuts that fit and stay inside the envelope of real code, a rough count of cycles picks the quickest.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from yolo2dpu.dpu.compiler.plan import Axis, ConvJob, DepthwiseJob, Job, PoolJob, SumJob
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.envelope import OBSERVED_MAX
from yolo2dpu.dpu.lanes import CURVE_PASSES
from yolo2dpu.dpu.timing import OVERHEAD, transfer_cycles

PIECES, CURVE_WORDS = 4, 512  # of a curve, and what its parameters may take of their banks
_BASES, _BASES_SEEN = 4, 3  # of a window: one for each lap around the banks
_DEEPEST_FEEDING = 64  # words in a filter
_WIDEST_ROW = 1024  # what the field in_row holds
_TRAFFIC = 0.05  # the price of a cycle of loading or saving that is hidden: real memory is slower than the model's
_BURST, _CHUNK = 0.5, 100  # and the prices of each piece that is saved, as short ones waste it most, and of each chunk


@dataclass(frozen=True)
class Strips:
    """How a job's output rows are taken in turn, and how the input rows under them lie in the banks."""

    height: int
    stride: int  # input rows that share a bank
    sliding: bool  # a strip finds the rows that it shares with the one before; otherwise it loads them again
    laps: int  # that one window spans


@dataclass(frozen=True)
class Tiling:
    strips: Strips
    width: int  # of a tile, in output pixels
    groups: int  # words of output channels in a chunk
    resident: bool = False  # the whole input fits the banks, so only the first chunk loads it


def pieces(total: int, most: int) -> list[range]:
    return [range(start, min(start + most, total)) for start in range(0, total, most)]


def tile(job: Job, dpu: Dpu) -> Tiling:
    if isinstance(job, SumJob):
        return _tile_sum(job, dpu)
    if isinstance(job, DepthwiseJob) and job.producer:
        costs = dict(_fed_costs(job, job.producer, dpu))
        return min(costs, key=costs.__getitem__)
    lanes = dpu.pixel_parallel if isinstance(job, ConvJob) else dpu.pixel_parallel // 2
    for strips in _ways_to_strip(job.rows, lanes, dpu):
        costs = dict(_conv_costs(job, strips, dpu) if isinstance(job, ConvJob) else _misc_costs(job, strips, dpu))
        if costs:
            return min(costs, key=costs.__getitem__)
    raise AssertionError("one row of one pixel fits wherever the weights do")


def has_room_to_pool(rows: Axis, columns: Axis, channels: int, dpu: Dpu) -> bool:
    strips = next(_ways_to_strip(rows, dpu.pixel_parallel, dpu))
    return strips.sliding and _holds_input(strips, columns.most_inputs(2) * dpu.words(channels), BANK_WORDS)


def can_feed(axes: tuple[Axis, Axis], channels: int, reader: tuple[Axis, Axis], dpu: Dpu) -> bool:
    """Whether a convolution should be fused with a depthwise one. Each chunk of that loads its input again."""
    (rows, columns), (later_rows, later_columns) = axes, reader
    small = max(rows.size, columns.size, later_rows.size, later_columns.size) <= 5
    shallow = rows.size * columns.size * dpu.words(channels) <= _DEEPEST_FEEDING
    return small and shallow and max(rows.stride, columns.stride, later_rows.stride) <= 2 and dpu.depthwise_parallel > 0


def feeding(job: ConvJob, tiling: Tiling, reader: Axis, dpu: Dpu) -> Tiling:
    """The producer's own, for one of its reader's."""
    return Tiling(
        next(_ways_to_strip(job.rows, dpu.pixel_parallel, dpu)), reader.most_inputs(tiling.width), tiling.groups
    )


def _fed_costs(job: DepthwiseJob, producer: ConvJob, dpu: Dpu) -> Iterator[tuple[Tiling, float]]:
    lanes, rows, all_groups = dpu.pixel_parallel, job.rows, dpu.words(producer.filters)
    turns = math.ceil(((lanes // 2 - 1) * rows.stride + rows.size + rows.stride - 1) / rows.stride)
    strips = Strips(lanes // 2, rows.stride, True, math.ceil((lanes - 1 + turns) / lanes))  # it starts at any bank
    columns, in_words, taps = producer.bank_columns, dpu.words(producer.bank_channels), rows.size * job.columns.size
    depth, step = producer.rows.size * columns.size * in_words, producer.source.stride
    step *= producer.columns.stride if producer.augmented else 1
    deepest = min(OBSERVED_MAX.depthwise_groups, OBSERVED_MAX.save_channels // dpu.output_parallel, BANK_WORDS // depth)
    deepest = min(deepest, (BANK_WORDS - CURVE_WORDS) // 2 // taps)
    for width, groups in product(
        _even_sizes(job.columns.outputs, OBSERVED_MAX.save_length), _even_sizes(all_groups, deepest)
    ):
        own = feeding(producer, tiling := Tiling(strips, width, groups), job.columns, dpu)
        row_words, room = own.width * groups, BANK_WORDS - (PIECES + 4 if job.curve else 2) * width * groups
        loaded_words = columns.most_inputs(own.width) * in_words
        outside = row_words > OBSERVED_MAX.conv_out_row or own.width > OBSERVED_MAX.conv_length
        outside |= own.strips.stride > 1 and loaded_words > OBSERVED_MAX.conv_in_row and width > 1
        if outside or not (
            _holds_input(strips, row_words, room) and _holds_input(own.strips, loaded_words, BANK_WORDS)
        ):
            continue
        sweeps = math.ceil(job.columns.outputs / width) * math.ceil(all_groups / groups)
        row = transfer_cycles(columns.most_inputs(own.width), producer.bank_channels, step, dpu)
        weights = all_groups * dpu.output_parallel * (OVERHEAD + 1.5 * depth)
        one_conv = groups * (OVERHEAD + own.width * depth)
        one_strip = OVERHEAD + width * taps * groups + (_curve_cycles(width * groups) if job.curve else 0)
        loading = sweeps * producer.rows.length * row + weights
        making = sweeps * math.ceil(rows.length / lanes) * one_conv
        filtering = sweeps * math.ceil(rows.outputs / strips.height) * one_strip
        works_ahead = (strips.laps + 1) * strips.stride * row_words <= room
        loads_ahead = (own.strips.laps + 1) * own.strips.stride * loaded_words <= BANK_WORDS
        making += 0 if loads_ahead else round(loading)
        busiest = max(loading, max(making, filtering) if works_ahead else making + filtering)
        ends = lanes * row + weights * groups / all_groups + one_conv + one_strip
        yield tiling, busiest + ends + _TRAFFIC * loading


def _ways_to_strip(rows: Axis, lanes: int, dpu: Dpu) -> Iterator[Strips]:
    """The best first. Only very tall kernels and very deep inputs need the later ones."""
    banks, halo = dpu.pixel_parallel, (rows.size - 1) // rows.stride
    if (laps := math.ceil((banks + halo) / banks)) <= _BASES_SEEN:
        yield Strips(lanes, rows.stride, True, laps)
    for height in range(lanes, 1, -1):
        if (laps := math.ceil((height + halo) / banks)) <= _BASES_SEEN:
            yield Strips(height, rows.stride, False, laps)
    yield Strips(1, 1, False, min(math.ceil(rows.size / banks), _BASES))  # one row at a time needs no stride


def _holds_input(strips: Strips, row_words: int, room: int) -> bool:
    return strips.laps * strips.stride * row_words <= room and (strips.stride == 1 or row_words <= _WIDEST_ROW)


def _even_sizes(total: int, most: int) -> list[int]:
    """The sizes that cut `total` into about equal pieces, the largest first."""
    return sorted({size for count in range(1, total + 1) if (size := math.ceil(total / count)) <= most}, reverse=True)


def _loaded_rows(rows: Axis, strips: Strips) -> int:
    return rows.length if strips.sliding else math.ceil(rows.outputs / strips.height) * rows.most_inputs(strips.height)


def _conv_costs(job: ConvJob, strips: Strips, dpu: Dpu) -> Iterator[tuple[Tiling, float]]:
    columns, channels, lanes = job.bank_columns, job.bank_channels, dpu.output_parallel
    taps, all_groups = job.rows.size * columns.size, dpu.words(job.filters)
    depth = taps * dpu.words(channels)
    weight_slots, weights = BANK_WORDS // depth, lanes * transfer_cycles(taps, channels, channels, dpu)
    unit = 2 if job.pooled else 1
    widest = OBSERVED_MAX.elementwise_length if job.shortcut else OBSERVED_MAX.conv_length
    deepest = OBSERVED_MAX.elementwise_groups if job.shortcut else OBSERVED_MAX.save_channels // lanes
    # A fused add has three areas, and each strip's result must leave room for the next one's.
    room = (
        OBSERVED_MAX.conv_out_row if job.pooled else BANK_WORDS // 6 if job.shortcut else OBSERVED_MAX.conv_result_words
    )
    if job.curve:
        deepest, room = min(deepest, OBSERVED_MAX.depthwise_groups), BANK_WORDS // (PIECES + (8 if job.shortcut else 4))
    step = job.source.stride * (job.columns.stride if job.augmented else 1)
    for width in (unit * size for size in _even_sizes(columns.outputs // unit, widest // unit)):
        row_words = columns.most_inputs(width) * dpu.words(channels)
        outside = strips.stride > 1 and row_words > OBSERVED_MAX.conv_in_row and width > unit
        if outside or not _holds_input(strips, row_words, BANK_WORDS):
            continue
        tiles, row = (
            math.ceil(columns.outputs / width),
            transfer_cycles(columns.most_inputs(width), channels, step, dpu),
        )
        loads_ahead = (strips.laps + 1) * strips.stride * row_words <= BANK_WORDS
        one_conv = OVERHEAD + columns.outputs / tiles * depth
        steps = tiles * math.ceil(job.rows.outputs / strips.height)
        computing = all_groups * steps * one_conv
        all_laps = math.ceil((job.rows.outputs + (job.rows.size - 1) // strips.stride) / dpu.pixel_parallel)
        resident = tiles == 1 and (strips.sliding or steps == 1) and all_laps * strips.stride * row_words <= BANK_WORDS
        first_rows = job.rows.most_inputs(strips.height) * row
        for groups in _even_sizes(all_groups, min(deepest, weight_slots, room // width)):
            chunks, result = math.ceil(all_groups / groups), transfer_cycles(width, groups * lanes, job.filters, dpu)
            inputs = (1 if resident else chunks) * tiles * _loaded_rows(job.rows, strips) * row
            results = chunks * tiles * job.rows.outputs * result
            loading = all_groups * weights + inputs + (results if job.shortcut else 0)
            saving = results / 2 * (sum(math.prod(view.factor) for view in job.targets) + len(job.pooled) / 4)
            # A chunk's first strip waits for the weights that had no room while the chunk before ran.
            late = max(0, 2 * groups - weight_slots)
            waiting = (chunks - 1) * max(0, late * weights + first_rows * (not resident) - (2 * groups - 1) * one_conv)
            waiting += 0 if loads_ahead or resident else inputs
            waiting += first_rows + weights + groups * max(0, weights - one_conv)  # and the first chunk's for all
            one_curve = 2 * _curve_cycles(columns.outputs / tiles * all_groups / chunks) if job.curve else 0
            adding = job.rows.outputs * (2 * all_groups * columns.outputs + 3 * OVERHEAD * chunks * tiles)
            bending = chunks * steps * one_curve + (adding if job.shortcut else 0) if job.curve else 0
            busiest = max(computing + waiting, loading + one_conv, saving, bending) + one_curve
            bursts = chunks * job.rows.outputs * columns.outputs * _BURST + chunks * _CHUNK
            cost = busiest + strips.height * result + _TRAFFIC * (loading + saving) + bursts
            yield Tiling(strips, width, groups, resident), cost


def _curve_cycles(words: float) -> float:
    """For as many rows as the depthwise engine takes at once."""
    return CURVE_PASSES * words + (PIECES + 3) * OVERHEAD


def _misc_costs(job: DepthwiseJob | PoolJob, strips: Strips, dpu: Dpu) -> Iterator[tuple[Tiling, float]]:
    """Input and result share one group of banks, as they do in all real code for this DPU."""
    all_groups, taps = dpu.words(job.source.shape.channels), job.rows.size * job.columns.size
    bent = isinstance(job, DepthwiseJob) and job.curve is not None
    weight_room = (BANK_WORDS - CURVE_WORDS * bent) // 2
    deepest = min(OBSERVED_MAX.depthwise_groups, OBSERVED_MAX.save_channels // dpu.output_parallel, weight_room // taps)
    for width, groups in product(
        _even_sizes(job.columns.outputs, OBSERVED_MAX.save_length), _even_sizes(all_groups, deepest)
    ):
        row_words, room = (
            job.columns.most_inputs(width) * groups,
            BANK_WORDS - (PIECES + 4 if bent else 2) * width * groups,
        )
        if row_words > OBSERVED_MAX.conv_out_row or not _holds_input(strips, row_words, room):
            continue
        sweeps, channels = (
            math.ceil(job.columns.outputs / width) * math.ceil(all_groups / groups),
            groups * dpu.input_parallel,
        )
        row = transfer_cycles(job.columns.most_inputs(width), channels, channels, dpu)
        one_strip = OVERHEAD + width * taps * groups + bent * _curve_cycles(width * groups)
        loading = sweeps * _loaded_rows(job.rows, strips) * row
        computing = sweeps * math.ceil(job.rows.outputs / strips.height) * one_strip
        loads_ahead = (strips.laps + 1) * strips.stride * row_words <= room
        ends = job.rows.most_inputs(strips.height) * row + one_strip
        cost = (max(loading, computing) if loads_ahead else loading + computing) + ends + _TRAFFIC * loading
        yield Tiling(strips, width, groups), cost


def _tile_sum(job: SumJob, dpu: Dpu) -> Tiling:
    _, width, channels = job.sources[0].shape
    groups = _even_sizes(dpu.words(channels), OBSERVED_MAX.elementwise_groups)[0]
    widest = min(OBSERVED_MAX.elementwise_length, BANK_WORDS // (len(job.sources) + 1) // 2 // groups)
    return Tiling(Strips(dpu.pixel_parallel, 1, False, 1), _even_sizes(width, widest)[0], groups)
