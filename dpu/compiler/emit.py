"""Pass: a job's instructions, with no flags, in an order that is right if they run one by one.

The first group of image banks holds only what a CONV reads, so no other engine ever reads beside it.
All else is in the second: a CONV's results, and both sides of every other operation.
"""

from functools import partial
from itertools import product
from typing import assert_never

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.filters import Filters
from yolo2dpu.dpu.compiler.piecewise import PiecewiseEmitter
from yolo2dpu.dpu.compiler.place import Memory
from yolo2dpu.dpu.compiler.plan import ConvJob, DepthwiseJob, Job, PoolJob, Sum, SumJob
from yolo2dpu.dpu.compiler.tile import CURVE_WORDS, Tiling, feeding, pieces
from yolo2dpu.dpu.compiler.transfers import Code, Row
from yolo2dpu.dpu.compiler.windows import FARTHEST, FARTHEST_IN_POOL, InputRows, MadeRows, slots
from yolo2dpu.dpu.description import BANK_WORDS, Dpu

_DEPTHWISE_BIASES = 512  # where they start in their bank, after those of any convolution that feeds it


def emit(job: Job, tiling: Tiling, memory: Memory, dpu: Dpu) -> list[isa.Instruction]:
    code = Code(memory, dpu)
    match job:
        case ConvJob():
            _Convolution(code, job, tiling, dpu).emit()
        case DepthwiseJob():
            _emit_depthwise(code, job, tiling, dpu)
        case PoolJob():
            _emit_pool(code, job, tiling, dpu)
        case SumJob():
            _emit_sum(code, job, tiling, dpu)
        case _:
            assert_never(job)
    return code.instructions


def _shift_code(left: int) -> int:
    return left if left >= 0 else 8 - left


class _Convolution:
    def __init__(self, code: Code, job: ConvJob, tiling: Tiling, dpu: Dpu) -> None:
        self._code, self._job, self._tiling, self._dpu = code, job, tiling, dpu
        self._filters = Filters(code, job, tiling, dpu)
        self._area = area = tiling.width * tiling.groups  # the words of one row of results
        # Before a pool, two rows share a bank, so a strip takes only half of the banks, and the halves alternate.
        size = 2 * area + area // 2 if job.pooled else 3 * area if job.shortcut else area
        self._bender = job.curve and PiecewiseEmitter(code, job.curve, tiling, dpu)
        size, room = (size + area, self._bender.room) if self._bender else (size, BANK_WORDS)
        self._results, self._strips_done = [slots(size, stop=room), slots(size, stop=room)], 0

    def emit(self) -> None:
        job, dpu, tiling = self._job, self._dpu, self._tiling
        steps = list(product(pieces(job.columns.outputs, tiling.width), pieces(job.rows.outputs, tiling.strips.height)))
        for channels in pieces(job.filters, tiling.groups * dpu.output_parallel):
            self._filters.begin(channels)
            if self._bender:
                self._bender.load(channels)
            for index, (tile, strip) in enumerate(steps):
                self._strip(channels, tile, strip, index / max(len(steps) - 1, 1))

    def _strip(self, channels: range, tile: range, strip: range, share: float) -> None:
        code, job, dpu = self._code, self._job, self._dpu
        fold = 2 if job.pooled else 1
        half, self._strips_done = self._strips_done % fold, self._strips_done + 1
        bank, base = dpu.pixel_parallel + half * dpu.pixel_parallel // 2, next(self._results[half])
        rows = [Row(row, bank + at // fold, base + at % fold * self._area) for at, row in enumerate(strip)]
        self._filters.convolve(tile, fold, share, strip, bank, base)
        if job.shortcut:
            for row in rows:
                at = base + (2 if job.curve else 1) * self._area
                code.load_row(job.shortcut[0], tile, channels, row.y, row.bank, at)
        if self._bender:
            rows = self._bender.bend(rows, len(tile))
        if job.shortcut:
            rows = [
                _add_row(code, job.shortcut[1], row, self._area, len(tile), dpu.words(len(channels))) for row in rows
            ]
        code.save_rows(job.targets, rows, tile, channels)
        if job.pooled:
            self._pool(rows, tile, channels)

    def _pool(self, rows: list[Row], tile: range, channels: range) -> None:
        job, groups, (_, bank, base) = self._job, self._dpu.words(len(channels)), rows[0]
        pooled = [Row(row.y // 2, row.bank, base + 2 * self._area) for row in rows[::2]]
        self._code.init(isa.PoolInit(kh=2, kw=2, sh=2, sw=2, rows=len(pooled), in_step=groups, out_step=groups))
        self._code.add(
            isa.Pooling(
                in_bank=bank,
                in0=base,
                in_row=self._area,
                out_bank=bank,
                out=pooled[0].addr,
                length=len(tile) // 2,
                groups=groups,
                bottom=min(job.rows.outputs - rows[-1].y, FARTHEST_IN_POOL),
                right=min(job.columns.outputs - tile[-1], FARTHEST_IN_POOL),
            )
        )
        self._code.save_rows(job.pooled, pooled, range(tile.start // 2, tile.stop // 2), channels)


def _add_row(code: Code, arithmetic: Sum, first: Row, area: int, length: int, groups: int) -> Row:
    """The operands lie `area` apart in one bank, and the result goes after them."""
    for index, shift in enumerate(arithmetic.read_shifts):
        at = first.addr + index * area
        code.add(isa.Operand(operand=index, in_bank=first.bank, in0=at, in_step=groups, shift_read=shift))
    result = first._replace(addr=first.addr + len(arithmetic.read_shifts) * area)
    code.add(
        isa.Elementwise(
            operands=len(arithmetic.read_shifts),
            out_bank=result.bank,
            out=result.addr,
            out_step=groups,
            length=length,
            groups=groups,
            shift_write=_shift_code(arithmetic.write_shift),
            act=int(arithmetic.relu),
        )
    )
    return result


def _emit_sum(code: Code, job: SumJob, tiling: Tiling, dpu: Dpu) -> None:
    shape, area = job.sources[0].shape, tiling.width * tiling.groups
    bases = slots((len(job.sources) + 1) * area)
    chunks = pieces(shape.channels, tiling.groups * dpu.input_parallel)
    for channels, tile, strip in product(
        chunks, pieces(shape.width, tiling.width), pieces(shape.height, tiling.strips.height)
    ):
        base = next(bases)
        rows = [Row(row, dpu.pixel_parallel + at, base) for at, row in enumerate(strip)]
        for row, (index, source) in product(rows, enumerate(job.sources)):
            code.load_row(source, tile, channels, row.y, row.bank, base + index * area)
        results = [_add_row(code, job.sum, row, area, len(tile), dpu.words(len(channels))) for row in rows]
        code.save_rows(job.targets, results, tile, channels)


def _emit_depthwise(code: Code, job: DepthwiseJob, tiling: Tiling, dpu: Dpu) -> None:
    area, taps, all_channels = tiling.width * tiling.groups, job.rows.size * job.columns.size, job.source.shape.channels
    bender = job.curve and PiecewiseEmitter(code, job.curve, tiling, dpu)
    size, top = (2 * area, bender.room) if bender else (area, BANK_WORDS)
    row_words, room = job.columns.most_inputs(tiling.width) * tiling.groups, top - 2 * size
    filters = job.producer and Filters(code, job.producer, feeding(job.producer, tiling, job.columns, dpu), dpu)
    loaded = InputRows(job.rows, job.columns, tiling, dpu.pixel_parallel, row_words, room, dpu)
    made = MadeRows(job.rows, job.columns, row_words, room, dpu)
    results = slots(size, room, top)
    weight_slots = slots(taps * tiling.groups, stop=BANK_WORDS - CURVE_WORDS if bender else BANK_WORDS)
    steps = list(product(pieces(job.columns.outputs, tiling.width), pieces(job.rows.outputs, tiling.strips.height)))
    for channels in pieces(all_channels, tiling.groups * dpu.input_parallel):
        groups, weights, bias = (
            dpu.words(len(channels)),
            next(weight_slots),
            _DEPTHWISE_BIASES + dpu.words(channels.start),
        )
        code.load_constant(job.bias, channels.start, 1, len(channels), 0, dpu.bias_bank, bias)
        code.load_constant(job.weights, channels.start, taps, len(channels), all_channels, dpu.depthwise_bank, weights)
        if filters:
            filters.begin(channels)
        if bender:
            bender.load(channels)
        for index, (tile, strip) in enumerate(steps):
            columns, out = job.columns.real(tile), next(results)
            if filters:
                make = partial(filters.convolve, columns, job.rows.stride, index / len(steps))
                window = made.window(strip, tile, groups, FARTHEST, make)
            else:
                load = partial(code.load_row, job.source, columns, channels)
                window = loaded.window(strip, tile, groups, FARTHEST, load)
            bank = dpu.pixel_parallel + strip.start % dpu.pixel_parallel if filters else window["in_bank"]
            layout = {"in_row": loaded.in_row, "in_phase": made.phase if filters else 0}
            shifts = {"shift_bias": job.shift_bias, "shift_cut": job.shift_cut}
            code.init(isa.DepthwiseInit(**_sliding(job, tiling, strip, groups), **layout, **shifts))
            code.add(
                isa.Depthwise(
                    **window,
                    out_bank=bank,
                    out=out,
                    groups=groups,
                    unused_channels=-len(channels) % dpu.input_parallel,
                    weights=weights,
                    bias=bias,
                    act=job.act,
                )
            )
            rows = [Row(row, bank + at, out) for at, row in enumerate(strip)]
            code.save_rows(job.targets, bender.bend(rows, len(tile)) if bender else rows, tile, channels)


def _emit_pool(code: Code, job: PoolJob, tiling: Tiling, dpu: Dpu) -> None:
    area, kind = tiling.width * tiling.groups, isa.AVERAGE_POOL if job.average else isa.MAX_POOL
    row_words, room = job.columns.most_inputs(tiling.width) * tiling.groups, BANK_WORDS - 2 * area
    source = InputRows(job.rows, job.columns, tiling, dpu.pixel_parallel, row_words, room, dpu)
    results, chunks = slots(area, room), pieces(job.source.shape.channels, tiling.groups * dpu.input_parallel)
    for channels, tile, strip in product(
        chunks, pieces(job.columns.outputs, tiling.width), pieces(job.rows.outputs, tiling.strips.height)
    ):
        groups, out = dpu.words(len(channels)), next(results)
        load = partial(code.load_padded_row, job, job.columns.real(tile), channels)
        window = source.window(strip, tile, groups, FARTHEST_IN_POOL, load)
        code.init(isa.PoolInit(**_sliding(job, tiling, strip, groups), type=kind, shift=_shift_code(job.shift)))
        code.add(isa.Pooling(**window, in_row=source.in_row, out_bank=window["in_bank"], out=out, groups=groups))
        rows = [Row(row, window["in_bank"] + at, out) for at, row in enumerate(strip)]
        code.save_rows(job.targets, rows, tile, channels)


def _sliding(job: DepthwiseJob | PoolJob, tiling: Tiling, strip: range, groups: int) -> dict[str, int]:
    window = {"kh": job.rows.size, "kw": job.columns.size, "sh": tiling.strips.stride, "sw": job.columns.stride}
    return window | {"rows": len(strip), "in_step": groups, "out_step": groups}
