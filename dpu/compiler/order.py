"""Pass: move loads ahead of the work that needs them, and set the waits and posts that keep the result the same.

Batches of jobs never overlap, as layers never do in real code, so each is ordered alone and only its banks matter.
"""

from itertools import pairwise

from yolo2dpu.dpu.addresses import bank_accesses, with_inits
from yolo2dpu.dpu.compiler.tokens import OTHER_ENGINES, TokenPlacer, is_second_of_pair
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import End, Engine, Instruction, Load, Save
from yolo2dpu.dpu.ordering import NOTHING, Clock, History


def order(instructions: list[Instruction], dpu: Dpu) -> list[Instruction]:
    """Return one batch's instructions with the LOADs moved ahead. Their waits and posts are set in place."""
    history = History(dpu.cells)
    conflicts = [
        history.touch(index, instruction.engine, *bank_accesses(instruction, inits, dpu))
        for index, (instruction, inits) in enumerate(with_inits(instructions))
    ]
    old_indices = _with_loads_ahead(instructions, conflicts)
    new_index = {old: new for new, old in enumerate(old_indices)} | {NOTHING: NOTHING}
    program = [instructions[old] for old in old_indices]
    moved_conflicts = [tuple(new_index[other] for other in conflicts[old]) for old in old_indices]
    TokenPlacer(program, moved_conflicts).place_all()
    return program


def chain(programs: list[list[Instruction]]) -> None:
    """Make each batch's first LOAD wait for the last SAVE of the batch before it, and give the last one an END."""
    for before, after in pairwise(programs):
        assert isinstance(before[-1], Save)
        assert isinstance(after[0], Load)
        before[-1].post |= Engine.LOAD.bit
        after[0].wait |= Engine.SAVE.bit
    programs[-1].append(End(wait=Engine.SAVE.bit, post=Engine.SAVE.bit))


def _with_loads_ahead(program: list[Instruction], conflicts: list[Clock]) -> list[int]:
    """Return the program's indices in a new order: each run of LOADs moves up to where the run before it was.

    The DPU fetches in order into short queues, so a LOAD can overlap only with work that it is not far behind.
    A LOAD passes no other LOAD, and no instruction that still uses its space.
    """
    follows = list(range(len(program)))  # for each instruction, the old index after which it goes
    last_load = NOTHING
    previous_run_end = NOTHING
    earliest = NOTHING
    for index, instruction in enumerate(program):
        if not isinstance(instruction, Load):
            continue
        if last_load != index - 1:
            previous_run_end = last_load
        last_load = index
        blocker = max(conflicts[index][other] for other in OTHER_ENGINES[Engine.LOAD])
        if is_second_of_pair(program, blocker + 1):  # nothing may come between the two
            blocker += 1
        earliest = max(earliest, previous_run_end, blocker)
        follows[index] = earliest
    return sorted(range(len(program)), key=lambda index: (follows[index], index))
