"""AP, precision and recall, and the confusion matrix, against pycocotools' own matches."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yolo2dpu
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.scenes import CLASSES
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.evaluation.board_results import read_board_results
from yolo2dpu.pipeline.evaluation.mistakes import find_mistakes
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator


def test_plain_min_diffs_on_the_real_tiny(data):
    coco = data / "coco"
    yolo2dpu.build(
        "evaluate",
        model=data / "models/yolov3-tiny/yolov3-tiny.cfg",
        refine="no",
        calib=coco / "train2017",
        calib_count=8,
        val=coco / "val2017",
        val_count=24,
        labels=coco / "annotations/instances_val2017.json",
    )
    float_ap = yolo2dpu.figures()["float"].ap
    assert 0.17 < float_ap < 0.3  # on all 446 images, 0.189
    assert 0.7 * float_ap < yolo2dpu.figures()["int8"].ap < 0.95 * float_ap  # and 0.157


def test_a_resample_of_each_image_once_has_the_plain_ap(demo_sample, demo_boxes):
    score = CocoEvaluator.from_labels(demo_sample, CLASSES).score(demo_boxes["plain"])
    assert score.resampled_ap(np.ones((1, 60), int)) == pytest.approx(score.ap)


def test_the_bootstrap_counts_images_as_pycocotools_would_count_copies(demo_sample, demo_boxes):
    drawn = [*range(20), *range(10)]
    copies = replace(demo_sample, entries=[demo_sample.entries[image] for image in drawn])
    on_copies = Detections.of_images([demo_boxes["float"].on_image(image) for image in drawn])
    expected = CocoEvaluator.from_labels(copies, CLASSES).score(on_copies).ap
    score = CocoEvaluator.from_labels(demo_sample, CLASSES).score(demo_boxes["float"])
    assert score.resampled_ap(np.bincount(drawn, minlength=60)[None]) == pytest.approx(expected)


class Peer:
    """What pycocotools alone makes of COCO annotations and results."""

    def __init__(self, labels, results):
        truth = COCO(labels)
        evaluation = COCOeval(truth, truth.loadRes(str(results)), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        records = [each for each in evaluation.evalImgs if each and each["aRng"] == evaluation.params.areaRng[0]]
        counted = np.concatenate([each["dtIgnore"][0] for each in records]) == 0
        self._scores = np.concatenate([each["dtScores"] for each in records])[counted]
        self._is_right = np.concatenate([each["dtMatches"][0] for each in records])[counted] > 0
        self.objects = sum((each["gtIgnore"] == 0).sum() for each in records)
        precision = evaluation.eval["precision"][:, :, :, 0, -1]
        self.ap = precision[precision >= 0].mean()
        evaluation.summarize()
        self.by_size = dict(zip(["small", "medium", "large"], evaluation.stats[3:6], strict=True))
        areas = [each["area"] for each in truth.anns.values() if not each["iscrowd"]]
        self.small_objects = sum(area <= 32**2 for area in areas)

    def precision_and_recall(self, threshold):
        kept = self._is_right[self._scores >= threshold]
        return kept.mean(), kept.sum() / self.objects

    def f1(self, threshold):
        precision, recall = self.precision_and_recall(threshold)
        return 2 * precision * recall / (precision + recall)


@pytest.fixture(scope="module")
def board(data, tmp_path_factory):
    """A real board's boxes on COCO: as read, as `evaluate` scored them, and as pycocotools does."""
    labels = data / "coco/annotations/instances_val2017.json"
    results = data / "coco/annotations/pynq_z2_board_detections.json"
    out = tmp_path_factory.mktemp("board") / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(out.parent)
        yolo2dpu.build("evaluate", val=data / "coco/val2017", labels=labels, detections=results)
    sample = ImageSet.read(out / "validation.json")
    classes = list(sample.categories.values())
    return SimpleNamespace(
        boxes=read_board_results(results, sample, classes),
        evaluator=CocoEvaluator.from_labels(sample, classes),
        figures=yolo2dpu.figures(out)["board"],
        evaluation=Evaluation.read(out),
        peer=Peer(labels, results),
    )


def test_a_boards_ap_is_that_of_pycocotools(board):
    assert board.figures.ap == pytest.approx(board.peer.ap, abs=1e-3)  # ties fall by image order
    assert round(100 * board.figures.ap, 1) == 26.1


def test_the_ap_by_size_is_that_of_pycocotools(board):
    assert board.evaluation.results["board"].by_size == pytest.approx(board.peer.by_size, abs=1e-3)
    assert board.evaluation.objects_by_size["small"] == board.peer.small_objects
    assert sum(board.evaluation.objects_by_class.values()) == board.peer.objects


def test_a_size_has_an_ap_of_its_own_and_only_if_it_has_objects(demo_sample):
    evaluator = CocoEvaluator.from_labels(demo_sample, CLASSES)
    evaluator = replace(evaluator, truth=evaluator.truth[evaluator.truth.sizes.prod(axis=1) < 90**2])
    truth = evaluator.scored_truth(CLASSES)
    is_medium = truth.sizes.prod(axis=1) > 32**2
    assert evaluator.score(truth[is_medium], by_size=True).by_size == pytest.approx({"small": 0, "medium": 1}, abs=0.03)
    assert list(evaluator.objects_by_size) == ["small", "medium"]


def test_the_precision_recall_curve_is_that_of_pycocotools_matches(board):
    curve = board.evaluator.score(board.boxes).precision_recall
    expected = list(map(board.peer.precision_and_recall, curve.scores))
    np.testing.assert_allclose(np.column_stack([curve.precision, curve.recall]), expected, atol=1e-3)


def test_the_best_threshold_has_the_highest_f1(board):
    figures = board.figures
    expected = board.peer.precision_and_recall(figures.best_score)
    assert (figures.precision, figures.recall) == pytest.approx(expected, abs=1e-3)
    assert board.peer.f1(figures.best_score) >= max(board.peer.f1(n / 100) for n in range(1, 100)) - 2e-4


def test_the_confusion_matrix_has_every_object_and_the_recalled_ones_on_its_diagonal(board):
    shown = board.boxes[board.boxes.scores >= board.figures.best_score]
    confusion = find_mistakes(shown, board.evaluator).confusion
    right = sum(count for (true, said), count in confusion.items() if true == said)
    assert right == pytest.approx(board.figures.recall * board.peer.objects, abs=1)
    assert sum(count for (true, _), count in confusion.items() if true is not None) == board.peer.objects
