"""Reading the counts of instruction_counter.c, from a program on the emulated ARM."""

from pathlib import Path

REPEATS = 2


class InstructionCounter:
    """The counts that qemu's plugin keeps in a folder, with a file for each process."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def executed(self) -> int:
        """The instructions so far of this process and of its children."""
        return sum(int.from_bytes(path.read_bytes(), "little") for path in self._folder.iterdir())

    def millions(self, action) -> float:
        """The millions of instructions in a call of `action`, once a first call has warmed it."""
        action()
        first = self.executed()
        second = self.executed()
        for _ in range(REPEATS):
            action()
        reading = second - first
        return (self.executed() - second - reading) / REPEATS / 1e6
