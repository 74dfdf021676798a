"""Score float against int8, and against a board if its results are given."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from yolo2dpu.common.console import as_points, gathered_warnings, print_table, say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.schemas.evaluation import (
    FORMS,
    MENDED_NAMES,
    SHAPE_TITLES,
    Caveat,
    Evaluation,
    Scores,
    Verdict,
)
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.evaluation.text_results import folder_inputs, require_results, results_file
from yolo2dpu.pipeline.model_inputs import require_anchors, scores_board_alone
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import is_demo

if TYPE_CHECKING:
    from yolo2dpu.board.model.detections import Detections
    from yolo2dpu.datasets.image_set import ImageSet
    from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator


def _check(settings: Settings) -> None:
    """Refuse a model whose boxes cannot be decoded, and a detections= that does not exist."""
    require_anchors(settings)
    if settings.detections:
        require_results(settings.detections)


def _run(job: Job) -> None:
    """Run each form of the model on the validation images, and write their scores and their boxes."""
    import numpy as np

    from yolo2dpu.datasets.image_set import ImageSet
    from yolo2dpu.pipeline.artifacts.stages import load_forms
    from yolo2dpu.pipeline.evaluation.board_check import check_board
    from yolo2dpu.pipeline.evaluation.board_results import read_board_results
    from yolo2dpu.pipeline.evaluation.box_rows import as_arrays, as_rows
    from yolo2dpu.pipeline.evaluation.detecting import detect_all
    from yolo2dpu.pipeline.evaluation.diagnosis import diagnose
    from yolo2dpu.pipeline.evaluation.judging import judge
    from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
    from yolo2dpu.pipeline.evaluation.summary import summarize

    settings = job.settings
    sample = ImageSet.read(job.out / "validation.json")
    if scores_board_alone(settings) and not sample.categories:
        raise UserError(f"{sample.source} has no labels to score {settings.detections} by. Add labels= or model=.")
    models = {} if scores_board_alone(settings) else load_forms(settings)
    classes = models["float"].classes if models else tuple(sample.categories.values())
    labels = CocoEvaluator.from_labels(sample, classes) if sample.categories else None
    # The board's file is read first, so that a mistake in it is found before the long work.
    with gathered_warnings() as of_board:
        board = {"board": read_board_results(settings.detections, sample, classes)} if settings.detections else {}
    found = detect_all(models, sample.photos, job.checkpoints, settings.scheduler) if models else {}
    with gathered_warnings() as of_scoring:
        if labels:
            _warn_of_unlabelled_classes(labels, classes)
        if labels and models:
            _warn_of_unknown_labels(labels, is_trimmed=bool(settings.classes))
        if models and board:
            board["board"] = _comparable(board["board"], found["float"], settings)
        found = found | board
        _warn_of_other_keypoints(sample, next(iter(found.values())))
    evaluation = summarize(found, sample, labels)
    findings = diagnose(models["float"], found["float"], sample, labels, settings, job.checkpoints) if models else []
    with gathered_warnings() as of_threshold:
        if models and board and labels:
            findings += check_board(evaluation, found["int8"], found["board"], labels)
    evaluation.warnings = [
        *(Caveat(about="labels", text=text) for text in sample.notes),
        *(Caveat(about="scoring", text=text) for text in of_scoring),
        *(Caveat(about="board", text=text) for text in of_board + of_threshold),
    ]
    if models:
        evaluation.verdict = judge(evaluation, findings, settings)
        if evaluation.verdict.names:
            lines = "".join(f"{name}\n" for name in evaluation.verdict.names)
            job.path(MENDED_NAMES).write_text(lines, "utf-8", errors="replace")
    evaluation.write(job.target)
    arrays: dict[str, np.ndarray] = {}
    for name, boxes in found.items():  # only the shapes that the report draws are kept, since masks are large
        arrays |= as_arrays(name, boxes) if name in ("float", "int8") else {name: as_rows(boxes)}
    np.savez(job.path("evaluation_boxes.npz"), allow_pickle=False, **arrays)


def _comparable(board: "Detections", reference: "Detections", settings: Settings) -> "Detections":
    """A board's results, with their shapes only if those are like the float model's. If not, warn."""
    from yolo2dpu.pipeline.evaluation.shape_scoring import shape_kind_of

    kind = shape_kind_of(reference)
    if shape_kind_of(board) == kind and _keypoint_count(board) == _keypoint_count(reference):
        return board
    if kind:
        warn(f"{settings.detections} lacks the model's {SHAPE_TITLES[kind]}, so only its boxes are scored.")
    return board.replace(keypoints=None, masks=None, rotated=None)


def _keypoint_count(found: "Detections") -> int:
    """How many keypoints each box has."""
    return 0 if found.keypoints is None else found.keypoints.shape[1]


def _warn_of_other_keypoints(sample: "ImageSet", found: "Detections") -> None:
    """Warn of labelled objects that have another number of keypoints than the model."""
    count = _keypoint_count(found)
    counts = Counter(len(shape.keypoints) // 3 for entry in sample.entries for shape in entry.shapes)
    for other, objects in counts.items():
        if other not in (0, count):
            warn(
                f"{objects} labelled object(s) have {other} keypoints and the model {count}, so theirs are not scored."
            )


def _warn_of_unlabelled_classes(labels: "CocoEvaluator", classes: Sequence[str]) -> None:
    """Warn of the model's classes that match none of the labels'."""
    if None not in labels.category_of:
        return
    unmatched = [name for name, index in zip(classes, labels.category_of, strict=True) if index is None]
    warn(f"the labels lack {len(unmatched)} of the model's classes, which are not scored: {', '.join(unmatched[:8])}.")


def _warn_of_unknown_labels(labels: "CocoEvaluator", is_trimmed: bool) -> None:
    """Warn of labelled boxes whose classes the model lacks. One that `is_trimmed` by classes= is meant to lack some."""
    unknown = [index for index in labels.truth.class_indices.tolist() if index not in labels.category_of]
    by_outcome = {
        "count as missed, since it seems to spell them otherwise": [
            index for index in unknown if index in labels.also_scored
        ],
        "are not scored": [] if is_trimmed else [index for index in unknown if index not in labels.also_scored],
    }
    for outcome, indices in by_outcome.items():
        counts = Counter(labels.categories[index] for index in indices)
        if counts:
            names = ", ".join(f"{name} ({count})" for name, count in counts.most_common(5))
            warn(
                f"the model lacks {len(counts)} of the labels' classes, whose boxes {outcome}: {names}. "
                "rename= maps them."
            )


def show_figures(settings: Settings) -> None:
    """Print the tables of evaluation.json, with a row for each form of the model, its warnings and its verdict."""
    found = Evaluation.read(settings.out)
    say(f"\n{_subject(settings)}On {found.images} images from {found.source}; int8 is the simulator's:")
    rows = [[*_row(name, result, found.labelled), result.boxes] for name, result in found.results.items()]
    print_table([*_header("upright boxes" if found.shape_kind else "", found.labelled), "boxes"], rows)
    if found.shape_kind:
        _show_shapes(found, SHAPE_TITLES[found.shape_kind])
    final = found.results.get("int8") or found.results["board"]  # a board's results may lack the low scores
    if final.recall:
        there = f"a precision of {final.precision:.0%} and a recall of {final.recall:.0%}"
        say(f"The best threshold is score={final.best_score:g}, with {there}.")
    if not found.labelled:
        say("AP needs labels, which are looked for only with val=.")
    for caveat in found.warnings:
        if caveat.about != "labels":  # `validation` says those
            warn(caveat.text)
    if found.verdict:
        _show_verdict(found.verdict)


def _show_verdict(verdict: Verdict) -> None:
    """Print a verdict. The sentences of a bad one are left to the warning that ends every task on this model."""
    colour = {"good": "green", "mixed": "amber", "bad": "red"}[verdict.tone]
    say(f"\nVerdict ({colour}): {verdict.headline}")
    if verdict.tone != "bad":
        say("\n".join(verdict.sentences))


def _show_shapes(found: Evaluation, title: str) -> None:
    """Print the table of the keypoints, masks or rotated boxes, and say if the labels lack them."""
    has_ap = found.has_labelled_shapes
    scored = {name: scores for name, scores in found.shapes.items() if has_ap or scores.agreement is not None}
    rows = [_row(name, scores, has_ap) for name, scores in scored.items()]
    if rows:
        say("")
        print_table(_header(title, has_ap), rows)
    if found.labelled and not has_ap:
        say(f"The labels have no {title} for this model, so those have no AP.")


def _subject(settings: Settings) -> str:
    """The sentence before the table that names the model. It is empty if only a board's results were scored."""
    if scores_board_alone(settings):
        return ""
    if is_demo(settings):
        return "The built-in demo, since no model= was given. "
    return f"{settings.subject}. "


def _header(corner: str, is_labelled: bool) -> list[str]:
    """The titles of the cells that `_row` gives."""
    return [corner, *(["AP", "AP50", "loss (95% interval)"] if is_labelled else []), "agreement"]


def _row(form: str, result: Scores, is_labelled: bool) -> list[object]:
    """The table's cells for one form of the model. Those that need labels are left out without them."""
    interval = " to ".join(map(as_points, result.loss_interval))
    loss = f"{as_points(result.loss)} ({interval})" if interval else ""
    scores = [as_points(result.ap), as_points(result.ap50), loss] if is_labelled else []
    return [FORMS[form], *scores, as_points(result.agreement)]


WORK = Work(
    run=_run,
    makes=(Evaluation.FILE, "evaluation_boxes.npz"),
    settings=("finetune",),
    reads=lambda settings: {"detections": results_file(settings.detections)},
    facts=lambda settings: folder_inputs(settings.detections),
    example="model=my.cfg calib=photos val=my-set",
    also_takes=("val", "labels", "val_count", "detections", "scheduler"),
    check=_check,
    show=show_figures,
)
