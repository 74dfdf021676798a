"""YOLO's lines: boxes, polygons, and poses that look like polygons."""

import pytest
from PIL import Image

from support import sets
from support.labels import PART, boxes_of, read
from support.models import pictures
from support.sets import put
from yolo2dpu import UserError

PICTURES = [(str(index), pixels, []) for index, pixels in enumerate(pictures(4, (100, 200, 3)))]
BOX = "0 0.7 0.6 0.2 0.1"


def write_set(line, keypoint_shape):
    """A set of four pictures that each have this line. Its data.yaml gives the shape unless that is empty."""
    sets.save("set/images", PICTURES)
    for name, _, _ in PICTURES:
        put(f"set/labels/{name}.txt", line + "\n")
    shape_entry = f"kpt_shape: {keypoint_shape}" if keypoint_shape else ""
    put("set/data.yaml", f"train: images\nval: images\nnames: [hand]\n{shape_entry}")


@pytest.mark.parametrize(
    "line", ["1 .5 .5 .2 .4 0.91", "1 0,5 0,5 0,2 0,4", "1.0\t5e-1\t.5\t.2\t.4", "1 .4 .3 .6 .3 .6 .7 .45 .6"]
)
def test_yolo_lines_as_people_have_them(line):
    sets.save("set", PART[:1])
    put("set/p0.txt", line)
    put("set/classes.txt", "# names\nbolt\n#2 screw\nnut")
    assert boxes_of(read()) == {"p0": [("#2 screw", 24, 12, 12, 16)]}


@pytest.mark.parametrize(
    ("points", "shape"),
    [
        ("0.65 0.6 0.75 0.6 0.7 0.62", "[3, 2]"),
        ("0.65 0.6 2 0.75 0.6 2", "[2, 3]"),
        ("0.65 0.6 2.000000 0 0 0 1.3 0.6 1", "[3, 3]"),
        ("0.65 0.6 2 0.75 0.6 2", ""),
        ("0.65 0.6 1 0.75 0.6 1", ""),
    ],
)
def test_a_pose_gives_its_box(points, shape):
    write_set(f"{BOX} {points}", shape)
    assert list(boxes_of(read()).values()) == [[("hand", 120, 55, 40, 10)]] * 4


@pytest.mark.parametrize(
    ("shape", "message"), [("", "seem to be pose labels"), ("[4, 2]", "kpt_shape makes 8"), ("three", "must be a num")]
)
def test_poses_of_an_unknown_shape_are_refused(shape, message):
    write_set(f"{BOX} 0.65 0.6 0.75 0.6 0.7 0.62", shape)
    with pytest.raises(UserError, match=message):
        read()


@pytest.mark.parametrize(
    ("polygon", "box"),
    [("0.4 0.4 0.5 0.4 0.5 0.5 0.4 0.5", (80, 40, 20, 10)), ("0 0 1 0 1 1 0 1 0 0", (0, 0, 200, 100))],
)
def test_a_polygon_is_no_pose(polygon, box):
    write_set(f"0 {polygon}", "")
    assert list(boxes_of(read()).values()) == [[("hand", *box)]] * 4


def test_two_pictures_that_share_a_file_both_get_its_class_names():
    sets.save("set", PART[:1])
    Image.open("set/p0.png").save("set/p0.jpg")
    put("set/p0.txt", BOX)
    put("set/classes.txt", "bolt")
    assert [entry.boxes[0].label for entry in read().entries] == ["bolt", "bolt"]
