"""Score float against int8, and against a board if its results are given."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from yolo2dpu.common.console import as_points, print_table, say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import require_file
from yolo2dpu.pipeline.artifacts.schemas import FORMS, Evaluation, Result
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import require_anchors, scores_board_alone
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import is_demo

if TYPE_CHECKING:
    from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator


def _check(settings: Settings) -> None:
    """Refuse a model whose boxes cannot be decoded, and a detections= that does not exist."""
    require_anchors(settings)
    if settings.detections:
        require_file(settings.detections)


def _run(job: Job) -> None:
    """Run each form of the model on the validation images, and write their scores and their boxes."""
    import numpy as np

    from yolo2dpu.datasets.image_set import ImageSet
    from yolo2dpu.pipeline.artifacts.stages import load_forms
    from yolo2dpu.pipeline.evaluation.board_results import read_board_results
    from yolo2dpu.pipeline.evaluation.box_rows import as_rows
    from yolo2dpu.pipeline.evaluation.detecting import detect_all
    from yolo2dpu.pipeline.evaluation.preprocessing_checks import preprocessing_checks
    from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
    from yolo2dpu.pipeline.evaluation.summary import summarize

    settings = job.settings
    sample = ImageSet.read(job.out / "validation.json")
    if scores_board_alone(settings) and not sample.categories:
        raise UserError(f"{sample.source} has no labels to score {settings.detections} by. Add labels= or model=.")
    models = {} if scores_board_alone(settings) else load_forms(settings)
    classes = models["float"].classes if models else tuple(sample.categories.values())
    labels = CocoEvaluator.from_labels(sample, classes) if sample.categories else None
    if labels:
        _warn_of_unlabelled_classes(labels, classes)
    if labels and models and not settings.classes:
        _warn_of_unknown_labels(labels)
    # The board's file is read first, so that a mistake in it is found before the long work.
    board = {"board": read_board_results(settings.detections, sample, classes)} if settings.detections else {}
    found = detect_all(models, sample.photos, job.checkpoints, settings.scheduler) if models else {}
    found = found | board
    findings = []
    if labels and models and not sample.is_generated:
        checks = preprocessing_checks(
            models["float"], found["float"], sample, labels, job.checkpoints, settings.scheduler
        )
        findings = list(checks)
    summarize(found, sample, labels, findings).write(job.target)
    rows = {name: as_rows(boxes) for name, boxes in found.items()}
    np.savez(job.path("evaluation_boxes.npz"), allow_pickle=False, **rows)


def _warn_of_unlabelled_classes(labels: "CocoEvaluator", classes: Sequence[str]) -> None:
    """Warn of the model's classes that match none of the labels'."""
    if None not in labels.category_of:
        return
    unmatched = [name for name, index in zip(classes, labels.category_of, strict=True) if index is None]
    warn(f"the labels lack {len(unmatched)} of the model's classes, which are not scored: {', '.join(unmatched[:8])}.")


def _warn_of_unknown_labels(labels: "CocoEvaluator") -> None:
    """Warn of labelled boxes whose classes the model lacks, naming the commonest."""
    unknown = Counter(
        labels.categories[index] for index in labels.truth.class_indices if index not in labels.category_of
    )
    if unknown:
        names = ", ".join(f"{name} ({count})" for name, count in unknown.most_common(5))
        warn(
            f"the model lacks {len(unknown)} of the labels' classes, whose boxes are not scored: {names}. "
            "rename= maps them."
        )


def show_figures(settings: Settings) -> None:
    """Print the table of evaluation.json, with a row for each form of the model, and the best threshold."""
    found = Evaluation.read(settings.out)
    say(f"\n{_subject(settings)}On {found.images} images from {found.source}; int8 is the simulator's:")
    label_titles = ["AP", "AP50", "loss (95% interval)"] if found.labelled else []
    rows = [_row(name, result, found.labelled) for name, result in found.results.items()]
    print_table(["", *label_titles, "agreement", "boxes"], rows)
    last = list(found.results.values())[-1]
    if last.recall:
        there = f"a precision of {last.precision:.0%} and a recall of {last.recall:.0%}"
        say(f"The best threshold is score={last.best_score:g}, with {there}.")
    if not found.labelled:
        say("AP needs labels, which are looked for only with val=. Add val= a labelled set, or val=coco.")


def _subject(settings: Settings) -> str:
    """The sentence before the table that names the model. It is empty if only a board's results were scored."""
    if scores_board_alone(settings):
        return ""
    if is_demo(settings):
        return "The built-in demo, since no model= was given. "
    return f"{settings.subject}. "


def _row(form: str, result: Result, is_labelled: bool) -> list[object]:
    """The table's cells for one form of the model. Those that need labels are left out without them."""
    interval = " to ".join(map(as_points, result.loss_interval))
    loss = f"{as_points(result.loss)} ({interval})" if interval else ""
    scores = [as_points(result.ap), as_points(result.ap50), loss] if is_labelled else []
    return [FORMS[form], *scores, as_points(result.agreement), result.boxes]


WORK = Work(
    run=_run,
    makes=(Evaluation.FILE, "evaluation_boxes.npz"),
    settings=("finetune",),
    reads=lambda settings: {"detections": settings.detections},
    example="model=my.cfg calib=photos val=my-set",
    also_takes=("val", "labels", "val_count", "detections", "scheduler"),
    check=_check,
    show=show_figures,
)
