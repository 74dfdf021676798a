"""A few labelled pictures, and reading a set's labels back as the `validation` task does."""

from pathlib import Path

import numpy as np

from support import sets
from support.models import pictures
from yolo2dpu.datasets.choosing import choose_validation

PART = [
    (f"p{index}", pixels, [("disc", 4 + index, 8, 16, 12), (sets.ORDER[index % 3], 20, 2, 10, 30)])
    for index, pixels in enumerate(pictures(7, (40, 60, 3)))
]
TRAIN = PART[:4]
VALID = PART[4:]


def read(source="set", labels=None, **options):
    """The set's pictures with their labels, for a model of cats and dogs."""
    return choose_validation(source, Path(labels) if labels else None, None, ["cat", "dog"], Path("frames"), **options)


def boxes_of(found):
    """An `ImageSet`'s boxes, rounded, by the name of their picture."""
    return {
        entry.photo.path.stem: [(label, *np.round(xywh, 3)) for label, *xywh in sets.boxes_in(entry)]
        for entry in found.entries
    }


def expected(part):
    """What `boxes_of` should give for a part."""
    return {name: boxes for name, _, boxes in part}
