"""Finding the classes that mirroring or recolouring would turn into one another, so that training can do without.

Simple classifiers tell each pair of classes apart by their crops, and each crop is judged only by those of other
pictures. A change confuses a pair if both of these hold:

- The best classifier errs more on changed crops than on plain ones, by more than chance explains.
- Learning from changed crops, as training would, does not make up for that in any classifier of its kind.

Wrongly doing without an augmentation costs little, and wrongly using it ruins the model, so doubt counts against it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import NormalDist

import numpy as np

from yolo2dpu.datasets.crops import Crops, sample_crops
from yolo2dpu.datasets.image_set import Entry

Pair = tuple[str, str]
Recolouring = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # a random change to an RGB image
_Features = dict[str, np.ndarray]
# From the features to test, and those to learn from as [versions, crops, values], to distances [crops, classes].
_Classifier = Callable[[np.ndarray, np.ndarray, Crops], np.ndarray]

_FEWEST_PICTURES = 4  # of a class
_RECOLOURED_CROPS = 1800  # in all, which bounds the time
_RECOLOURINGS = 2, 12  # of each crop, at least and at most
_FALSE_ALARMS = 0.03  # by chance, among all pairs
_MOST_PLAIN_ERROR = 0.25  # a pair that is told apart worse than this shows nothing
_LEAST_HARM = 0.05  # of the rise in the error
_SWAPPED = 0.7  # the error on mirror images, from which two classes are taken to have changed places
_ALIKE = 0.2  # the error from which a pair's names may decide
_SIDES = {"left", "right", "l", "r", "cw", "ccw", "clockwise", "anticlockwise", "counterclockwise"}
_COLOURS = {
    *("red", "orange", "amber", "yellow", "green", "cyan", "blue", "purple", "violet", "pink", "brown", "beige"),
    *("black", "grey", "gray", "white", "silver", "gold", "dark", "light", "bright", "dim", "pale", "ripe", "unripe"),
}


@dataclass(frozen=True)
class Confusions:
    """The pairs of classes that each augmentation would confuse."""

    by_mirroring: list[Pair]
    by_recolouring: list[Pair]
    mirror_images: list[Pair]  # those of the first in which each class becomes the other


def find_confusions(entries: Sequence[Entry], recolour: Recolouring, seed: int) -> Confusions:
    """Find the classes of some pictures that mirroring, or that `recolour`, would confuse.

    The boxes must lie inside their pictures. Only a sample is read, which bounds the time.
    """
    crops = sample_crops(entries, _FEWEST_PICTURES, seed)
    if crops is None:
        return Confusions([], [], [])
    random = np.random.default_rng(seed)
    plain = crops.features()
    mirrored = crops.mirrored().features()
    recoloured = [
        replace(crops, pixels=np.array([recolour(crop, random) for crop in crops.pixels])).features()
        for _ in range(np.clip(_RECOLOURED_CROPS // len(crops.pixels), *_RECOLOURINGS))
    ]
    kinds = _nearest_mean, _nearest_neighbour
    mirroring = [_Trial(kind, crops, plain, [mirrored], [plain, mirrored]) for kind in kinds]
    recolouring = [_Trial(kind, crops, plain, recoloured, recoloured) for kind in kinds]
    harmed = np.any([trial.is_harmed() for trial in mirroring], axis=0)
    swapped = np.any([trial.is_swapped() for trial in mirroring], axis=0)
    by_mirroring = harmed | swapped | _named_apart_only(crops.classes, _SIDES, mirroring)
    by_recolouring = np.any([trial.is_harmed() for trial in recolouring], axis=0)
    by_recolouring |= _named_apart_only(crops.classes, _COLOURS, recolouring)
    return Confusions(*(_pairs(crops.classes, mask) for mask in (by_mirroring, by_recolouring, harmed & swapped)))


class _Trial:
    """One kind of classifier under one change, with each of the features. Errors are [features, classes, classes]."""

    def __init__(
        self, classifier: _Classifier, crops: Crops, plain: _Features, changed: list[_Features], mixed: list[_Features]
    ) -> None:
        """`changed` has versions of the crops that the change has altered, and `mixed` those that training sees."""
        self._crops = crops
        self._classifier = classifier
        self._is_of_looks = np.array([name != "place" for name in plain])
        on_plain = self._mistakes([plain], [plain])
        on_changed = self._mistakes([plain], changed)
        self.plain_errors = self._errors(on_plain)
        self.changed_errors = self._errors(on_changed)
        self.least_mixed_error: np.ndarray = self._errors(self._mistakes(mixed, mixed)).min(axis=0)
        # The rises are paired by crop. By chance each is as likely to be a fall, and this score is then about normal.
        rises = on_changed - on_plain
        scores = self._sums(rises) / np.sqrt(self._sums(rises**2) + 1e-9)
        pairs = len(crops.classes) * (len(crops.classes) - 1) / 2
        is_significant = scores > NormalDist().inv_cdf(1 - _FALSE_ALARMS / pairs)
        self._is_upset = is_significant & (self.plain_errors <= _MOST_PLAIN_ERROR)

    def is_harmed(self) -> np.ndarray:
        """For each pair, whether the change upsets a classifier that no classifier of changed crops comes near."""
        harm = self.least_mixed_error - self.plain_errors
        return np.asarray((self._is_upset & (harm >= _LEAST_HARM)).any(axis=0))

    def is_swapped(self) -> np.ndarray:
        """For each pair, whether each class looks like the other once it is changed."""
        is_swapped = self._is_upset & (self.changed_errors >= _SWAPPED)
        return np.asarray(is_swapped[self._is_of_looks].any(axis=0))

    def _mistakes(self, learned: list[_Features], tested: list[_Features]) -> np.ndarray:
        """How often each crop's tested versions are nearer to a class than to its own: [features, crops, classes]."""
        own_class = self._crops.class_indices[:, None]
        mistakes = []
        for name in learned[0]:
            known = np.array([version[name] for version in learned])
            distances = np.array([self._classifier(version[name], known, self._crops) for version in tested])
            lead = np.take_along_axis(distances, own_class[None], axis=2) - distances
            mistakes.append(np.heaviside(lead, 0.5).mean(axis=0))
        return np.array(mistakes)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """For each pair, the sum of its crops' values for the other class, from [features, crops, classes]."""
        sums = np.add.reduceat(values, _class_starts(self._crops), axis=1)
        return np.asarray(sums + sums.swapaxes(1, 2))

    def _errors(self, mistakes: np.ndarray) -> np.ndarray:
        """Each pair's balanced error: the mean of the shares of each class's crops that are taken for the other."""
        classes = self._crops.class_indices
        return np.asarray(self._sums(mistakes / np.bincount(classes)[classes, None]) / 2)


def _nearest_mean(tested: np.ndarray, known: np.ndarray, crops: Crops) -> np.ndarray:
    """The squared distance from each crop to each class's mean over the other pictures."""
    values = known.mean(axis=0)
    distances = []
    for members in np.split(np.arange(len(values)), _class_starts(crops)[1:]):
        is_elsewhere = (crops.picture_indices[:, None] != crops.picture_indices[members]).astype(np.float32)
        means = is_elsewhere @ values[members] / is_elsewhere.sum(axis=1, keepdims=True)
        distances.append(np.square(tested - means).sum(axis=1))
    return np.column_stack(distances)


def _nearest_neighbour(tested: np.ndarray, known: np.ndarray, crops: Crops) -> np.ndarray:
    """The squared distance from each crop to each class's nearest in another picture, less the crop's own square."""
    tested = tested.astype(float)  # the subtraction below loses digits
    nearest = np.full((len(tested), len(tested)), np.inf)
    for version in known.astype(float):
        np.minimum(nearest, np.square(version).sum(axis=1) - 2 * tested @ version.T, out=nearest)
    nearest[crops.picture_indices[:, None] == crops.picture_indices] = np.inf
    return np.asarray(np.minimum.reduceat(nearest, _class_starts(crops), axis=1))


def _class_starts(crops: Crops) -> np.ndarray:
    """The index of each class's first crop."""
    return np.searchsorted(crops.class_indices, np.arange(len(crops.classes)))


def _named_apart_only(classes: Sequence[str], words: set[str], trials: Sequence[_Trial]) -> np.ndarray:
    """For each pair, whether its names differ only in some `words`, and its changed crops cannot be told apart.

    A left hand and a right one are too alike for these classifiers even when plain, though not for a detector.
    """
    spelled = [set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())) for name in classes]
    hinted = np.array([[one ^ other <= words and one != other for other in spelled] for one in spelled])
    are_alike = np.any([trial.least_mixed_error >= _ALIKE for trial in trials], axis=0)
    return np.asarray(hinted & are_alike)


def _pairs(classes: Sequence[str], mask: np.ndarray) -> list[Pair]:
    """The pairs of names for which a mask of [classes, classes] is set."""
    return [(classes[one], classes[other]) for one, other in combinations(range(len(classes)), 2) if mask[one, other]]
