"""Pass: a job's instructions, with no waits or posts yet, in an order that is right if they run one by one.

Every kind of job loops over chunks, tiles and strips, and for each strip loads, computes and saves.
All bank addresses come from the job's `BankLayout`.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import TypedDict, assert_never

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.filters import FilterEmitter
from yolo2dpu.dpu.compiler.layout import BankLayout, ResultSlot
from yolo2dpu.dpu.compiler.piecewise import PiecewiseEmitter
from yolo2dpu.dpu.compiler.place import Memory
from yolo2dpu.dpu.compiler.plan import ConvJob, DepthwiseJob, DpuJob, PieceMethod, PoolJob, Sum, SumJob
from yolo2dpu.dpu.compiler.tiling import Tiling
from yolo2dpu.dpu.compiler.transfers import Code, Row
from yolo2dpu.dpu.compiler.windows import LoadedRows, ProducedRows, WindowFields
from yolo2dpu.dpu.description import Dpu


def emit(
    job: DpuJob, tiling: Tiling, memory: Memory, dpu: Dpu, *, cautious: bool = False, weights_first: bool = False
) -> list[isa.Instruction]:
    """Write down the instructions of one job, with a tiling that fits the banks.

    In a cautious program, a transfer whose step in memory is longer than any in real programs goes burst by burst.
    With `weights_first`, the first chunk's weights are loaded before any input, which may have to be waited for.
    """
    code = Code(memory, dpu, cautious)
    layout = BankLayout(job, tiling, dpu)
    match job:
        case ConvJob():
            _ConvEmitter(code, job, layout, weights_first).emit()
        case DepthwiseJob():
            _DepthwiseEmitter(code, job, layout, weights_first).emit()
        case PoolJob():
            _emit_pool(code, job, layout)
        case SumJob():
            _emit_sum(code, job, layout)
        case _:
            assert_never(job)
    return code.instructions


class _ConvEmitter:
    """Emits a convolution, and after each of its strips the piecewise-linear activation, add or pool fused with it."""

    def __init__(self, code: Code, job: ConvJob, layout: BankLayout, weights_first: bool) -> None:
        self._code = code
        self._job = job
        self._layout = layout
        self._fold = 2 if job.pooled else 1  # rows of results that share a bank
        self._filters = FilterEmitter(code, layout, self._fold, weights_first)
        self._piecewise = PiecewiseEmitter(code, job.piecewise, layout) if job.piecewise else None
        self._strips_done = 0

    def emit(self) -> None:
        """Emit every strip of every tile of every chunk."""
        tiling = self._layout.tiling
        steps = tiling.steps(self._job.shape)
        last_step = max(len(steps) - 1, 1)
        for channels in tiling.chunks(self._job.shape, self._layout.dpu):
            self._filters.begin_chunk(channels)
            if self._piecewise:
                self._piecewise.begin_chunk(channels)
            for step, (tile, strip) in enumerate(steps):
                rows = self._place_rows(strip)
                self._filters.convolve(tile, step / last_step, strip, *self._conv_target(rows[0]))
                self._finish_strip(rows, tile, channels)

    def _conv_target(self, first: Row) -> tuple[int, int]:
        """The bank and the address that a strip's CONVs write to: its first row's, unless more CONVs read them."""
        if self._layout.piece_method == PieceMethod.CONV:
            return self._layout.unactivated.banks[0], self._layout.unactivated.start
        return first.bank, first.addr

    def _place_rows(self, strip: range) -> list[Row]:
        """Give each row of the next strip its place in the next slot of results.

        Before a pool, two rows share a bank, so a strip takes only half of the banks, and the halves alternate.
        """
        results = self._layout.results
        turn, half = divmod(self._strips_done, self._fold)
        self._strips_done += 1
        first_bank = results.banks[half * len(results.banks) // 2]
        rows = []
        for index, y in enumerate(strip):
            bank, row_in_bank = divmod(index, self._fold)
            rows.append(Row(y, first_bank + bank, results.address(turn) + row_in_bank * self._layout.conv_out_row))
        return rows

    def _finish_strip(self, rows: list[Row], tile: range, channels: range) -> None:
        """Apply the fused layers to the rows that a strip's CONVs wrote, and save the results."""
        job = self._job
        slot = self._layout.result_slot
        if job.shortcut:
            _, shortcut_offset = slot.operands
            for row in rows:
                self._code.load_row(job.shortcut.source, tile, channels, *row.shifted(shortcut_offset))
        if self._piecewise:
            self._piecewise.activate(rows, len(tile))
        if job.shortcut:
            groups = self._layout.dpu.words(len(channels))
            results = _sum_rows(self._code, job.shortcut.sum, slot, rows, len(tile), groups)
        else:
            results = [row.shifted(slot.activated) for row in rows]
        self._code.save_rows(job.targets, results, tile, channels)
        if job.pooled:
            self._pool(rows, tile, channels)

    def _pool(self, rows: list[Row], tile: range, channels: range) -> None:
        """Apply the fused 2x2 max pool to a strip whose rows lie in pairs, and save the pooled rows."""
        job = self._job
        groups = self._layout.dpu.words(len(channels))
        first = rows[0]
        pooled = [Row(row.y // 2, row.bank, row.addr + self._layout.result_slot.pooled) for row in rows[::2]]
        self._code.init(isa.PoolInit(kh=2, kw=2, sh=2, sw=2, rows=len(pooled), in_step=groups, out_step=groups))
        self._code.add(
            isa.Pooling(
                in_bank=first.bank,
                in0=first.addr,
                in_row=self._layout.conv_out_row,
                out_bank=first.bank,
                out=pooled[0].addr,
                length=len(tile) // 2,
                groups=groups,
                bottom=min(job.rows.outputs - rows[-1].y, isa.MAX_POOL_EDGE),
                right=min(job.columns.outputs - tile[-1], isa.MAX_POOL_EDGE),
            )
        )
        self._code.save_rows(job.pooled, pooled, range(tile.start // 2, tile.stop // 2), channels)


class _DepthwiseEmitter:
    """Emits a depthwise convolution, with any convolution fused before it and piecewise-linear activation after it."""

    def __init__(self, code: Code, job: DepthwiseJob, layout: BankLayout, weights_first: bool) -> None:
        self._code = code
        self._job = job
        self._layout = layout
        self._producer = FilterEmitter(code, layout, job.rows.stride, weights_first) if job.producer else None
        self._piecewise = PiecewiseEmitter(code, job.piecewise, layout) if job.piecewise else None
        self._input = (ProducedRows if job.producer else LoadedRows)(job.rows, job.columns, layout.misc_input)
        self._result_slots = layout.results.addresses()
        self._weight_slots = layout.depthwise_weights.addresses()
        # The addresses of the current chunk's parameters.
        self._weights = 0
        self._bias = 0

    def emit(self) -> None:
        """Emit every strip of every tile of every chunk."""
        tiling = self._layout.tiling
        steps = tiling.steps(self._job.shape)
        for channels in tiling.chunks(self._job.shape, self._layout.dpu):
            self._begin_chunk(channels)
            for step, (tile, strip) in enumerate(steps):
                window = self._fill_window(channels, tile, strip, step / len(steps))
                self._filter_strip(window, channels, tile, strip)

    def _begin_chunk(self, channels: range) -> None:
        """Load the biases and weights of the chunk with those channels, and start the fused layers on it."""
        job = self._job
        dpu = self._layout.dpu
        self._bias = self._layout.depthwise_biases.address(dpu.words(channels.start))
        self._weights = next(self._weight_slots)
        self._code.load_constant(job.bias, channels, dpu.bias_bank, self._bias)
        self._code.load_constant(
            job.weights, channels, dpu.depthwise_bank, self._weights, bursts=job.taps, step=job.shape.channels
        )
        if self._producer:
            self._producer.begin_chunk(channels)
        if self._piecewise:
            self._piecewise.begin_chunk(channels)

    def _fill_window(self, channels: range, tile: range, strip: range, progress: float) -> WindowFields:
        """Load or produce the input rows that a strip still lacks, and return the fields that address its input.

        `progress` runs from 0 to 1 through the chunk, and paces the loads of the producer's next weights.
        """
        columns = self._job.columns.real(tile)
        groups = self._layout.dpu.words(len(channels))
        if isinstance(self._input, LoadedRows):
            load = partial(self._code.load_row, self._job.source, columns, channels)
            return self._input.window(strip, tile, groups, load)
        assert self._producer
        return self._input.window(strip, tile, groups, partial(self._producer.convolve, columns, progress))

    def _filter_strip(self, window: WindowFields, channels: range, tile: range, strip: range) -> None:
        """Emit the DPTWISE of one strip whose input is in the banks, then any activation, and save the results."""
        job = self._job
        layout = self._layout
        groups = layout.dpu.words(len(channels))
        if isinstance(self._input, ProducedRows):  # its windows start in any bank, but results must not wrap around
            first_bank = layout.results.banks[strip.start % len(layout.results.banks)]
            phase = self._input.phase
        else:
            first_bank = window["in_bank"]
            phase = 0
        addr = next(self._result_slots)
        self._code.init(
            isa.DepthwiseInit(
                **_sliding_fields(job, layout.tiling, strip, groups),
                out_step=layout.unactivated_step(groups),
                in_row=layout.misc_input.in_row,
                in_phase=phase,
                shift_bias=job.shift_bias,
                shift_cut=job.shift_cut,
            )
        )
        self._code.add(
            isa.Depthwise(
                **window,
                out_bank=first_bank,
                out=addr,
                groups=groups,
                unused_channels=layout.dpu.unused_channels(len(channels)),
                weights=self._weights,
                bias=self._bias,
                act=job.act,
            )
        )
        rows = _one_row_a_bank(strip, first_bank, addr)
        if self._piecewise:
            self._piecewise.activate(rows, len(tile))
        results = [row.shifted(layout.result_slot.activated) for row in rows]
        self._code.save_rows(job.targets, results, tile, channels)


def _emit_pool(code: Code, job: PoolJob, layout: BankLayout) -> None:
    """Emit a pool that stands alone. Each strip's results go to the banks in which its window starts."""
    tiling = layout.tiling
    kind = isa.AVERAGE_POOL if job.average else isa.MAX_POOL
    source = LoadedRows(job.rows, job.columns, layout.misc_input, max_edge=isa.MAX_POOL_EDGE)
    result_slots = layout.results.addresses()
    for channels, (tile, strip) in product(tiling.chunks(job.shape, layout.dpu), tiling.steps(job.shape)):
        groups = layout.dpu.words(len(channels))
        load = partial(code.load_padded_row, job, job.columns.real(tile), channels)
        window = source.window(strip, tile, groups, load)
        first_bank = window["in_bank"]
        addr = next(result_slots)
        sliding = _sliding_fields(job, tiling, strip, groups)
        code.init(isa.PoolInit(**sliding, out_step=groups, type=kind, shift=isa.shift_code(job.shift)))
        code.add(isa.Pooling(**window, in_row=layout.misc_input.in_row, out_bank=first_bank, out=addr, groups=groups))
        code.save_rows(job.targets, _one_row_a_bank(strip, first_bank, addr), tile, channels)


def _emit_sum(code: Code, job: SumJob, layout: BankLayout) -> None:
    """Emit an add or a copy. A row's operands and its result lie in one slot of one bank."""
    tiling = layout.tiling
    slot = layout.result_slot
    result_slots = layout.results.addresses()
    for channels, (tile, strip) in product(tiling.chunks(job.shape, layout.dpu), tiling.steps(job.shape)):
        rows = _one_row_a_bank(strip, layout.results.banks[0], next(result_slots))
        for row in rows:
            for source, offset in zip(job.sources, slot.operands, strict=True):
                code.load_row(source, tile, channels, *row.shifted(offset))
        results = _sum_rows(code, job.sum, slot, rows, len(tile), layout.dpu.words(len(channels)))
        code.save_rows(job.targets, results, tile, channels)


def _sum_rows(
    code: Code, arithmetic: Sum, slot: ResultSlot, rows: Sequence[Row], length: int, groups: int
) -> list[Row]:
    """Emit an ELEW over the operands in each row's slot, and return the results. A pixel has `groups` words."""
    for row in rows:
        for operand, (offset, shift) in enumerate(zip(slot.operands, arithmetic.read_shifts, strict=True)):
            code.init(
                isa.Operand(operand=operand, in_bank=row.bank, in0=row.addr + offset, in_step=groups, shift_read=shift)
            )
        code.add(
            isa.Elementwise(
                operands=len(slot.operands),
                out_bank=row.bank,
                out=row.addr + slot.total,
                out_step=groups,
                length=length,
                groups=groups,
                shift_write=isa.shift_code(arithmetic.write_shift),
                act=isa.RELU if arithmetic.relu else isa.NO_ACTIVATION,
            )
        )
    return [row.shifted(slot.total) for row in rows]


def _one_row_a_bank(strip: range, first_bank: int, addr: int) -> list[Row]:
    """Place a strip's rows at the same address of consecutive banks."""
    return [Row(y, first_bank + index, addr) for index, y in enumerate(strip)]


class _SlidingFields(TypedDict):
    """The fields by which a DWINIT and a POOLINIT describe their input."""

    kh: int
    kw: int
    sh: int
    sw: int
    rows: int
    in_step: int


def _sliding_fields(job: DepthwiseJob | PoolJob, tiling: Tiling, strip: range, groups: int) -> _SlidingFields:
    """Describe how the window of a DPTWISE or a POOL slides over one strip whose pixels have `groups` words."""
    return _SlidingFields(
        kh=job.rows.size,
        kw=job.columns.size,
        sh=tiling.strips.stride,
        sw=job.columns.stride,
        rows=len(strip),
        in_step=groups,
    )
