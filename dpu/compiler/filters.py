"""An ordinary convolution's own instructions: the loads of its input, weights and biases, and its CONVs.

A group here is the filters of one CONV: as many as there are weight banks, which fill one word of each result pixel.
"""

import math
from functools import partial

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.layout import BankLayout
from yolo2dpu.dpu.compiler.plan import PieceMethod, ProductJob
from yolo2dpu.dpu.compiler.tiling import split_range
from yolo2dpu.dpu.compiler.transfers import Code
from yolo2dpu.dpu.compiler.windows import LoadedRows, WindowFields
from yolo2dpu.dpu.envelope import OBSERVED_MAX


class FilterEmitter:
    """Emits a layout's convolution strip by strip. Its caller says where the results go, and what follows.

    `fold` consecutive rows of results share a bank. It is the vertical stride of a fused reader, and otherwise 1.
    With `weights_first`, all of the first chunk's weights are loaded before its input.
    """

    def __init__(self, code: Code, layout: BankLayout, fold: int, weights_first: bool) -> None:
        self._code = code
        self._layout = layout
        self._fold = fold
        self._weights_first = weights_first
        self._job = layout.conv
        self._tiling = layout.conv_tiling
        self._dpu = layout.dpu
        self._input = LoadedRows(
            self._job.rows, self._job.bank_columns, layout.conv_input, resident=layout.conv_input_is_resident
        )
        self._input_groups = self._dpu.words(self._job.bank_channels)
        self._weights = layout.conv_weights
        self._biases = layout.conv_biases
        # One LOAD brings the biases of as many whole chunks as it can.
        chunk_channels = self._tiling.groups * self._dpu.output_parallel
        bias_channels = OBSERVED_MAX.load_channels // chunk_channels * chunk_channels
        self._bias_loads = {part.start: part for part in split_range(self._job.filters, bias_channels)}
        self._chunk = range(0)  # its groups
        self._groups_loaded = self._dpu.words(self._job.filters) if self._job.reuses_weights else 0

    def begin_chunk(self, channels: range) -> None:
        """Start on the chunk with those output channels, and load its biases unless they came with an earlier one."""
        self._chunk = range(channels.start // self._dpu.output_parallel, self._dpu.words(channels.stop))
        if part := self._bias_loads.get(channels.start):
            addr = self._biases.address(self._chunk.start)
            self._code.load_constant(self._job.bias, part, self._dpu.bias_bank, addr)
        if self._weights_first and channels.start == 0:
            self._load_weights(self._chunk.stop)

    def convolve(self, tile: range, progress: float, strip: range, bank: int, addr: int) -> None:
        """Emit one strip of one tile of the chunk, with its first row of results at that bank and address.

        `progress` runs from 0 to 1 through the chunk. That share of the next chunk's weights is loaded by now, as far
        as there are free slots, so that the next chunk need not wait for them.
        """
        window = self._load_window(tile, strip)
        if progress:
            groups_left = self._dpu.words(self._job.filters) - self._chunk.stop
            ahead = min(self._weights.slots - len(self._chunk), self._tiling.groups, groups_left)
            self._load_weights(self._chunk.stop + math.ceil(ahead * progress))
        else:  # the first CONV starts as soon as its own weights are there
            self._load_weights(self._chunk.start + 1)
        self._code.init(self._init(strip))
        unused_channels = self._dpu.unused_channels(self._job.bank_channels)
        group_step = len(tile) if self._layout.piece_method == PieceMethod.CONV else 1
        for index, group in enumerate(self._chunk):
            self._load_weights(group + 1)
            self._code.add(
                isa.Convolve(
                    **window,
                    out_bank=bank,
                    out=addr + index * group_step,
                    groups=self._input_groups,
                    unused_channels=unused_channels,
                    weights=self._weights.address(group),
                    bias=self._biases.address(group),
                )
            )

    def _load_window(self, tile: range, strip: range) -> WindowFields:
        """Load the input rows that a strip still lacks, and return the fields that address its input."""
        job = self._job
        if job.augmented:
            load = partial(self._code.load_augmented_row, job.source, job.columns, tile)
        else:
            load = partial(self._code.load_row, job.source, job.columns.real(tile), range(job.bank_channels))
        return self._input.window(strip, tile, self._input_groups, load)

    def _init(self, strip: range) -> isa.ConvInit:
        """The CONVINIT for one strip of the chunk. Each of the chunk's CONVs writes one word of every pixel."""
        job = self._job
        columns = job.bank_columns
        groups = len(self._chunk)
        return isa.ConvInit(
            kh=job.rows.size,
            kw=columns.size,
            sh=self._tiling.strips.stride,
            sw=columns.stride,
            rows=len(strip),
            in_step=self._input_groups,
            in_row=self._layout.conv_input.in_row,
            out_step=self._layout.unactivated_step(groups) if job.piecewise else groups,
            out_row=self._layout.conv_out_row if self._fold > 1 else 1,
            out_fold=self._fold,
            shift_bias=job.shift_bias,
            shift_cut=job.shift_cut,
            act=job.act,
        )

    def _load_weights(self, groups: int) -> None:
        """Load whichever of the layer's first `groups` groups have not been loaded yet, each filter to its own bank."""
        if groups <= self._groups_loaded:
            return
        banks = self._weights.banks
        for index in range(self._groups_loaded * len(banks), min(groups * len(banks), self._job.filters)):
            group, lane = divmod(index, len(banks))
            self._load_filter(index, banks[lane], self._weights.address(group))
        self._groups_loaded = groups

    def _load_filter(self, index: int, bank: int, addr: int) -> None:
        """Load one filter: from the job's weights, or in a product from that pixel of its factor."""
        job = self._job
        channels = job.bank_channels
        if isinstance(job, ProductJob):
            row, column = divmod(index, job.factor.shape.width)
            self._code.load_row(job.factor, range(column, column + 1), range(channels), row, bank, addr)
            return
        start = index * job.taps * channels
        self._code.load_constant(job.weights, range(start, start + channels), bank, addr, job.taps, step=channels)
