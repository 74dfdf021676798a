"""Wrong names are told from a sound model's confusions, with many classes and few objects of each."""

from types import SimpleNamespace

import numpy as np
import pytest

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.datasets.labels.class_matching import match_classes
from yolo2dpu.pipeline.evaluation.diagnosis.case import Case
from yolo2dpu.pipeline.evaluation.diagnosis.other_names import _Votes
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator

TRUE_NAMES = [f"kind{index}" for index in range(40)]
OBJECTS = 120


def best_names(names, seed):
    """The names found for a model that takes one object in seven for the next class. The labels have another order."""
    random = np.random.default_rng(seed)
    kinds = random.integers(len(TRUE_NAMES), size=OBJECTS)
    said = (kinds + random.choice([-1, 0, 1], OBJECTS, p=[0.07, 0.86, 0.07])) % len(TRUE_NAMES)
    categories = random.permutation(TRUE_NAMES).tolist()
    corners = np.tile([0, 0, 9, 9], (OBJECTS, 1)) + 20 * (np.arange(OBJECTS)[:, None] % 4)
    pictures = np.arange(OBJECTS) // 4
    true_indices = np.array(match_classes(TRUE_NAMES, categories))[kinds]
    truth = Detections(corners, np.ones(OBJECTS), true_indices, categories, pictures)
    found = Detections(corners, np.full(OBJECTS, 0.8), said, names, pictures)
    labels = CocoEvaluator(truth, OBJECTS // 4, match_classes(names, categories))
    return _Votes(Case(SimpleNamespace(classes=names), [], found, labels)).best_names(4)


def moved(source, target):
    names = list(TRUE_NAMES)
    names.insert(target, names.pop(source))
    return names


def test_a_sound_models_confusions_change_no_name():
    assert all(best_names(TRUE_NAMES, seed) == TRUE_NAMES for seed in range(30))


@pytest.mark.parametrize("names", [moved(20, 39), moved(30, 10), moved(0, 39), TRUE_NAMES[7:] + TRUE_NAMES[:7]])
def test_shifted_names_are_put_back_as_far_as_the_objects_show(names):
    for seed in range(5):
        assert np.mean(np.equal(best_names(names, seed), TRUE_NAMES)) >= 0.85
