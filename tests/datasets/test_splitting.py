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
    found = split_for_training("set", None, {}, seed, Path("frames"))
    return {name: {photo.path.stem for photo in part.photos} for name, part in found.parts.items()}, found


def twin(example):
    name, pixels, boxes = example
    return f"{name}_twin", cv2.convertScaleAbs(cv2.resize(pixels[:, ::-1], None, fx=2, fy=2), alpha=0.8, beta=9), boxes


def test_near_copies_stay_on_one_side_of_a_seeded_split():
    sets.save("set", everything := PART + list(map(twin, PART)))
    sets.voc("set", everything)
    parts, _ = split()
    assert [len(names) for names in parts.values()] == [62, 6, 12] and parts == split()[0] != split(1)[0]
    assert all({f"{name}_twin" for name in names if "_" not in name} < names for names in parts.values())


@pytest.mark.parametrize("export", ["voc_kit", "roboflow coco", "split_by_labels"])
def test_a_sets_own_split_is_reported_on_and_a_picture_in_two_is_not_learnt(export):
    sets.EXPORTS[export]([*PART[:30], twin(PART[35])], PART[30:])
    parts, found = split()
    assert parts["test"] == {f"p{n}" for n in range(30, 40)} and parts["train"] | parts["valid"] == {
        f"p{n}" for n in range(30)
    }
    assert "p35_twin.png is like" in " ".join(found.notes)


def test_what_will_hurt_is_named():
    odd = [("Disc", 60, 40, 20, 20), ("disc", 5, 5, 0, 0), ("box", 1, 1, 9, 9)]
    part = [("odd", PART[0][1], odd), ("bare", PART[1][1], []), *PART[2:]]
    sets.EXPORTS["roboflow voc"](part[:30], part[30:])
    _, found = split()
    said = " ".join(found.notes)
    assert all(text in said for text in ("1 box(es) are empty", "1 box(es) reach outside", "too few boxes", "box (1)"))
    assert len(found.classes) == 2 and sum(len(each.entries) for each in found.parts.values()) == 40
    for label in Path("set").rglob("*.xml"):
        label.unlink()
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
    name, original, boxes = example
    return f"{name}_jpg.rf.{variant:032x}", original if pixels is None else pixels, boxes


def labelled(examples):
    sets.save("set", examples)
    sets.voc("set", examples)
    return split()


def test_a_fixed_cameras_last_frames_are_held_out_with_their_variants():
    frames = [
        roboflow(frame, variant, cv2.convertScaleAbs(frame[1], alpha=1 - variant / 9))
        for frame in camera(20)
        for variant in range(3)
    ]
    parts, found = labelled(frames)
    numbers = {part: {int(name[5:].partition("_")[0]) for name in names} for part, names in parts.items()}
    assert numbers == {"train": set(range(15)), "valid": {15, 16}, "test": {17, 18, 19}}
    assert "will flatter" in " ".join(found.notes)


def test_of_many_clips_whole_ones_are_held_out():
    parts, found = labelled([frame for clip in range(8) for frame in camera(6, clip, f"clip{clip}_")])
    clips = [{name.partition("_")[0] for name in names} for names in parts.values()]
    assert all(clips) and sum(map(len, clips)) == 8
    assert "flatter" not in " ".join(found.notes)


def test_turned_copies_stay_together():
    turned = [(f"turned_{name}", np.rot90(pixels).copy(), boxes) for name, pixels, boxes in PART]
    parts, _ = labelled(PART + turned)
    assert all(len({name.removeprefix("turned_") for name in names}) * 2 == len(names) for names in parts.values())


def test_a_name_shared_across_splits_is_no_copy():
    examples = [roboflow((f"frame_{index % 10}", *example[1:]), index) for index, example in enumerate(PART)]
    sets.EXPORTS["roboflow voc"](examples[:30], examples[30:])
    parts, found = split()
    assert sum(map(len, parts.values())) == 40 and "copy" not in " ".join(found.notes)


def test_own_splits_of_one_scene_are_kept_and_said_to_flatter():
    frames = camera(30)
    sets.EXPORTS["roboflow voc"](frames[::2], frames[1::2])
    parts, found = split()
    assert sum(map(len, parts.values())) == 30 and "will flatter" in " ".join(found.notes)


def test_every_part_gets_boxes_where_most_pictures_show_background():
    labelled(PART[:4] + [(name, pixels, []) for name, pixels, _ in PART[4:30]])
    for seed in range(5):
        assert all(any(entry.boxes for entry in part.entries) for part in split(seed)[1].parts.values())


def test_training_needs_boxes():
    with pytest.raises(UserError, match="Training needs boxes"):
        labelled([(name, pixels, []) for name, pixels, _ in PART])


def test_a_trained_models_division_is_kept_for_the_same_pictures_only():
    _, trained_on = labelled(PART[:30])
    parts = {name: [photo.sha256 for photo in part.photos] for name, part in trained_on.parts.items()}

    def test_part():
        found = split_for_training("set", None, {}, 1, Path("frames"), [RecordedSplit(Path("model"), parts, 0)])
        return [photo.sha256 for photo in found.parts["test"].photos]

    assert test_part() == parts["test"]
    labelled(PART)
    assert test_part() != parts["test"]
