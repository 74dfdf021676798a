"""Space in the banks. Each kind of data takes a few slots in turn, which is the double buffering."""

from collections.abc import Callable, Iterator
from itertools import cycle
from typing import TypedDict

from yolo2dpu.dpu.compiler.plan import Axis
from yolo2dpu.dpu.compiler.tile import Tiling
from yolo2dpu.dpu.description import BANK_WORDS, Dpu

FARTHEST, FARTHEST_IN_POOL = 15, 7  # what the fields `bottom` and `right` hold

RowLoader = Callable[[int, int, int], None]  # given a row of the input, a bank and an address
StripMaker = Callable[[range, int, int], None]  # given its rows, and the first one's bank and address


def slots(size: int, start: int = 0, stop: int = BANK_WORDS) -> Iterator[int]:
    return cycle(range(start, stop - size + 1, size))


class WindowFields(TypedDict):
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


class InputRows:
    """The rows under a job's windows. Neighbours lie in neighbouring banks, and each lap takes a new slot."""

    def __init__(
        self, rows: Axis, columns: Axis, tiling: Tiling, first_bank: int, row_words: int, room: int, dpu: Dpu
    ) -> None:
        self._rows, self._columns, self._strips, self._resident = rows, columns, tiling.strips, tiling.resident
        self._first_bank, self._banks, self._row_words = first_bank, dpu.pixel_parallel, row_words
        self._slots = slots(self._strips.stride * row_words, stop=room)
        self._bases: dict[int, int] = {}
        self._loaded: set[int] = set()
        self.in_row = row_words if self._strips.stride > 1 else 1

    def window(self, strip: range, tile: range, groups: int, farthest: int, load: RowLoader) -> WindowFields:
        """Load what the window lacks. `farthest` is the most that its fields `bottom` and `right` hold."""
        if not self._resident and (strip.start == 0 or not self._strips.sliding):
            self._bases, self._loaded = {}, set()
        rows = self._rows.span(strip)
        first_turn = strip.start if self._strips.sliding else 0
        for index, row in enumerate(rows):
            turn, within = divmod(index, self._strips.stride)
            lap, bank = divmod(first_turn + turn, self._banks)
            if lap not in self._bases:
                self._bases[lap] = next(self._slots)
            if 0 <= row < self._rows.length and row not in self._loaded:
                self._loaded.add(row)
                load(row, self._first_bank + bank, self._bases[lap] + within * self._row_words)
        bases = [self._bases[each] for each in range(first_turn // self._banks, lap + 1)]
        first_bank = self._first_bank + first_turn % self._banks
        return _window(self._rows, self._columns, strip, tile, groups, farthest, first_bank, bases)


class MadeRows:
    """The same, where a CONV makes the rows. Its strips start at a lap's first bank, so the windows start anywhere."""

    def __init__(self, rows: Axis, columns: Axis, row_words: int, room: int, dpu: Dpu) -> None:
        self._rows, self._columns, self._banks = rows, columns, dpu.pixel_parallel
        self._slots = slots(rows.stride * row_words, stop=room)
        self._bases: dict[int, int] = {}
        self._made, self.phase = 0, -rows.before % rows.stride

    def window(self, strip: range, tile: range, groups: int, farthest: int, make: StripMaker) -> WindowFields:
        if strip.start == 0:
            self._bases, self._made = {}, 0
        rows, lap_rows = self._rows.span(strip), self._banks * self._rows.stride
        while self._made < min(rows.stop, self._rows.length):
            lap, first = divmod(self._made, lap_rows)
            self._bases[lap] = self._bases[lap] if first else next(self._slots)
            made = range(self._made, min(self._made + self._banks, self._rows.length))
            make(made, self._banks + first // self._rows.stride, self._bases[lap])
            self._made = made.stop
        bases = [self._bases.get(lap, 0) for lap in range(rows.start // lap_rows, rows[-1] // lap_rows + 1)]
        first_bank = self._banks + rows.start // self._rows.stride % self._banks
        return _window(self._rows, self._columns, strip, tile, groups, farthest, first_bank, bases)


def _window(
    down: Axis, across: Axis, strip: range, tile: range, groups: int, farthest: int, bank: int, bases: list[int]
) -> WindowFields:
    rows, columns = down.span(strip), across.span(tile)
    left = max(0, -columns.start)  # the bases point at the padding, before the first pixel that is stored
    in0, in1, in2, in3, *_ = *((base - left * groups) % BANK_WORDS for base in bases), 0, 0, 0
    return WindowFields(
        in_bank=bank,
        in0=in0,
        in1=in1,
        in2=in2,
        in3=in3,
        top=max(0, -rows.start),
        bottom=min(down.length - 1 - (rows.stop - down.size), farthest),
        left=left,
        right=min(across.length - 1 - (columns.stop - across.size), farthest),
        length=len(tile),
    )
