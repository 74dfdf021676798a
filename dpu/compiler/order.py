"""Pass: move loads ahead of the work that needs them, and set the waits and posts that keep the result the same.

Batches of jobs never overlap, as layers never do in real code, so each is ordered alone and only its banks matter.
dpu/ordering.py explains tokens and clocks.
"""

from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise

from yolo2dpu.dpu.addresses import bank_accesses, with_inits
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import End, Engine, Init, Instruction, Load, Save
from yolo2dpu.dpu.ordering import NEVER, NOTHING, Clock, History, including, later

# Tokens that one engine may have posted to another and not had taken. Real code has 18, and what a counter
# holds is not known. It can be passed by one.
_BACKLOG = 12
_OTHER_ENGINES = {engine: [other for other in Engine if other != engine] for engine in Engine}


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
    _TokenPlacer(program, moved_conflicts).place_all()
    return program


def chain(programs: list[list[Instruction]]) -> None:
    """Make each batch's first LOAD wait for the last SAVE of the batch before it, and give the last one an END."""
    for before, after in pairwise(programs):
        assert isinstance(before[-1], Save)
        assert isinstance(after[0], Load)
        before[-1].post |= Engine.LOAD.bit
        after[0].wait |= Engine.SAVE.bit
    programs[-1].append(End(wait=Engine.SAVE.bit, post=Engine.SAVE.bit))


def _is_second_of_pair(program: list[Instruction], index: int) -> bool:
    """Whether the instruction at an index is a SAVE that runs on the second port, beside the one before it."""
    if index >= len(program):
        return False
    instruction = program[index]
    return isinstance(instruction, Save) and instruction.port == 1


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
        blocker = max(conflicts[index][other] for other in _OTHER_ENGINES[Engine.LOAD])
        if _is_second_of_pair(program, blocker + 1):  # nothing may come between the two
            blocker += 1
        earliest = max(earliest, previous_run_end, blocker)
        follows[index] = earliest
    return sorted(range(len(program)), key=lambda index: (follows[index], index))


class _TokenPlacer:
    """Sets a program's waits and posts, adding a token wherever an engine's clock does not yet cover a conflict.

    `conflicts` has, for each instruction, the latest of each engine that must have finished before it starts.
    """

    def __init__(self, program: list[Instruction], conflicts: list[Clock]) -> None:
        self._program = program
        self._conflicts = conflicts
        self._clocks = [NEVER] * len(Engine)  # of each engine, so far
        self._clocks_at_start: list[Clock] = []  # of each instruction so far
        self._posters: dict[Engine, list[int]] = defaultdict(list)  # the instructions that may post to other engines
        self._waits: dict[tuple[Engine, Engine], list[int]] = defaultdict(list)  # by posting and waiting engine

    def place_all(self) -> None:
        """Set the flags of every instruction, in dnnc's patterns. A pair of SAVEs waits and posts as one."""
        for index, instruction in enumerate(self._program):
            engine = instruction.engine
            opens_pair = _is_second_of_pair(self._program, index + 1)
            closes_pair = _is_second_of_pair(self._program, index)
            # Every engine but LOAD hands a token from each of its instructions to the next.
            if engine != Engine.LOAD and not closes_pair:
                instruction.wait |= engine.bit
            if engine != Engine.LOAD and not opens_pair:
                instruction.post |= engine.bit
            needed = self._conflicts[index]
            if opens_pair:
                needed = later(needed, self._conflicts[index + 1])
            # The latest conflict first, since what its engine knows often covers the others.
            for other in sorted(_OTHER_ENGINES[engine], key=needed.__getitem__, reverse=True):
                if needed[other] > self._clocks[engine][other]:
                    self._add_token(other, needed[other], index)
            self._clocks_at_start.append(self._clocks[engine])
            if not isinstance(instruction, Init) and not opens_pair:
                self._posters[engine].append(index)

    def _add_token(self, posting_engine: Engine, conflict: int, waiter: int) -> None:
        """Make the instruction at index `waiter` wait until the one at `conflict`, of another engine, has finished.

        Any later instruction of that engine can post as well. One is chosen that keeps the backlog of tokens short.
        """
        engine = self._program[waiter].engine
        waits = self._waits[posting_engine, engine]
        post_after = conflict - 1
        if len(waits) >= _BACKLOG:
            post_after = max(post_after, waits[-_BACKLOG])
        posters = self._posters[posting_engine]
        poster = posters[min(bisect_right(posters, post_after), len(posters) - 1)]
        self._program[poster].post |= engine.bit
        self._program[waiter].wait |= posting_engine.bit
        waits.append(waiter)
        handed_on = including(self._clocks_at_start[poster], posting_engine, poster)
        self._clocks[engine] = later(self._clocks[engine], handed_on)
