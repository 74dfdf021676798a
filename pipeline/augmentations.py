"""Whether training may mirror and recolour the pictures of data=, and the notes that say why not."""

from collections.abc import Sequence
from functools import partial

from yolo2dpu.calibration.augment import recolour_image
from yolo2dpu.datasets.confusion import Confusions, Pair, find_confusions
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.training.augment import HUE_DEGREES

_MOST_NAMED = 3  # pairs in a note


def confusions_in(train: ImageSet, seed: int) -> Confusions:
    """The classes of the part to train on that training's own mirroring and recolouring would confuse."""
    return find_confusions(train.entries, partial(recolour_image, hue_degrees=HUE_DEGREES), seed)


def confusion_notes(found: Confusions) -> list[str]:
    """A note for each augmentation that training does without by default."""
    notes = []
    if found.mirror_images:
        notes.append(f"Mirroring would swap the classes {_listed(found.mirror_images)}, so {_unless('mirror')}.")
    elif found.by_mirroring:
        notes.append(f"Mirroring may confuse the classes {_listed(found.by_mirroring)}, so {_unless('mirror')}.")
    if found.by_recolouring:
        notes.append(f"Recolouring may confuse the classes {_listed(found.by_recolouring)}, so {_unless('recolour')}.")
    return notes


def _listed(pairs: Sequence[Pair]) -> str:
    """The first few pairs in words, and how many more there are."""
    named = "; ".join(f"{one} and {other}" for one, other in pairs[:_MOST_NAMED])
    more = len(pairs) - _MOST_NAMED
    return f"{named}; and {more} more pair(s)" if more > 0 else named


def _unless(setting: str) -> str:
    """The end of a note, which names the setting that overrides the choice."""
    return f"training goes as with {setting}=no, unless {setting}=yes is given"
