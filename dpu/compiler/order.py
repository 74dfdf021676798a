"""Pass: move loads ahead of the work that needs them, and set the waits and posts that keep the result the same.

In a `Program` each batch starts when the one before has ended, as layers do in real code. In an `OverlappingProgram`
each instruction waits only for those that it conflicts with. In both, a batch's instructions stay together in the file.
"""

from yolo2dpu.dpu.addresses import bank_accesses, with_inits
from yolo2dpu.dpu.compiler.rotate import rotate
from yolo2dpu.dpu.compiler.tokens import OTHER_ENGINES, TokenPlacer, is_second_of_pair
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import End, Engine, Instruction, Load, Save
from yolo2dpu.dpu.ordering import NOTHING, Clock, History, including, later, memory_accesses


class Program:
    """A program that grows batch by batch. Each batch's first LOAD waits for the last SAVE before it."""

    def __init__(self, dpu: Dpu) -> None:
        self._dpu = dpu
        self._banks = History(dpu.cells)
        self._tokens = TokenPlacer()
        self._batches: list[list[Instruction]] = []
        self._length = 0
        self._new_indices = {NOTHING: NOTHING}  # of each instruction, by its index before any LOAD was moved

    def append(self, instructions: list[Instruction]) -> None:
        """Add the next batch's instructions, with the LOADs moved ahead. Their waits and posts are set in place."""
        start = self._length
        conflicts = self._conflicts(instructions)
        old_indices = _with_loads_ahead(instructions, conflicts, start)
        self._new_indices.update((start + old, new) for new, old in enumerate(old_indices, start))
        batch = [instructions[old] for old in old_indices]
        moved_conflicts = [tuple(map(self._new_indices.__getitem__, conflicts[old])) for old in old_indices]
        self._tokens.place(batch, moved_conflicts)
        self._batches.append(batch)
        self._length += len(batch)

    def finish(self) -> list[list[Instruction]]:
        """Give the last batch an END, and return the instructions of each batch."""
        self._batches[-1].append(End(wait=Engine.SAVE.bit, post=Engine.SAVE.bit))
        return self._batches

    def _conflicts(self, instructions: list[Instruction]) -> list[Clock]:
        """For each instruction of the next batch, the latest of each engine that must have finished before it."""
        conflicts = self._bank_conflicts(instructions)
        if self._batches:
            assert isinstance(self._batches[-1][-1], Save)
            assert isinstance(instructions[0], Load)
            conflicts[0] = including(conflicts[0], Engine.SAVE, self._length - 1)
        return conflicts

    def _bank_conflicts(self, instructions: list[Instruction]) -> list[Clock]:
        """Record what the next batch reads and writes in the banks, and return each instruction's conflicts there."""
        return [
            self._banks.touch(index, instruction.engine, *bank_accesses(instruction, inits, self._dpu))
            for index, (instruction, inits) in enumerate(with_inits(instructions), self._length)
        ]


class OverlappingProgram(Program):
    """A program whose batches start while the one before is still at work. Its IO region has `io_bytes`."""

    def __init__(self, dpu: Dpu, io_bytes: int) -> None:
        super().__init__(dpu)
        self._memory = History(io_bytes)

    def append(self, instructions: list[Instruction]) -> None:
        """Add the next batch's instructions, with their data moved to the words of the banks that are free first."""
        rotate(instructions, self._banks.last_uses(), self._dpu)
        super().append(instructions)

    def _conflicts(self, instructions: list[Instruction]) -> list[Clock]:
        """For each instruction of the next batch, its conflicts in the banks and in the IO region."""
        conflicts = self._bank_conflicts(instructions)
        for index, instruction in enumerate(instructions):
            reads, writes = memory_accesses(instruction, self._dpu)
            if reads or writes:
                in_memory = self._memory.touch(self._length + index, instruction.engine, reads, writes)
                conflicts[index] = later(conflicts[index], in_memory)
        return conflicts


def _with_loads_ahead(program: list[Instruction], conflicts: list[Clock], start: int) -> list[int]:
    """Return a batch's indices in a new order: each run of LOADs moves up to where the run before it was.

    The DPU fetches in order into short queues, so a LOAD can overlap only with work that it is not far behind.
    A LOAD passes no other LOAD, and no instruction that still uses its space. `conflicts` count from the first batch's
    start, and this one begins at `start`.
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
        blocker = max(NOTHING, *(conflicts[index][other] - start for other in OTHER_ENGINES[Engine.LOAD]))
        if is_second_of_pair(program, blocker + 1):  # nothing may come between the two
            blocker += 1
        earliest = max(earliest, previous_run_end, blocker)
        follows[index] = earliest
    return sorted(range(len(program)), key=lambda index: (follows[index], index))
