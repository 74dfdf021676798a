"""A model of a compiled program's time: each instruction starts when its engine is free and its tokens are there.

Its constants fit the few timings known from boards (docs/compiler.md). What it gives is an estimate.
"""

from collections import deque
from typing import NamedTuple

from yolo2dpu.dpu.addresses import Inits
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import (
    Convolve,
    Depthwise,
    Elementwise,
    End,
    Engine,
    Init,
    Instruction,
    Load,
    Pooling,
    Save,
    engines,
)
from yolo2dpu.dpu.kernel import Kernel

OVERHEAD = 10  # cycles, of every instruction


class Timing(NamedTuple):
    """The modelled time of one run of a kernel, in cycles."""

    nodes: list[float]  # for each node, from the end of the node before to its own last SAVE
    busy: dict[Engine, float]  # how long each engine works

    @property
    def cycles(self) -> float:
        """The time of the whole run."""
        return sum(self.nodes)


def transfer_cycles(length: int, channels: int, step: int, dpu: Dpu) -> float:
    """The cycles of a LOAD or a SAVE of `length` bursts of `channels` bytes, which lie `step` apart in memory.

    The bank takes a word a cycle, and memory a port's width. Bytes in which bursts overlap are fetched once.
    """
    fetched = min(channels, step) if length > 1 else channels
    return OVERHEAD + length * max(dpu.words(channels), fetched * 8 / dpu.port_bits)


def time_kernel(kernel: Kernel) -> Timing:
    """Estimate how long each node of a kernel takes, and how long each engine works."""
    schedule = _Schedule(kernel.dpu)
    nodes = []
    for node in kernel.nodes:
        started = schedule.free_at[Engine.SAVE]
        for instruction in node.instructions:
            schedule.run(instruction)
        nodes.append(schedule.free_at[Engine.SAVE] - started)
    return Timing(nodes, schedule.busy)


class _Schedule:
    """The times at which the engines become free and the tokens arrive, as a program's instructions are issued."""

    def __init__(self, dpu: Dpu) -> None:
        self._dpu = dpu
        self._inits = Inits()
        self.free_at = dict.fromkeys(Engine, 0.0)
        self.busy = dict.fromkeys(Engine, 0.0)
        self._tokens = {(poster, waiter): deque[float]() for poster in Engine for waiter in Engine}
        self._last_save_start = 0.0

    def run(self, instruction: Instruction) -> None:
        """Schedule the next instruction of the file, as early as its engine and its tokens allow."""
        if isinstance(instruction, Init):
            self._inits.set(instruction)
        engine = instruction.engine
        others = ~engine.bit  # an engine's tokens to itself say no more than that it works in order
        is_second_of_pair = isinstance(instruction, Save) and instruction.port != 0
        start = self._last_save_start if is_second_of_pair else self.free_at[engine]
        for poster in engines(instruction.wait & others):
            if arrivals := self._tokens[poster, engine]:  # only a faulty program waits for a token that never comes
                start = max(start, arrivals.popleft())
        end = max(start + _cycles(instruction, self._inits, self._dpu), self.free_at[engine])
        self.busy[engine] += end - max(start, self.free_at[engine])
        self.free_at[engine] = end
        for waiter in engines(instruction.post & others):
            self._tokens[engine, waiter].append(end)
        if isinstance(instruction, Save):
            self._last_save_start = start
        elif isinstance(instruction, End):
            self.free_at = dict.fromkeys(Engine, max(self.free_at.values()))


def _cycles(instruction: Instruction, inits: Inits, dpu: Dpu) -> float:
    """How long one instruction takes once it has started. Its rows run side by side, so their number does not count."""
    match instruction:
        case Load() | Save():
            return transfer_cycles(instruction.length, instruction.channels, instruction.ddr_step, dpu)
        case Convolve() | Depthwise() | Pooling():
            init = inits.window(instruction)
            return OVERHEAD + instruction.length * init.kh * init.kw * instruction.groups
        case Elementwise():
            return OVERHEAD + instruction.length * instruction.groups * instruction.operands
    return OVERHEAD
