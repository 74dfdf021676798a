"""Each format of labels, as its tool exports it and as people then treat it."""

import json
import shutil
from pathlib import Path

import pytest

from support import sets
from support.labels import PART, TRAIN, VALID, boxes_of, expected, read
from support.sets import put
from yolo2dpu import UserError
from yolo2dpu.datasets.choosing import choose_calibration


@pytest.mark.parametrize("form", ["as exported", "zipped", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize("export", sets.EXPORTS)
def test_every_export_gives_its_own_split_and_the_same_boxes(export, form):
    sets.EXPORTS[export](TRAIN, VALID)
    if form.startswith("utf"):
        for path in Path("set").rglob("*.*"):
            if path.suffix != ".png":
                path.write_text(path.read_text() + "\n\n", form, newline="\r\n")
    source = shutil.make_archive("download", "zip", base_dir="set") if form == "zipped" else "set"
    found = read(source)
    assert boxes_of(found) == expected(VALID)
    assert not found.notes
    assert "the valid split" in found.about
    assert {photo.path.stem for photo in choose_calibration(source, 99, 0, Path()).photos} == set(expected(TRAIN))


def test_the_real_bccd(data):
    boxes = boxes_of(read(str(data / "bccd"), purpose="test"))
    listed = (data / "bccd/ImageSets/Main/test.txt").read_text().split()
    objects = sum((data / f"bccd/Annotations/{name}.xml").read_text().count("<object>") for name in listed)
    assert sorted(boxes) == sorted(listed)
    assert sum(map(len, boxes.values())) == objects


def test_xml_is_read_in_the_encoding_that_it_declares():
    sets.save("set", PART[:1])
    Path("set/p0.xml").write_text(
        '<?xml version="1.0" encoding="ISO-8859-1"?><annotation><object><name>café</name><bndbox><xmin>1</xmin>'
        "<ymin>2</ymin><xmax>4.5</xmax><ymax>6</ymax></bndbox></object></annotation>",
        "latin-1",
    )
    assert boxes_of(read()) == {"p0": [("café", 1, 2, 3.5, 4)]}


def test_a_spreadsheets_csv_is_read_in_place_of_the_labels_beside_the_pictures():
    sets.save("set", PART[:1])
    sets.voc("set", PART[:1])
    put("fixed.csv", "Boxes;;\n;;\nClass;File Name;x_min;y_min;x_max;y_max\ntea;p0.png;1;2;4,5;6\n;;;;;\n")
    assert boxes_of(read(labels="fixed.csv")) == {"p0": [("tea", 1, 2, 3.5, 4)]}


def test_of_two_label_files_for_one_picture_the_later_formats_is_read():
    sets.save("set", PART[:1])
    sets.voc("set", PART[:1])
    put("set/p0.txt", "1 .5 .5 .2 .4")
    assert boxes_of(read()) == {"p0": [("dog", 24, 12, 12, 16)]}


def test_cocos_ids_may_be_text_or_floats():
    sets.save("set", PART[:1])
    images = [{"id": 1, "file_name": "p0.png"}]
    boxes = [{"image_id": "1", "category_id": 1.0, "bbox": [1, 1, 5, 5]}]
    put("set/a.json", json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}))
    assert boxes_of(read()) == {"p0": [("cat", 1, 1, 5, 5)]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p0.txt", "0 0.5 0.5 0.2", r"p0\.txt, line 1: .*class x y width height"),
        ("p0.txt", "\n5 0.5 0.5 0.2 0.2", r"p0\.txt: class 5 is not among the 2 names"),
        ("p0.txt", "1 .5 .5 .2 .2\n2 .5 .5 .2 .2", "seem to count from 1"),
        ("p0.txt", "0 30 20 10 10", "not in fractions"),
        ("p0.xml", "<annotation><object>", r"p0\.xml is not well-formed"),
        ("p0.xml", "<annotation><object><name>x</name></object></annotation>", "object 1"),
        ("p0.xml", "<annotation><size><width>9</width><height>9</height></size></annotation>", "60x40, but .* 9x9"),
        ("a.json", '{"images": [', r"a\.json is not valid JSON"),
        ("a.json", "[]", "has no categories"),
        ("a.json", '{"info":' + "[" * 40_000 + "]" * 40_000 + "}", "depth of nesting"),
        ("a.csv", "a,b\n1,2", "has no columns filename.* formats of labels that can be read"),
        ("a.yaml", "names: " + "[" * 5000, "not valid YAML"),
        ("a.xlsx", "PK", "formats of labels that can be read"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_labels_are_refused_by_file_and_place(name, text, message):
    sets.save("set", PART[:1])
    put(f"set/{name}", text)
    is_the_pictures_own = name.startswith("p0.")
    with pytest.raises(UserError, match=message):
        read(labels=None if is_the_pictures_own else f"set/{name}")
