"""Finding label files, which every run does to see whether they have changed."""

import sys

import pytest

from support import run, sets
from support.labels import TRAIN, VALID, boxes_of, expected, read
from yolo2dpu import UserError


def test_locating_labels_imports_nothing_heavy():
    sets.coco_kit(TRAIN, VALID)
    program = """
import sys
from pathlib import Path
from yolo2dpu.datasets.labels.layout import find_layout
from yolo2dpu.datasets.labels.locating import locate_labels
assert locate_labels(find_layout(Path("set"), "valid"), None, "valid").set_files
print(*sys.modules)
"""
    imported = run([sys.executable, "-c", program]).stdout.split()
    assert not {"numpy", "cv2", "ijson"}.intersection(imported)


@pytest.mark.parametrize("write", [sets.voc, sets.yolo])
@pytest.mark.parametrize(
    ("pictures", "labels", "source"),
    [
        ("set/images", "set/annots", "set"),
        ("set/images", "set/annots", "set/images"),
        ("set/my_images", "set/labels", "set"),
        ("set", "set/boxes", "set"),
        ("set/Images/Val", "set/Labels/Val", "set"),
        ("set/val/pics", "set/val/gt", "set"),
    ],
)
def test_the_one_folder_whose_files_pair_with_the_pictures_is_used(pictures, labels, source, write):
    sets.save(pictures, VALID)
    write(labels, VALID)
    sets.put("set/classes.txt", "\n".join(sets.ORDER))
    found = read(source)
    assert boxes_of(found) == expected(VALID)
    assert f"{labels}, whose files are named after the pictures" in found.notes[0]


def test_a_set_file_is_found_in_a_folder_that_is_named_like_labels():
    sets.save("set/images", VALID)
    sets.coco("set/anno/all.json", VALID)
    assert boxes_of(read()) == expected(VALID)


def test_two_folders_that_both_pair_are_named():
    sets.save("set/images", VALID)
    sets.voc("set/old", VALID)
    sets.voc("set/new", VALID)
    with pytest.raises(UserError, match=r"set/new and \S*set/old both have labels"):
        read()


@pytest.mark.parametrize("text", ["2 dogs on a beach", "0 0.5 0.5 0.2 0.2 0.93", "0 0.90 4 8 16 12", ""])
def test_captions_and_a_models_results_are_not_taken_for_labels(text):
    sets.save("set/images", VALID)
    for name, _, _ in VALID:
        sets.put(f"set/other/{name}.txt", text)
    assert not read().categories


def test_the_labels_of_another_folder_of_pictures_are_not_borrowed():
    sets.save("set/day", VALID)
    sets.save("set/night", VALID)
    sets.voc("set/night", VALID)
    sets.put("set/list.txt", "\n".join(f"day/{name}.png" for name, _, _ in VALID))
    assert not read("set/list.txt").categories


def test_the_labels_of_another_split_are_not_borrowed():
    sets.save("set/val/images", VALID)
    sets.voc("set/train/images", VALID)
    assert not read().categories


def test_label_studios_notes_are_no_file_of_labels():
    sets.save("set/my_images", VALID)
    sets.yolo("set/labels", VALID)
    sets.put("set/classes.txt", "\n".join(sets.ORDER))
    sets.put("set/notes.json", {"categories": [{"id": 0, "name": "triangle"}], "info": {"contributor": "Label Studio"}})
    assert boxes_of(read()) == expected(VALID)
