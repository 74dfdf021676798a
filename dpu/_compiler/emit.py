"""Pass: a job's instructions, with no flags, in an order that is right if they run one by one.

The first group of image banks holds only what a CONV reads, so no other engine ever reads beside it.
All else is in the second: a CONV's results, and both sides of every other operation.
"""

import math
from functools import partial
from itertools import product
from typing import assert_never

from yolo2dpu.dpu import _isa as isa
from yolo2dpu.dpu._compiler.banks import InputRows, slots
from yolo2dpu.dpu._compiler.curves import Bender
from yolo2dpu.dpu._compiler.place import Memory
from yolo2dpu.dpu._compiler.plan import ConvJob, DepthwiseJob, Job, PoolJob, Sum, SumJob
from yolo2dpu.dpu._compiler.tile import CURVE_WORDS, Tiling, pieces
from yolo2dpu.dpu._compiler.transfers import Code, Row
from yolo2dpu.dpu._description import BANK_WORDS, Dpu
from yolo2dpu.dpu._envelope import MOST

_FARTHEST, _FARTHEST_IN_POOL = 15, 7  # what the fields `bottom` and `right` hold


def emit(job: Job, tiling: Tiling, memory: Memory, dpu: Dpu) -> list[isa.Instruction]:
    code = Code(memory, dpu)
    match job:
        case ConvJob():
            _Convolution(code, job, tiling, dpu).emit()
        case DepthwiseJob() | PoolJob():
            _emit_per_channel(code, job, tiling, dpu)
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
        self._columns, self._in_groups = job.bank_columns, dpu.words(job.bank_channels)
        row_words = self._columns.most_inputs(tiling.width) * self._in_groups
        self._input = InputRows(job.rows, self._columns, tiling, 0, row_words, BANK_WORDS, dpu)
        self._taps = job.rows.size * self._columns.size
        self._depth = self._taps * self._in_groups
        self._weight_slots, self._groups_loaded = BANK_WORDS // self._depth, 0
        self._area = area = tiling.width * tiling.groups  # the words of one row of results
        # Before a pool, two rows share a bank, so a strip takes only half of the banks, and the halves alternate.
        size = 2 * area + area // 2 if job.pooled else 3 * area if job.shortcut else area
        self._bender = job.curve and Bender(code, job.curve, tiling, dpu)
        size, room = (size + area, self._bender.room) if self._bender else (size, BANK_WORDS)
        self._results, self._strips_done = [slots(size, stop=room), slots(size, stop=room)], 0

    def emit(self) -> None:
        job, dpu, tiling = self._job, self._dpu, self._tiling
        steps = list(product(pieces(job.columns.outputs, tiling.width), pieces(job.rows.outputs, tiling.strips.height)))
        chunk_size = tiling.groups * dpu.output_parallel
        biases = {part.start: part for part in pieces(job.filters, MOST["LOAD channels"] // chunk_size * chunk_size)}
        for channels in pieces(job.filters, chunk_size):
            chunk = range(channels.start // dpu.output_parallel, dpu.words(channels.stop))
            if part := biases.get(channels.start):
                self._code.load_constant(job.bias, part.start, 1, len(part), 0, dpu.bias_bank, chunk.start % BANK_WORDS)
            if self._bender:
                self._bender.load(channels)
            # The next chunk's weights come in by and by, as far as the bank has room, so that it need not wait.
            spare = min(self._weight_slots - len(chunk), tiling.groups, dpu.words(job.filters) - chunk.stop)
            for index, (tile, strip) in enumerate(steps):
                ahead = chunk.stop + math.ceil(spare * index / (len(steps) - 1)) if index else 0
                self._strip(chunk, channels, tile, strip, ahead)

    def _load_weights(self, stop: int) -> None:
        job, lanes, channels = self._job, self._dpu.output_parallel, self._job.bank_channels
        for index in range(self._groups_loaded * lanes, min(stop * lanes, job.filters)):
            bank, addr = self._dpu.image_banks + index % lanes, self._weights(index // lanes)
            self._code.load_constant(
                job.weights, index * self._taps * channels, self._taps, channels, channels, bank, addr
            )
        self._groups_loaded = max(self._groups_loaded, stop)

    def _weights(self, group: int) -> int:
        return group % self._weight_slots * self._depth

    def _strip(self, chunk: range, channels: range, tile: range, strip: range, ahead: int) -> None:
        code, job, dpu = self._code, self._job, self._dpu
        if job.augmented:
            load = partial(code.load_augmented_row, job.source, job.columns, tile)
        else:
            load = partial(code.load_row, job.source, job.columns.real(tile), range(job.bank_channels))
        window = self._input.window(strip, tile, self._in_groups, _FARTHEST, load)
        fold = 2 if job.pooled else 1
        half, self._strips_done = self._strips_done % fold, self._strips_done + 1
        bank, base, row_words = (
            dpu.pixel_parallel + half * dpu.pixel_parallel // 2,
            next(self._results[half]),
            len(tile) * len(chunk),
        )
        rows = [Row(row, bank + at // fold, base + at % fold * row_words) for at, row in enumerate(strip)]
        if job.shortcut:
            for row in rows:
                at = base + (2 if job.curve else 1) * self._area
                code.load_row(job.shortcut[0], tile, channels, row.y, row.bank, at)
        self._load_weights(max(ahead, chunk.start + 1))
        init = isa.ConvInit(
            kh=job.rows.size,
            kw=self._columns.size,
            sh=self._tiling.strips.stride,
            sw=self._columns.stride,
            rows=len(strip),
            in_step=self._in_groups,
            in_row=self._input.in_row,
            out_step=len(chunk),
            out_row=row_words if job.pooled else 1,
            out_fold=fold,
            shift_bias=job.shift_bias,
            shift_cut=job.shift_cut,
            act=job.act,
        )
        code.init(init)
        for group in chunk:
            self._load_weights(group + 1)
            code.add(
                isa.Convolve(
                    **window,
                    out_bank=bank,
                    out=base + group - chunk.start,
                    groups=self._in_groups,
                    unused_channels=-job.bank_channels % dpu.input_parallel,
                    weights=self._weights(group),
                    bias=group % BANK_WORDS,
                )
            )
        if self._bender:
            rows = self._bender.bend(rows, len(tile))
        if job.shortcut:
            rows = [_add_row(code, job.shortcut[1], row, self._area, len(tile), len(chunk)) for row in rows]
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
                in_row=len(tile) * groups,
                out_bank=bank,
                out=pooled[0].addr,
                length=len(tile) // 2,
                groups=groups,
                bottom=min(job.rows.outputs - rows[-1].y, _FARTHEST_IN_POOL),
                right=min(job.columns.outputs - tile[-1], _FARTHEST_IN_POOL),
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


def _emit_per_channel(code: Code, job: DepthwiseJob | PoolJob, tiling: Tiling, dpu: Dpu) -> None:
    area, taps, all_channels = tiling.width * tiling.groups, job.rows.size * job.columns.size, job.source.shape.channels
    bender = Bender(code, job.curve, tiling, dpu) if isinstance(job, DepthwiseJob) and job.curve else None
    size, top, parameters = (
        (2 * area, bender.room, BANK_WORDS - CURVE_WORDS) if bender else (area, BANK_WORDS, BANK_WORDS)
    )
    row_words, room = job.columns.most_inputs(tiling.width) * tiling.groups, top - 2 * size
    source = InputRows(job.rows, job.columns, tiling, dpu.pixel_parallel, row_words, room, dpu)
    results, weight_slots = slots(size, room, top), slots(taps * tiling.groups, stop=parameters)
    steps = list(product(pieces(job.columns.outputs, tiling.width), pieces(job.rows.outputs, tiling.strips.height)))
    for channels in pieces(all_channels, tiling.groups * dpu.input_parallel):
        groups, weights, bias = dpu.words(len(channels)), next(weight_slots), dpu.words(channels.start)
        if isinstance(job, DepthwiseJob):
            code.load_constant(job.bias, channels.start, 1, len(channels), 0, dpu.bias_bank, bias)
            code.load_constant(
                job.weights, channels.start, taps, len(channels), all_channels, dpu.depthwise_bank, weights
            )
        if bender:
            bender.load(channels)
        for tile, strip in steps:
            columns, out = job.columns.real(tile), next(results)
            shared = {"kh": job.rows.size, "kw": job.columns.size, "sh": tiling.strips.stride, "sw": job.columns.stride}
            shared |= {"rows": len(strip), "in_step": groups, "out_step": groups}
            if isinstance(job, DepthwiseJob):
                window = source.window(
                    strip, tile, groups, _FARTHEST, partial(code.load_row, job.source, columns, channels)
                )
                code.init(
                    isa.DepthwiseInit(
                        **shared, in_row=source.in_row, shift_bias=job.shift_bias, shift_cut=job.shift_cut
                    )
                )
                code.add(
                    isa.Depthwise(
                        **window,
                        out_bank=window["in_bank"],
                        out=out,
                        groups=groups,
                        unused_channels=-len(channels) % dpu.input_parallel,
                        weights=weights,
                        bias=bias,
                        act=job.act,
                    )
                )
            else:
                load = partial(code.load_padded_row, job, columns, channels)
                window = source.window(strip, tile, groups, _FARTHEST_IN_POOL, load)
                kind = isa.AVERAGE_POOL if job.average else isa.MAX_POOL
                code.init(isa.PoolInit(**shared, type=kind, shift=_shift_code(job.shift)))
                code.add(
                    isa.Pooling(**window, in_row=source.in_row, out_bank=window["in_bank"], out=out, groups=groups)
                )
            rows = [Row(row, window["in_bank"] + at, out) for at, row in enumerate(strip)]
            code.save_rows(job.targets, bender.bend(rows, len(tile)) if bender else rows, tile, channels)
