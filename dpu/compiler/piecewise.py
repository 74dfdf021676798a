"""The instructions that bend a result into a curve while it is still in the banks.

Four 1x1 DPTWISEs write a pixel's four pieces as a 2x2 block, and one of 2x2 with stride 2 weighs and sums each block.
The depthwise engine does that beside the next strip's CONVs, and nothing more goes through memory.
"""

from collections.abc import Sequence
from itertools import product

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.plan import Piecewise
from yolo2dpu.dpu.compiler.tile import CURVE_WORDS, PIECES, Tiling, pieces
from yolo2dpu.dpu.compiler.transfers import Code, Row
from yolo2dpu.dpu.compiler.windows import FARTHEST, slots
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.network.arithmetic import PIECE_SHIFT, PIECE_SUM_BIAS_SHIFT

_NO_PADDING = {"top": 0, "left": 0, "bottom": FARTHEST, "right": FARTHEST}


class PiecewiseEmitter:
    """Its parameters lie at the top of their banks, and the pieces at the top of the results' banks."""

    def __init__(self, code: Code, curve: Piecewise, tiling: Tiling, dpu: Dpu) -> None:
        self._code, self._curve, self._dpu, self._area = code, curve, dpu, tiling.width * tiling.groups
        self.room = BANK_WORDS - PIECES * self._area  # that it leaves
        self._slots = slots((PIECES + 1) * tiling.groups, start=BANK_WORDS - CURVE_WORDS)
        self._channels, self._parameters = range(0), 0

    def load(self, channels: range) -> None:
        """In either bank: the sum's parameter or the pieces' one, and then the four of the other."""
        code, curve, dpu, count = self._code, self._curve, self._dpu, len(channels)
        self._channels, self._parameters = channels, (at := next(self._slots))
        groups, every = dpu.words(count), curve.bias.values.size
        code.load_constant(curve.ones, channels.start, 1, count, 0, dpu.depthwise_bank, at)
        code.load_constant(curve.slope_deltas, channels.start, PIECES, count, every, dpu.depthwise_bank, at + groups)
        code.load_constant(curve.bias, channels.start, 1, count, 0, dpu.bias_bank, at)
        for piece in range(PIECES):
            start = piece * every + channels.start
            code.load_constant(curve.breakpoints, start, 1, count, 0, dpu.bias_bank, at + (piece + 1) * groups)

    def bend(self, rows: Sequence[Row], length: int) -> list[Row]:
        """Each row's result goes one area after it."""
        code, at, groups = self._code, self._parameters, self._dpu.words(len(self._channels))
        line = 2 * length * groups
        shared = {
            "length": length,
            "groups": groups,
            "unused_channels": -len(self._channels) % self._dpu.input_parallel,
        }
        shared |= _NO_PADDING | {"act": isa.NO_ACTIVATION}
        for part in pieces(len(rows), self._dpu.pixel_parallel // 2):
            _, bank, base = rows[part.start]
            steps = {"rows": len(part), "in_step": groups}
            shifts = {"shift_bias": PIECE_SHIFT + 1, "shift_cut": PIECE_SHIFT}
            code.init(isa.DepthwiseInit(**steps, **shifts, kh=1, kw=1, sh=1, sw=1, out_step=2 * groups))
            for piece, (down, across) in enumerate(product(range(2), range(2)), 1):
                places = {"in0": base, "out": self.room + down * line + across * groups, "bias": at + piece * groups}
                code.add(isa.Depthwise(**shared, **places, in_bank=bank, out_bank=bank, weights=at))
            shifts = {"shift_bias": PIECE_SUM_BIAS_SHIFT, "shift_cut": self._curve.shift_cut}
            code.init(isa.DepthwiseInit(**steps, **shifts, kh=2, kw=2, sh=2, sw=2, in_row=line, out_step=groups))
            places = {"in0": self.room, "out": base + self._area, "bias": at}
            code.add(isa.Depthwise(**shared, **places, in_bank=bank, out_bank=bank, weights=at + groups))
        return [row._replace(addr=row.addr + self._area) for row in rows]
