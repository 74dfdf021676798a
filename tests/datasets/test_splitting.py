"""Dividing a labelled set into three parts, with nothing of the hold-out pictures in the training part."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from support import sets
from support.models import pictures
from yolo2dpu import UserError
from yolo2dpu.datasets.splitting import RecordedSplit, split_for_training

PART = [(f"p{index}", pixels, [("disc", 4, 8, 16, 12)]) for index, pixels in enumerate(pictures(40, (48, 64, 3)))]


def split(seed=0):
    """Divide the folder set/. Returns the names of each part's pictures, and the whole result."""
    found = split_for_training("set", None, {}, seed, Path("frames"))
    return {name: {photo.path.stem for photo in part.photos} for name, part in found.parts.items()}, found


def write_and_split(examples):
    sets.save("set", examples)
    sets.voc("set", examples)
    return split()


def twin(example):
    """A near copy of an example: mirrored, enlarged and darker."""
    name, pixels, boxes = example
    return f"{name}_twin", cv2.convertScaleAbs(cv2.resize(pixels[:, ::-1], None, fx=2, fy=2), alpha=0.8, beta=9), boxes


def test_near_copies_stay_in_one_part():
    parts, _ = write_and_split(PART + list(map(twin, PART)))
    assert [len(names) for names in parts.values()] == [62, 6, 12]
    assert all({f"{name}_twin" for name in names if "_" not in name} < names for names in parts.values())


def test_the_parts_follow_the_seed():
    parts, _ = write_and_split(PART)
    assert split(seed=0)[0] == parts
    assert split(seed=1)[0] != parts


@pytest.mark.parametrize("export", ["voc_kit", "roboflow coco", "split_by_labels"])
def test_a_sets_own_split_is_reported_on_and_a_picture_in_two_is_not_trained_on(export):
    sets.EXPORTS[export]([*PART[:30], twin(PART[35])], PART[30:])
    parts, found = split()
    assert parts["test"] == {f"p{n}" for n in range(30, 40)}
    assert parts["train"] | parts["valid"] == {f"p{n}" for n in range(30)}
    assert "p35_twin.png is like" in " ".join(found.notes)


def test_faulty_boxes_and_rare_classes_are_named():
    odd = [("Disc", 60, 40, 20, 20), ("disc", 5, 5, 0, 0), ("box", 1, 1, 9, 9)]
    part = [("odd", PART[0][1], odd), ("bare", PART[1][1], []), *PART[2:]]
    sets.EXPORTS["roboflow voc"](part[:30], part[30:])
    _, found = split()
    said = " ".join(found.notes)
    assert "1 box(es) are empty" in said
    assert "1 box(es) reach outside" in said
    assert "too few boxes to learn well: box (1)" in said
    assert len(found.classes) == 2
    assert sum(len(each.entries) for each in found.parts.values()) == 40


def test_a_set_without_labels_is_refused():
    sets.save("set/train", PART[:30])
    sets.save("set/valid", PART[30:])
    with pytest.raises(UserError, match="has no labels"):
        split()


def camera(count, seed=0, prefix="frame"):
    """A fixed camera's frames, in which one small object moves."""
    noise = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    frames = []
    for index in range(count):
        pixels = cv2.resize(noise, (128, 96), interpolation=cv2.INTER_CUBIC)
        pixels[40:46, 4 + index : 10 + index] = 255
        frames.append((f"{prefix}{index}", pixels, [("disc", 4 + index, 40, 6, 6)]))
    return frames


def roboflow(example, variant, pixels=None):
    """An example under the name that Roboflow gives one of its variants, perhaps with other pixels."""
    name, original, boxes = example
    return f"{name}_jpg.rf.{variant:032x}", original if pixels is None else pixels, boxes


def test_a_fixed_cameras_last_frames_are_held_out_with_their_variants():
    frames = [
        roboflow(frame, variant, cv2.convertScaleAbs(frame[1], alpha=1 - variant / 9))
        for frame in camera(20)
        for variant in range(3)
    ]
    parts, found = write_and_split(frames)
    numbers = {part: {int(name[5:].partition("_")[0]) for name in names} for part, names in parts.items()}
    assert numbers == {"train": set(range(15)), "valid": {15, 16}, "test": {17, 18, 19}}
    assert "will flatter" in " ".join(found.notes)


def test_of_many_clips_whole_ones_are_held_out():
    parts, found = write_and_split([frame for clip in range(8) for frame in camera(6, clip, f"clip{clip}_")])
    clips = [{name.partition("_")[0] for name in names} for names in parts.values()]
    assert all(clips)
    assert sum(map(len, clips)) == 8
    assert "flatter" not in " ".join(found.notes)


def test_turned_copies_stay_together():
    turned = [(f"turned_{name}", np.rot90(pixels).copy(), boxes) for name, pixels, boxes in PART]
    parts, _ = write_and_split(PART + turned)
    assert all(len({name.removeprefix("turned_") for name in names}) * 2 == len(names) for names in parts.values())


def test_a_name_shared_across_splits_is_no_copy():
    examples = [roboflow((f"frame_{index % 10}", *example[1:]), index) for index, example in enumerate(PART)]
    sets.EXPORTS["roboflow voc"](examples[:30], examples[30:])
    parts, found = split()
    assert sum(map(len, parts.values())) == 40
    assert "copy" not in " ".join(found.notes)


def test_own_splits_of_one_scene_are_kept_and_said_to_flatter():
    frames = camera(30)
    sets.EXPORTS["roboflow voc"](frames[::2], frames[1::2])
    parts, found = split()
    assert sum(map(len, parts.values())) == 30
    assert "will flatter" in " ".join(found.notes)


def test_every_part_gets_boxes_where_most_pictures_show_background():
    write_and_split(PART[:4] + [(name, pixels, []) for name, pixels, _ in PART[4:30]])
    for seed in range(5):
        assert all(any(entry.boxes for entry in part.entries) for part in split(seed)[1].parts.values())


def test_training_needs_boxes():
    with pytest.raises(UserError, match="Training needs boxes"):
        write_and_split([(name, pixels, []) for name, pixels, _ in PART])


@pytest.fixture
def recorded():
    """How the first 30 pictures were divided, by seed 0, for a trained model."""
    _, found = write_and_split(PART[:30])
    checksums = {name: [photo.sha256 for photo in part.photos] for name, part in found.parts.items()}
    return RecordedSplit(Path("model"), checksums, 0)


def checksums_to_report_on(recorded):
    """The test part of set/ by seed 1, given a recorded division."""
    found = split_for_training("set", None, {}, 1, Path("frames"), [recorded])
    return [photo.sha256 for photo in found.parts["test"].photos]


def test_a_trained_models_division_is_kept(recorded):
    assert checksums_to_report_on(recorded) == recorded.parts["test"]


def test_a_trained_models_division_is_not_kept_once_pictures_are_added(recorded):
    sets.save("set", PART)
    sets.voc("set", PART)
    assert checksums_to_report_on(recorded) != recorded.parts["test"]
