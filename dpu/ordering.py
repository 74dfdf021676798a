"""Whether a program's tokens order everything that must be ordered.

Each pair of engines has a counter of tokens, and nothing else orders anything. So each engine carries a clock:
for every engine, the latest instruction that it knows to have finished. A token hands on its poster's clock.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from yolo2dpu.dpu.addresses import bank_accesses, transfer_bytes, with_inits
from yolo2dpu.dpu.description import BANK_WORDS
from yolo2dpu.dpu.isa import IO, End, Engine, Fault, Load, Save, describe, engines
from yolo2dpu.dpu.kernel import Kernel

Clock = tuple[int, ...]  # an instruction's index for each engine
NEVER: Clock = (-1,) * len(Engine)


def later(first: Clock, second: Clock) -> Clock:
    return tuple(map(max, first, second))


def including(clock: Clock, engine: Engine, index: int) -> Clock:
    return (*clock[:engine], index, *clock[engine + 1 :])


class History:
    """Each engine's latest reader and writer of every place in one memory."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._latest: dict[tuple[Engine, bool], np.ndarray] = {}

    def touch(self, index: int, engine: Engine, reads: Iterable[np.ndarray], writes: Iterable[np.ndarray]) -> Clock:
        """Record an instruction, and give the latest ones that must have finished before it starts."""
        conflicts = list(NEVER)
        accesses = [(places, False) for places in reads] + [(places, True) for places in writes]
        for places, writing in accesses:
            for (other, wrote), latest in self._latest.items():
                if writing or wrote:
                    conflicts[other] = max(conflicts[other], int(latest.take(places).max(initial=-1)))
        for places, writing in accesses:
            if (engine, writing) not in self._latest:
                self._latest[engine, writing] = np.full(self._size, -1, np.int32)
            self._latest[engine, writing][places] = index
        return tuple(conflicts)


class Hazard(NamedTuple):
    node: str
    text: str


class _Tokens:
    def __init__(self) -> None:
        self.clocks = [NEVER] * len(Engine)
        self.counters = {(poster, waiter): deque[Clock]() for poster in Engine for waiter in Engine}
        for engine in Engine.SAVE, Engine.CONV, Engine.MISC:
            self.counters[engine, engine].append(NEVER)
        self._start = self._counts()

    def _counts(self) -> list[int]:
        return list(map(len, self.counters.values()))

    @property
    def balanced(self) -> bool:
        return self._counts() == self._start


def first_hazard(kernel: Kernel) -> Hazard | None:
    program = [(node, instruction) for node in kernel.nodes for instruction in node.instructions]
    banks, memory = History((kernel.dpu.bias_bank + 1) * BANK_WORDS), History(kernel.io_bytes)
    tokens, issued = _Tokens(), NEVER

    def hazard(index: int, text: str) -> Hazard:
        node, instruction = program[index]
        return Hazard(node.name, f"instruction {index} ({instruction.mnemonic}) {text}")

    for index, (instruction, inits) in enumerate(with_inits(instruction for _, instruction in program)):
        engine = instruction.engine
        for poster in engines(instruction.wait):
            if not tokens.counters[poster, engine]:
                return hazard(index, f"waits for a token from {poster.name} that has not been posted")
            tokens.clocks[engine] = later(tokens.clocks[engine], tokens.counters[poster, engine].popleft())
        try:
            needed = issued if isinstance(instruction, End) else NEVER
            needed = later(needed, banks.touch(index, engine, *bank_accesses(instruction, inits, kernel.dpu)))
            if isinstance(instruction, Load | Save) and instruction.register == IO:
                offsets, real = transfer_bytes(instruction, kernel.dpu)
                places = [offsets if real is None else offsets[real]]
                reads, writes = (places, []) if isinstance(instruction, Load) else ([], places)
                needed = later(needed, memory.touch(index, engine, reads, writes))
        except (Fault, IndexError):
            return hazard(index, f"cannot be carried out: {describe(instruction)}")
        for other, known in zip(needed, tokens.clocks[engine], strict=True):
            if other > known:
                return hazard(
                    index, f"may start before instruction {other} ({program[other][1].mnemonic}) has finished"
                )
        issued = including(issued, engine, index)
        for waiter in engines(instruction.post):
            tokens.counters[engine, waiter].append(including(tokens.clocks[engine], engine, index))
        if isinstance(instruction, End):
            if not tokens.balanced:
                return hazard(index, "leaves tokens over or missing, which would upset the next run")
            tokens.clocks = [issued] * len(Engine)
    return None
