"""Which drafts come back into a set: those that a person has checked, from any tool's export, and no others."""

import os
import shutil
from pathlib import Path

import pytest

from support import drafts, sets
from support.drafts import DRAFTED_BOXES, MOVED_BOXES, as_part, cvat_export, label_studio_export, own_and, trained_on
from support.labels import read
from yolo2dpu import UserError
from yolo2dpu.datasets.splitting import split_for_training


@pytest.fixture
def batch():
    drafts.write_photos()
    return drafts.draft()


def test_unchecked_drafts_are_in_no_part(batch):
    assert trained_on() == own_and({})


@pytest.mark.parametrize("source", ["file", "auto"])
def test_of_cvats_export_only_the_corrected_pictures_count(batch, source):
    cvat_export(batch, batch.folder / "annotations.xml", moved=[2], source=source)
    assert trained_on() == own_and({2: MOVED_BOXES})


def test_of_label_studios_export_only_the_submitted_pictures_count(batch):
    label_studio_export(batch, batch.folder / "project-1.json", submitted=[1], converted=[2])
    assert trained_on() == own_and({1: DRAFTED_BOXES})


def _yolo(folder, part):
    sets.yolo(f"{folder}/labels", [(f"0a1b2c3d__{name}", *rest) for name, *rest in part], ["box", "disc"])
    sets.put(f"{folder}/classes.txt", "box\ndisc\n")


def _voc_in_whole_pixels(folder, part):
    whole = [(name, pixels, [(c, *map(int, box)) for c, *box in boxes]) for name, pixels, boxes in part]
    sets.voc(f"{folder}/Annotations", whole)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("write", [_yolo, _voc_in_whole_pixels, lambda at, part: sets.coco(f"{at}/a.json", part)])
def test_in_a_format_without_marks_a_picture_counts_if_its_boxes_changed(batch, write, zipped):
    changes = {1: MOVED_BOXES, 2: DRAFTED_BOXES[1:], 4: [("box", 10, 10, 20, 20), DRAFTED_BOXES[1]]}
    write("export" if zipped else batch.folder / "export", as_part(batch, changes))
    if zipped:
        shutil.make_archive(batch.folder / "export", "zip", "export")
    assert trained_on() == own_and(changes)


def test_a_picture_that_is_exported_empty_is_background_only_once_it_is_declared(batch):
    sets.coco(batch.folder / "result.json", as_part(batch, {2: [], 3: []}))
    sets.put(batch.folder / "checked.txt", "2")
    assert trained_on() == own_and({2: []})


def test_label_studios_minimal_export_tells_a_submitted_picture_from_an_unopened_one(batch):
    names = [each.name for each in batch.record.drafts]
    submitted = {"image": names[0], "annotation_id": 1, "lead_time": 2.5, "label": []}
    unopened = {"image": names[1], "annotation_id": None, "lead_time": None}
    region = {"x": 46.875, "y": 0, "width": 25, "height": 25, "rectanglelabels": ["box"]}
    drawn = {"image": names[2], "annotation_id": 2, "lead_time": 9, "label": [region]}
    sets.put(batch.folder / "project.json", [submitted, unopened, drawn])
    sets.put(batch.folder / "checked.txt", "2")
    assert trained_on() == own_and({1: [], 3: [("box", 30, 0, 16, 12)]})


def test_renaming_a_class_in_the_tool_checks_nothing(batch):
    renamed = [("wheel", *box) for _, *box in DRAFTED_BOXES]
    sets.voc(batch.folder / "export", as_part(batch, dict.fromkeys(range(1, 5), renamed)))
    assert trained_on() == own_and({})


def test_another_models_boxes_check_nothing(batch):
    path = batch.folder / "annotations.xml"
    cvat_export(batch, path, moved=[1])
    path.write_text(path.read_text().replace("manual", "auto"))
    assert trained_on() == own_and({})


def test_corrections_in_the_batchs_own_file_count(batch):
    cvat_export(batch, batch.folder / "cvat/annotations.xml", moved=[3])
    assert trained_on() == own_and({3: MOVED_BOXES})


def test_the_notes_count_only_the_pictures_that_still_lack_labels(batch):
    sets.put(batch.folder / "checked.txt", "1-3")
    said = " ".join(split_for_training("photos", None, {}, 0, Path("frames"), drafts=drafts.DRAFTS).notes)
    assert "1 picture(s) in out/drafts/1 are model-labelled" in said
    assert "have no labels" not in said


def test_declared_pictures_count_as_they_are(batch):
    cvat_export(batch, batch.folder / "annotations.xml", moved=[2])
    with (batch.folder / "checked.txt").open("a") as file:
        file.write("1 - 2, 4  # so far\n")
    assert trained_on() == own_and({1: DRAFTED_BOXES, 2: MOVED_BOXES, 4: DRAFTED_BOXES})


def test_a_declaration_does_not_bring_back_a_picture_that_was_skipped_in_the_tool(batch):
    sets.coco(batch.folder / "result.json", as_part(batch)[:1])
    sets.put(batch.folder / "checked.txt", "ALL")
    assert trained_on() == own_and({1: DRAFTED_BOXES})


@pytest.mark.parametrize("text", ["most", "9-3", "1-"])
def test_a_declaration_that_cannot_be_read_is_refused(batch, text):
    sets.put(batch.folder / "checked.txt", f"1\n{text}")
    with pytest.raises(UserError, match=r"checked\.txt, line 2"):
        trained_on()


def test_the_newest_correction_of_a_picture_counts(batch):
    sets.coco(batch.folder / "a.json", as_part(batch, {1: [drafts.BOX]}))
    cvat_export(batch, batch.folder / "b.xml", moved=[1, 2])
    os.utime(batch.folder / "b.xml", (1, 1))
    assert trained_on() == own_and({1: [drafts.BOX], 2: MOVED_BOXES})


def test_an_export_may_lie_among_the_users_pictures(batch):
    cvat_export(batch, "photos/annotations.xml", moved=[2])
    assert trained_on() == own_and({2: MOVED_BOXES})


@pytest.mark.parametrize("name", ["annotations.xml", "annotations/project.xml"])
def test_an_export_may_lie_beside_the_users_own_set_file(name):
    sets.save("photos", drafts.PART)
    sets.coco("photos/annotations/mine.json", drafts.LABELLED)
    cvat_export(drafts.draft(), f"photos/{name}", moved=[2])
    assert trained_on() == own_and({2: MOVED_BOXES})


def test_one_export_may_have_the_users_own_labels_and_the_corrections():
    sets.save("photos", drafts.PART)
    sets.coco("photos/project.json", drafts.LABELLED)
    sets.coco("photos/project.json", drafts.LABELLED + as_part(drafts.draft(), {2: MOVED_BOXES}))
    assert trained_on() == own_and({2: MOVED_BOXES})
    notes = split_for_training("photos", None, {}, 0, Path("frames"), drafts=drafts.DRAFTS).notes
    assert "have no picture" not in " ".join(notes)


def test_the_users_own_set_file_serves_val_beside_an_export():
    sets.save("photos", drafts.PART)
    sets.coco("photos/mine.json", drafts.LABELLED)
    cvat_export(drafts.draft(), "photos/annotations.xml", moved=[2])
    assert len(read("photos").entries) == len(drafts.LABELLED)


def test_an_export_of_drafts_alone_labels_none_of_the_users_own_pictures():
    sets.save("photos", drafts.PART)
    batch = drafts.draft()
    cvat_export(batch, "photos/annotations.xml")
    sets.put(batch.folder / "checked.txt", "all")
    assert trained_on() == dict.fromkeys(range(1, 15), DRAFTED_BOXES)


def test_an_export_may_be_given_as_labels(batch):
    label_studio_export(batch, "export.json", submitted=[4])
    assert trained_on(labels="export.json") == own_and({4: DRAFTED_BOXES})


def test_a_batch_may_be_moved_into_the_set(batch):
    cvat_export(batch, batch.folder / "annotations.xml", moved=[2])
    batch.folder.rename("photos/more")
    assert trained_on() == own_and({2: MOVED_BOXES})


def test_a_batch_of_another_set_is_not_read(batch):
    sets.put(batch.folder / "checked.txt", "all")
    shutil.copytree("photos", "others")
    assert trained_on("others") == own_and({})


def test_a_picture_that_was_checked_in_two_batches_counts_once(batch):
    second = drafts.draft(model="second", boxes=MOVED_BOXES)
    sets.put(batch.folder / "checked.txt", "1-2")
    sets.put(second.folder / "checked.txt", "2")
    assert trained_on() == own_and({1: DRAFTED_BOXES, 2: MOVED_BOXES})


def test_an_earlier_batchs_drafts_are_no_corrections_of_a_later_one(batch):
    second = drafts.draft(model="second", boxes=MOVED_BOXES)
    cvat_export(batch, second.folder / "annotations.xml")
    assert trained_on() == own_and({})


@pytest.mark.parametrize(
    ("source", "labels"),
    [("out/drafts", None), ("out/drafts/1", None), ("out/drafts/1/images", "out/drafts/1/cvat/annotations.xml")],
)
def test_unchecked_drafts_are_refused_for_validation(batch, source, labels):
    with pytest.raises(UserError, match=r"4 picture.* model-labelled"):
        read(source, labels)


@pytest.mark.parametrize(
    "export",
    [
        lambda batch: cvat_export(batch, "set/annotations.xml"),
        lambda batch: label_studio_export(batch, "set/project.json", converted=[1, 2, 3, 4]),
        lambda batch: sets.coco("set/result.json", as_part(batch)),
        lambda batch: sets.yolo("set", as_part(batch)),
    ],
)
def test_drafts_are_known_far_from_their_batch_until_they_are_declared(batch, export):
    shutil.copytree(batch.folder / "images", "set")
    export(batch)
    sets.put("set/classes.txt", "\n".join(sets.ORDER))
    with pytest.raises(UserError, match="model-labelled"):
        read()
    sets.put("set/checked.txt", "2-3")
    assert [photo.path.name[:4] for photo in read().photos] == ["0002", "0003"]


def test_cvats_own_automatic_labels_are_drafts_and_its_imported_ones_are_not():
    sets.save("set", drafts.PART[:3])
    box = '<box label="disc" source="{}" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    sources = {"p00": ["auto"], "p01": ["auto", "semi-auto"], "p02": ["file"]}
    images = [f'<image name="{name}.png">{"".join(map(box.format, each))}</image>' for name, each in sources.items()]
    sets.put("set/annotations.xml", f"<annotations>{''.join(images)}</annotations>")
    assert [photo.path.stem for photo in read().photos] == ["p01", "p02"]


def test_a_batch_of_a_newer_release_is_refused(batch):
    path = Path(batch.folder, "drafts.json")
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(UserError, match="newer yolo2dpu"):
        trained_on()
