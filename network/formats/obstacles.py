"""All that keeps a model from being read, in one message, so that nobody trains again for one cause at a time."""

from collections.abc import Iterable
from typing import NamedTuple

from yolo2dpu.common.errors import UserError

_MOST_KINDS = 30


class Obstacle(NamedTuple):
    """One reason why a model cannot be read, and the place in its file where that arises."""

    place: str
    problem: str  # it follows the place directly, and is the same text wherever the cause is the same


def refuse_obstacles(obstacles: Iterable[Obstacle], source: str = "", advice: str = "") -> None:
    """Raise one `UserError` that lists each distinct problem once, if there is any.

    The message starts with the name of the `source`, and ends with the `advice`.
    """
    places: dict[str, list[str]] = {}
    for place, problem in obstacles:
        places.setdefault(problem, []).append(place)
        if len(places) == _MOST_KINDS:
            break
    lines = [_line(problem, found) for problem, found in places.items()]
    if len(lines) == 1:
        start = f"{source}, " if source else ""
        raise UserError(f"{start}{lines[0]} {advice}".strip())
    if lines:
        count = f"{len(lines)} or more" if len(lines) == _MOST_KINDS else len(lines)
        listed = "".join(f"\n  {line}" for line in lines)
        raise UserError(f"{source or 'it'} has {count} obstacles:{listed}\n{advice}".strip())


def _line(problem: str, places: list[str]) -> str:
    """A problem as a line of the message, with its first place and the number of the others."""
    others = f" The same holds in {len(places) - 1} more place(s)." if len(places) > 1 else ""
    return places[0] + problem + others
