"""One self-contained page about the result."""

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings
from yolo2dpu.pipeline.tasks.evaluate import show_figures
from yolo2dpu.pipeline.tasks.shared import board_alone, float_task, integers_task


def _check(settings: Settings) -> None:
    if board_alone(settings):
        raise UserError("a report is about a model. Add model=, or use evaluate to score detections= alone.")


def _run(job: Job) -> None:
    from yolo2dpu.pipeline.report.pages import write_report

    write_report(job.settings, job.target)


def _show(settings: Settings) -> None:
    show_figures(settings)
    say(f"Open {settings.out / 'report.html'} in a browser. Its tables are also in {settings.out / 'report'}.")
    if settings.photographs:
        say("The page holds some of the photographs. To share it without them, add photographs=no.")


TASK = Task(
    "report",
    "write report.html: the verdict, the best threshold, and where the model fails",
    _run,
    makes=("report.html", "report/accuracy.csv", "report/layers.csv"),
    needs=lambda settings: [
        "freeze",
        "dataset",
        float_task(settings),
        "calibrate",
        integers_task(settings),
        "quantize",
        "validation",
        "evaluate",
        *(["data", "train"] if settings.data else []),
        *(["fit"] if settings.fps else []),
    ],
    settings=("clock", "photographs"),
    reads=lambda settings: {"dcf": settings.dcf},
    facts=lambda settings: [settings.out / "fit.json", str(settings.as_plain(without=NOT_ABOUT_RESULTS))],
    check=_check,
    show=_show,
)
