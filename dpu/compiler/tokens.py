"""The waits and posts that order a program's conflicting instructions. dpu/ordering.py explains tokens and clocks."""

from bisect import bisect_left, bisect_right
from collections import defaultdict

from yolo2dpu.dpu.isa import Engine, Init, Instruction, Save
from yolo2dpu.dpu.ordering import NEVER, Clock, including, later

# Tokens that one engine may have posted to another and not had taken. Real code has 18, and what a counter
# holds is not known. It can be passed by one.
_BACKLOG = 12
OTHER_ENGINES = {engine: [other for other in Engine if other != engine] for engine in Engine}


def is_second_of_pair(program: list[Instruction], index: int) -> bool:
    """Whether the instruction at an index is a SAVE that runs on the second port, beside the one before it."""
    if index >= len(program):
        return False
    instruction = program[index]
    return isinstance(instruction, Save) and instruction.port == 1


class TokenPlacer:
    """Sets a program's waits and posts, adding a token wherever an engine's clock does not yet cover a conflict."""

    def __init__(self) -> None:
        self._program: list[Instruction] = []
        self._clocks = [NEVER] * len(Engine)  # of each engine, so far
        self._clocks_at_start: list[Clock] = []  # of each instruction so far
        self._posters: dict[Engine, list[int]] = defaultdict(list)  # the instructions that may post to other engines
        self._waits: dict[tuple[Engine, Engine], list[int]] = defaultdict(list)  # by posting and waiting engine

    def place(self, instructions: list[Instruction], conflicts: list[Clock]) -> None:
        """Set the flags of the program's next instructions, in dnnc's patterns. A pair of SAVEs waits and posts as one.

        `conflicts` has, for each instruction, the latest of each engine that must have finished before it starts.
        """
        start = len(self._program)
        self._program += instructions
        for index, instruction in enumerate(instructions, start):
            engine = instruction.engine
            opens_pair = is_second_of_pair(self._program, index + 1)
            closes_pair = is_second_of_pair(self._program, index)
            # Every engine but LOAD hands a token from each of its instructions to the next.
            if engine != Engine.LOAD and not closes_pair:
                instruction.wait |= engine.bit
            if engine != Engine.LOAD and not opens_pair:
                instruction.post |= engine.bit
            needed = conflicts[index - start]
            if opens_pair:
                needed = later(needed, conflicts[index + 1 - start])
            # The latest conflict first, since what its engine knows often covers the others.
            for other in sorted(OTHER_ENGINES[engine], key=needed.__getitem__, reverse=True):
                if needed[other] > self._clocks[engine][other]:
                    self._add_token(other, needed[other], index)
            if engine == Engine.LOAD and needed[engine] > self._clocks[engine][engine]:
                self._wait_for_load(needed[engine], index)
            self._clocks_at_start.append(self._clocks[engine])
            if not isinstance(instruction, Init) and not opens_pair:
                self._posters[engine].append(index)

    def _wait_for_load(self, load: int, waiter: int) -> None:
        """Make one LOAD wait for an earlier one whose words nothing has read. Only another engine can order the two."""
        witnesses = []
        for engine in OTHER_ENGINES[Engine.LOAD]:
            posters = self._posters[engine]
            first = bisect_left(posters, load, key=lambda poster: self._clocks_at_start[poster][Engine.LOAD])
            witnesses += posters[first : first + 1]
        witness = min(witnesses)
        self._add_token(self._program[witness].engine, witness, waiter)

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
