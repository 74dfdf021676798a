"""Which name in a label file means which picture."""

import unicodedata
from pathlib import Path

import pytest

from support import sets
from support.labels import PART, boxes_of, expected, read
from yolo2dpu import UserError
from yolo2dpu.datasets.labels.pairing import pair_names


def paired(names, images):
    found = pair_names(names.split(), map(Path, images.split()), Path("labels"), by_stem=True)
    return {name: str(image) for name, image in found.items()}


@pytest.mark.parametrize(
    ("names", "images", "pairs"),
    [
        ("day/1.txt night/1.txt", "x/day/1.png", {"day/1.txt": "x/day/1.png"}),
        ("train/1.txt val/2.txt", "val/1.png val/2.png", {"val/2.txt": "val/2.png"}),
        ("1.txt sub/1.txt", "x/1.png x/sub/1.png", {"1.txt": "x/1.png", "sub/1.txt": "x/sub/1.png"}),
    ],
)
def test_files_of_one_name_are_told_apart_by_their_folders(names, images, pairs):
    assert paired(names, images) == pairs


def test_a_name_that_fits_two_pictures_is_refused():
    with pytest.raises(UserError, match=r"cannot tell a/1\.png and b/1\.png apart"):
        paired("1.txt", "a/1.png b/1.png")


@pytest.mark.parametrize("write", [sets.voc, lambda folder, part: sets.coco(f"{folder}/all.json", part)])
def test_an_accent_matches_however_it_is_spelt(write):
    _, pixels, boxes = PART[0]
    on_disk = [(unicodedata.normalize("NFC", "café"), pixels, boxes)]
    in_labels = [(unicodedata.normalize("NFD", "café"), pixels, boxes)]
    sets.save("set", on_disk)
    write("lab", in_labels)
    assert boxes_of(read(labels="lab")) == expected(on_disk)


@pytest.mark.parametrize("labels", ["labels", "labels/train"])
def test_one_splits_label_files_are_not_anothers(labels):
    sets.save("images/val", PART)
    sets.yolo("labels/train", PART)
    with pytest.raises(UserError, match="images/val has no labels"):
        read("images/val", labels)


def test_one_splits_table_labels_pictures_that_were_moved_to_another():
    sets.save("images/val", PART)
    sets.coco("train.json", PART)
    assert boxes_of(read("images/val", "train.json")) == expected(PART)


def test_one_splits_table_does_not_label_anothers_pictures_of_the_same_names():
    sets.save("images/train", PART)
    sets.save("images/val", PART)
    sets.coco("train.json", PART)
    with pytest.raises(UserError, match="labels none of the images"):
        read("images/val", "train.json")


OWN = [(f"my photo ({name})", pixels, boxes) for name, pixels, boxes in PART]
UPLOADED = [(f"0a1b2c3{index}-my_photo_{name}", *rest) for index, (name, *rest) in enumerate(PART)]


@pytest.mark.parametrize("labels", [None, "set"])
def test_label_studios_yolo_export_pairs_with_the_users_own_pictures(labels):
    sets.save("set/images", OWN)
    sets.yolo("set/labels", UPLOADED)
    sets.put("set/classes.txt", "\n".join(sets.ORDER))
    found = read("set/images", labels)
    assert boxes_of(found) == expected(OWN)
    assert not found.notes


def test_a_name_with_a_prefix_goes_first_to_the_picture_that_has_it_too():
    assert paired("20240101-a.txt", "a.png 20240101-a.png") == {"20240101-a.txt": "20240101-a.png"}


def test_a_picture_that_was_uploaded_and_labelled_twice_is_refused():
    with pytest.raises(UserError, match=r"labels a\.png twice, as 0a1b2c3d-a\.txt and as ffffffff-a\.txt"):
        paired("0a1b2c3d-a.txt ffffffff-a.txt", "a.png")


def test_label_studios_coco_export_pairs_with_the_users_own_pictures():
    sets.save("photos", OWN)
    sets.coco("export/result.json", [(f"images/1/{name}", *rest) for name, *rest in UPLOADED])
    found = read("photos", "export")
    assert boxes_of(found) == expected(OWN)
    assert not found.notes
