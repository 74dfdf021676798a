"""What is noted, repaired or refused when a whole set's labels are read."""

import pytest

from support import sets
from support.labels import PART, boxes_of, expected, read
from yolo2dpu import UserError

INSIDE_OUT = ("disc", 20, 20, -16, -12)  # the first box of p0, from its other corner


def test_a_picture_without_a_file_and_a_file_without_a_picture_are_named():
    sets.save("set", PART[:6])
    sets.voc("set", PART[1:])
    unlabelled, orphan = read().notes
    assert "p0.png" in unlabelled
    assert "p6.xml" in orphan


def test_a_tables_absent_picture_is_named():
    sets.save("set", PART[:6])
    sets.coco("all.json", PART)
    assert "1 listed image(s) have no picture here, such as p6.png" in read(labels="all.json").notes[0]


def test_mostly_unpaired_labels_are_refused():
    sets.save("set", PART[:4])
    sets.voc("set", PART[3:])
    with pytest.raises(UserError, match="seem to be of other pictures"):
        read()


def test_a_class_is_renamed_in_any_spelling():
    sets.save("set", PART[:1])
    sets.voc("set", PART[:1])
    (entry,) = read(rename={"Disc": "wheel"}).entries
    assert [box.label for box in entry.boxes] == ["wheel", "triangle"]


def test_renaming_a_class_that_the_labels_lack_is_refused():
    sets.save("set", PART[:1])
    sets.voc("set", PART[:1])
    with pytest.raises(UserError, match="no class 'disk'"):
        read(rename={"disk": "wheel"})


def test_swapped_corners_are_put_right_with_a_note():
    name, pixels, boxes = PART[0]
    sets.save("set", PART)
    sets.voc("set", [(name, pixels, [INSIDE_OUT, boxes[1]]), *PART[1:]])
    found = read()
    assert boxes_of(found) == expected(PART)
    assert "xmin 20 above xmax 4" in found.notes[0]


def test_swapped_corners_are_refused_if_they_are_the_rule():
    sets.save("set", PART)
    sets.voc("set", [(name, pixels, [INSIDE_OUT]) for name, pixels, _ in PART])
    with pytest.raises(UserError, match="inside out"):
        read()
