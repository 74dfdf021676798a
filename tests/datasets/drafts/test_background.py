"""Which pictures without labels are background, for training and for a figure, and what the user is told."""

from pathlib import Path

import pytest

from support import drafts, sets
from support.drafts import DRAFTED_BOXES, LABELLED, PART, UNLABELLED, candidates, own_and, trained_on
from support.labels import read
from yolo2dpu.common.files import sha256_of
from yolo2dpu.datasets.splitting import split_for_training


def emptied(part):
    return [(name, pixels, []) for name, pixels, _ in part]


def write_set(labelled):
    sets.save("set", PART)
    sets.yolo("set", PART[:labelled])
    sets.put("set/classes.txt", "\n".join(sets.ORDER))


def divided(**options):
    """The names of the pictures that data= takes for background, and its notes."""
    found = split_for_training("set", None, {}, 0, Path("frames"), **options)
    empty = [entry.photo.path.stem for part in found.parts.values() for entry in part.entries if not entry.boxes]
    return sorted(empty), " ".join(found.notes)


def test_a_few_pictures_without_a_file_are_background_to_train_on():
    write_set(12)
    background, notes = divided()
    assert background == ["p12", "p13"]
    assert "2 picture(s) have no labels, such as set/p12.png, and count as pictures of nothing. If they do" in notes


def test_many_are_left_out_of_training_until_they_are_declared():
    write_set(10)
    background, notes = divided()
    assert background == []
    assert "4 picture(s) have no labels, such as set/p10.png, and are left out" in notes
    assert "write `all` in set/checked.txt" in notes
    sets.put("set/checked.txt", "all")
    background, notes = divided()
    assert background == ["p10", "p11", "p12", "p13"]
    assert "have no" not in notes
    assert not candidates("set").pictures


def test_a_folder_named_background_needs_no_labels():
    sets.save("set", PART[:11])
    sets.voc("set", PART[:7])
    sets.save("set/Background", PART[11:])
    assert divided()[0] == ["p11", "p12", "p13"]
    assert [each.photo.path.stem for each in candidates("set").pictures] == ["p07", "p08", "p09", "p10"]


def test_a_figure_counts_every_picture_without_a_file():
    write_set(3)
    found = read()
    assert [len(entry.boxes) for entry in found.entries] == 3 * [1] + 11 * [0]
    assert "11 picture(s) have no labels" in found.notes[0]


def test_a_few_pictures_that_were_added_since_a_training_wait_to_be_drafted():
    write_set(12)
    trained_with = {sha256_of(Path(f"set/{name}.png")) for name, _, _ in PART[:13]}
    assert divided(trained_with=trained_with)[0] == ["p12"]


def test_drafted_pictures_stay_background_until_the_first_correction():
    sets.save("photos", PART)
    sets.voc("photos", PART[:12])
    labelled = {name: boxes for name, _, boxes in PART[:12]}
    batch = drafts.draft()
    assert trained_on() == labelled | {"p12": [], "p13": []}
    sets.put(batch.folder / "checked.txt", "1")
    assert trained_on() == labelled | {1: DRAFTED_BOXES}


def test_in_a_split_they_are_background_unless_they_are_most():
    sets.EXPORTS["ultralytics"](PART[:10], PART[10:])
    for name in "train/p00", "train/p01", "train/p02", "train/p03", "val/p10", "val/p11", "val/p12":
        Path(f"set/labels/{name}.txt").unlink()
    assert divided()[0] == ["p00", "p01", "p02", "p03"]


def test_of_the_splits_backgrounds_only_the_training_splits_are_drafted():
    sets.EXPORTS["ultralytics"](PART[:10], PART[10:])
    for name in "train/p00", "val/p10":
        Path(f"set/labels/{name}.txt").unlink()
    assert [each.photo.path.stem for each in candidates("set").pictures] == ["p00"]


def _cvats_voc(part):
    sets.voc("set/Annotations", part)
    sets.put("set/labelmap.txt", "disc:0,0,0::")


@pytest.mark.parametrize("export", [lambda part: sets.coco("set/instances_default.json", part), _cvats_voc])
def test_an_export_that_is_mostly_empty_is_unfinished_until_it_is_declared(export):
    sets.save("set", PART)
    export(PART[:6] + emptied(PART[6:]))
    assert divided()[0] == []
    assert len(candidates("set").pictures) == 8
    sets.put("set/checked.txt", "all")
    assert len(divided()[0]) == 8
    assert not candidates("set").pictures


def test_fewer_empty_pictures_of_an_export_are_background_with_a_note():
    sets.save("set", PART)
    sets.coco("set/instances_default.json", LABELLED + emptied(UNLABELLED))
    assert trained_on("set") == own_and({name: [] for name, _, _ in UNLABELLED})
    assert "4 of 14 pictures are labelled as empty" in divided()[1]
