import json
import shutil
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import sets
from support.models import pictures
from support.sets import put
from yolo2dpu import UserError
from yolo2dpu.datasets.choosing import choose_calibration, choose_validation
from yolo2dpu.datasets.labels.base import match_classes
from yolo2dpu.datasets.labels.pairing import pair_names

PART = [
    (f"p{index}", pixels, [("disc", 4 + index, 8, 16, 12), (sets.ORDER[index % 3], 20, 2, 10, 30)])
    for index, pixels in enumerate(pictures(7, (40, 60, 3)))
]
TRAIN, VALID = PART[:4], PART[4:]


def read(source="set", labels=None, **options):
    return choose_validation(source, labels and Path(labels), None, ["cat", "dog"], Path("frames"), **options)


def boxes_of(found):
    return {
        entry.photo.path.stem: [(box.label, *np.round(box[1:5], 3)) for box in entry.boxes] for entry in found.entries
    }


def expected(part):
    return {name: boxes for name, _, boxes in part}


@pytest.mark.parametrize("form", ["as exported", "zipped", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize("export", sets.EXPORTS)
def test_every_export_gives_its_own_split_and_the_same_boxes(export, form):
    sets.EXPORTS[export](TRAIN, VALID)
    for path in (path for path in Path("set").rglob("*.*") if form.startswith("utf") and path.suffix != ".png"):
        path.write_text(path.read_text() + "\n\n", form, newline="\r\n")
    source = shutil.make_archive("download", "zip", base_dir="set") if form == "zipped" else "set"
    found = read(source)
    assert boxes_of(found) == expected(VALID) and not found.notes and "the valid split" in found.about
    assert {photo.path.stem for photo in choose_calibration(source, 99, 0, Path()).photos} == set(expected(TRAIN))


def test_the_real_bccd(data):
    found = read(str(data / "bccd"), purpose="test")
    listed = (data / "bccd/ImageSets/Main/test.txt").read_text().split()
    objects = sum((data / f"bccd/Annotations/{name}.xml").read_text().count("<object>") for name in listed)
    assert sorted(boxes_of(found)) == sorted(listed) and sum(map(len, boxes_of(found).values())) == objects


def test_each_folder_goes_by_its_own_list_of_names():
    for folder, part, order in ("set/monday", TRAIN, sets.ORDER), ("set/friday", VALID, sets.ORDER[::-1]):
        sets.save(folder, part)
        sets.yolo(folder, part, order)
        put(f"{folder}/classes.txt", "\n".join(order))
    assert boxes_of(read()) == expected(PART)


@pytest.mark.parametrize(
    "line", ["1 .5 .5 .2 .4 0.91", "1 0,5 0,5 0,2 0,4", "1.0\t5e-1\t.5\t.2\t.4", "1 .4 .3 .6 .3 .6 .7 .45 .6"]
)
def test_yolo_lines_as_people_have_them(line):
    sets.save("set", PART[:1])
    put("set/p0.txt", line)
    put("set/classes.txt", "# names\nbolt\n#2 screw\nnut")
    assert boxes_of(read()) == {"p0": [("#2 screw", 24, 12, 12, 16)]}


def test_a_spreadsheets_csv_and_xml_in_the_encoding_that_it_declares():
    sets.save("set", PART[:1])
    Path("set/p0.xml").write_text(
        '<?xml version="1.0" encoding="ISO-8859-1"?><annotation><object><name>café</name><bndbox><xmin>1</xmin>'
        "<ymin>2</ymin><xmax>4.5</xmax><ymax>6</ymax></bndbox></object></annotation>",
        "latin-1",
    )
    put("fixed.csv", "Boxes;;\n;;\nClass;File Name;x_min;y_min;x_max;y_max\ntea;p0.png;1;2;4,5;6\n;;;;;\n")
    assert boxes_of(read()) == {"p0": [("café", 1, 2, 3.5, 4)]}
    assert boxes_of(read(labels="fixed.csv")) == {"p0": [("tea", 1, 2, 3.5, 4)]}


@pytest.mark.parametrize("write", [sets.voc, lambda folder, part: sets.coco(f"{folder}/all.json", part)])
def test_an_accent_matches_however_it_is_spelt(write):
    on_disk, in_labels = ([(unicodedata.normalize(form, "café"), *PART[0][1:])] for form in ("NFC", "NFD"))
    sets.save("set", on_disk)
    write("lab", in_labels)
    assert boxes_of(read(labels="lab")) == expected(on_disk)


def test_what_is_unpaired_is_named_and_mostly_unpaired_labels_are_refused():
    sets.save("set", PART[:6])
    sets.voc("set", PART[1:])
    assert ["p0.png" in read().notes[0], "p6.xml" in read().notes[1]] == [True, True]
    sets.coco("all.json", PART)
    assert "1 listed image(s) have no picture here, such as p6.png" in read(labels="all.json").notes[0]
    sets.save("other", PART[:4])
    sets.voc("other", PART[3:])
    with pytest.raises(UserError, match="seem to be of other pictures"):
        read("other")


def test_names_are_mapped_by_a_setting():
    sets.save("set", PART[:1])
    sets.voc("set", PART[:1])
    assert [box[0] for box in boxes_of(read(rename={"Disc": "wheel"}))["p0"]] == ["wheel", "triangle"]
    with pytest.raises(UserError, match="no class 'disk'"):
        read(rename={"disk": "wheel"})


def test_swapped_corners_are_mended_aloud_unless_they_are_the_rule():
    sets.save("set", PART)
    sets.voc("set", [*PART[1:], ("p0", PART[0][1], [("disc", 20, 20, -16, -12), PART[0][2][1]])])
    assert boxes_of(read()) == expected(PART) and "xmin 20 above xmax 4" in read().notes[0]
    sets.voc("set", [(name, pixels, [("disc", 20, 20, -16, -12)]) for name, pixels, _ in PART])
    with pytest.raises(UserError, match="inside out"):
        read()


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("tool_obeyed", [True, False])
def test_boxes_end_on_their_object_whether_or_not_their_tool_obeyed_exif(orientation, tool_obeyed):
    Path("set").mkdir()
    stored, exif = np.zeros((40, 60, 3), np.uint8), Image.Exif()
    stored[8:20, 4:24], exif[0x0112] = 255, orientation
    Image.fromarray(stored).save("set/a.jpg", exif=exif, quality=100)

    def white(pixels):
        rows, columns = np.nonzero(pixels[..., 0] > 128)
        return "disc", columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1

    seen = np.array(ImageOps.exif_transpose(Image.open("set/a.jpg"))) if tool_obeyed else stored
    sets.voc("set", [("a", seen, [white(seen)])])
    found = read()
    assert boxes_of(found) == {"a": [white(found.photos[0].pixels())]} and bool(found.notes) != tool_obeyed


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
        ("a.csv", "a,b\n1,2", "has no columns filename"),
        ("a.yaml", "names: " + "[" * 5000, "not valid YAML"),
        ("a.xlsx", "PK", "formats of labels that can be read"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_labels_are_refused_by_file_and_place(name, text, message):
    sets.save("set", PART[:1])
    put(f"set/{name}", text)
    with pytest.raises(UserError, match=message):
        read(labels=f"set/{name}" if name[0] == "a" else None)


def test_a_zip_that_swells_or_is_cut_is_refused():
    with zipfile.ZipFile("set.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.png", bytes(300 << 20))
    with pytest.raises(UserError, match="bytes once unpacked"):
        read("set.zip")
    Path("set.zip").write_bytes(Path("set.zip").read_bytes()[:999])
    with pytest.raises(UserError, match=r"set\.zip cannot be unpacked"):
        read("set.zip")


def test_ids_may_be_text_or_floats():
    sets.save("set", PART[:1])
    images, boxes = [{"id": 1, "file_name": "p0.png"}], [{"image_id": "1", "category_id": 1.0, "bbox": [1, 1, 5, 5]}]
    put("set/a.json", json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}))
    assert boxes_of(read()) == {"p0": [("cat", 1, 1, 5, 5)]}


def test_darknets_spellings_match_cocos():
    darknet = ["motorbike", "aeroplane", "sofa", "pottedplant", "diningtable", "tvmonitor", "yeti"]
    coco = ["motorcycle", "airplane", "couch", "potted plant", "dining table", "tv"]
    assert match_classes(darknet, coco) == [*range(6), None]


def test_files_of_one_name_are_told_apart_by_their_folders():
    def paired(names, images):
        found = pair_names(names.split(), map(Path, images.split()), Path("labels"), by_stem=True)
        return {name: str(image) for name, image in found.items()}

    assert paired("day/1.txt night/1.txt", "x/day/1.png") == {"day/1.txt": "x/day/1.png"}
    assert paired("train/1.txt val/2.txt", "val/1.png val/2.png") == {"val/2.txt": "val/2.png"}
    assert paired("1.txt sub/1.txt", "x/1.png x/sub/1.png") == {"1.txt": "x/1.png", "sub/1.txt": "x/sub/1.png"}
    with pytest.raises(UserError, match=r"cannot tell a/1\.png and b/1\.png apart"):
        paired("1.txt", "a/1.png b/1.png")
