"""Labels that look like others: poses like polygons, and one split's like another's."""

import json
from pathlib import Path

import pytest

from support import sets
from support.models import pictures
from yolo2dpu import UserError
from yolo2dpu.datasets.choosing import choose_validation

PICTURES = [(str(index), pixels, []) for index, pixels in enumerate(pictures(4, (100, 200, 3)))]
BOX = "0 0.7 0.6 0.2 0.1"


def boxes_of(source, labels=None):
    found = choose_validation(source, labels and Path(labels), None, (), Path("frames"))
    return [tuple(round(value) for value in box[1:5]) for entry in found.entries for box in entry.boxes]


def write_labels(folder, line):
    Path(folder).mkdir(parents=True)
    for name, _, _ in PICTURES:
        Path(folder, f"{name}.txt").write_text(line + "\n")


def pose_set(line, shape):
    sets.save("set/images", PICTURES)
    write_labels("set/labels", line)
    Path("set/data.yaml").write_text("train: images\nval: images\nnames: [hand]\n" + (shape and f"kpt_shape: {shape}"))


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
    pose_set(f"{BOX} {points}", shape)
    assert boxes_of("set") == [(120, 55, 40, 10)] * 4


@pytest.mark.parametrize(
    ("shape", "message"), [("", "seem to be pose labels"), ("[4, 2]", "kpt_shape makes 8"), ("three", "must be a num")]
)
def test_poses_of_an_unknown_shape_are_refused(shape, message):
    pose_set(f"{BOX} 0.65 0.6 0.75 0.6 0.7 0.62", shape)
    with pytest.raises(UserError, match=message):
        boxes_of("set")


@pytest.mark.parametrize(
    ("polygon", "box"),
    [("0.4 0.4 0.5 0.4 0.5 0.5 0.4 0.5", (80, 40, 20, 10)), ("0 0 1 0 1 1 0 1 0 0", (0, 0, 200, 100))],
)
def test_a_polygon_is_no_pose(polygon, box):
    pose_set(f"0 {polygon}", "")
    assert boxes_of("set") == [box] * 4


@pytest.mark.parametrize("labels", ["labels", "labels/train"])
def test_one_splits_label_files_are_not_anothers(labels):
    sets.save("images/val", PICTURES)
    write_labels("labels/train", BOX)
    with pytest.raises(UserError, match="images/val has no labels"):
        boxes_of("images/val", labels)


def test_one_splits_table_is_anothers_only_for_pictures_that_were_moved():
    sets.save("images/val", PICTURES)
    images = [{"id": index, "file_name": f"{index}.png"} for index in range(4)]
    annotations = [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [1, 2, 30, 40]}]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "hand"}]}
    Path("train.json").write_text(json.dumps(content))
    assert boxes_of("images/val", "train.json") == [(1, 2, 30, 40)]
    sets.save("images/train", PICTURES)
    with pytest.raises(UserError, match="labels none of the images"):
        boxes_of("images/val", "train.json")
