"""The verdict names the step at which a model lost its boxes."""

from dataclasses import replace

import numpy as np
import pytest

from yolo2dpu.datasets.scenes import CLASSES
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.evaluation.summary import summarize


def unchanged(boxes):
    return boxes


def lost(boxes):
    return boxes[:0]


def shrunk(boxes):
    return boxes.replace(corners=boxes.corners + np.hstack([boxes.sizes, -boxes.sizes]) / 4)


def displaced(boxes):
    return boxes.replace(corners=boxes.corners + 1000)


def misnamed(boxes):
    return boxes.replace(class_indices=(boxes.class_indices + 1) % len(CLASSES))


@pytest.mark.parametrize(
    ("in_float", "in_int8", "culprit", "hint"),
    [
        (lost, lost, "float model", "finds nothing"),
        (shrunk, shrunk, "float model", "anchors"),
        (misnamed, unchanged, "float model", "order of the names"),
        (unchanged, lost, "quantization", "Calibrate"),
    ],
)
def test_the_verdict_names_the_culprit_and_the_fix(demo_sample, demo_boxes, in_float, in_int8, culprit, hint):
    forms = {"float": in_float(demo_boxes["float"]), "int8": in_int8(demo_boxes["int8"])}
    verdict = summarize(forms, demo_sample, CocoEvaluator.from_labels(demo_sample, CLASSES), has_anchors=True).verdict
    assert verdict.culprit == culprit
    assert hint in verdict.text


@pytest.mark.parametrize("has_anchors", [True, False])
@pytest.mark.parametrize("fault", [lost, shrunk, displaced])
def test_only_a_model_with_anchors_is_told_to_check_them(demo_sample, demo_boxes, fault, has_anchors):
    sample = replace(demo_sample, entries=demo_sample.entries[:15])
    boxes = fault(demo_boxes["float"][demo_boxes["float"].image_indices < 15])
    labels = CocoEvaluator.from_labels(sample, CLASSES)
    verdict = summarize({"float": boxes, "int8": boxes}, sample, labels, has_anchors=has_anchors).verdict
    assert verdict.culprit == "float model"
    assert ("anchors" in verdict.text) == has_anchors
