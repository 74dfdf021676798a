"""Whether a picture without labels shows only background, or is waiting to be labelled.

Darknet and Ultralytics take it for background. But a model that learns so from a half-labelled folder misses objects.
"""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from yolo2dpu.common.files import sha256_of
from yolo2dpu.datasets.labels.reading import SetLabels

BACKGROUND_FOLDER = "background"
_FOLDER_NAMES = BACKGROUND_FOLDER, "backgrounds", "negatives"  # in lower case


@dataclass(frozen=True)
class BackgroundRule:
    """How many of a set's pictures may lack labels and still be background, and what an output folder knows of them."""

    most_share: float
    most_share_in_splits: float  # which show that the labelling was finished
    learnt_earlier: Collection[str] = ()  # the checksums of the pictures of an earlier release's trainings
    trained_with: Collection[str] = ()  # and of those of the set as it was last divided for a training

    def background_among(self, labels: SetLabels, doubtful: Collection[str]) -> set[str]:
        """Those of a set's `doubtful` pictures, which have no labels, that count as background."""
        most_share = self.most_share_in_splits if labels.comes_in_splits else self.most_share
        count = len(labels.pictures)
        if self.trained_with and not labels.comes_in_splits:
            labelled = (path for path, each in labels.pictures.items() if each.boxes)
            if any(is_among(path, self.trained_with) for path in labelled):
                # Pictures that were added since are there to be drafted, by the model that the others gave.
                added = {path for path in doubtful if not is_among(path, self.trained_with)}
                count -= len(added)
                doubtful = set(doubtful) - added
        return set(doubtful) if len(doubtful) <= most_share * count else set()


FOR_SCORING = BackgroundRule(1, 1)  # to leave background out would flatter the model
FOR_TRAINING = BackgroundRule(0.2, 0.5)
FOR_DRAFTING = BackgroundRule(0, 0)


def is_in_background_folder(path: str, root: Path) -> bool:
    """Whether a picture of the set in `root` is in a folder whose name says that it shows only background."""
    folder = Path(path).parent
    names = folder.relative_to(root).parts if folder.is_relative_to(root) else [folder.name]
    return any(name.lower() in _FOLDER_NAMES for name in names)


def is_among(path: str, checksums: Collection[str]) -> bool:
    """Whether a file has one of these checksums. It is not read if there are none."""
    return bool(checksums) and sha256_of(Path(path)) in checksums
