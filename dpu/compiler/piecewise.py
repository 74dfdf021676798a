"""The instructions that apply a piecewise-linear activation to a result while it is still in the banks.

The activation is a weighted sum of shifted ReLUs, one for each piece. A pixel's ReLUs are written as a block of two
rows, and one DPTWISE whose size and stride are the block's weighs and sums each block. The depthwise engine does that
beside the next strip's CONVs, and nothing more goes through memory. `PieceMethod` has the ways to fill the block.
"""

from collections.abc import Sequence

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.layout import BLOCK_HEIGHT, BankLayout
from yolo2dpu.dpu.compiler.plan import PieceMethod, PiecewiseConstants
from yolo2dpu.dpu.compiler.transfers import Code, Row
from yolo2dpu.network.arithmetic import PIECE_SHIFT, PIECE_SUM_BIAS_SHIFT


class PiecewiseEmitter:
    """Emits one job's piecewise-linear activation, chunk by chunk and strip by strip."""

    def __init__(self, code: Code, constants: PiecewiseConstants, layout: BankLayout) -> None:
        self._code = code
        self._constants = constants
        self._layout = layout
        self._dpu = layout.dpu
        self._weight_slots = layout.piecewise_weights.addresses()
        self._bias_slots = layout.piecewise_biases.addresses()
        # Of the current chunk: its channels, the words that they take, and the addresses of its parameters.
        self._channels = range(0)
        self._groups = 0
        self._piece_weights = 0
        self._sum_weights = 0
        self._sum_bias = 0
        self._piece_biases: dict[int, int] = {}  # for each piece that has to be computed

    def begin_chunk(self, channels: range) -> None:
        """Start on the chunk with those channels, and load their weights and biases into the next slots."""
        groups = self._dpu.words(len(channels))
        self._channels = channels
        self._groups = groups
        self._piece_weights = next(self._weight_slots)
        self._sum_weights = self._piece_weights + groups
        self._sum_bias = next(self._bias_slots)
        constants = self._constants
        self._piece_biases = {piece: self._sum_bias + (1 + piece) * groups for piece in constants.computed_pieces}

        load = self._code.load_constant
        weight_bank = self._dpu.depthwise_bank
        all_channels = self._layout.job.shape.channels
        if constants.method != PieceMethod.CONV:
            load(constants.piece_weights, channels, weight_bank, self._piece_weights)
        elif channels.start == 0:
            self._load_identity()
        load(constants.sum_weights, channels, weight_bank, self._sum_weights, bursts=constants.count, step=all_channels)
        load(constants.sum_bias, channels, self._dpu.bias_bank, self._sum_bias)
        for piece, addr in self._piece_biases.items():
            start = piece * all_channels + channels.start
            load(constants.piece_biases, range(start, start + len(channels)), self._dpu.bias_bank, addr)

    def _load_identity(self) -> None:
        """Load the filters with which a CONV computes any piece of any word: each reads its own lane alone."""
        region = self._layout.identity
        lanes = len(region.banks)
        for lane, bank in enumerate(region.banks):
            own = range(lane * lanes, (lane + 1) * lanes)
            self._code.load_constant(self._constants.piece_weights, own, bank, region.start)

    def activate(self, rows: Sequence[Row], length: int) -> None:
        """Apply the activation to a strip's rows of `length` pixels. Results go to `activated` in each slot."""
        if self._constants.method == PieceMethod.CONV:
            self._convolve_pieces(rows, length)
        at_once = self._dpu.misc_rows
        parts = [rows[start : start + at_once] for start in range(0, len(rows), at_once)]
        if self._constants.method != PieceMethod.CONV:
            for part in parts:
                self._filter_pieces(part, length)
        for part in parts:
            self._sum_pieces(part, length)

    def _piece_address(self, row: Row, piece: int, length: int) -> int:
        """Where one piece of a row's first pixel lies, in the blocks of `length` pixels."""
        blocks = self._layout.pieces.start if self._constants.method == PieceMethod.MISC else row.addr
        down, across = divmod(piece, self._layout.block_width)
        return blocks + (down * self._layout.block_width * length + across) * self._groups

    def _convolve_pieces(self, rows: Sequence[Row], length: int) -> None:
        """Emit a CONV for each piece of each word of a strip, which the convolution has left in the first group."""
        source = self._layout.unactivated
        self._code.init(
            isa.ConvInit(
                rows=len(rows),
                out_step=self._layout.block_width * self._groups,
                shift_bias=self._constants.piece_weights.position + 1,
                shift_cut=self._constants.piece_weights.position,
            )
        )
        for piece, bias in self._piece_biases.items():
            result = self._piece_address(rows[0], piece, length)
            for group in range(self._groups):
                self._code.add(
                    isa.Convolve(
                        in_bank=source.banks[0],
                        in0=source.start + group * length,
                        out_bank=rows[0].bank,
                        out=result + group,
                        length=length,
                        bottom=isa.MAX_EDGE,
                        right=isa.MAX_EDGE,
                        weights=self._layout.identity.start,
                        bias=bias + group,
                    )
                )

    def _filter_pieces(self, rows: Sequence[Row], length: int) -> None:
        """Emit a 1x1 DPTWISE for each piece that is missing, for as many rows as the depthwise engine takes at once."""
        first = rows[0]
        self._code.init(
            isa.DepthwiseInit(
                rows=len(rows),
                in_step=self._layout.unactivated_step(self._groups),
                out_step=self._layout.block_width * self._groups,
                shift_bias=PIECE_SHIFT + 1,  # the biases are one position coarser than the input
                shift_cut=PIECE_SHIFT,
            )
        )
        for piece, bias in self._piece_biases.items():
            result = self._piece_address(first, piece, length)
            self._add_depthwise(first, result, length, self._piece_weights, bias)

    def _sum_pieces(self, rows: Sequence[Row], length: int) -> None:
        """Emit the DPTWISE that weighs and sums each block, for as many rows as the depthwise engine takes at once."""
        first = rows[0]
        self._code.init(
            isa.DepthwiseInit(
                kh=BLOCK_HEIGHT,
                kw=self._layout.block_width,
                sh=BLOCK_HEIGHT,
                sw=self._layout.block_width,
                rows=len(rows),
                in_step=self._groups,
                in_row=self._layout.block_width * length * self._groups,
                out_step=self._groups,
                shift_bias=PIECE_SUM_BIAS_SHIFT,
                shift_cut=self._constants.shift_cut,
            )
        )
        blocks = first._replace(addr=self._piece_address(first, 0, length))
        result = first.addr + self._layout.result_slot.activated
        self._add_depthwise(blocks, result, length, self._sum_weights, self._sum_bias)

    def _add_depthwise(self, source: Row, result: int, length: int, weights: int, bias: int) -> None:
        """Emit a DPTWISE with no padding and no activation, whose result lies at that address of its source's banks."""
        self._code.add(
            isa.Depthwise(
                in_bank=source.bank,
                in0=source.addr,
                out_bank=source.bank,
                out=result,
                length=length,
                groups=self._groups,
                bottom=isa.MAX_EDGE,
                right=isa.MAX_EDGE,
                unused_channels=self._dpu.unused_channels(len(self._channels)),
                weights=weights,
                bias=bias,
                act=isa.NO_ACTIVATION,
            )
        )
