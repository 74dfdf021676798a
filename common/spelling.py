"""How a message names a setting: as `name=value`, unless the command that is running spells it otherwise."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Value = str | tuple[int, int]  # text, or a width and a height
Speller = Callable[[str, Value], str]


def _as_assignment(name: str, value: Value) -> str:
    """Spell a setting as yolo2dpu's command line takes it, such as `size=416x320`."""
    text = value if isinstance(value, str) else f"{value[0]}x{value[1]}"
    return f"{name}={text}"


_speller: ContextVar[Speller] = ContextVar("speller", default=_as_assignment)


def setting(name: str, value: Value = "") -> str:
    """Spell a setting, with a value if one is given, for the command line in use.

    Messages that `decent_q` can reach name settings through this, since that command has flags instead.
    """
    return _speller.get()(name, value)


@contextmanager
def spelling_settings(speller: Speller) -> Iterator[None]:
    """Have `speller` spell the settings in every message that the block makes."""
    token = _speller.set(speller)
    try:
        yield
    finally:
        _speller.reset(token)
