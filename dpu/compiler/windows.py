"""The input rows under a sliding window: which of them are in the banks, and how an instruction addresses them.

Rows are dealt to a group's banks in turn, `stride` rows to each. Each lap around the banks takes the next slot of the
input's region, and an instruction has one base address for each lap that its window spans.
"""

from collections.abc import Callable
from typing import TypedDict

from yolo2dpu.dpu.compiler.layout import InputRegion
from yolo2dpu.dpu.compiler.plan import Axis
from yolo2dpu.dpu.description import BANK_WORDS
from yolo2dpu.dpu.isa import MAX_EDGE, WINDOW_BASES

RowLoader = Callable[[int, int, int], None]  # given a row of the input, a bank and an address
StripProducer = Callable[[range, int, int], None]  # given its rows, and the first one's bank and address


class WindowFields(TypedDict):
    """The fields by which a CONV, a DPTWISE or a POOL finds its input."""

    in_bank: int
    in0: int
    in1: int
    in2: int
    in3: int
    top: int
    bottom: int
    left: int
    right: int
    length: int


class _InputRows:
    """What loaded and produced rows share: the slot of each lap, and the way to address a window in them."""

    def __init__(self, rows: Axis, columns: Axis, region: InputRegion, max_edge: int) -> None:
        self._rows = rows
        self._columns = columns
        self._region = region
        self._max_edge = max_edge
        self._free_slots = region.addresses()
        self._bases: dict[int, int] = {}  # the address of each lap's slot

    def _fields(self, strip: range, tile: range, groups: int, bank: int, bases: list[int]) -> WindowFields:
        """Address the input of one strip of one tile, given its first row's bank and the base of each of its laps."""
        rows = self._rows.span(strip)
        columns = self._columns.span(tile)
        left = max(0, -columns.start)
        # The bases point at the padding, before the first pixel that is stored. Unused ones are 0.
        padded_bases = [(base - left * groups) % BANK_WORDS for base in bases]
        in0, in1, in2, in3 = padded_bases + [0] * (WINDOW_BASES - len(bases))
        return WindowFields(
            in_bank=bank,
            in0=in0,
            in1=in1,
            in2=in2,
            in3=in3,
            top=max(0, -rows.start),
            bottom=self._edge(self._rows, rows),
            left=left,
            right=self._edge(self._columns, columns),
            length=len(tile),
        )

    def _edge(self, axis: Axis, span: range) -> int:
        """The field `bottom` or `right`: the last real input, counted from the start of the span's last window."""
        last_window = span.stop - axis.size
        return min(axis.length - 1 - last_window, self._max_edge)


class LoadedRows(_InputRows):
    """Input rows that LOADs bring from memory. Top padding takes its turn among the banks, though none is stored.

    `max_edge` is the most that the instruction's `bottom` and `right` hold. Resident rows are loaded only once.
    """

    def __init__(
        self, rows: Axis, columns: Axis, region: InputRegion, max_edge: int = MAX_EDGE, resident: bool = False
    ) -> None:
        super().__init__(rows, columns, region, max_edge)
        self._resident = resident
        self._loaded: set[int] = set()

    def window(self, strip: range, tile: range, groups: int, load: RowLoader) -> WindowFields:
        """Load the rows under a strip that the banks still lack, and address them. A pixel has `groups` words."""
        strips = self._region.strips
        banks = self._region.banks
        starts_afresh = strip.start == 0 or not strips.sliding
        if starts_afresh and not self._resident:
            self._bases.clear()
            self._loaded.clear()
        first_turn = strip.start if strips.sliding else 0  # a turn is one bank's share of a lap
        for index, row in enumerate(self._rows.span(strip)):
            turn, row_in_bank = divmod(index, strips.stride)
            lap, bank = divmod(first_turn + turn, len(banks))
            if lap not in self._bases:
                self._bases[lap] = next(self._free_slots)
            if 0 <= row < self._rows.length and row not in self._loaded:
                self._loaded.add(row)
                load(row, banks[bank], self._bases[lap] + row_in_bank * self._region.row_words)
        first_lap, first_bank = divmod(first_turn, len(banks))
        bases = [self._bases[each] for each in range(first_lap, lap + 1)]
        return self._fields(strip, tile, groups, banks[first_bank], bases)


class ProducedRows(_InputRows):
    """Input rows that a fused convolution writes into the banks.

    Its row 0 starts a lap, so top padding falls in the lap before, and a window may start in any bank.
    """

    def __init__(self, rows: Axis, columns: Axis, region: InputRegion) -> None:
        super().__init__(rows, columns, region, MAX_EDGE)
        self._produced = 0  # how many rows of the tile
        self.phase = -rows.before % rows.stride  # which of a bank's rows is the first of every window

    def window(self, strip: range, tile: range, groups: int, produce: StripProducer) -> WindowFields:
        """Produce the rows under a strip that the banks still lack, and address them. A pixel has `groups` words."""
        if strip.start == 0:
            self._bases.clear()
            self._produced = 0
        banks = self._region.banks
        stride = self._rows.stride
        rows_in_lap = len(banks) * stride
        rows = self._rows.span(strip)
        while self._produced < min(rows.stop, self._rows.length):
            lap, row_in_lap = divmod(self._produced, rows_in_lap)
            if row_in_lap == 0:
                self._bases[lap] = next(self._free_slots)
            new_rows = range(self._produced, min(self._produced + len(banks), self._rows.length))
            produce(new_rows, banks[row_in_lap // stride], self._bases[lap])
            self._produced = new_rows.stop
        laps = range(rows.start // rows_in_lap, rows[-1] // rows_in_lap + 1)
        bases = [self._bases.get(lap, 0) for lap in laps]  # a lap of nothing but padding has no slot
        return self._fields(strip, tile, groups, banks[rows.start // stride % len(banks)], bases)
