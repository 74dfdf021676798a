"""The names that Label Studio gives to pictures, so that its exports pair with the user's own files.

It puts eight random hex digits before an upload's name, turns spaces into underscores, and drops punctuation.
"""

import re
from collections.abc import Iterable

_PREFIX = re.compile(r"[0-9a-f]{8}(?:-|__)")
_MOST_PREFIXES = 2  # an export may add one of its own


def as_uploaded(name: str) -> str:
    """What an upload leaves of a file's name, without the prefix."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def without_prefixes(name: str) -> list[str]:
    """The names, as `as_uploaded` has them, that an exported file may have had before it got its prefixes."""
    names: list[str] = []
    while len(names) < _MOST_PREFIXES and (prefix := _PREFIX.match(name)):
        name = name[prefix.end() :]
        names.append(as_uploaded(name))
    return names


class PictureNames:
    """The file names of the pictures at hand. It also contains every name that an upload may have given them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._uploaded = set(map(as_uploaded, self._names))

    def __contains__(self, name: object) -> bool:
        return name in self._names or not self._uploaded.isdisjoint(without_prefixes(str(name)))
