"""The report's section on where the int8 model fails: by threshold, by class and by picture."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from yolo2dpu.board.model.decoder import DEFAULT_SCORE
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation, Scores
from yolo2dpu.pipeline.evaluation.box_rows import from_arrays
from yolo2dpu.pipeline.evaluation.mistakes import Mistakes, find_mistakes
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.evaluation.shape_scoring import shape_evaluator_from_labels
from yolo2dpu.pipeline.image_inputs import names_under_one_root
from yolo2dpu.pipeline.report import plots, tables
from yolo2dpu.pipeline.report.gallery import gallery
from yolo2dpu.pipeline.report.section import Section
from yolo2dpu.pipeline.settings import Settings

_CLASSES_IN_MATRIX = 12  # on the page. The CSV file has them all
_NAMED_CONFUSIONS = 5


def failures_section(
    settings: Settings, model: Model, sample: ImageSet, evaluation: Evaluation, titles: Mapping[str, str]
) -> Section:
    """The int8 model's mistakes at its best threshold. `titles` has the title of each form of the model.

    Without labels there are only the pictures, and the float model's boxes stand in for the true ones.
    """
    threshold = evaluation.results["int8"].best_score or DEFAULT_SCORE
    with np.load(settings.out / "evaluation_boxes.npz") as stored:
        found = {form: from_arrays(form, stored, model.classes) for form in ("float", "int8")}
    shown = {form: boxes[boxes.scores >= threshold] for form, boxes in found.items()}
    if sample.categories:
        evaluator = CocoEvaluator.from_labels(sample, model.classes)
        shape_evaluator = shape_evaluator_from_labels(evaluator, sample, found["float"])
        mistakes = find_mistakes(shown["int8"], evaluator)
        values, its_tables = _by_threshold_and_class(found, evaluator, mistakes)
        results = _int8_first(evaluation.results, titles)
        its_tables["classes"] = tables.classes(results, mistakes, evaluator.categories)
        if shape_evaluator:
            shapes = _int8_first(evaluation.shapes, titles)
            its_tables[f"{evaluation.shape_kind}_classes"] = tables.shape_classes(shapes, _objects(shape_evaluator))
            # Objects without a shape are drawn too, since their boxes count among the mistakes.
            evaluator = replace(evaluator, truth=shape_evaluator.truth.replace(ignored=evaluator.truth.ignored))
        truth = evaluator.scored_truth(model.classes)
    else:
        stand_in = CocoEvaluator.from_detections(found["float"], len(sample.entries))
        mistakes = find_mistakes(shown["int8"], stand_in) if stand_in else Mistakes.none(len(sample.entries))
        values = {}
        its_tables = {}
        truth = None
    its_tables["pictures"] = tables.pictures(names_under_one_root([photo.path for photo in sample.photos]), mistakes)
    cases = gallery(sample.photos, truth, shown, mistakes, bool(model.tiling)) if settings.photographs else []
    return Section(values | {"threshold": threshold, "pictures": cases}, its_tables)


def _by_threshold_and_class(found: Mapping[str, Detections], evaluator: CocoEvaluator, mistakes: Mistakes) -> Section:
    """Each form's precision against recall, and the confusion matrix with its commonest pairs of classes."""
    categories = evaluator.categories
    curves = {form: evaluator.score(boxes).precision_recall for form, boxes in found.items()}
    confused = [
        (categories[true], categories[said], count)
        for (true, said), count in mistakes.confusion.most_common()
        if true is not None and said is not None and true != said
    ]
    values: dict[str, Any] = {
        "threshold_plots": plots.threshold_plots(curves),
        "confusion": tables.confusion(mistakes, categories, _CLASSES_IN_MATRIX),
        "confused": confused[:_NAMED_CONFUSIONS],
    }
    its_tables = {"thresholds": tables.thresholds(curves), "confusion": tables.confusion(mistakes, categories)}
    return Section(values, its_tables)


def _int8_first(results: Mapping[str, Scores], titles: Mapping[str, str]) -> dict[str, Scores]:
    """Each form's scores by its title: the int8 model's, the float one's, and then the rest."""
    return {titles[form]: results[form] for form in ("int8", "float", *results)}


def _objects(evaluator: CocoEvaluator) -> Counter[str]:
    """How many objects of each category an evaluator scores, by name."""
    return Counter(evaluator.categories[index] for index in evaluator.truth.class_indices[evaluator.is_scored])
