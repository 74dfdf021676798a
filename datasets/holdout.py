"""Choosing the hold-out pictures, so that none is a copy of a training picture or a frame of the same scene.

This is a group-wise split against data leakage. similarity.py finds the groups.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.datasets.similarity import Groups, group_pictures

# A picture's part. The order matters: of two copies, the one in the later part stays.
LEFT_OUT = -1
TRAIN = 0
VALID = 1
TEST = 2
PART_NAMES: Final = "train", "valid", "test"
_SHARES = {TEST: 0.15, VALID: 0.1}  # each of the training pictures that are left, in this order
_FLATTERS = "So the figures hold for those scenes, and will flatter the model for any other."


@dataclass(frozen=True)
class Division:
    """Which part each picture of a set is in."""

    parts: np.ndarray  # for each picture, TRAIN, VALID, TEST or LEFT_OUT
    about: dict[int, str]  # how parts were chosen, in words
    notes: list[str]


def divide(entries: Sequence[Entry], own_parts: np.ndarray, seed: int) -> Division:
    """Keep the parts that a set came with, and draw those that it lacks from its training pictures.

    `own_parts` has each entry's part in the set as it came. Only the parts that are drawn get an `about`.
    """
    groups = group_pictures(entries, own_parts.tolist())
    parts, notes = _without_copies(entries, own_parts, groups)
    has_boxes = np.array([not entry.boxes.ignored.all() for entry in entries])
    random = np.random.default_rng(seed)
    about = {}
    for part, share in _SHARES.items():
        if part in own_parts:
            continue
        free = parts == TRAIN
        in_long_scene = _in_long_scenes(groups.scenes, free)
        parts[_draw_scenes(groups.scenes, free & ~in_long_scene, has_boxes, share, random)] = part
        parts[_last_frames(groups, in_long_scene, has_boxes, share)] = part
        about[part] = "consecutive frames" if in_long_scene.any() else f"drawn from its pictures by seed {seed}"
        if part == TEST and in_long_scene.any():
            notes.append(
                f"{in_long_scene.sum()} of the {free.sum()} pictures are nearly alike, as from a fixed camera, and "
                f"the last frames of each scene are held out. {_FLATTERS} Add pictures from another day or place."
            )
    return Division(parts, about, notes)


def parts_as_recorded(
    entries: Sequence[Entry], checksums: Mapping[str, Sequence[str]], left_out: int
) -> np.ndarray | None:
    """Each entry's part, if the parts are to have the pictures with these checksums and `left_out` may be in none.

    It is None if the entries are not the set that was recorded.
    """
    parts = np.full(len(entries), LEFT_OUT)
    for part in TEST, VALID, TRAIN:
        wanted = Counter(checksums[PART_NAMES[part]])
        for index in np.flatnonzero(parts == LEFT_OUT)[::-1]:
            checksum = entries[index].photo.sha256
            if wanted[checksum]:
                wanted[checksum] -= 1
                parts[index] = part
        if wanted.total():
            return None
    return parts if (parts == LEFT_OUT).sum() <= left_out else None


def _without_copies(entries: Sequence[Entry], own_parts: np.ndarray, groups: Groups) -> tuple[np.ndarray, list[str]]:
    """Leave out each picture that has a near copy in a later part. Returns each entry's part, and notes.

    If that would be most of the training pictures, only variants of one picture count as copies.
    """
    notes = []
    copies = groups.near_copies
    has_later_copy = own_parts < _last_part_of_group(copies, own_parts)
    if has_later_copy[own_parts == TRAIN].mean() > 0.5:
        notes.append(
            f"The set's own splits show the same scenes: {has_later_copy.sum()} pictures are nearly alike to one in a "
            f"later split. {_FLATTERS} Give each split scenes of its own."
        )
        copies = groups.variants
        has_later_copy = own_parts < _last_part_of_group(copies, own_parts)
    if has_later_copy.any():
        example = int(has_later_copy.argmax())
        its_copy = int(((copies == copies[example]) & ~has_later_copy).argmax())
        notes.append(
            f"{has_later_copy.sum()} picture(s) have a copy or a near copy in a later split, and are left out of the "
            f"earlier: {entries[example].photo.path} is like {entries[its_copy].photo.path}."
        )
    return np.where(has_later_copy, LEFT_OUT, own_parts), notes


def _last_part_of_group(groups: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """For each picture, the last part that any picture of its group is in."""
    last = np.zeros(len(groups), int)
    np.maximum.at(last, groups, parts)
    return np.asarray(last[groups])


def _in_long_scenes(scenes: np.ndarray, free: np.ndarray) -> np.ndarray:
    """A mask of the `free` pictures whose scenes must be cut, as each has over a third of them.

    It is empty unless such scenes have over half of those pictures, since the rest is otherwise enough to draw from.
    """
    sizes = np.bincount(scenes[free], minlength=len(scenes))
    in_long_scene = free & (sizes[scenes] > free.sum() / 3)
    if in_long_scene.sum() > free.sum() / 2:
        return np.asarray(in_long_scene)
    return np.zeros(len(free), bool)


def _draw_scenes(
    scenes: np.ndarray, free: np.ndarray, has_boxes: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """A mask of about that share of the `free` pictures, in whole scenes drawn at random.

    Scenes with boxes and scenes of background are drawn apart, so that the part gets its share of each.
    """
    scene_has_boxes = np.isin(scenes, scenes[free & has_boxes])
    chosen = _draw_from(scenes[free & scene_has_boxes], share, random, at_least_one=True)
    chosen += _draw_from(scenes[free & ~scene_has_boxes], share, random, at_least_one=False)
    return np.asarray(np.isin(scenes, chosen) & free)


def _draw_from(scenes: np.ndarray, share: float, random: np.random.Generator, at_least_one: bool) -> list[int]:
    """Draw scenes that have about that share of some pictures, given each picture's scene. An only scene stays."""
    sizes = np.bincount(scenes)
    candidates = random.permutation(np.flatnonzero(sizes))
    if len(candidates) < 2:
        return []
    wanted = max(share * len(scenes), 1 if at_least_one else 0)
    chosen = []
    for scene in candidates.tolist():
        if sizes[scene] <= 2 * wanted:  # taking it comes no further from the share than leaving it
            wanted -= int(sizes[scene])
            chosen.append(scene)
    if at_least_one and not chosen:
        chosen.append(candidates[sizes[candidates].argmin()])
    return chosen


def _last_frames(groups: Groups, free: np.ndarray, has_boxes: np.ndarray, share: float) -> np.ndarray:
    """A mask of the end of each scene of the `free` pictures: enough to have that share of its frames with boxes.

    The first frame with boxes is never taken. In a scene without boxes, every frame counts as having some.
    """
    chosen = np.zeros(len(free), bool)
    for scene in np.unique(groups.scenes[free]):
        frames = free & (groups.scenes == scene)
        counted = frames & has_boxes if (frames & has_boxes).any() else frames
        ranks = np.sort(groups.ranks[counted])
        count = max(1, round(share * len(ranks)))
        start = max(ranks[-count], ranks[0] + 1)
        chosen |= frames & (groups.ranks >= start)
    return chosen
