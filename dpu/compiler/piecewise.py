"""The instructions that apply a piecewise-linear activation to a result while it is still in the banks.

The activation is a weighted sum of four shifted ReLUs, one for each piece. Four 1x1 DPTWISEs write a pixel's four
ReLUs as a 2x2 block, and one DPTWISE of 2x2 with stride 2 weighs and sums each block. The depthwise engine does that
beside the next strip's CONVs, and nothing more goes through memory.
"""

from collections.abc import Sequence

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.layout import BankLayout
from yolo2dpu.dpu.compiler.plan import PiecewiseConstants
from yolo2dpu.dpu.compiler.transfers import Code, Row
from yolo2dpu.dpu.lanes import PIECES
from yolo2dpu.network.arithmetic import PIECE_SHIFT, PIECE_SUM_BIAS_SHIFT

_BLOCK_SIDE = 2  # of the square that a pixel's pieces form


class PiecewiseEmitter:
    """Emits one job's piecewise-linear activation, chunk by chunk and strip by strip."""

    def __init__(self, code: Code, constants: PiecewiseConstants, layout: BankLayout) -> None:
        self._code = code
        self._constants = constants
        self._layout = layout
        self._dpu = layout.dpu
        self._weight_slots = layout.piecewise_weights.addresses()
        self._bias_slots = layout.piecewise_biases.addresses()
        # Of the current chunk: its channels, and the addresses of its parameters.
        self._channels = range(0)
        self._piece_weights = 0
        self._sum_weights = 0
        self._sum_bias = 0
        self._piece_biases: list[int] = []

    def begin_chunk(self, channels: range) -> None:
        """Start on the chunk with those channels, and load their weights and biases into the next slots."""
        groups = self._dpu.words(len(channels))
        self._channels = channels
        self._piece_weights = next(self._weight_slots)
        self._sum_weights = self._piece_weights + groups
        self._sum_bias = next(self._bias_slots)
        self._piece_biases = [self._sum_bias + (1 + piece) * groups for piece in range(PIECES)]

        load = self._code.load_constant
        constants = self._constants
        weight_bank = self._dpu.depthwise_bank
        all_channels = self._layout.job.shape.channels
        load(constants.piece_weights, channels, weight_bank, self._piece_weights)
        load(constants.sum_weights, channels, weight_bank, self._sum_weights, bursts=PIECES, step=all_channels)
        load(constants.sum_bias, channels, self._dpu.bias_bank, self._sum_bias)
        for piece, addr in enumerate(self._piece_biases):
            start = piece * all_channels + channels.start
            load(constants.piece_biases, range(start, start + len(channels)), self._dpu.bias_bank, addr)

    def activate(self, rows: Sequence[Row], length: int) -> None:
        """Apply the activation to a strip's rows of `length` pixels. Results go to `activated` in each slot."""
        at_once = self._dpu.misc_rows
        for start in range(0, len(rows), at_once):
            self._activate_together(rows[start : start + at_once], length)

    def _activate_together(self, rows: Sequence[Row], length: int) -> None:
        """Emit the five DPTWISEs for as many rows as the depthwise engine takes at once."""
        first = rows[0]
        groups = self._dpu.words(len(self._channels))
        blocks = self._layout.pieces.start
        block_row_words = _BLOCK_SIDE * length * groups

        def add_depthwise(source: int, result: int, weights: int, bias: int) -> None:
            """Emit a DPTWISE with no padding and no activation, between addresses in the rows' own banks."""
            self._code.add(
                isa.Depthwise(
                    in_bank=first.bank,
                    in0=source,
                    out_bank=first.bank,
                    out=result,
                    length=length,
                    groups=groups,
                    bottom=isa.MAX_EDGE,
                    right=isa.MAX_EDGE,
                    unused_channels=self._dpu.unused_channels(len(self._channels)),
                    weights=weights,
                    bias=bias,
                    act=isa.NO_ACTIVATION,
                )
            )

        self._code.init(
            isa.DepthwiseInit(
                rows=len(rows),
                in_step=groups,
                out_step=_BLOCK_SIDE * groups,
                shift_bias=PIECE_SHIFT + 1,  # the biases are one position coarser than the input
                shift_cut=PIECE_SHIFT,
            )
        )
        for piece, bias in enumerate(self._piece_biases):
            down, across = divmod(piece, _BLOCK_SIDE)
            add_depthwise(first.addr, blocks + down * block_row_words + across * groups, self._piece_weights, bias)
        self._code.init(
            isa.DepthwiseInit(
                kh=_BLOCK_SIDE,
                kw=_BLOCK_SIDE,
                sh=_BLOCK_SIDE,
                sw=_BLOCK_SIDE,
                rows=len(rows),
                in_step=groups,
                in_row=block_row_words,
                out_step=groups,
                shift_bias=PIECE_SUM_BIAS_SHIFT,
                shift_cut=self._constants.shift_cut,
            )
        )
        add_depthwise(blocks, first.addr + self._layout.result_slot.activated, self._sum_weights, self._sum_bias)
