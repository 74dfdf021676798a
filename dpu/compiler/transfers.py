"""A job's instructions as they are written down, and the LOADs and SAVEs among them."""

from collections.abc import Iterable
from itertools import groupby, product
from typing import NamedTuple

from yolo2dpu.dpu.compiler.place import Memory
from yolo2dpu.dpu.compiler.plan import Axis, Constant, PoolJob, View
from yolo2dpu.dpu.compiler.tile import pieces
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import OBSERVED_MAX
from yolo2dpu.dpu.isa import IO, PARAMETERS, ConvInit, DepthwiseInit, Instruction, Load, PoolInit, Save

_LONGEST_STEP = 1 << 16


class Row(NamedTuple):
    """A row of a result, where it lies in the banks."""

    y: int
    bank: int
    addr: int


class Code:
    def __init__(self, memory: Memory, dpu: Dpu) -> None:
        self.instructions: list[Instruction] = []
        self._memory, self._dpu = memory, dpu
        self._inits: dict[type, Instruction] = {}

    def add(self, instruction: Instruction) -> None:
        self.instructions.append(instruction)

    def init(self, init: ConvInit | PoolInit | DepthwiseInit) -> None:
        """Only if it changes something. No job uses two of these kinds on one engine."""
        if self._inits.get(type(init)) != init:
            self._inits[type(init)] = init
            self.add(init)

    def load_constant(
        self, constant: Constant, start: int, length: int, channels: int, step: int, bank: int, addr: int
    ) -> None:
        self._load(PARAMETERS, self._memory.constants[constant] + start, length, channels, step, bank, addr)

    def load_row(self, view: View, columns: range, channels: range, row: int, bank: int, addr: int) -> None:
        ddr = self._memory.address(view, row, columns.start, channels.start)
        self._load(IO, ddr, len(columns), len(channels), view.stride, bank, addr)

    def load_padded_row(self, job: PoolJob, columns: range, channels: range, row: int, bank: int, addr: int) -> None:
        source_row = job.source_rows[row]
        sources = [None if source_row is None else job.source_columns[column] for column in columns]
        # A run is zeros, or neighbouring pixels of the source.
        for lead, members in groupby(enumerate(sources), lambda pair: None if pair[1] is None else pair[1] - pair[0]):
            run = [index for index, _ in members]
            at = addr + run[0] * self._dpu.words(len(channels))
            if lead is None or source_row is None:
                assert job.zeros
                self.load_constant(job.zeros, 0, len(run), len(channels), len(channels), bank, at)
            else:
                self.load_row(job.source, range(run[0] + lead, run[-1] + lead + 1), channels, source_row, bank, at)

    def load_augmented_row(self, view: View, axis: Axis, tile: range, row: int, bank: int, addr: int) -> None:
        """Each piece is a whole row of the kernel. Those at the ends overhang the image, and are part zeros."""
        channels, starts = view.shape.channels, axis.span(tile)[:: axis.stride][: len(tile)]
        words, overhanging = self._dpu.words(axis.size * channels), [x for x in starts if x + axis.size > axis.length]
        real_bytes = (axis.length - overhanging[0]) * channels if overhanging else words * self._dpu.input_parallel
        self.add(
            Load(
                bank=bank,
                addr=addr,
                length=len(tile),
                channels=axis.size * channels,
                bank_step=words,
                register=IO,
                ddr=self._memory.address(view, row, starts[0]),
                ddr_step=axis.stride * channels,
                head_zeros=max(0, -starts[0]) * channels,
                tail_zeros=words * self._dpu.input_parallel - real_bytes,
                tail_count=max(len(overhanging), 1),
            )
        )

    def _load(self, register: int, ddr: int, length: int, channels: int, step: int, bank: int, addr: int) -> None:
        words = self._dpu.words(channels)
        most = min(OBSERVED_MAX.load_length, OBSERVED_MAX.load_bytes // channels, OBSERVED_MAX.load_words // words)
        for part in pieces(length, most):
            self.add(
                Load(
                    bank=bank,
                    addr=addr + part.start * words,
                    length=len(part),
                    channels=channels,
                    bank_step=words,
                    register=register,
                    ddr=ddr + part.start * step,
                    ddr_step=step if len(part) > 1 else min(channels, OBSERVED_MAX.load_ddr_step),
                )
            )

    def save_rows(self, targets: Iterable[View], rows: list[Row], columns: range, channels: range) -> None:
        by_bank: dict[int, list[Save]] = {}
        words = self._dpu.words(len(channels))
        for row, view in product(rows, targets):
            (tall, wide), step = view.factor, view.factor[1] * view.stride
            parts = pieces(len(columns), len(columns) if step <= _LONGEST_STEP else 1)
            for down, across, part in product(range(tall), range(wide), parts):
                pixel = row.y * tall + down, columns[part.start] * wide + across
                save = Save(
                    bank=row.bank,
                    addr=row.addr + part.start * words,
                    length=len(part),
                    channels=len(channels),
                    bank_step=words,
                    register=IO,
                    ddr=self._memory.address(view, *pixel, channels.start),
                    ddr_step=step if len(part) > 1 else len(channels),
                )
                by_bank.setdefault(row.bank, []).append(save)
        # Two SAVEs run at once, on the two ports, if they read different banks.
        while waiting := sorted(filter(None, by_bank.values()), key=len, reverse=True)[:2]:
            for port, saves in enumerate(waiting):
                saves[0].port = port
                self.add(saves.pop(0))
