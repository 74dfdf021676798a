"""Finding a set's splits."""

from pathlib import Path

from support import sets
from support.labels import TRAIN, VALID, boxes_of, expected, read


def test_cvats_subsets_are_the_splits_of_a_voc_kit():
    sets.voc_kit(TRAIN, VALID)
    lists = Path("set/VOC2007/ImageSets/Main")
    (lists / "train.txt").rename(lists / "Train.txt")
    (lists / "val.txt").rename(lists / "Validation.txt")
    sets.put(lists / "disc_test.txt", "p0 1")  # a class's list is no split
    assert boxes_of(read(purpose="test")) == expected(VALID)
    assert boxes_of(read(purpose="train")) == expected(TRAIN)


def test_cvats_subsets_are_the_splits_of_a_config_file():
    for subset, part in ("Train", TRAIN), ("Validation", VALID):
        sets.save(f"set/images/{subset}", part)
        sets.yolo(f"set/labels/{subset}", part)
        sets.put(f"set/{subset}.txt", "\n".join(f"data/images/{subset}/{name}.png" for name, _, _ in part))
    sets.put("set/data.yaml", f"Train: Train.txt\nValidation: Validation.txt\nnames: {sets.ORDER}\npath: .\n")
    assert boxes_of(read("set/data.yaml")) == expected(VALID)
    assert boxes_of(read("set/data.yaml", purpose="train")) == expected(TRAIN)


def test_scoring_on_the_training_pictures_under_another_name_is_noted():
    sets.save("set/images", TRAIN)
    sets.voc("set/images", TRAIN)
    sets.put("set/data.yaml", "train: images\nval: images\n")
    assert "gives its training pictures for valid too" in read().notes[0]
