"""A model of a compiled program's time: each instruction starts when its engine is free and its tokens are there.

Its constants fit the few timings known from boards (docs/compiler.md). What it gives is an estimate.
"""

from collections import deque
from typing import NamedTuple

from yolo2dpu.dpu.addresses import Inits, with_inits
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import Convolve, Depthwise, Elementwise, End, Engine, Instruction, Load, Pooling, Save, engines
from yolo2dpu.dpu.kernel import Kernel

OVERHEAD = 10  # cycles, of every instruction


class Timing(NamedTuple):
    nodes: list[float]  # cycles from the end of the node before
    busy: dict[Engine, float]

    @property
    def cycles(self) -> float:
        return sum(self.nodes)


def transfer_cycles(length: int, channels: int, step: int, dpu: Dpu) -> float:
    """A word a cycle on the bank's side, and a port's width on the other. Overlapping pieces are fetched once."""
    fetched = min(channels, step) if length > 1 else channels
    return OVERHEAD + length * max(dpu.words(channels), fetched * 8 / dpu.port_bits)


def _cycles(instruction: Instruction, inits: Inits, dpu: Dpu) -> float:
    match instruction:
        case Load() | Save():
            return transfer_cycles(instruction.length, instruction.channels, instruction.ddr_step, dpu)
        case Convolve() | Depthwise() | Pooling():
            init = inits.window(instruction)
            return OVERHEAD + instruction.length * init.kh * init.kw * instruction.groups
        case Elementwise():
            return OVERHEAD + instruction.length * instruction.groups * instruction.operands
    return OVERHEAD


def time_kernel(kernel: Kernel) -> Timing:
    free, busy = dict.fromkeys(Engine, 0.0), dict.fromkeys(Engine, 0.0)
    tokens = {(poster, waiter): deque[float]() for poster in Engine for waiter in Engine}
    program = with_inits(instruction for node in kernel.nodes for instruction in node.instructions)
    nodes, elapsed, save_started = [], 0.0, 0.0
    for node in kernel.nodes:
        for _, (instruction, inits) in zip(node.instructions, program, strict=False):
            engine = instruction.engine
            # An engine's tokens to itself say no more than that it works in order.
            arrivals = [tokens[poster, engine] for poster in engines(instruction.wait & ~(1 << engine))]
            beside = isinstance(instruction, Save) and instruction.port  # the second of a pair, on the other port
            start = max([save_started if beside else free[engine], *(queue.popleft() for queue in arrivals if queue)])
            end = max(start + _cycles(instruction, inits, kernel.dpu), free[engine])
            busy[engine] += end - max(start, free[engine])
            free[engine], save_started = end, start if isinstance(instruction, Save) else save_started
            for waiter in engines(instruction.post & ~(1 << engine)):
                tokens[engine, waiter].append(end)
            if isinstance(instruction, End):
                free = dict.fromkeys(Engine, max(free.values()))
        nodes.append(free[Engine.SAVE] - elapsed)
        elapsed = free[Engine.SAVE]
    return Timing(nodes, busy)
