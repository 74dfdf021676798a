"""All that keeps a model from being read, in one message, so that nobody trains again for one cause at a time."""

from collections.abc import Iterable
from typing import NamedTuple

from yolo2dpu.common.errors import UserError

_MOST_KINDS = 30


class Obstacle(NamedTuple):
    place: str
    problem: str  # it follows the place directly, and is the same text wherever the cause is the same


def refuse_obstacles(obstacles: Iterable[Obstacle], source: str = "", advice: str = "") -> None:
    places: dict[str, list[str]] = {}
    for place, problem in obstacles:
        places.setdefault(problem, []).append(place)
        if len(places) == _MOST_KINDS:
            break
    lines = [
        found[0] + problem + (f" The same holds in {len(found) - 1} more place(s)." if found[1:] else "")
        for problem, found in places.items()
    ]
    if len(lines) == 1:
        raise UserError(f"{source}{', ' if source else ''}{lines[0]} {advice}".strip())
    if lines:
        count = f"{len(lines)} or more" if len(lines) == _MOST_KINDS else len(lines)
        listed = "".join(f"\n  {line}" for line in lines)
        raise UserError(f"{source or 'it'} has {count} obstacles:{listed}\n{advice}".strip())
