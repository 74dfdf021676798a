"""How often `find_confusions` turns an augmentation off, on sets that are made from photographs.

    python benchmarks/confusion.py [--pictures 22] [--trials 10]

Objects of COCO are pasted on other photographs, each time at another size, angle and exposure, and with a loose box.
One of the two classes is changed. The classes are called `a` and `b`, so that their names tell nothing.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from harness import DATA

from yolo2dpu.calibration.augment import recolour_image
from yolo2dpu.common.console import print_table
from yolo2dpu.common.files import sha256_of
from yolo2dpu.datasets.boxes import from_manifest_rows, labels_of
from yolo2dpu.datasets.choosing import choose_validation
from yolo2dpu.datasets.clipping import with_clipped_boxes
from yolo2dpu.datasets.confusion import find_confusions
from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.datasets.images import Photo
from yolo2dpu.datasets.sampling import shuffled

recolour = partial(recolour_image, hue_degrees=10)
Change = Callable[[np.ndarray], np.ndarray]
_SIDE = 160  # of a generated picture
_LEAST_SATURATION = 70  # of an object, since a grey one has no hue to change


def recoloured(hue_degrees: float = 0, saturation: float = 1, brightness: float = 1) -> Change:
    """A fixed change to the colours of a BGR image."""

    def change(image: np.ndarray) -> np.ndarray:
        hsv = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_BGR2HSV) * np.float32((1, saturation, brightness))
        hsv[..., 0] = (hsv[..., 0] + hue_degrees) % 360
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR).clip(0, 255).astype(np.uint8)

    return change


CHANGES: dict[str, Change | None] = {
    "mirrored": lambda image: image[:, ::-1],
    "darker, 0.7": recoloured(brightness=0.7),
    "darker, 0.5": recoloured(brightness=0.5),
    "paler, 0.6": recoloured(saturation=0.6),
    "hue, 12 degrees": recoloured(hue_degrees=12),
    "hue, 120 degrees": recoloured(hue_degrees=120),
    "other objects": None,
}


def training_entries(source: Path, labels: Path | None = None) -> list[Entry]:
    """A labelled set's training pictures, with their boxes clipped."""
    found = choose_validation(str(source), labels, None, (), Path(), purpose="train")
    return with_clipped_boxes(found.entries, {name: name for name in found.categories.values()})[0]


def objects_and_backgrounds(coco: Sequence[Entry]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Crops of the large and coloured objects of some pictures, and small copies of those pictures."""
    objects = []
    backgrounds = []
    for entry in coco[:200]:
        picture = entry.photo.pixels()
        backgrounds.append(cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))
        for left, top, right, bottom in entry.boxes.corners[entry.boxes.sizes.min(axis=1) > 60].astype(int)[:2]:
            crop = cv2.resize(picture[top:bottom, left:right], (64, 64), interpolation=cv2.INTER_AREA)
            if cv2.cvtColor(crop, cv2.COLOR_BGR2HSV)[..., 1].mean() > _LEAST_SATURATION:
                objects.append(crop)
    return objects, backgrounds


def pasted(crop: np.ndarray, background: np.ndarray, label: str, path: Path, random: np.random.Generator) -> Entry:
    """Save a picture of one object, turned by up to 10 degrees and exposed by up to 15% more or less."""
    side = random.uniform(40, 80)
    middle = random.uniform(50, _SIDE - 50, 2)
    matrix = cv2.getRotationMatrix2D((32, 32), random.uniform(-10, 10), side / 64)
    matrix[:, 2] += middle - 32
    picture = background.copy()
    cv2.warpAffine(np.ascontiguousarray(crop), matrix, (_SIDE, _SIDE), picture, borderMode=cv2.BORDER_TRANSPARENT)
    cv2.imwrite(str(path), cv2.convertScaleAbs(picture, alpha=random.uniform(0.85, 1.15)))
    corner = middle - side * random.uniform(0.45, 0.6, 2)
    size = middle + side * random.uniform(0.45, 0.6, 2) - corner
    return Entry(Photo(path, sha256_of(path)), path.stem, from_manifest_rows([(label, *corner, *size, False)]))


def pasted_set(
    objects: Sequence[np.ndarray], backgrounds: Sequence[np.ndarray], change: Change | None, pictures: int, folder: Path
) -> list[Entry]:
    """A set whose class `a` is the first half of `objects`. `b` is those changed, or with no change the other half."""
    random = np.random.default_rng(int(objects[0].sum()))
    half = len(objects) // 2
    by_class = {"a": objects[:half], "b": list(map(change, objects[:half])) if change else objects[half:]}
    entries = []
    for index in range(pictures):
        label = "ab"[index % 2]
        background = backgrounds[random.integers(len(backgrounds))]
        entries.append(
            pasted(by_class[label][random.integers(half)], background, label, folder / f"{index}.jpg", random)
        )
    return entries


def of_some_classes(coco: Sequence[Entry], seed: int) -> list[Entry]:
    """The pictures of three of the classes that are on ten pictures or more, with only those classes' boxes."""
    names = [name for entry in coco for name in set(labels_of(entry.boxes))]
    chosen = shuffled(sorted(name for name in set(names) if names.count(name) >= 10), seed)[:3]
    entries = [replace(each, boxes=each.boxes[np.isin(labels_of(each.boxes), chosen)]) for each in coco]
    return [entry for entry in entries if entry.boxes]


def alarms(make_set: Callable[[int], Sequence[Entry]], trials: int) -> list[int]:
    """In how many trials mirroring is turned off, and in how many recolouring."""
    results = [find_confusions(make_set(seed), recolour, seed) for seed in range(trials)]
    return [sum(bool(each.by_mirroring) for each in results), sum(bool(each.by_recolouring) for each in results)]


def main() -> None:
    """Print a row for each kind of set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=22, help="to train on; a set of 30 has 22")
    parser.add_argument("--trials", type=int, default=10)
    options = parser.parse_args()
    coco = training_entries(DATA / "coco/val2017", DATA / "coco/annotations/instances_val2017.json")
    bccd = training_entries(DATA / "bccd")
    objects, backgrounds = objects_and_backgrounds(coco)

    def make(change: Change | None, kinds: int, folder: Path, seed: int) -> list[Entry]:
        return pasted_set(shuffled(objects, seed)[: 2 * kinds], backgrounds, change, options.pictures, folder)

    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        for name, change in CHANGES.items():
            for kinds in 1, 4:
                counts = alarms(partial(make, change, kinds, Path(folder)), options.trials)
                rows.append([f"{name}; {kinds} object(s) a class", *counts])
    rows.append(["three classes of COCO", *alarms(partial(of_some_classes, coco), options.trials)])
    rows.append(["BCCD", *alarms(lambda seed: shuffled(bccd, seed)[: options.pictures], options.trials)])
    print_table([f"of {options.trials} sets", "mirroring off", "recolouring off"], rows)


if __name__ == "__main__":
    main()
