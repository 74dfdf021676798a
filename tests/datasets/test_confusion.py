"""Noticing the classes that mirroring or recolouring would confuse."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image

import yolo2dpu
from support import sets
from support.labels import read
from yolo2dpu.calibration.augment import recolour_image
from yolo2dpu.datasets import crops
from yolo2dpu.datasets.confusion import Confusions, find_confusions
from yolo2dpu.pipeline.augmentations import confusion_notes, confusions_in
from yolo2dpu.pipeline.reading import given_model
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import DEMO
from yolo2dpu.pipeline.training_data import training_set_for

NOTHING = Confusions([], [], [])
LEFT = [(0, 0.5), (0.5, 0), (0.5, 0.3), (1, 0.3), (1, 0.7), (0.5, 0.7), (0.5, 1)]
RIGHT = [(1 - x, y) for x, y in LEFT]
UP = [(y, x) for x, y in LEFT]
SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
RED = 30, 30, 200


def drawn(kinds, pictures=22, places=None):
    """Write and read a set with one shape on each blotchy picture. `kinds` has each class's outline and BGR colour.

    A colour of None is drawn afresh each time. `places` has the range of a class's left edges.
    """
    random = np.random.default_rng(0)
    part = []
    for index in range(pictures):
        label = list(kinds)[index % len(kinds)]
        outline, colour = kinds[label]
        pixels = cv2.resize(random.integers(60, 160, (6, 8, 3), np.uint8), (96, 72))
        side = int(random.integers(20, 32))
        left = int(random.integers(*(places or {}).get(label, (0, 64))))
        top = int(random.integers(40))
        shade = random.integers(0, 256, 3) if colour is None else np.multiply(colour, random.uniform(0.93, 1.07))
        cv2.fillPoly(pixels, [np.int32(np.multiply(outline, side) + np.array([left, top]))], shade.tolist())
        part.append((f"p{index}", pixels, [(label, left, top, side, side)]))
    sets.save("set", part)
    sets.voc("set", part)
    return read()


def test_mirror_images_are_found_among_other_classes():
    found = confusions_in(drawn({"a": (LEFT, None), "b": (UP, None), "c": (RIGHT, None)}, pictures=30), 0)
    assert found == Confusions([("a", "c")], [], [("a", "c")])
    assert confusion_notes(found) == [
        "Mirroring would swap the classes a and c, so training goes as with mirror=no, unless mirror=yes is given."
    ]


def test_classes_that_differ_only_in_their_side_of_the_picture_are_found():
    found = confusions_in(drawn({"a": (SQUARE, None), "b": (SQUARE, None)}, places={"a": (0, 20), "b": (44, 64)}), 0)
    assert found == Confusions([("a", "b")], [], [])


@pytest.mark.parametrize("colour", [(20, 20, 135), (30, 60, 200), (85, 85, 200)], ids=["darker", "hue", "paler"])
def test_near_colours_are_found(colour):
    found = confusions_in(drawn({"a": (SQUARE, RED), "b": (SQUARE, colour)}), 0)
    assert found == Confusions([], [("a", "b")], [])
    assert "a and b, so training goes as with recolour=no" in confusion_notes(found)[0]


@pytest.mark.parametrize(
    "kinds",
    [
        {"red": (SQUARE, RED), "blue": (SQUARE, RED[::-1])},
        {"light": (SQUARE, RED), "dark": (UP, (20, 20, 135))},
        {"left": (LEFT, None), "right": (SQUARE, None)},
        {"a": (LEFT, None), "b": (LEFT, None)},
        {"left": (LEFT, None)},
    ],
    ids=["far colours", "near colours of two shapes", "names alone", "no difference", "one class"],
)
def test_classes_that_stay_apart_or_never_were_are_left_alone(kinds):
    assert confusions_in(drawn(kinds), 0) == NOTHING


def test_the_names_decide_for_classes_whose_crops_cannot_be_told_apart():
    found = confusions_in(drawn({"LeftGlove": (SQUARE, None), "RightGlove": (SQUARE, None)}), 0)
    assert found == Confusions([("LeftGlove", "RightGlove")], [], [])


def test_a_large_photograph_on_its_side_is_cut_at_its_upright_boxes():
    upright = np.zeros((1200, 800, 3), np.uint8)
    upright[100:400, 450:750] = 255, 0, 0
    upright[800:1100, 50:350] = 0, 0, 255
    exif = Image.Exif()
    exif[0x0112] = 6
    sets.voc("set", [("p", upright, [("a", 450, 100, 300, 300), ("b", 50, 800, 300, 300)])])
    Image.fromarray(np.rot90(upright)).save("set/p.jpg", exif=exif)
    sample = crops.sample_crops(read().entries, 1, seed=0)
    assert sample.pixels.mean(axis=(1, 2)) == pytest.approx(np.array([(255, 0, 0), (0, 0, 255)]), abs=16)
    assert sample.places[:, 0] == pytest.approx([0.5, -0.5], abs=0.02)


def test_the_answer_is_for_the_recolouring_that_is_given():
    entries = drawn({"a": (SQUARE, RED), "b": (SQUARE, (30, 200, 200))}).entries
    assert not find_confusions(entries, partial(recolour_image, hue_degrees=10), 0).by_recolouring
    assert find_confusions(entries, partial(recolour_image, hue_degrees=90), 0).by_recolouring == [("a", "b")]


def test_the_sample_is_bounded_seeded_and_fair_to_a_rare_class():
    common, rare = drawn({"common": (SQUARE, None), "rare": (UP, None)}, pictures=2).entries
    entries = [common] * 3000 + [rare] * 9
    sample = crops.sample_crops(entries, 4, seed=0)
    assert np.bincount(sample.class_indices).tolist() == [60, 9]
    assert np.array_equal(crops.sample_crops(entries, 4, seed=0).picture_indices, sample.picture_indices)


def test_training_does_without_what_data_found_unless_it_is_told_to(capsys):
    drawn({"a": (LEFT, None), "b": (RIGHT, None)}, pictures=30)
    settings = Settings(data="set", model=str(DEMO), out=yolo2dpu.build("data", data="set", model=DEMO))
    assert "Mirroring would swap the classes a and b" in capsys.readouterr().err
    model = replace(given_model(Settings()), classes=("a", "b", "c"))
    by_default = training_set_for(model, settings)
    assert (by_default.mirror, by_default.recolour) == (False, True)
    as_told = training_set_for(model, settings.model_copy(update={"mirror": True, "recolour": False}))
    assert (as_told.mirror, as_told.recolour) == (True, False)


def test_blood_cells_may_be_mirrored_and_recoloured(data):
    train = read(str(data / "bccd"), purpose="train")
    assert confusions_in(train, 0) == NOTHING
