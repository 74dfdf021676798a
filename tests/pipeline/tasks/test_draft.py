"""The task `draft`, with the demo's model."""

import shutil
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import sets
from yolo2dpu import UserError
from yolo2dpu.board.model.suppression import overlaps
from yolo2dpu.datasets import scenes
from yolo2dpu.datasets.drafts.batch import batches_in
from yolo2dpu.dodo import TASKS
from yolo2dpu.pipeline.artifacts.loaders import load_float
from yolo2dpu.pipeline.artifacts.schemas.training import Data
from yolo2dpu.pipeline.engine.command_line import pipeline_for
from yolo2dpu.pipeline.engine.task import Job
from yolo2dpu.pipeline.evaluation.accuracy_check import measure
from yolo2dpu.pipeline.settings import Settings

DEMO = Path(files("yolo2dpu.demo") / "demo.cfg")


def scene(index):
    pixels, objects = scenes.scene(scenes.VALIDATION, index)
    return f"p{index}", pixels, [(scenes.CLASSES[int(k)], x, y, r - x, b - y) for x, y, r, b, k in objects.tolist()]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def pictures_in_parts():
    return sum(split.pictures for split in Data.read(Path("out")).splits.values())


@pytest.fixture
def photos():
    """Twelve scenes, of which the first eight are labelled, and a grey picture."""
    part = list(map(scene, range(12)))
    sets.save("photos", [*part, ("z", np.full_like(part[0][1], 99), [])])
    sets.voc("photos", part[:8])
    return part


def test_the_unlabelled_pictures_get_their_objects_boxes_the_least_certain_first(photos):
    before = contents("photos")
    yolo2dpu.build("draft", model=DEMO, images="photos")
    assert contents("photos") == before
    (batch,) = batches_in(Path("out/drafts"))
    blank, *others = batch.record.drafts
    assert (blank.origin, blank.boxes) == ("photos/z.png", [])
    means = [np.mean([box.score for box in draft.boxes]) for draft in others]
    assert means == sorted(means)
    drafted = {Path(draft.origin).stem: np.array([box.corners for box in draft.boxes]) for draft in others}
    assert drafted.keys() == {"p8", "p9", "p10", "p11"}
    for name, _, boxes in photos[8:]:
        truth = np.array([(x, y, x + width, y + height) for _, x, y, width, height in boxes])
        assert overlaps(truth, drafted[name]).max(axis=1).min() > 0.6


def test_no_later_command_touches_a_batch(photos):
    yolo2dpu.build("draft", model=DEMO, images="photos")
    sets.put("out/drafts/1/cvat/annotations.xml", "<annotations/>")
    before = contents("out/drafts/1")
    yolo2dpu.build("draft", score=0.6, draft_count=2)
    pipeline_for(TASKS, ["clean"]).main(["clean"])
    assert not Path("out/model.npz").exists()
    assert contents("out/drafts/1") == before
    assert [len(batch.pictures) for batch in batches_in(Path("out/drafts"))] == [5, 2]


def test_a_second_run_drafts_only_new_pictures_even_with_the_output_folder_among_them(photos):
    yolo2dpu.build("draft", model=DEMO, images="photos", out="photos/out")
    sets.save("photos", [scene(12)])
    yolo2dpu.build("draft", out="photos/out")
    _, second = batches_in(Path("photos/out/drafts"))
    assert [draft.origin for draft in second.record.drafts] == ["photos/p12.png"]


def test_drafts_are_not_the_truth_of_the_check_before_packaging(photos):
    yolo2dpu.build("draft", model=DEMO, images="photos")
    for folder in "images", "cvat":
        shutil.copytree(f"out/drafts/1/{folder}", "set", dirs_exist_ok=True)
    model = load_float(Path("out"))
    job = Job(Settings(model=str(DEMO), calib="set"), Path("target"), Path("scratch"), Path("kept"), None)
    assert measure(job, model, model.classes) is None
    sets.put("set/checked.txt", "all")
    assert measure(job, model, model.classes).pictures == 4


def test_a_deleted_batch_is_drafted_again(photos):
    yolo2dpu.build("draft", model=DEMO, images="photos")
    before = contents("out/drafts")
    shutil.rmtree("out/drafts/1")
    yolo2dpu.build("draft")
    assert contents("out/drafts") == before


def test_a_first_training_drafts_the_rest_and_checked_drafts_join_its_set(photos, capsys):
    yolo2dpu.build("draft", data="photos", model=DEMO, epochs=1)
    assert "suits this model best" in capsys.readouterr().out
    yolo2dpu.build("data")
    assert pictures_in_parts() == 8
    sets.put("out/drafts/1/checked.txt", "1-3")
    yolo2dpu.build("data")
    assert pictures_in_parts() == 11


def test_a_videos_checked_frames_are_a_set(photos):
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 2, photos[0][1].shape[1::-1])
    for _, pixels, _ in photos:
        writer.write(pixels)
        writer.write(pixels)
    writer.release()
    yolo2dpu.build("draft", model=DEMO, images="clip.avi")
    with pytest.raises(UserError, match=r"12 picture.* model-labelled"):
        yolo2dpu.build("data", data="clip.avi", model=DEMO)
    sets.put("out/drafts/1/checked.txt", "all")
    yolo2dpu.build("data", data="clip.avi", model=DEMO)
    assert pictures_in_parts() == 12


def test_draft_needs_pictures():
    with pytest.raises(UserError, match="Add images="):
        yolo2dpu.build("draft", model=DEMO)
