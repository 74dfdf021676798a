"""The names of a data set's splits, and which split serves which purpose."""

import re
from collections.abc import Collection, Iterable
from typing import Literal

Purpose = Literal["train", "valid", "test", "all"]  # "all" takes every picture of a folder, whatever its split
_PREFERENCE = {
    "train": ("train", "trainval", "valid", "test"),
    "valid": ("valid", "test", "train", "trainval"),
    "test": ("test", "valid", "train", "trainval"),
    "all": ("valid", "test", "train", "trainval"),  # for a config file, which names no pictures but its splits'
}
_SPLIT_NAME = re.compile(
    r"(?i)(?:\w+?[_-])?(trainval|train|val|test)(?:ing|id|idation)?[_-]?(?:\d{4}|data|images|set|list|labels)?"
)
_PLAIN_SPLIT_NAME = re.compile(r"(?i)trainval|train(ing)?|val(id|idation)?|test(ing)?")


def is_plain_split_name(name: str) -> bool:
    """Whether a name is a split's and no more, in any letter case: `Validation`, but not `cat_val`."""
    return bool(_PLAIN_SPLIT_NAME.fullmatch(name))


def split_named(name: str) -> str | None:
    """The split that a name such as `val2017` stands for: "train", "valid", "test" or "trainval". Or None."""
    match = _SPLIT_NAME.fullmatch(name)
    if not match:
        return None
    split = match[1].lower()
    return "valid" if split == "val" else split


def first_split_named(names: Iterable[str]) -> str | None:
    """The split that the first of these names to stand for one stands for."""
    return next(filter(None, map(split_named, names)), None)


def preferred_split(splits: Collection[str], purpose: Purpose) -> str:
    """Of the splits that a set has, the one that best serves a purpose."""
    return next(split for split in _PREFERENCE[purpose] if split in splits)


def are_disjoint(first: str | None, second: str | None) -> bool:
    """Whether two splits are both known and share no pictures. "trainval" holds "train" and "valid"."""
    if first is None or second is None or first == second:
        return False
    return {first, second} not in ({"trainval", "train"}, {"trainval", "valid"})
