"""A convolution's own instructions: its loads and its CONVs. Where the results go is its caller's choice."""

import math
from functools import partial

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.plan import ConvJob
from yolo2dpu.dpu.compiler.tile import Tiling, pieces
from yolo2dpu.dpu.compiler.transfers import Code
from yolo2dpu.dpu.compiler.windows import FARTHEST, InputRows
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.envelope import OBSERVED_MAX


class Filters:
    def __init__(self, code: Code, job: ConvJob, tiling: Tiling, dpu: Dpu) -> None:
        self._code, self._job, self._tiling, self._dpu = code, job, tiling, dpu
        self._columns, self._in_groups = job.bank_columns, dpu.words(job.bank_channels)
        row_words = self._columns.most_inputs(tiling.width) * self._in_groups
        self._input = InputRows(job.rows, self._columns, tiling, 0, row_words, BANK_WORDS, dpu)
        self._taps = job.rows.size * self._columns.size
        self._depth = self._taps * self._in_groups
        self._weight_slots, self._groups_loaded = BANK_WORDS // self._depth, 0
        chunk_size = tiling.groups * dpu.output_parallel
        self._biases = {
            part.start: part for part in pieces(job.filters, OBSERVED_MAX.load_channels // chunk_size * chunk_size)
        }
        self._chunk = range(0)

    def begin(self, channels: range) -> None:
        """A chunk of output channels."""
        self._chunk = range(channels.start // self._dpu.output_parallel, self._dpu.words(channels.stop))
        if part := self._biases.get(channels.start):
            at = self._dpu.bias_bank, self._chunk.start % BANK_WORDS
            self._code.load_constant(self._job.bias, part.start, 1, len(part), 0, *at)

    def convolve(self, tile: range, fold: int, share: float, strip: range, bank: int, base: int) -> None:
        """`fold` rows share a bank. That `share` of the next chunk's weights comes in too, so that it need not wait."""
        code, job, chunk, dpu = self._code, self._job, self._chunk, self._dpu
        if job.augmented:
            load = partial(code.load_augmented_row, job.source, job.columns, tile)
        else:
            load = partial(code.load_row, job.source, job.columns.real(tile), range(job.bank_channels))
        window = self._input.window(strip, tile, self._in_groups, FARTHEST, load)
        spare = min(self._weight_slots - len(chunk), self._tiling.groups, dpu.words(job.filters) - chunk.stop)
        self._load_weights(chunk.stop + math.ceil(spare * share) if share else chunk.start + 1)
        init = isa.ConvInit(
            kh=job.rows.size,
            kw=self._columns.size,
            sh=self._tiling.strips.stride,
            sw=self._columns.stride,
            rows=len(strip),
            in_step=self._in_groups,
            in_row=self._input.in_row,
            out_step=len(chunk),
            out_row=self._tiling.width * self._tiling.groups if fold > 1 else 1,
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
