"""checked.txt, in which a user declares that pictures have been checked, where the labels cannot show it."""

import re
import sys
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines

CHECKED = "checked.txt"
TEMPLATE = """\
# Which of these pictures have you checked, even if they needed no change? Their labels will count as the truth.
# Below, write the numbers that their names start with, as in 1-120, 135. Or write the word all.
"""
_ALL = range(sys.maxsize)


class Checked:
    """The pictures that the checked.txt of some folders declare. A folder need not have one."""

    def __init__(self, *folders: Path) -> None:
        paths = [folder / CHECKED for folder in folders]
        self._ranges = [each for path in paths if path.is_file() for each in _read_ranges(path)]

    def covers(self, number: int | None) -> bool:
        """Whether the drafted picture of this number is declared. Only `all` declares one that has no number."""
        if number is None:
            return _ALL in self._ranges
        return any(number in each for each in self._ranges)


def _read_ranges(path: Path) -> list[range]:
    """The numbers that a checked.txt declares."""
    ranges = []
    for line, text in read_lines(path):
        for item in re.findall(r"\d+\s*-\s*\d+|[^\s,]+", text.partition("#")[0]):
            numbers = re.fullmatch(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", item)
            span = range(int(numbers[1]), int(numbers[2] or numbers[1]) + 1) if numbers else range(0)
            if item.lower() == "all":
                span = _ALL
            if not span:
                raise UserError(f"{path}, line {line}: {item[:40]!r} is not `all`, `7` or `1-120`. Correct it.")
            ranges.append(span)
    return ranges
