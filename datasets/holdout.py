"""Which pictures are held out of training, so that none of them has been learnt under another name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.datasets.similarity import Likeness, compare

LEFT_OUT, TRAIN, VALID, TEST = -1, 0, 1, 2
PARTS = "train", "valid", "test"
_SHARES = {TEST: 0.15, VALID: 0.1}
_FLATTERS = "So the figures hold for those scenes, and will flatter the model for any other."


@dataclass(frozen=True)
class Division:
    sides: np.ndarray  # for each picture, the index of its part in PARTS, or LEFT_OUT
    drawn: dict[int, str]  # how each part was chosen that the set did not have
    notes: list[str]


def divide(entries: Sequence[Entry], own_sides: np.ndarray, seed: int) -> Division:
    """Keep the set's own parts apart, and draw those that it lacks from its training pictures."""
    likeness = compare(entries, own_sides.tolist())
    sides, notes = _without_copies(entries, own_sides, likeness)
    has_boxes = np.array([any(not box.ignored for box in entry.boxes) for entry in entries])
    random = np.random.default_rng(seed)
    drawn = {}
    for side, share in _SHARES.items():
        if side in own_sides:
            continue
        free = sides == TRAIN
        in_long_scene = _in_long_scenes(likeness.scenes, free)
        sides[_draw(likeness.scenes, free & ~in_long_scene, has_boxes, share, random)] = side
        sides[_last_frames(likeness, in_long_scene, has_boxes, share)] = side
        drawn[side] = "consecutive frames" if in_long_scene.any() else f"drawn from its pictures by seed {seed}"
        if side == TEST and in_long_scene.any():
            notes.append(
                f"{in_long_scene.sum()} of the {free.sum()} pictures are nearly alike, as from a fixed camera, and "
                f"the last frames of each scene are held out. {_FLATTERS} Add pictures from another day or place."
            )
    return Division(sides, drawn, notes)


def sides_as_recorded(entries: Sequence[Entry], parts: Mapping[str, Sequence[str]], left_out: int) -> np.ndarray | None:
    """The sides that give each part the pictures with these checksums, or None if the set is not that one."""
    sides = np.full(len(entries), LEFT_OUT)
    for side in TEST, VALID, TRAIN:
        wanted = Counter(parts[PARTS[side]])
        for index in np.flatnonzero(sides == LEFT_OUT)[::-1]:
            if wanted[entries[index].photo.sha256]:
                wanted[entries[index].photo.sha256] -= 1
                sides[index] = side
        if wanted.total():
            return None
    return sides if (sides == LEFT_OUT).sum() <= left_out else None


def _without_copies(
    entries: Sequence[Entry], own_sides: np.ndarray, likeness: Likeness
) -> tuple[np.ndarray, list[str]]:
    """Leave out each picture that has a copy in a later split."""
    notes = []
    groups = likeness.near_copies
    doubled = own_sides < _latest_side(groups, own_sides)
    if doubled[own_sides == TRAIN].mean() > 0.5:  # too little would be left to learn from
        notes.append(
            f"The set's own splits show the same scenes: {doubled.sum()} pictures are nearly alike to one in a later "
            f"split. {_FLATTERS} Give each split scenes of its own."
        )
        groups = likeness.variants
        doubled = own_sides < _latest_side(groups, own_sides)
    if doubled.any():
        example = int(doubled.argmax())
        twin = int(((groups == groups[example]) & ~doubled).argmax())
        notes.append(
            f"{doubled.sum()} picture(s) have a copy or a near copy in a later split, and are left out of the earlier: "
            f"{entries[example].photo.path} is like {entries[twin].photo.path}."
        )
    return np.where(doubled, LEFT_OUT, own_sides), notes


def _latest_side(groups: np.ndarray, sides: np.ndarray) -> np.ndarray:
    latest = np.zeros(len(groups), int)
    np.maximum.at(latest, groups, sides)
    return np.asarray(latest[groups])


def _in_long_scenes(scenes: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The pictures of scenes too long to be held out whole, if the others are too few to draw from."""
    sizes = np.bincount(scenes[free], minlength=len(scenes))
    long = free & (sizes[scenes] > free.sum() / 3)
    return np.asarray(long & (long.sum() > free.sum() / 2))


def _draw(
    scenes: np.ndarray, free: np.ndarray, has_boxes: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """Whole scenes: that share of those with boxes, and of those that show only background."""
    with_boxes = np.isin(scenes, scenes[free & has_boxes])
    chosen: list[int] = []
    for pool, fewest in (free & with_boxes, 1), (free & ~with_boxes, 0):
        sizes = np.bincount(scenes[pool], minlength=len(scenes))
        candidates = random.permutation(np.flatnonzero(sizes))
        wanted = max(share * pool.sum(), fewest)
        for scene in candidates:
            if sizes[scene] <= 2 * wanted and len(candidates) > 1:
                wanted -= sizes[scene]
                chosen.append(scene)
        if fewest and not chosen and len(candidates) > 1:
            chosen.append(candidates[sizes[candidates].argmin()])
    return np.asarray(np.isin(scenes, chosen) & free)


def _last_frames(likeness: Likeness, free: np.ndarray, has_boxes: np.ndarray, share: float) -> np.ndarray:
    """The end of each scene, from where that share of its pictures with boxes begins. Its first picture stays."""
    chosen = np.zeros(len(free), bool)
    for scene in np.unique(likeness.scenes[free]):
        frames = free & (likeness.scenes == scene)
        counted = frames & has_boxes if (frames & has_boxes).any() else frames
        positions = np.sort(likeness.position[counted])
        start = max(positions[-max(1, round(share * len(positions)))], positions[0] + 1)
        chosen |= frames & (likeness.position >= start)
    return chosen
