"""A manifest holds the labels' own numbers, since a kept training is recognised by a digest of them."""

import json
from dataclasses import replace
from pathlib import Path

from support import sets
from support.labels import PART, read
from support.sets import put
from yolo2dpu.datasets.clipping import with_clipped_boxes
from yolo2dpu.datasets.image_set import ImageSet


def stored_boxes(image_set):
    """The JSON text of the first picture's boxes in a set's manifest."""
    image_set.write(Path("manifest.json"))
    return json.dumps(json.loads(Path("manifest.json").read_text())["images"][0]["boxes"])


def write_picture(*boxes):
    """A set of one picture of 60x40, with these boxes in a COCO file."""
    name, pixels, _ = PART[0]
    sets.save("set", PART[:1])
    sets.coco("set/labels.json", [(name, pixels, boxes)])


def test_a_size_is_stored_as_given_though_its_corners_do_not_give_it_back():
    assert 30.1 + 7.3 - 30.1 != 7.3
    write_picture(("disc", 30.1, 2.0, 7.3, 9.0))
    assert stored_boxes(read(rename={"disc": "wheel"})) == '[["wheel", 30.1, 2.0, 7.3, 9.0, false]]'


def test_fractions_are_scaled_as_a_corner_and_a_size():
    sets.save("set", PART[:1])
    put("set/p0.txt", "0 0.71 0.53 0.13 0.27")
    row = ["cat", (0.71 - 0.13 / 2) * 60, (0.53 - 0.27 / 2) * 40, 0.13 * 60, 0.27 * 40, False]
    assert stored_boxes(read()) == json.dumps([row])


def test_a_clipped_side_is_stored_as_an_integer_and_read_back_as_one():
    write_picture(("disc", -3.5, 0.0, 70.0, 9.0))
    found = read()
    entries, _ = with_clipped_boxes(found.entries, {"disc": "disc"})
    assert stored_boxes(replace(found, entries=entries)) == '[["disc", 0, 0.0, 60, 9.0, false]]'
    assert stored_boxes(ImageSet.read(Path("manifest.json"))) == '[["disc", 0, 0.0, 60, 9.0, false]]'
