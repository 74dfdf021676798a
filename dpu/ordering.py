"""Whether a program's tokens order everything that must be ordered.

Each pair of engines has a counter of tokens, and nothing else orders anything. The check is a race detector with
vector clocks (Fidge, 1988; Mattern, 1989). An engine's clock has, for every engine, the latest instruction that it
knows to have finished, and a token hands on its poster's clock.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from yolo2dpu.dpu.addresses import Inits, bank_accesses, transfer_bytes, with_inits
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import IO, End, Engine, Fault, Instruction, Load, Save, describe, engines
from yolo2dpu.dpu.kernel import Kernel
from yolo2dpu.network.loops import compiled

Clock = tuple[int, ...]  # an instruction's index for each engine
NOTHING = -1  # the index of no instruction, which is before all others
NEVER: Clock = (NOTHING,) * len(Engine)
# The kinds of access.
_READ = 0
_WRITE = 1


def later(first: Clock, second: Clock) -> Clock:
    """Merge two clocks: for each engine, the later of their two instructions."""
    return tuple(map(max, first, second))


def including(clock: Clock, engine: Engine, index: int) -> Clock:
    """A copy of a clock in which one engine has finished the instruction at `index`."""
    return (*clock[:engine], index, *clock[engine + 1 :])


class History:
    """Each engine's latest reader and writer of every place in one memory: a bank's word, or a byte of IO."""

    def __init__(self, size: int) -> None:
        # By kind of access, engine and place. It holds an instruction's index less NOTHING, since zeros take no memory
        # until they are written.
        self._latest = np.zeros((2, len(Engine), size), np.int32)
        self._is_in_use = np.zeros((2, len(Engine)), bool)  # the rows of that which are not all zeros
        self._conflicts = np.empty(len(Engine), np.int32)

    def touch(self, index: int, engine: Engine, reads: list[np.ndarray], writes: list[np.ndarray]) -> Clock:
        """Record the places that an instruction reads and writes, and return what must have finished before it starts.

        That is each engine's latest instruction that wrote any of those places, or read one that is now written.
        """
        if not reads and not writes:
            return NEVER
        self._conflicts.fill(NOTHING)
        # The writes come first, or the instruction's own reads would hide its engine's earlier ones from them.
        for places in writes:
            _access(self._latest, self._is_in_use, places.ravel(), _WRITE, index, int(engine), self._conflicts)
        for places in reads:
            _access(self._latest, self._is_in_use, places.ravel(), _READ, index, int(engine), self._conflicts)
        return tuple(self._conflicts.tolist())

    def last_uses(self) -> np.ndarray:
        """For each place, the latest instruction of any engine that has read or written it, or NOTHING."""
        return np.asarray(self._latest.max(axis=(0, 1)) + NOTHING)


def memory_accesses(instruction: Instruction, dpu: Dpu) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The arrays of the IO region's bytes that any instruction reads, and those that it writes."""
    if not isinstance(instruction, Load | Save) or instruction.register != IO:
        return [], []
    offsets, real = transfer_bytes(instruction, dpu)
    places = [offsets if real is None else offsets[real]]
    return (places, []) if isinstance(instruction, Load) else ([], places)


@compiled()
def _access(
    latest: np.ndarray,
    is_in_use: np.ndarray,
    places: np.ndarray,
    kind: int,
    index: int,
    engine: int,
    conflicts: np.ndarray,
) -> None:
    """Raise `conflicts` to each engine's latest earlier instruction that a read or a write of `places` conflicts with.

    Then note instruction `index` as its engine's latest there. A place outside the tables is an IndexError.
    """
    for place in places:
        if not 0 <= place < latest.shape[2]:
            raise IndexError
    stored_index = index - NOTHING
    for other in range(len(conflicts)):
        for other_kind in (_READ, _WRITE):
            if not is_in_use[other_kind, other] or kind == other_kind == _READ:
                continue
            row = latest[other_kind, other]
            found = 0
            for place in places:
                if row[place] != stored_index:
                    found = max(found, row[place])
            conflicts[other] = max(conflicts[other], found + NOTHING)
    is_in_use[kind, engine] = True
    row = latest[kind, engine]
    for place in places:
        row[place] = stored_index


class Hazard(NamedTuple):
    """An instruction that the tokens do not order safely: its node's name, and what is wrong."""

    node: str
    text: str


def first_hazard(kernel: Kernel) -> Hazard | None:
    """Find the first instruction that may run too early, waits in vain or leaves the tokens unbalanced, if any does."""
    program = [instruction for node in kernel.nodes for instruction in node.instructions]
    node_names = [node.name for node in kernel.nodes for _ in node.instructions]
    checker = _Checker(kernel, program)
    for index, (instruction, inits) in enumerate(with_inits(program)):
        if fault := checker.step(index, inits):
            return Hazard(node_names[index], f"instruction {index} ({instruction.mnemonic}) {fault}")
    return None


class _Checker:
    """Follows a program in the order of the file, with each engine's clock and each counter's tokens."""

    def __init__(self, kernel: Kernel, program: list[Instruction]) -> None:
        self._dpu = kernel.dpu
        self._program = program
        self._banks = History(kernel.dpu.cells)
        self._memory = History(kernel.io_bytes)
        self._issued = NEVER  # each engine's latest instruction so far
        self._clocks = [NEVER] * len(Engine)
        self._counters = {(poster, waiter): deque[Clock]() for poster in Engine for waiter in Engine}
        for engine in Engine.SAVE, Engine.CONV, Engine.MISC:  # each starts with a token to itself
            self._counters[engine, engine].append(NEVER)
        self._starting_counts = self._counts()

    def step(self, index: int, inits: Inits) -> str | None:
        """Follow the next instruction's waits, accesses and posts. Return what is wrong, as the rest of a sentence."""
        instruction = self._program[index]
        engine = instruction.engine
        for poster in engines(instruction.wait):
            if not self._counters[poster, engine]:
                return f"waits for a token from {poster.name} that has not been posted"
            self._clocks[engine] = later(self._clocks[engine], self._counters[poster, engine].popleft())
        try:
            needed = self._conflicts(index, inits)
        except (Fault, IndexError):
            return f"cannot be carried out: {describe(instruction)}"
        for other, known in zip(needed, self._clocks[engine], strict=True):
            if other > known:
                return f"may start before instruction {other} ({self._program[other].mnemonic}) has finished"
        self._issued = including(self._issued, engine, index)
        for waiter in engines(instruction.post):
            self._counters[engine, waiter].append(including(self._clocks[engine], engine, index))
        if isinstance(instruction, End):
            if self._counts() != self._starting_counts:
                return "leaves tokens over or missing, which would upset the next run"
            self._clocks = [self._issued] * len(Engine)  # a debug kernel's next node starts only after this END
        return None

    def _conflicts(self, index: int, inits: Inits) -> Clock:
        """Record an instruction's accesses, and return what must have finished before it. For an END that is all."""
        instruction = self._program[index]
        if isinstance(instruction, End):
            return self._issued
        engine = instruction.engine
        needed = self._banks.touch(index, engine, *bank_accesses(instruction, inits, self._dpu))
        reads, writes = memory_accesses(instruction, self._dpu)
        if not reads and not writes:
            return needed
        return later(needed, self._memory.touch(index, engine, reads, writes))

    def _counts(self) -> list[int]:
        """How many tokens each counter holds."""
        return [len(tokens) for tokens in self._counters.values()]
