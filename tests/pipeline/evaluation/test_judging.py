"""What the figures alone come to: green is earned, and whatever is not green has a next step."""

import json
from pathlib import Path

import pytest

from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation, Result
from yolo2dpu.pipeline.evaluation.judging import judge
from yolo2dpu.pipeline.settings import Settings

FOUND = {"boxes": 500, "top_score": 0.9}
COCO_LIKE = FOUND | {"ap50": 0.46, "ap75": 0.3, "best_score": 0.25, "precision": 0.6, "recall": 0.45}


def judged(
    float_ap=0.3, loss=0.005, spread=0.005, agreement=0.85, images=400, settings=None, ap_spread=0.02, **other_forms
):
    """The verdict on figures like those of a small model on COCO."""
    interval = [loss - spread, loss + spread]
    int8 = Result(**COCO_LIKE, ap=float_ap - loss, agreement=agreement, loss=loss, loss_interval=interval)
    int8.ap_interval = [int8.ap - ap_spread, int8.ap + ap_spread]
    results = {form: Result(**FOUND, agreement=value) for form, value in other_forms.items()}
    results |= {"float": Result(**COCO_LIKE, ap=float_ap), "int8": int8}
    evaluation = Evaluation(
        results=results, verdict=None, images=images, source="set", labelled=True, objects_by_class={"a": 7 * images}
    )
    return judge(evaluation, [], settings or Settings())


def test_a_small_model_on_coco_that_keeps_its_ap_is_green():
    verdict = judged()
    assert (verdict.tone, verdict.culprit, verdict.next_step) == ("good", "nothing", "")


@pytest.mark.parametrize("figures", [{"images": 5}, {"spread": 0.04}, {"ap_spread": 0.08}])
def test_a_sample_that_cannot_rule_out_a_loss_is_called_too_small(figures):
    verdict = judged(**figures)
    assert verdict.tone == "mixed"
    assert "too small" in verdict.headline
    assert "val_count=" in verdict.next_step


@pytest.mark.parametrize("float_ap", [0.3, 0.25, 0.2, 0.1])
@pytest.mark.parametrize("loss", [0.025, 0.01, 0])
def test_int8_that_is_far_from_float_is_not_green_however_little_ap_is_left_to_lose(float_ap, loss):
    assert judged(float_ap, loss, agreement=0.55).tone == "mixed"


@pytest.mark.parametrize(("loss", "tone"), [(0.02, "mixed"), (0.06, "mixed"), (0.1, "bad")])
def test_a_measured_loss_is_amber_or_red_by_its_size(loss, tone):
    verdict = judged(loss=loss)
    assert (verdict.tone, verdict.culprit) == (tone, "quantization")


def test_a_weak_model_is_not_green_though_int8_loses_nothing():
    verdict = judged(float_ap=0.15, loss=0)
    assert verdict.tone == "mixed"
    assert "data=" in verdict.next_step


@pytest.mark.parametrize(
    ("curves", "pruned", "culprit"), [(0.35, 0.33, "activations"), (0.95, 0.35, "pruning"), (0.95, 0.9, "quantization")]
)
def test_the_step_that_costs_most_is_the_culprit(curves, pruned, culprit):
    verdict = judged(agreement=0.3, curves=curves, pruned=pruned)
    assert (verdict.tone, verdict.culprit) == ("bad", culprit)


@pytest.mark.parametrize(
    ("given", "trial"), [({"refine": False}, "refine=yes"), ({"calib_count": 8}, "calib_count="), ({}, "widen=")]
)
def test_the_next_step_against_a_loss_is_one_that_was_not_taken_yet(given, trial):
    assert trial in judged(loss=0.03, settings=Settings(**given)).next_step


def test_without_labels_it_is_never_green():
    results = {"float": Result(**FOUND), "int8": Result(**FOUND, agreement=1)}
    evaluation = Evaluation(results=results, verdict=None, images=400, source="set", labelled=False)
    verdict = judge(evaluation, [], Settings())
    assert verdict.tone == "mixed"
    assert "val=" in verdict.next_step


@pytest.mark.parametrize(("culprit", "tone"), [("nothing", "mixed"), ("quantization", "bad")])
def test_a_file_whose_verdict_has_no_tone_opens(culprit, tone):
    verdict = {"culprit": culprit, "text": "Some figures."}
    stored = {"float": FOUND, "int8": FOUND, "verdict": verdict, "images": 4, "source": "set", "labelled": False}
    Path("evaluation.json").write_text(json.dumps({"version": 1} | stored))
    assert Evaluation.read(Path()).verdict.tone == tone
