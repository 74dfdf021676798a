"""Which pictures and frames are drafted."""

import shutil
from pathlib import Path

import cv2
import numpy as np

from support import drafts, sets
from support.drafts import PART, UNLABELLED, candidates
from yolo2dpu.datasets.images import examine, save_png
from yolo2dpu.datasets.splitting import split_for_training


def stems(found):
    return [each.photo.path.stem for each in found.pictures]


def test_a_picture_without_a_file_is_drafted_and_one_with_an_empty_file_is_not():
    drafts.write_photos()
    sets.voc("photos", [(name, pixels, []) for name, pixels, _ in UNLABELLED[:1]])
    assert stems(candidates()) == ["p11", "p12", "p13"]


def test_a_picture_that_training_took_for_background_is_drafted_all_the_same():
    sets.save("photos", PART)
    sets.voc("photos", PART[:-1])
    parts = split_for_training("photos", None, {}, 0, Path("frames")).parts.values()
    assert stems(candidates(known=[photo for part in parts for photo in part.photos])) == ["p13"]


def test_copies_are_drafted_once_and_not_at_all_if_one_has_labels():
    drafts.write_photos()
    shutil.copy("photos/p00.png", "photos/q00.png")
    shutil.copy("photos/p13.png", "photos/q13.png")
    assert stems(candidates()) == ["p10", "p11", "p12", "p13"]


def test_a_model_drafts_a_picture_once_and_another_model_drafts_those_that_are_unchecked():
    drafts.write_photos()
    sets.put(drafts.draft().folder / "checked.txt", "1")
    assert candidates()[:3] == ([], 11, 3)
    assert stems(candidates(model="second")) == ["p11", "p12", "p13"]


def write_clip(frames):
    writer = cv2.VideoWriter("clip.avi", cv2.CAP_FFMPEG, cv2.VideoWriter_fourcc(*"MJPG"), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()


def fixed_camera(positions):
    """Noisy frames of one scene, with a small object at each of these distances from the left."""
    random = np.random.default_rng(0)
    scene = cv2.resize(random.integers(0, 128, (6, 8, 3), np.uint8), (384, 288), interpolation=cv2.INTER_CUBIC)
    frames = [scene + random.integers(0, 12, scene.shape, np.uint8) for _ in positions]
    for frame, left in zip(frames, positions, strict=True):
        frame[100:106, left : left + 6] = 255
    return frames


def test_a_fixed_cameras_frames_are_kept_when_a_small_object_is_somewhere_new():
    write_clip(fixed_camera([10] * 8 + [50] * 8 + [10] * 8))
    assert [each.origin for each in candidates("clip.avi").pictures] == ["clip.avi, frame 0", "clip.avi, frame 8"]


def test_frames_of_one_shot_are_half_a_second_apart_and_a_cut_is_kept_at_once():
    frames = fixed_camera(range(0, 80, 10))
    write_clip([*frames, 255 - frames[0]])
    assert stems(candidates("clip.avi")) == ["clip-frame000000", "clip-frame000005", "clip-frame000008"]


def test_of_a_scenes_checked_frames_the_last_are_held_out_and_not_the_most_certain():
    frames = fixed_camera(range(0, 200, 10))
    sets.save("photos", [(f"f{index}", pixels, []) for index, pixels in enumerate(frames)])
    sets.put(drafts.draft(reverse=True).folder / "checked.txt", "all")
    divided = split_for_training("photos", None, {}, 0, Path("frames"), drafts=drafts.DRAFTS)
    assert {photo.path.stem[-3:] for photo in divided.parts["test"].photos} == {"f17", "f18", "f19"}


def test_a_frame_that_was_labelled_as_a_picture_is_not_drafted():
    frames = fixed_camera([10] * 6 + [50] * 6)
    write_clip(frames)
    known = examine(save_png(Path("labelled.png"), frames[2])).photo
    assert stems(candidates("clip.avi", known=[known])) == ["clip-frame000006"]
