"""Where each kind of data lies in the banks, for one job and one tiling. docs/compiler.md has a drawing.

The tile pass asks a `BankLayout` whether a tiling fits, and the emit pass asks it for every address.

    banks                    from word 0                                          at the top
    first image group        conv_input                                           unactivated
    second image group       misc_input, then results                             pieces
    weights                  conv_weights                                         identity
    depthwise weights        depthwise_weights                                    piecewise_weights
    biases                   conv_biases, then depthwise_biases                   piecewise_biases

The first group holds only what a CONV reads, so no other engine ever reads beside it, as in all real programs.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import assert_never

from yolo2dpu.dpu.compiler.plan import ConvJob, DepthwiseJob, DpuJob, PieceMethod, PoolJob, SumJob
from yolo2dpu.dpu.compiler.tiling import Strips, Tiling, producer_tiling
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.isa import MAX_IN_ROW

DOUBLE_BUFFERED = 2  # slots: one engine fills one while another reads the other
BLOCK_HEIGHT = 2  # of the block that the pieces of one pixel form
PIECEWISE_START = BANK_WORDS - 512  # of a piecewise-linear activation's parameters, in the depthwise and bias banks
_DEPTHWISE_BIASES_START = 512  # clear of a producer's biases, which take at most 256 words


@dataclass(frozen=True, kw_only=True)
class Region:
    """The same words of several banks, cut into slots of one size. Data takes the slots in turn, as a ring buffer."""

    banks: range
    start: int = 0
    stop: int = BANK_WORDS
    slot_words: int
    slots_needed: int  # how many slots must be in use at once

    @property
    def slots(self) -> int:
        """How many whole slots the region holds."""
        return (self.stop - self.start) // self.slot_words

    @property
    def fits(self) -> bool:
        """Whether the region lies inside its banks and holds the slots that it needs."""
        return self.start >= 0 and self.stop <= BANK_WORDS and self.slots >= self.slots_needed

    @property
    def has_spare_slot(self) -> bool:
        """Whether one more slot can be filled while the needed ones are being read."""
        return self.slots > self.slots_needed

    def address(self, turn: int) -> int:
        """The first word of the slot that is used on that turn, counted from 0. After the last comes the first."""
        return self.start + turn % self.slots * self.slot_words

    def addresses(self) -> Iterator[int]:
        """Yield the first word of each slot in turn, without end."""
        return cycle(map(self.address, range(self.slots)))


@dataclass(frozen=True, kw_only=True)
class InputRegion(Region):
    """The region of the rows under a sliding window. A slot holds one lap: in each bank, `strips.stride` rows."""

    strips: Strips
    row_words: int

    @classmethod
    def for_rows(cls, banks: range, strips: Strips, row_words: int, stop: int = BANK_WORDS) -> "InputRegion":
        """The region, from word 0 to `stop`, for rows of that many words. It must hold one strip's laps at once."""
        lap_words = strips.stride * row_words
        return cls(
            banks=banks, stop=stop, slot_words=lap_words, slots_needed=strips.laps, strips=strips, row_words=row_words
        )

    @property
    def in_row(self) -> int:
        """The instructions' field of that name: the words between rows that share a bank, or 1 if none do."""
        return self.row_words if self.strips.stride > 1 else 1

    @property
    def fits(self) -> bool:
        """Whether the region holds the laps of one strip, in rows that an instruction can step over."""
        return super().fits and self.in_row <= MAX_IN_ROW


@dataclass(frozen=True)
class ResultSlot:
    """What one slot of results holds in each bank, as offsets in words. The computed row, or its pieces, is at 0."""

    words: int  # in the whole slot
    activated: int = 0  # the row after any piecewise-linear activation
    operands: tuple[int, ...] = ()  # of an ELEW
    total: int = 0  # the result of that ELEW
    pooled: int = 0  # the result of a fused pool


class BankLayout:
    """The regions of the banks that one job uses with one tiling. Each exists only for the jobs that it names."""

    def __init__(self, job: DpuJob, tiling: Tiling, dpu: Dpu) -> None:
        self.job = job
        self.tiling = tiling
        self.dpu = dpu
        self.result_row_words = tiling.width * tiling.groups
        self.has_conv = isinstance(job, ConvJob) or (isinstance(job, DepthwiseJob) and job.producer is not None)
        piecewise = job.piecewise if isinstance(job, ConvJob | DepthwiseJob) else None
        self.piece_method = piecewise.method if piecewise else None
        self.piece_count = piecewise.count if piecewise else 0
        self.block_width = self.piece_count // BLOCK_HEIGHT

    @property
    def fits(self) -> bool:
        """Whether the banks hold everything that the job needs at once."""
        return all(region.fits for region in self.regions())

    def regions(self) -> Iterator[Region]:
        """Yield every region that the job uses."""
        yield self.results
        if isinstance(self.job, DepthwiseJob | PoolJob):
            yield self.misc_input
        if self.has_conv:
            yield from (self.conv_input, self.conv_weights, self.conv_biases)
        if isinstance(self.job, DepthwiseJob):
            yield from (self.depthwise_weights, self.depthwise_biases)
        if self.piece_method:
            yield from (self.piecewise_weights, self.piecewise_biases)
        if self.piece_method == PieceMethod.MISC:
            yield self.pieces
        if self.piece_method == PieceMethod.CONV:
            yield from (self.unactivated, self.identity)

    def unactivated_step(self, groups: int) -> int:
        """The words from one pixel to the next in what a job's own CONVs or DPTWISEs write, for a chunk of `groups`."""
        if self.piece_method == PieceMethod.CONV:
            return 1
        return self.block_width * groups if self.piece_method == PieceMethod.MISC_AFTER_FIRST else groups

    # The CONV engine's regions.

    @property
    def conv(self) -> ConvJob:
        """The convolution that runs on the CONV engine: the job itself, or the producer of a depthwise job."""
        conv = self.job.producer if isinstance(self.job, DepthwiseJob) else self.job
        assert isinstance(conv, ConvJob), "this job has no ordinary convolution"
        return conv

    @cached_property
    def conv_tiling(self) -> Tiling:
        """The tiling of the convolution that runs on the CONV engine."""
        if isinstance(self.job, DepthwiseJob):
            return producer_tiling(self.conv, self.tiling, self.job.columns, self.dpu)
        return self.tiling

    @cached_property
    def conv_input(self) -> InputRegion:
        """The rows that a convolution reads, with all their channels."""
        columns = self.conv.bank_columns.most_inputs(self.conv_tiling.width)
        row_words = columns * self.dpu.words(self.conv.bank_channels)
        stop = self.unactivated.start if self.piece_method == PieceMethod.CONV else BANK_WORDS
        return InputRegion.for_rows(self.dpu.image_group(0), self.conv_tiling.strips, row_words, stop)

    @cached_property
    def unactivated(self) -> Region:
        """One strip of a convolution's results, for the CONVs that compute its pieces. Each word has a row to itself.

        One slot is enough, since the same engine writes and reads it.
        """
        words = self.result_row_words
        return Region(banks=self.dpu.image_group(0), start=BANK_WORDS - words, slot_words=words, slots_needed=1)

    @property
    def identity(self) -> Region:
        """The filters of the CONVs that compute pieces."""
        return Region(banks=self.dpu.weight_banks, start=BANK_WORDS - 1, slot_words=1, slots_needed=1)

    @property
    def conv_input_is_resident(self) -> bool:
        """Whether a convolution's whole input stays in the banks, so that only its first chunk loads any."""
        job = self.job
        strips = self.tiling.strips
        if not isinstance(job, ConvJob) or self.tiling.width < job.columns.outputs:
            return False
        if not strips.sliding and strips.height < job.rows.outputs:
            return False
        halo = (job.rows.size - 1) // strips.stride
        all_laps = math.ceil((job.rows.outputs + halo) / self.dpu.pixel_parallel)
        return all_laps <= self.conv_input.slots

    @property
    def conv_out_row(self) -> int:
        """The words between rows of a convolution's results that share a bank, as they do before a fused stride."""
        return self.misc_input.row_words if isinstance(self.job, DepthwiseJob) else self.result_row_words

    @cached_property
    def conv_weights(self) -> Region:
        """A convolution's filters. A slot holds those of one CONV, one in each bank, and a chunk needs all of its."""
        filter_words = self.conv.taps * self.dpu.words(self.conv.bank_channels)
        stop = self.identity.start if self.piece_method == PieceMethod.CONV else BANK_WORDS
        return Region(banks=self.dpu.weight_banks, stop=stop, slot_words=filter_words, slots_needed=self.tiling.groups)

    @property
    def conv_biases(self) -> Region:
        """A convolution's biases, one word for each CONV. Only a very wide dense layer goes round the bank."""
        words = min(self.dpu.words(self.conv.filters), BANK_WORDS)
        return Region(banks=_only(self.dpu.bias_bank), stop=words, slot_words=1, slots_needed=self.tiling.groups)

    # The second image group.

    @cached_property
    def misc_input(self) -> InputRegion:
        """The rows that a depthwise convolution or a pool reads, with one chunk's channels. They lie below the results.

        Input and result share one group of banks, as they do in all real programs for a B1152.
        """
        assert isinstance(self.job, DepthwiseJob | PoolJob)
        row_words = self.job.columns.most_inputs(self.tiling.width) * self.tiling.groups
        return InputRegion.for_rows(self.dpu.image_group(1), self.tiling.strips, row_words, stop=self.results.start)

    @cached_property
    def result_slot(self) -> ResultSlot:
        """The rows that one strip leaves in a bank: each stage of the job writes after the rows that it reads."""
        row = self.result_row_words
        holds_pieces = self.piece_method in (PieceMethod.MISC_AFTER_FIRST, PieceMethod.CONV)
        computed = self.piece_count * row if holds_pieces else row
        activated = computed if self.piece_method else 0
        match self.job:
            case ConvJob() if self.job.pooled:  # the two rows that the pool reads share a bank
                return ResultSlot(words=2 * row + row // 2, pooled=2 * row)
            case ConvJob() if self.job.shortcut:
                shortcut = activated + row
                total = 0 if holds_pieces else shortcut + row  # the pieces are spent by then
                words = max(shortcut, total) + row
                return ResultSlot(words=words, activated=activated, operands=(activated, shortcut), total=total)
            case ConvJob() | DepthwiseJob() | PoolJob():
                return ResultSlot(words=activated + row, activated=activated)
            case SumJob():
                total = len(self.job.sources) * row
                return ResultSlot(words=total + row, operands=tuple(range(0, total, row)), total=total)
            case _:
                assert_never(self.job)

    @cached_property
    def results(self) -> Region:
        """Any job's results, one `result_slot` for each strip. They take all of the group that `misc_input` leaves."""
        slot_words = self.result_slot.words
        stop = self.pieces.start if self.piece_method == PieceMethod.MISC else BANK_WORDS
        shares_with_input = isinstance(self.job, DepthwiseJob | PoolJob)
        start = stop - DOUBLE_BUFFERED * slot_words if shares_with_input else 0
        # Before a pool, a strip fills only half of the banks. The halves alternate, which is the double buffering.
        alternates = isinstance(self.job, ConvJob) and self.job.pooled
        needed = 1 if alternates else DOUBLE_BUFFERED
        return Region(banks=self.dpu.image_group(1), start=start, stop=stop, slot_words=slot_words, slots_needed=needed)

    @cached_property
    def pieces(self) -> Region:
        """The values of a piecewise-linear activation's pieces for one row, if MISC computes all of them."""
        words = self.piece_count * self.result_row_words
        return Region(banks=self.dpu.image_group(1), start=BANK_WORDS - words, slot_words=words, slots_needed=1)

    # The depthwise engine's parameters.

    @property
    def depthwise_weights(self) -> Region:
        """A depthwise convolution's weights, one slot for each chunk."""
        assert isinstance(self.job, DepthwiseJob)
        return Region(
            banks=_only(self.dpu.depthwise_bank),
            stop=PIECEWISE_START if self.piece_method else BANK_WORDS,
            slot_words=self.job.taps * self.tiling.groups,
            slots_needed=DOUBLE_BUFFERED,
        )

    @property
    def depthwise_biases(self) -> Region:
        """A depthwise convolution's biases, one slot of a word for each word of its channels."""
        return Region(
            banks=_only(self.dpu.bias_bank),
            start=_DEPTHWISE_BIASES_START,
            stop=_DEPTHWISE_BIASES_START + self.dpu.words(self.job.shape.channels),
            slot_words=1,
            slots_needed=self.tiling.groups,
        )

    @cached_property
    def piecewise_weights(self) -> Region:
        """A piecewise-linear activation's weights, one slot for each chunk: the pieces' one, then the sum's."""
        words = (1 + self.piece_count) * self.tiling.groups
        return Region(banks=_only(self.dpu.depthwise_bank), start=PIECEWISE_START, slot_words=words, slots_needed=1)

    @property
    def piecewise_biases(self) -> Region:
        """A piecewise-linear activation's biases, one slot for each chunk: the sum's one, then the pieces'."""
        return replace(self.piecewise_weights, banks=_only(self.dpu.bias_bank))


def _only(bank: int) -> range:
    """A range of one bank."""
    return range(bank, bank + 1)
