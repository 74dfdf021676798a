"""The demo's model, broken through its settings in many ways and degrees, and the verdict on each."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.datasets.choosing import demo_scenes
from yolo2dpu.datasets.images import examine
from yolo2dpu.datasets.scenes import CLASSES, VALIDATION
from yolo2dpu.pipeline.evaluation.detecting import detect_with
from yolo2dpu.pipeline.evaluation.diagnosis import diagnose
from yolo2dpu.pipeline.evaluation.judging import judge
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.evaluation.summary import summarize
from yolo2dpu.pipeline.reading import given_model, with_resize_settings
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import DEMO

TONES = ["good", "mixed", "bad"]
ANCHORS = np.repeat([42, 57, 23, 31, 13, 17], 2)
RANDOM = np.random.default_rng(0)


def anchors_times(factors):
    return {"anchors": ",".join(f"{side:.1f}" for side in ANCHORS * factors)}


# The true cause, and the settings that break the model.
BREAKS = [
    ("names", {"names": ["box", "triangle", "disc"]}),
    ("names", {"names": ["disc", "triangle", "box"]}),
    ("names", {"names": ["disc", "box", "traingle"]}),
    ("anchors", anchors_times(1.25)),
    ("anchors", anchors_times(RANDOM.uniform(1.02, 1.1))),
    ("anchors", anchors_times(RANDOM.uniform(0.6, 0.9))),
    ("anchors", anchors_times(RANDOM.uniform(0.7, 1.4, 12))),
    ("anchors", {"masks": "4,5/2,3/0,1"}),
    ("channel order", {"channel_order": "bgr"}),
    ("pixels", {"input_range": 255}),
    ("pixels", {"input_range": round(RANDOM.uniform(0.1, 0.5), 2)}),
    ("pixels", {"input_range": round(RANDOM.uniform(2, 6), 2)}),
    ("pixels", {"mean": "0.485,0.456,0.406", "std": "0.229,0.224,0.225"}),
    ("resize", {"resize": "stretch"}),
]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return demo_scenes(VALIDATION, 0, 20, tmp_path_factory.mktemp("scenes"))


def run(sample, given):
    """The demo's float model, read with these settings, and its boxes. `names` may be a list."""
    if "names" in given:
        Path("given.names").write_text("\n".join(given["names"]))
        given = given | {"names": "given.names"}
    settings = Settings(model=DEMO, **{"names": DEMO.with_suffix(".names")} | given)
    model = with_resize_settings(given_model(settings), settings)
    found = detect_with(model, sample.photos, NO_CHECKPOINTS)
    labels = CocoEvaluator.from_labels(sample, model.classes)
    return SimpleNamespace(settings=settings, model=model, found=found, labels=labels, ap=labels.score(found).ap)


def findings_on(sample, ran):
    return diagnose(ran.model, ran.found, sample, ran.labels, ran.settings)


def verdicts(sample, ran):
    """The verdict if int8 were lossless, which flatters most, and unless that is red, if it missed 3 pictures."""
    findings = findings_on(sample, ran)
    for lost in 0, 3:
        forms = {"float": ran.found, "int8": ran.found[ran.found.image_indices >= lost]}
        verdict = judge(summarize(forms, sample, ran.labels), findings, ran.settings)
        yield verdict
        if verdict.tone == "bad":
            return


@pytest.fixture(scope="module")
def sound(sample):
    ran = run(sample, {})
    ran.verdicts = list(verdicts(sample, ran))
    return ran


def advised(verdict):
    """The settings in a verdict's next step, as a user would type them."""
    if verdict.names:
        return {"names": verdict.names}
    return dict(re.findall(r"(\w+)=(\S*\w)", verdict.next_step))


def test_the_sound_model_is_green_unless_int8_loses(sound):
    assert [verdict.tone for verdict in sound.verdicts] == ["good", "mixed"]
    assert [verdict.cause for verdict in sound.verdicts] == [None, None]


@pytest.mark.parametrize(("cause", "given"), BREAKS)
def test_a_broken_model_gets_a_true_verdict(sample, sound, cause, given):
    broken = run(sample, given)
    for verdict, before in zip(verdicts(sample, broken), sound.verdicts, strict=False):
        assert TONES.index(verdict.tone) >= TONES.index(before.tone)
        assert verdict.cause in (cause, None)
        assert verdict.next_step or verdict.tone == "good"
        if broken.ap <= 0.8 * sound.ap:
            assert (verdict.tone, verdict.cause) == ("bad", cause)
    if verdict.cause:
        assert run(sample, given | advised(verdict)).ap > 0.93 * sound.ap


def test_a_change_that_gains_a_little_by_chance_is_not_held_against_a_sound_model():
    """The demo knows no colours, yet on these scenes it gains 4% from swapping them."""
    sample = demo_scenes(VALIDATION, 6000, 20, Path())
    assert findings_on(sample, run(sample, {})) == []


@pytest.mark.parametrize(("factor", "cause"), [(1.5, "anchors"), (1.1, None)])
def test_five_pictures_prove_only_an_overwhelming_fault(sample, factor, cause):
    few = replace(sample, entries=sample.entries[:5])
    assert findings_on(few, run(few, anchors_times(factor)))[0].cause == cause


def test_pictures_that_the_default_resizing_ruins_are_noticed(sample):
    """These are four times too wide, and stretching them to a square undoes most of that."""
    wide = []
    for index, entry in enumerate(sample.entries[:10]):
        path = Path(f"{index}.png")
        cv2.imwrite(str(path), entry.photo.pixels().repeat(4, axis=1))
        boxes = entry.boxes.replace(corners=entry.boxes.corners * (4, 1, 4, 1))
        wide.append(replace(entry, photo=examine(path).photo, boxes=boxes))
    sample = replace(sample, entries=wide)
    assert findings_on(sample, run(sample, {}))[0].next_step == "add resize=stretch."


def test_two_faults_at_once_are_both_named(sample):
    broken = run(sample, {"names": ["box", "disc", "triangle"]} | anchors_times(1.2))
    verdict = findings_on(sample, broken)[0]
    assert "names=" in verdict.next_step
    assert "anchors=" in verdict.next_step
    assert verdict.names == list(CLASSES)


@pytest.mark.parametrize("name", ["traingle", "wedge"])
def test_the_objects_of_a_misspelt_class_count_as_missed(sample, sound, name):
    score = CocoEvaluator.from_labels(sample, ["disc", "box", name]).score(sound.found)
    assert score.per_class == sound.labels.score(sound.found).per_class | {"triangle": 0}


def test_a_class_that_was_left_out_on_purpose_is_not_scored(sample):
    assert list(CocoEvaluator.from_labels(sample, ["disc", "box"]).objects_by_class) == ["disc", "box"]


@pytest.mark.parametrize(("given", "advice"), [({"model": DEMO}, "cfg"), (anchors_times(1), "anchors="), ({}, None)])
def test_a_fault_that_nothing_mends_gets_no_cause_and_advice_that_fits_the_model(sample, sound, given, advice):
    few = replace(sample, entries=sample.entries[:2])
    found = sound.found[sound.found.image_indices < 2]
    displaced = found.replace(corners=found.corners + 1000)
    verdict = diagnose(sound.model, displaced, few, CocoEvaluator.from_labels(few, CLASSES), Settings(**given))[0]
    assert (verdict.tone, verdict.cause) == ("bad", None)
    assert [word for word in ("cfg", "anchors=") if word in verdict.next_step] == ([advice] if advice else [])
