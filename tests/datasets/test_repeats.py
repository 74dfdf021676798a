"""Boxes and splits that a set has twice."""

from pathlib import Path

import pytest

from support import sets
from support.labels import PART, boxes_of, expected, read
from support.models import pictures
from yolo2dpu.datasets.splitting import split_for_training

MANY = [(f"p{index}", pixels, [("disc", 4, 8, 16, 12)]) for index, pixels in enumerate(pictures(20, (48, 64, 3)))]


@pytest.mark.parametrize("write", [sets.yolo, sets.voc, lambda folder, part: sets.coco(f"{folder}/a.json", part)])
def test_one_of_identical_boxes_is_kept(write):
    name, pixels, boxes = PART[0]
    same_place = ("box", *boxes[0][1:])
    sets.save("set", PART[:1])
    sets.put("set/classes.txt", "\n".join(sets.ORDER))
    write("set", [(name, pixels, [*boxes, boxes[0], same_place, boxes[0]])])
    found = read()
    assert boxes_of(found) == expected([(name, pixels, [*boxes, same_place])])
    assert found.notes == ["2 box(es) repeat another exactly, and are left out, as in set/p0.png."]


def test_two_masks_with_one_box_are_two_objects():
    sets.save("set", PART[:1])
    upper = "0 .1 .1 .9 .1 .9 .9\n"
    lower = "0 .1 .1 .1 .9 .9 .9\n"
    sets.put("set/p0.txt", upper + upper + lower)
    (entry,) = read(shape_kind="masks").entries
    assert len(entry.boxes) == len(entry.shapes) == 2
    assert entry.shapes[0] != entry.shapes[1]


def divided(config, **folders):
    """Write a config file and its labelled folders. Returns the names of each part's pictures, and the notes."""
    for folder, part in folders.items():
        sets.save(f"set/{folder}", part)
        sets.voc(f"set/{folder}", part)
    sets.put("set/data.yaml", config)
    found = split_for_training("set", None, {}, 0, Path("frames"))
    return [[photo.path.stem for photo in part.photos] for part in found.parts.values()], found.notes


@pytest.mark.parametrize("config", ["train: all\nval: all", "train: most\nval: all", "train: all\nval: all\ntest: all"])
def test_splits_of_the_same_pictures_are_drawn_afresh(config):
    (train, valid, test), notes = divided(config, all=MANY, most=MANY[:16])
    assert sorted(train + valid + test) == sorted(expected(MANY))
    assert (len(train), len(valid), len(test)) == (15, 2, 3)
    assert "train and valid splits name the same pictures" in notes[0]
    assert "flatters" not in " ".join(notes)


def test_one_folder_for_val_and_test_is_reported_on():
    (train, valid, test), _ = divided("train: a\nval: b\ntest: b", a=MANY[:15], b=MANY[15:])
    assert set(test) == set(expected(MANY[15:]))
    assert set(train + valid) == set(expected(MANY[:15]))
