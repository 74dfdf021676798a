"""A batch's files, read as the labelling tools read them."""

import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from support import drafts, sets
from support.drafts import DRAFTED_BOXES, PART


def tasks_of(batch):
    return json.loads((batch.folder / "label-studio/tasks.json").read_text("utf-8"))


def test_both_tools_get_the_boxes_as_a_models():
    drafts.write_photos()
    batch = drafts.draft()
    box = ElementTree.parse(batch.folder / "cvat/annotations.xml").find("image/box")
    assert [box.get(key) for key in ("source", "xtl", "ytl", "xbr", "ybr")] == ["auto", "10.5", "10.0", "30.5", "30.0"]
    task = tasks_of(batch)[0]
    assert task.keys() == {"data", "predictions"}
    (prediction,) = task["predictions"]
    assert prediction["model_version"] == "model-labelled by first"
    value = prediction["result"][0]["value"]
    pixels = np.multiply([value[key] for key in ("x", "y", "width", "height")], [0.64, 0.48, 0.64, 0.48])
    assert pixels == pytest.approx(DRAFTED_BOXES[0][1:])


def test_namesakes_get_their_own_names_which_sort_in_the_batchs_order():
    for folder, (_, pixels, _) in zip(["b", "a", "c/d"], PART, strict=False):
        sets.save(f"photos/{folder}", [("same", pixels, [])])
    batch = drafts.draft()
    copies = sorted((batch.folder / "images").iterdir())
    assert [copy.read_bytes() for copy in copies] == [Path(each.origin).read_bytes() for each in batch.record.drafts]
    assert len(copies) == 3


def test_a_turned_picture_is_copied_upright_without_its_rotation():
    stored = np.zeros((32, 64, 3), np.uint8)
    stored[:, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # its left side is shown at the top
    Path("photos").mkdir()
    Image.fromarray(stored).save("photos/turned.jpg", exif=exif)
    batch = drafts.draft()
    with Image.open(batch.pictures[0]) as copy:
        assert copy.size == batch.record.drafts[0].size == (32, 64)
        assert not copy.getexif()
        assert np.asarray(copy)[:16].min() > 240


def test_names_of_classes_and_files_stay_text():
    name = '"/><Script a="&amp; 猫'
    sets.save("photos", [("a&b #1 100% <é>?", *PART[0][1:])])
    batch = drafts.draft(boxes=[(name, 1, 1, 9, 9), ("bell\a", 20, 1, 9, 9)], classes=[name, "bell\a"])
    shown = [name, "bell\ufffd"]
    cvat = ElementTree.parse(batch.folder / "cvat/annotations.xml")
    assert [box.get("label") for box in cvat.iter("box")] == shown
    assert [label["name"] for label in json.loads((batch.folder / "cvat/labels.json").read_text("utf-8"))] == shown
    config = ElementTree.parse(batch.folder / "label-studio/interface.xml")
    assert [label.get("value") for label in config.iter("Label")] == shown
    (served,) = parse_qs(urlsplit(tasks_of(batch)[0]["data"]["image"]).query)["d"]
    assert (drafts.DRAFTS / served).samefile(batch.folder / "images" / cvat.find("image").get("name"))
