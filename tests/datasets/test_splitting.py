from pathlib import Path

import cv2
import pytest

from support import sets
from support.models import pictures
from yolo2dpu import UserError
from yolo2dpu.datasets._splitting import split_for_training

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
