"""Boxes and splits that a set has twice."""

import pytest

from support import sets
from support.labels import PART, boxes_of, expected, read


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
