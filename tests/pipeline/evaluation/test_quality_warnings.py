"""Wrong pictures, labels and settings are noticed, and named at the end of the tasks that follow."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import sets


def scored(demo, part, **settings):
    """Evaluate on a part, labelled as Pascal VOC, and return the content of evaluation.json."""
    sets.save("val", part)
    sets.voc("val", part)
    yolo2dpu.build("evaluate", **demo | {"out": "out", "val": "val"} | settings)
    return json.loads(Path("out/evaluation.json").read_text())


def test_names_match_in_any_case_or_through_a_setting(demo, scenes):
    scenes = scenes[:8]
    plain = scored(demo, scenes)
    spellings = [{"disc": "Disc", "box": "crate"}, {}]
    mixed = [
        (name, pixels, [(spellings[index % 2].get(label, label), *box) for label, *box in boxes])
        for index, (name, pixels, boxes) in enumerate(scenes)
    ]
    assert scored(demo, mixed, rename="crate:box")["float"]["ap"] == pytest.approx(plain["float"]["ap"])
    assert plain["float"]["ap"] > 0.7
    assert plain["verdict"]["culprit"] == "nothing"


def test_labels_that_give_corners_for_centres_are_named_again_by_package(demo, scenes, capsys):
    moved = [(n, pixels, [(c, x - w / 2, y - h / 2, w, h) for c, x, y, w, h in boxes]) for n, pixels, boxes in scenes]
    assert "seem to be corners" in scored(demo, moved)["verdict"]["text"]
    capsys.readouterr()
    yolo2dpu.build("package", **demo | {"out": "out"})
    said = capsys.readouterr()
    assert "seem to be corners" in said.err
    assert "agreement with the float model" in said.out


def test_the_other_way_of_resizing_is_tried(demo, scenes):
    """These are four times too wide, and stretching them to a square undoes most of that."""
    wide = [
        (name, pixels.repeat(4, axis=1), [(c, 4 * x, y, 4 * w, h) for c, x, y, w, h in boxes])
        for name, pixels, boxes in scenes
    ]
    assert "add resize=stretch" in scored(demo, wide)["verdict"]["text"]


def red_finder():
    """Write a detector of 16x16 squares whose first channel is bright and last is dark, and return its settings."""
    cfg = "[net]\nwidth=64\nheight=64\nchannels=3\n[convolutional]\nfilters=1\nsize=1\nactivation=relu\n"
    cfg += "[maxpool]\nsize=2\nstride=2\n" * 4 + "[convolutional]\nfilters=6\nsize=1\nactivation=linear\n"
    Path("red.cfg").write_text(cfg + "[yolo]\nmask=0\nanchors=16,16\nclasses=1\nnum=1\n")
    Path("red.names").write_text("square")
    values = [0, 0.9, 0, -0.9, 0, 0, 0, 0, -6, 6, 0, 0, 0, 0, 12, 0]
    Path("red.weights").write_bytes(np.array([0, 2, 5, 0, 0], "<i4").tobytes() + np.array(values, "<f4").tobytes())
    return {"model": "red.cfg", "names": "red.names", "calib": "val", "refine": "no"}


def blue_squares():
    """A part of twelve black pictures, each with one blue square."""
    part = []
    for index in range(12):
        x = 16 * (index % 4)
        y = 16 * (index // 4)
        pixels = np.zeros((64, 64, 3), np.uint8)
        pixels[y : y + 16, x : x + 16, 0] = 255
        part.append((str(index), pixels, [("square", x, y, 16, 16)]))
    return part


def test_a_model_trained_on_bgr_is_noticed():
    assert "add channel_order=bgr" in scored({}, blue_squares(), **red_finder())["verdict"]["text"]


def test_the_channel_order_mends_a_model_trained_on_bgr():
    assert scored({}, blue_squares(), channel_order="bgr", **red_finder())["int8"]["ap50"] == pytest.approx(1)


def test_blank_calibration_images_are_named_by_package(capsys):
    Path("black").mkdir()
    for index in range(3):
        cv2.imwrite(f"black/{index}.png", np.zeros((32, 32, 3), np.uint8))
    settings = red_finder() | {"calib": "black"}
    yolo2dpu.build("quantize", **settings)
    capsys.readouterr()
    yolo2dpu.build("package", **settings)
    said = capsys.readouterr().err
    assert "are blank" in said
    assert "finds nothing" in said
