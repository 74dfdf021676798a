"""One self-contained page about the result."""

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._tasks.shared import ROW_TITLES, board_alone, float_stage


def _check(settings: Settings) -> None:
    if board_alone(settings):
        raise UserError("a report is about a model. Add model=, or use evaluate to score detections= alone.")


def _run(job: Job) -> None:
    from yolo2dpu.pipeline._report.pages import write_report

    job.path("report.html").write_text(write_report(job.settings, ROW_TITLES), "utf-8", errors="replace")


STAGE = Stage(
    "report",
    "write report.html: accuracy, each layer's noise, and boxes side by side",
    _run,
    needs=lambda settings: [
        "freeze",
        "dataset",
        float_stage(settings),
        "calibrate",
        "quantize",
        "validation",
        "evaluate",
        *(["fit"] if settings.fps else []),
    ],
    settings=("model", "clock", "val", "labels"),
    inputs=lambda settings: [settings.out / "fit.json", settings.dcf or ""],
    check=_check,
    show=lambda settings: say(f"Open {settings.out / 'report.html'} in a browser."),
)
