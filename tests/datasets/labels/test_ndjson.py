"""Ultralytics' NDJSON, with its pictures on the disk."""

import json
from pathlib import Path

import pytest

from support import sets
from support.labels import TRAIN, VALID, boxes_of, expected, read
from yolo2dpu import UserError

HEADER = {"type": "dataset", "task": "detect", "class_names": dict(enumerate(sets.ORDER))}


def record(split, name, pixels, boxes):
    height, width = pixels.shape[:2]
    rows = [
        (sets.ORDER.index(c), (x + w / 2) / width, (y + h / 2) / height, w / width, h / height)
        for c, x, y, w, h in boxes
    ]
    picture = {"type": "image", "file": f"{name}.png", "url": "http://127.0.0.1:9/a.png", "split": split}
    return picture | {"width": width, "height": height, "annotations": {"boxes": rows}}


def write(train=TRAIN, valid=VALID, **header):
    records = [record("train", *each) for each in train] + [record("val", *each) for each in valid]
    sets.put("set/a.ndjson", "\n".join(map(json.dumps, [HEADER | header, *records])))


@pytest.mark.parametrize("source", ["set", "set/a.ndjson"])
def test_the_file_divides_and_labels_the_pictures_beside_it(source):
    write()
    sets.save("set/photos", TRAIN + VALID)
    found = read(source)
    assert boxes_of(found) == expected(VALID)
    assert not found.notes
    assert boxes_of(read(source, purpose="train")) == expected(TRAIN)


def test_pictures_of_one_name_in_two_splits_are_told_apart_under_the_stated_path():
    valid = [(name, *each[1:]) for (name, _, _), each in zip(TRAIN, VALID, strict=False)]
    write(valid=valid, path="../elsewhere")
    sets.save("elsewhere/images/train", TRAIN)
    sets.save("elsewhere/images/val", valid)
    found = read("set/a.ndjson")
    assert boxes_of(found) == expected(valid)
    assert not found.notes


def test_it_may_be_given_as_the_labels():
    write()
    sets.save("photos", TRAIN + VALID)
    assert boxes_of(read("photos", "set/a.ndjson")) == expected(TRAIN + VALID)


def test_pictures_that_are_not_at_hand_are_counted():
    write()
    sets.save("set", TRAIN + VALID[:2])
    assert read().notes == ["1 listed image(s) have no picture here, such as val/p6.png."]


def test_with_no_picture_at_hand_the_format_is_named():
    write()
    with pytest.raises(UserError, match=r"is Ultralytics' NDJSON.* none of its 7 picture\(s\) is in set"):
        read("set/a.ndjson")


def test_a_pose_has_its_keypoints():
    sets.save("set", VALID[:1])
    pose = {"file": "p4.png", "split": "val", "annotations": {"pose": [[1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.25]]}}
    sets.put("set/a.ndjson", json.dumps(HEADER | {"kpt_shape": [1, 2]}) + "\n" + json.dumps(pose))
    (entry,) = read(shape_kind="keypoints").entries
    assert list(entry.shapes[0].keypoints) == [30, 10, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"file": "p4.png"', "line 2 is not a JSON object"),
        ("[" * 50_000, "line 2 is not a JSON object"),
        ('{"split": "val"}', "line 2 is not as Ultralytics' NDJSON has it"),
        ('{"file": "p4.png", "annotations": {"classification": [1]}}', "line 2 is not as Ultralytics' NDJSON has it"),
        ('{"file": "p4.png", "annotations": {"boxes": [[3, 0.5, 0.5, 0.2, 0.2]]}}', "line 2: class 3 is not in"),
        ('{"file": "p4.png", "annotations": {"boxes": [[0, 30, 20, 9, 9]]}}', "line 2: the box is not in fractions"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_line_is_refused_by_its_number(line, message):
    sets.save("set", VALID[:1])
    Path("set/a.ndjson").write_text(json.dumps(HEADER) + "\n" + line)
    with pytest.raises(UserError, match=message):
        read()
