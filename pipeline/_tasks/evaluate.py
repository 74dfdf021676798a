"""Float against int8, and against a board if its results are given."""

from yolo2dpu.common._console import print_table, say, warn
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json, require_file, write_json
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._tasks.shared import ROW_TITLES, board_alone, float_stage, require_anchors


def _check(settings: Settings) -> None:
    require_anchors(settings)
    if settings.detections:
        require_file(settings.detections)


def _run(job: Job) -> None:
    import numpy as np

    from yolo2dpu.datasets._image_set import ImageSet
    from yolo2dpu.pipeline._built import load_contestants
    from yolo2dpu.pipeline._evaluation.board_results import read_board_results
    from yolo2dpu.pipeline._evaluation.detecting import detect_all
    from yolo2dpu.pipeline._evaluation.scoring import Yardstick
    from yolo2dpu.pipeline._evaluation.summary import summarize

    settings, sample = job.settings, ImageSet.read(job.out / "validation.json")
    if board_alone(settings) and not sample.categories:
        raise UserError(f"{sample.source} has no labels to score {settings.detections} by. Add labels= or model=.")
    models = {} if board_alone(settings) else load_contestants(settings)
    classes = models["float"].classes if models else tuple(sample.categories.values())
    labels = Yardstick.from_labels(sample, classes) if sample.categories else None
    if labels and None in labels.category_of:
        unmatched = [name for name, index in zip(classes, labels.category_of, strict=True) if index is None]
        warn(
            f"the labels lack {len(unmatched)} of the model's classes, which are not scored: "
            f"{', '.join(unmatched[:8])}."
        )
    board = {"board": read_board_results(settings.detections, sample, classes)} if settings.detections else {}
    found = (detect_all(models, sample.photos, job.checkpoints, settings.scheduler) if models else {}) | board
    write_json(job.path("evaluation.json"), summarize(found, sample, classes, labels))
    np.savez(job.path("evaluation_boxes.npz"), allow_pickle=False, **found)


def _show(settings: Settings) -> None:
    found = read_json(settings.out / "evaluation.json")

    def points(value: float | None) -> str:
        return "" if value is None else f"{100 * value:.2f}"

    def row(name: str) -> list[str]:
        result = found[name]
        loss = (
            f"{points(result['loss'])} ({' to '.join(map(points, result['loss_interval']))})"
            if "loss" in result
            else ""
        )
        scores = [points(result["ap"]), points(result["ap50"]), loss] if found["labelled"] else []
        return [ROW_TITLES[name], *scores, points(result.get("agreement")), result["boxes"]]

    say(f"\nOn {found['images']} images from {found['source']}; int8 is the simulator's:")
    titles = ["", *(["AP", "AP50", "loss (95% interval)"] if found["labelled"] else []), "agreement", "boxes"]
    print_table(titles, [row(name) for name in ROW_TITLES if name in found])
    if not found["labelled"]:
        say("AP needs labels. Add val= and labels=, or val=coco.")
    if found["verdict"] and found["verdict"]["culprit"] != "nothing":
        warn(found["verdict"]["text"])


STAGE = Stage(
    "evaluate",
    "measure COCO AP in float and int8, and score a board's results",
    _run,
    needs=lambda settings: [
        "validation",
        *([] if board_alone(settings) else ["freeze", float_stage(settings), "calibrate", "quantize"]),
    ],
    inputs=lambda settings: [settings.detections or ""],
    check=_check,
    show=_show,
)
