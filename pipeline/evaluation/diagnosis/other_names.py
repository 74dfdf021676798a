"""Finding the names that a model's classes should have, from the labelled objects that each class's boxes lie on.

An object *votes* for the class of the best box on it. A change of names must win far more votes than it loses, so
that a sound model which takes a few sheep for dogs is left alone.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from yolo2dpu.board.model.suppression import overlaps
from yolo2dpu.datasets.labels.class_matching import canonical, match_classes
from yolo2dpu.network.formats.darknet.official import COCO_NAMES
from yolo2dpu.pipeline.artifacts.schemas.evaluation import MENDED_NAMES
from yolo2dpu.pipeline.evaluation.diagnosis.case import Case, rows_by_picture
from yolo2dpu.pipeline.evaluation.diagnosis.remedy import Remedy, Trial
from yolo2dpu.pipeline.settings import Settings

_LEAST_SCORE = 0.15
_LEAST_OVERLAP = 0.5
_COST_OF_LOST_VOTE = 3  # a change's *margin* is the votes that it wins, less this many for each that it loses
CONVINCING_MARGIN = 4  # for one of the thousands of changes that are searched
_MARGIN_OF_KNOWN_NAMES = 2  # for a change that was likely before any box was seen
_LEAST_SHARE = 0.5  # of a category's pictures, for a class to get its name when no class has it
_MOSTLY_RIGHT = 0.6  # of the votes, after the change
_NAMED_IN_TEXT = 3


def other_names(case: Case, settings: Settings, least_margin: int = CONVINCING_MARGIN) -> Trial | None:
    """Try the class names that suit a case's boxes best, if those are not the model's own."""
    votes = _Votes(case)
    names = votes.best_names(least_margin)
    changes = [
        (old, new) for old, new in zip(case.model.classes, names, strict=True) if canonical(old) != canonical(new)
    ]
    if not changes or votes.share_right(names) < _MOSTLY_RIGHT:
        return None
    labels = replace(case.labels, category_of=match_classes(names, case.labels.categories))
    after = Case(replace(case.model, classes=tuple(names)), case.photos, case.found, labels)
    # Both are scored on the same objects, whether or not they have a name for them.
    scored = tuple({*labels.matched_categories, *case.labels.matched_categories})
    before = replace(case, labels=replace(case.labels, also_scored=scored))
    after = replace(after, labels=replace(labels, also_scored=scored))
    return Trial(_remedy(changes, names, settings), before, after)


class _Votes:
    """On how many pictures each class of a model was given to an object of each category."""

    def __init__(self, case: Case) -> None:
        self._classes = list(case.model.classes)
        self._categories = list(case.labels.categories)
        self._respelt = case.labels.also_scored
        found = case.found[case.found.scores >= _LEAST_SCORE]
        objects = case.objects
        # The last column stays 0, for a name that the labels lack.
        self._counts = np.zeros((len(self._classes), len(self._categories) + 1), int)
        for boxes, rows in rows_by_picture(found, objects):
            is_on = overlaps(found.corners[boxes], objects.corners[rows]) >= _LEAST_OVERLAP
            best = boxes[(is_on * found.scores[boxes, None]).argmax(axis=0)]
            has_box = is_on.any(axis=0)
            # A pair that repeats counts once, since the objects of one picture are mistaken together.
            self._counts[found.class_indices[best[has_box]], objects.class_indices[rows[has_box]]] += 1
        self._pictures = case.pictures_by_category

    def best_names(self, least_margin: int) -> list[str]:
        """The names that win the most votes with the fewest changes, each of which has this margin.

        The search starts from the model's own names, and from the labels' list and COCO's if those do better.
        """
        results = [self._improved(self._classes, least_margin)]
        for known in self._categories, list(COCO_NAMES):
            if len(known) == len(self._classes) and self._margin(self._classes, known) >= _MARGIN_OF_KNOWN_NAMES:
                results.insert(0, self._improved(known, least_margin))
        return max(results, key=lambda result: result[0])[1]

    def _improved(self, names: list[str], least_margin: int) -> tuple[int, list[str]]:
        """Make the best change until none has the margin. Returns the votes, less that for each, and the names."""
        cost = 0
        while True:  # each change wins votes, so this ends
            changes = [*self._reorderings(names), *self._renamings(names)]
            margin, changed = max(changes, key=lambda change: change[0], default=(0, names))
            if margin < least_margin:
                return int(self._for_own(names).sum()) - cost, names
            names = changed
            cost += least_margin

    def share_right(self, names: Sequence[str]) -> float:
        """The share of the votes for categories with one of these names that go to a class of that name."""
        categories = np.unique(self._columns(names))
        return float(self._for_own(names).sum() / max(self._counts[:, categories].sum(), 1))

    def _columns(self, names: Sequence[str]) -> list[int]:
        """Each name's column of the counts."""
        return [-1 if index is None else index for index in match_classes(names, self._categories)]

    def _for_own(self, names: Sequence[str]) -> np.ndarray:
        """The votes that each class gets from the objects of its name."""
        return np.asarray(self._counts[np.arange(len(names)), self._columns(names)])

    def _margin(self, names: Sequence[str], others: Sequence[str]) -> int:
        """The margin of changing from some names to others."""
        is_changed = np.not_equal(self._columns(names), self._columns(others))
        return int((self._for_own(others) - _COST_OF_LOST_VOTE * self._for_own(names))[is_changed].sum())

    def _reorderings(self, names: list[str]) -> Iterator[tuple[int, list[str]]]:
        """The best of each kind of reordering, with its margin: a swap, a name moved up or down, and a rotation."""
        count = len(names)
        if count < 2:
            return
        places = np.arange(count)
        # What class i adds to a margin if it takes the name of class k.
        margins = self._counts[:, self._columns(names)] - _COST_OF_LOST_VOTE * self._for_own(names)[:, None]
        first, last = np.triu_indices(count, 1)
        taking_next = np.concatenate([[0], np.diagonal(margins, 1).cumsum()])
        taking_previous = np.concatenate([[0], np.diagonal(margins, -1).cumsum()])
        kinds = {
            "swap": margins[first, last] + margins[last, first],
            "down": taking_next[last] - taking_next[first] + margins[last, first],
            "up": taking_previous[last] - taking_previous[first] + margins[first, last],
        }
        for kind, each in kinds.items():
            best = np.lexsort((last - first, -each))[0]  # of equal ones, the one that changes the fewest names
            changed = list(names)
            if kind == "swap":
                changed[first[best]] = names[last[best]]
                changed[last[best]] = names[first[best]]
            elif kind == "down":
                changed.insert(last[best], changed.pop(first[best]))
            else:
                changed.insert(first[best], changed.pop(last[best]))
            yield int(each[best]), changed
        by_rotation = [int(margins[places, (places + step) % count].sum()) for step in range(1, count)]
        step = 1 + by_rotation.index(max(by_rotation))
        # There are few rotations, so a convincing one goes before a move that differs from it by a vote or two.
        lead = CONVINCING_MARGIN if max(by_rotation) >= CONVINCING_MARGIN else 0
        yield max(by_rotation) + lead, names[step:] + names[:step]

    def _renamings(self, names: list[str]) -> Iterator[tuple[int, list[str]]]:
        """For each category that no class is named after, the names with the class that finds it named so."""
        for category in sorted(set(range(len(self._categories))) - set(self._columns(names))):
            index = int(self._counts[:, category].argmax())
            changed = [*names[:index], self._categories[category], *names[index + 1 :]]
            margin = self._margin(names, changed)
            if margin > 0 and category in self._respelt and self._columns(names)[index] == -1:
                yield max(margin, CONVINCING_MARGIN), changed  # its spelling was in doubt already
            elif self._counts[index, category] >= _LEAST_SHARE * self._pictures[category]:
                yield margin, changed


def _remedy(changes: Sequence[tuple[str, str]], names: Sequence[str], settings: Settings) -> Remedy:
    """The remedy that gives classes other names. `changes` has the old and the new name of each."""
    examples = ", ".join(f"its {old!r} is the labels' {new!r}" for old, new in changes[:_NAMED_IN_TEXT])
    more = ", and so on" if len(changes) > _NAMED_IN_TEXT else ""
    fault = f"Its boxes are in the right places, but {len(changes)} class(es) are misnamed: {examples}{more}."
    is_reordered = any(canonical(old) in map(canonical, names) for old, _ in changes)
    what = "the order of the names" if is_reordered else "the spelling"
    if settings.data:
        return Remedy("names", fault, "those names", f"correct {what} in the labels of val=, to match those of data=.")
    next_step = f"correct {what} with names=."
    if not settings.classes:  # names= takes all the classes, and only some are here
        next_step += f" `evaluate` writes those tried to {MENDED_NAMES} in the output folder, to be copied."
    if is_reordered:
        next_step += " If the model's names are right, the labels' list of classes is not."
    else:
        renames = ",".join(f"{new}:{old}" for old, new in changes)
        next_step += f" To keep the model's names, add {shlex.quote(f'rename={renames}')}."
    return Remedy("names", fault, "those names", next_step, () if settings.classes else tuple(names))
