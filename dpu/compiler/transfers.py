"""A job's instructions as they are written down, and the LOADs and SAVEs among them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from yolo2dpu.dpu.compiler.place import Memory
from yolo2dpu.dpu.compiler.plan import Axis, Constant, PoolJob, View
from yolo2dpu.dpu.compiler.tiling import split_range
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import OBSERVED_MAX
from yolo2dpu.dpu.isa import IO, MAX_DDR_STEP, PARAMETERS, SAVE_PORTS, Engine, Init, Instruction, Load, Operand, Save


class Row(NamedTuple):
    """Row `y` of a result, and where it lies in the banks."""

    y: int
    bank: int
    addr: int

    def shifted(self, words: int) -> "Row":
        """The same row of the image, so many words further along its bank."""
        return Row(self.y, self.bank, self.addr + words)


class Code:
    """The growing list of one job's instructions, with methods that append the transfers for a row or a constant."""

    def __init__(self, memory: Memory, dpu: Dpu, cautious: bool) -> None:
        self.instructions: list[Instruction] = []
        self._memory = memory
        self._dpu = dpu
        self._inits: dict[Engine, Init] = {}  # the latest of each
        # Bursts that lie further apart in memory than these take a transfer each, which needs no step.
        self._longest_load_step = OBSERVED_MAX.load_ddr_step if cautious else MAX_DDR_STEP
        self._longest_save_step = OBSERVED_MAX.save_ddr_step if cautious else MAX_DDR_STEP

    def add(self, instruction: Instruction) -> None:
        """Append an instruction as it is."""
        self.instructions.append(instruction)

    def init(self, init: Init) -> None:
        """Append an INIT, unless its engine's last one was the same. An ELEW always gets its own, as dnnc's do."""
        if isinstance(init, Operand) or self._inits.get(init.engine) != init:
            self._inits[init.engine] = init
            self.add(init)

    def load_constant(
        self, constant: Constant, first: range, bank: int, addr: int, bursts: int = 1, step: int = 0
    ) -> None:
        """Load the bytes `first` of a constant. Any further `bursts` are as long, and lie `step` bytes apart."""
        ddr = self._memory.constants[constant] + first.start
        self._load(PARAMETERS, ddr, bursts, len(first), step, bank, addr)

    def load_row(self, view: View, columns: range, channels: range, row: int, bank: int, addr: int) -> None:
        """Load those columns and channels of one row of a tensor."""
        ddr = self._memory.address(view, row, columns.start, channels.start)
        register = PARAMETERS if view.constant else IO
        self._load(register, ddr, len(columns), len(channels), view.stride, bank, addr)

    def load_padded_row(self, job: PoolJob, columns: range, channels: range, row: int, bank: int, addr: int) -> None:
        """Load part of one row of a pool's padded input: runs of the source's pixels, and runs of zeros."""
        source_row = job.source_rows[row]
        sources = [None if source_row is None else job.source_columns[column] for column in columns]
        for first_column, length in _runs(sources):
            if first_column is None or source_row is None:
                assert job.zeros
                self.load_constant(job.zeros, range(len(channels)), bank, addr, bursts=length, step=len(channels))
            else:
                self.load_row(job.source, range(first_column, first_column + length), channels, source_row, bank, addr)
            addr += length * self._dpu.words(len(channels))

    def load_augmented_row(self, view: View, columns: Axis, tile: range, row: int, bank: int, addr: int) -> None:
        """Load one row of a picture with channel augmentation: one burst holds all the columns of one window.

        The windows at the ends overhang the picture, and the LOAD replaces those bytes with zeros.
        """
        channels = view.shape.channels
        words = self._dpu.words(columns.size * channels)
        starts = [output * columns.stride - columns.before for output in tile]
        overhanging = [start for start in starts if start + columns.size > columns.length]
        tail_zeros = 0
        if overhanging:  # the field counts from the end of the last word, in the first such burst
            real_bytes = (columns.length - overhanging[0]) * channels
            tail_zeros = words * self._dpu.input_parallel - real_bytes
        self.add(
            Load(
                bank=bank,
                addr=addr,
                length=len(tile),
                channels=columns.size * channels,
                bank_step=words,
                register=IO,
                ddr=self._memory.address(view, row, starts[0]),
                ddr_step=columns.stride * channels,
                head_zeros=max(0, -starts[0]) * channels,
                tail_zeros=tail_zeros,
                tail_count=max(len(overhanging), 1),
            )
        )

    def _load(self, register: int, ddr: int, bursts: int, channels: int, step: int, bank: int, addr: int) -> None:
        """Load bursts of `channels` bytes that lie `step` apart in memory, in as few LOADs as the envelope allows."""
        words = self._dpu.words(channels)
        longest = min(OBSERVED_MAX.load_length, OBSERVED_MAX.load_bytes // channels, OBSERVED_MAX.load_words // words)
        if step > self._longest_load_step:
            longest = 1
        for part in split_range(bursts, longest):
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

    def save_rows(self, targets: Iterable[View], rows: Iterable[Row], columns: range, channels: range) -> None:
        """Save rows that hold those columns and channels to each of the targets, two SAVEs at a time where it can."""
        by_bank: dict[int, list[Save]] = {}
        for row, view in product(rows, targets):
            by_bank.setdefault(row.bank, []).extend(self._saves(view, row, columns, channels))
        # Two SAVEs run at once if they read different banks. Taking the longest queues first leaves the fewest alone.
        queues = [queue for queue in by_bank.values() if queue]
        while queues:
            for port, queue in enumerate(sorted(queues, key=len, reverse=True)[:SAVE_PORTS]):
                save = queue.pop(0)
                save.port = port
                self.add(save)
            queues = [queue for queue in queues if queue]

    def _saves(self, view: View, row: Row, columns: range, channels: range) -> Iterator[Save]:
        """Yield the SAVEs that write one row to one view: a SAVE for each copy, if the view is an upsampling."""
        words = self._dpu.words(len(channels))
        tall, wide = view.factor
        step = wide * view.stride
        repeated = max(0, view.repeated_columns(row.y) - columns.start)  # two SAVEs to one place would be a hazard
        row = row.shifted(repeated * words)
        columns = columns[repeated:]
        longest = OBSERVED_MAX.save_length if step <= self._longest_save_step else 1
        for down, across, part in product(range(tall), range(wide), split_range(len(columns), longest)):
            yield Save(
                bank=row.bank,
                addr=row.addr + part.start * words,
                length=len(part),
                channels=len(channels),
                bank_step=words,
                register=IO,
                ddr=self._memory.address(
                    view, row.y * tall + down, columns[part.start] * wide + across, channels.start
                ),
                ddr_step=step if len(part) > 1 else len(channels),
            )


def _runs(columns: Sequence[int | None]) -> Iterator[tuple[int | None, int]]:
    """Cut a list into runs of consecutive numbers and runs of None, and yield each run's first value and length."""
    first = columns[0]
    length = 0
    for column in columns:
        expected = None if first is None else first + length
        if column != expected:
            yield first, length
            first = column
            length = 0
        length += 1
    yield first, length
