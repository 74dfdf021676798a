"""Write one self-contained page about the result."""

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import scores_board_alone
from yolo2dpu.pipeline.rates import BoardRates
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings
from yolo2dpu.pipeline.tasks.evaluate import show_figures


def _check(settings: Settings) -> None:
    """Refuse a report on a board's results alone, and a camera= or bench= that gives no rate."""
    if scores_board_alone(settings):
        raise UserError("a report is about a model. Add model=, or use evaluate to score detections= alone.")
    BoardRates(settings)


def _run(job: Job) -> None:
    """Write report.html, and its tables as CSV files in report/."""
    from yolo2dpu.pipeline.report.pages import write_report

    write_report(job.settings, job.target)


def _show(settings: Settings) -> None:
    """Print the evaluation's figures, and where the page is."""
    show_figures(settings)
    say(f"Open {settings.out / 'report.html'} in a browser. Its tables are also in {settings.out / 'report'}.")
    if settings.photographs:
        say("The page holds some of the photographs. To share it without them, add photographs=no.")


WORK = Work(
    run=_run,
    makes=("report.html", "report/accuracy.csv", "report/layers.csv", "report/pictures.csv"),
    settings=("clock", "camera", "photographs"),
    reads=lambda settings: {"dcf": settings.dcf, "bench": settings.bench},
    facts=lambda settings: [settings.out / "fit.json", str(settings.as_plain(without=NOT_ABOUT_RESULTS))],
    example="model=my.cfg calib=photos val=my-set",
    also_takes=("val", "labels", "val_count", "dcf", "bench"),
    check=_check,
    show=_show,
)
