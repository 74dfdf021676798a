"""Pass: move loads ahead of the work that needs them, and set the waits and posts that keep the result the same.

Jobs never overlap, as layers never do in real code, so each is ordered alone and only its banks matter.
"""

from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise

from yolo2dpu.dpu.addresses import bank_accesses, with_inits
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.isa import End, Engine, Init, Instruction, Load, Save
from yolo2dpu.dpu.ordering import NEVER, Clock, History, including, later

# Tokens that one engine may have posted to another and not had taken. Real code has 18, and what a counter
# holds is not known. It can be passed by one.
_BACKLOG = 12


def order(instructions: list[Instruction], dpu: Dpu) -> list[Instruction]:
    history = History((dpu.bias_bank + 1) * BANK_WORDS)
    conflicts = [
        history.touch(index, instruction.engine, *bank_accesses(instruction, inits, dpu))
        for index, (instruction, inits) in enumerate(with_inits(instructions))
    ]
    moved = _with_loads_ahead(instructions, conflicts)
    place = {old: new for new, old in enumerate(moved)} | {-1: -1}
    program = [replace(instructions[old]) for old in moved]
    _set_flags(program, [tuple(place[other] for other in conflicts[old]) for old in moved])
    return program


def chain(programs: list[list[Instruction]]) -> None:
    """Make each job wait for the one before it, and end the last."""
    for before, after in pairwise(programs):
        assert isinstance(before[-1], Save) and isinstance(after[0], Load)
        before[-1].post |= 1 << Engine.LOAD
        after[0].wait |= 1 << Engine.SAVE
    programs[-1].append(End(wait=1 << Engine.SAVE, post=1 << Engine.SAVE))


def _is_second_of_pair(program: list[Instruction], index: int) -> bool:
    return index < len(program) and isinstance(save := program[index], Save) and save.port == 1


def _with_loads_ahead(program: list[Instruction], conflicts: list[Clock]) -> list[int]:
    """Each run of LOADs moves to where the run before it was, as far as its space is free by then.

    The DPU fetches in order into short queues, so a LOAD can overlap only with work that it is not far behind.
    """
    after, previous_run, this_run, earliest = list(range(len(program))), -1, -1, -1
    for index, instruction in enumerate(program):
        if isinstance(instruction, Load):
            previous_run, this_run = this_run if this_run != index - 1 else previous_run, index
            blocker = max(conflicts[index][Engine.SAVE :])
            earliest = max(earliest, previous_run, blocker + _is_second_of_pair(program, blocker + 1))
            after[index] = earliest
    return sorted(range(len(program)), key=lambda index: (after[index], index))


def _set_flags(program: list[Instruction], conflicts: list[Clock]) -> None:
    clocks, at_start = [NEVER] * len(Engine), [NEVER] * len(program)
    posters: dict[Engine, list[int]] = {engine: [] for engine in Engine}  # instructions that may post to others
    waiters: dict[tuple[Engine, Engine], list[int]] = {(poster, waiter): [] for poster in Engine for waiter in Engine}
    for index, instruction in enumerate(program):
        engine, needed = instruction.engine, conflicts[index]
        opens_pair, closes_pair = _is_second_of_pair(program, index + 1), _is_second_of_pair(program, index)
        if engine != Engine.LOAD:
            instruction.wait |= 0 if closes_pair else 1 << engine
            instruction.post |= 0 if opens_pair else 1 << engine
        if opens_pair:  # it does all of the pair's waiting
            needed = later(needed, conflicts[index + 1])
        # The latest conflict first, since what its engine knows often covers the others.
        for other in sorted(set(Engine) - {engine}, key=lambda other: -needed[other]):
            if needed[other] > clocks[engine][other]:
                # A later poster does as well, and keeps its token waiting for less long.
                earlier_waits, able = waiters[other, engine], posters[other]
                since = max(needed[other] - 1, earlier_waits[-_BACKLOG] if len(earlier_waits) >= _BACKLOG else -1)
                poster = able[min(bisect_right(able, since), len(able) - 1)]
                program[poster].post |= 1 << engine
                instruction.wait |= 1 << other
                earlier_waits.append(index)
                clocks[engine] = later(clocks[engine], including(at_start[poster], other, poster))
        at_start[index] = clocks[engine]
        if not isinstance(instruction, Init) and not opens_pair:
            posters[engine].append(index)
