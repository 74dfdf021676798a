"""Float against int8, and against a board if its results are given."""

from collections import Counter

from yolo2dpu.common.console import print_table, say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import require_file
from yolo2dpu.pipeline.artifacts.schemas import FORMS, Evaluation, Result
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import is_demo
from yolo2dpu.pipeline.tasks.shared import board_alone, float_task, require_anchors


def _check(settings: Settings) -> None:
    require_anchors(settings)
    if settings.detections:
        require_file(settings.detections)


def _run(job: Job) -> None:
    import numpy as np

    from yolo2dpu.datasets.image_set import ImageSet
    from yolo2dpu.pipeline.artifacts.stages import load_forms
    from yolo2dpu.pipeline.evaluation.board_results import read_board_results
    from yolo2dpu.pipeline.evaluation.box_rows import as_rows
    from yolo2dpu.pipeline.evaluation.detecting import detect_all
    from yolo2dpu.pipeline.evaluation.preprocessing_checks import preprocessing_checks
    from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
    from yolo2dpu.pipeline.evaluation.summary import summarize

    settings, sample = job.settings, ImageSet.read(job.out / "validation.json")
    if board_alone(settings) and not sample.categories:
        raise UserError(f"{sample.source} has no labels to score {settings.detections} by. Add labels= or model=.")
    models = {} if board_alone(settings) else load_forms(settings)
    classes = models["float"].classes if models else tuple(sample.categories.values())
    labels = CocoEvaluator.from_labels(sample, classes) if sample.categories else None
    if labels and None in labels.category_of:
        unmatched = [name for name, index in zip(classes, labels.category_of, strict=True) if index is None]
        warn(
            f"the labels lack {len(unmatched)} of the model's classes, which are not scored: "
            f"{', '.join(unmatched[:8])}."
        )
    if labels and models:
        strangers = Counter(
            labels.categories[index] for index in labels.truth.class_indices if index not in labels.category_of
        )
        if strangers and not settings.classes:
            names = ", ".join(f"{name} ({count})" for name, count in strangers.most_common(5))
            warn(
                f"the model lacks {len(strangers)} of the labels' classes, whose boxes are not scored: {names}. "
                "rename= maps them."
            )
    board = {"board": read_board_results(settings.detections, sample, classes)} if settings.detections else {}
    found = (detect_all(models, sample.photos, job.checkpoints, settings.scheduler) if models else {}) | board
    findings = []
    if labels and models and not sample.is_generated:
        looks = models["float"], found["float"], sample, labels
        findings = list(preprocessing_checks(*looks, job.checkpoints, settings.scheduler))
    summarize(found, sample, labels, findings).write(job.target)
    np.savez(
        job.path("evaluation_boxes.npz"), allow_pickle=False, **{name: as_rows(boxes) for name, boxes in found.items()}
    )


def show_figures(settings: Settings) -> None:
    found = Evaluation.read(settings.out)

    def points(value: float | None) -> str:
        return "" if value is None else f"{100 * value:.2f}"

    def row(name: str, result: Result) -> list[object]:
        interval = " to ".join(map(points, result.loss_interval))
        scores = [points(result.ap), points(result.ap50), interval and f"{points(result.loss)} ({interval})"]
        return [FORMS[name], *(scores if found.labelled else []), points(result.agreement), result.boxes]

    subject = (
        ""
        if board_alone(settings)
        else f"{'The built-in demo, since no model= was given' if is_demo(settings) else settings.subject}. "
    )
    say(f"\n{subject}On {found.images} images from {found.source}; int8 is the simulator's:")
    titles = ["", *(["AP", "AP50", "loss (95% interval)"] if found.labelled else []), "agreement", "boxes"]
    print_table(titles, [row(*pair) for pair in found.results.items()])
    if (last := [*found.results.values()][-1]).recall:
        there = f"a precision of {last.precision:.0%} and a recall of {last.recall:.0%}"
        say(f"The best threshold is score={last.best_score:g}, with {there}.")
    if not found.labelled:
        say("AP needs labels, which are looked for only with val=. Add val= a labelled set, or val=coco.")


TASK = Task(
    "evaluate",
    "measure COCO AP in float and int8, and score a board's results",
    _run,
    makes=(Evaluation.FILE, "evaluation_boxes.npz"),
    needs=lambda settings: [
        "validation",
        *([] if board_alone(settings) else ["freeze", float_task(settings), "calibrate", "quantize"]),
    ],
    settings=("finetune",),
    reads=lambda settings: {"detections": settings.detections},
    check=_check,
    show=show_figures,
)
