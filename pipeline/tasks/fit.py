"""Search for the size, the pruning level and, with data=, the starting model that are most accurate at a frame rate."""

import os
import re
from pathlib import Path
from typing import Any

from yolo2dpu.common.console import print_table, say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.schemas.fit import Choice, Fit
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import require_anchors
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.rates import BoardRates
from yolo2dpu.pipeline.search.outcome import tables_of
from yolo2dpu.pipeline.search.starts import starting_settings
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, PIXEL_SETTINGS, Settings, as_toml, as_typed
from yolo2dpu.pipeline.sources import model_source
from yolo2dpu.pipeline.tasks import train

# What fit.toml carries over, besides what fit chooses.
_CARRIED = (
    "model",
    "weights",
    "cfg",
    "names",
    "anchors",
    "masks",
    "resize",
    "family",
    "padding",
    *PIXEL_SETTINGS,
    "rename",
    "input_nodes",
    "output_nodes",
    "classes",
    "data",
    "size",
    "tiles",
    "minutes",
    "epochs",
    "mirror",
    "recolour",
    "calib",
    "calib_count",
    "batch",
    "seed",
    "method",
    "refine",
    "finetune",
    "val",
    "labels",
    "val_count",
    "name",
    "dcf",
    "clock",
    "bitstream",
    "score",
    "nms",
)
# Which candidates to try and to pick, and not what each one scores.
_CHOOSING = "fps", "camera", "sizes", "prunes", "models", "fit_minutes"
_WHICH_TRAINING = "model", "size", "tiles", "minutes", "epochs"  # results are kept under the weights that these lead to
_UNDECODED_BYTE = "[\udc80-\udcff]"  # how Python holds a byte of a file name that is not UTF-8


def _check(settings: Settings) -> None:
    """Refuse a search that has no fps=, cannot be scored or timed, or whose settings fit.toml could not hold."""
    if settings.data:
        _check_training(settings)
    elif settings.models:
        raise UserError("models= lists the models that data= may start from. Add data=, or give one as model=.")
    else:
        require_anchors(settings)
    if settings.fps is None:
        raise UserError("fit needs the frame rate to reach. Add fps=15, for example.")
    if re.search(_UNDECODED_BYTE, as_toml(settings.as_plain())):
        raise UserError("a path among the settings is not valid UTF-8, so fit.toml could not hold it. Rename it.")
    BoardRates(settings)


def _check_training(settings: Settings) -> None:
    """Refuse what `train` would for any starting model, and what a search with data= cannot do."""
    if settings.model and settings.models:
        raise UserError("model= and models= each say what fit starts from. Remove one.")
    if settings.scheduler and settings.finetune:
        raise UserError(
            "a cluster's workers do not get data=, so they cannot fine-tune on it. Remove scheduler= or finetune=."
        )
    for start in starting_settings(settings):
        train.WORK.check(start)


def _starting_files(settings: Settings) -> list[Path | str]:
    """With data=, the files of every starting model. Without, `freeze` has read the only one."""
    starts = starting_settings(settings) if settings.data else []
    return [path for start in starts for path in model_source(start).files().values() if path]


def _run(job: Job) -> None:
    """Search, and write fit.json, fit.html and, if a candidate is fast enough, fit.toml."""
    from yolo2dpu.pipeline.report.fit_page import fit_page
    from yolo2dpu.pipeline.search.searching import find_best

    settings = job.settings
    fit, chosen = find_best(job)
    given = set(settings.as_plain()) & {*_CARRIED, *_CHOOSING, "bench"}
    fit.command = without_folders(f"yolo2dpu fit {as_typed(settings, given)}", settings)
    if chosen:
        values = _values_of(chosen)
        own_folder = settings.model_dump(include={"out"}, exclude_defaults=True)
        job.path("fit.toml").write_text(as_toml(values | own_folder), "utf-8")
        if settings.data:
            fit.choice = Choice(
                asked=settings.as_plain(without=(*NOT_ABOUT_RESULTS, "webhook")),
                settings=values,
                working_folder=str(Path.cwd()),
                working_folder_from_out=os.path.relpath(Path.cwd(), settings.out.resolve()),
            )
    fit.write(job.target)
    job.path("fit.html").write_text(fit_page(settings, fit), "utf-8", errors="replace")


def _values_of(chosen: Settings) -> dict[str, Any]:
    """The plain values that build the best candidate, whose settings these are."""
    names = {*_CARRIED, "run_size", "camera", "bench", "compiler"}
    values = {name: value for name, value in chosen.as_plain().items() if name in names}
    if chosen.epochs:
        values.pop("minutes", None)
    elif chosen.data:
        values["minutes"] = chosen.minutes  # even the default, which must displace any other
    return values | {"prune": chosen.prune, "widen": chosen.widen}


def _show(settings: Settings) -> None:
    """Print the tables of a search, what it left out, and how to build the best candidate."""
    found = Fit.read(settings.out)
    for table in tables_of(found):
        say(table.caption)
        marks = ["best" if index == table.best else "" for index in range(len(table.rows))]
        print_table([*table.header, ""], [[*row, mark] for row, mark in zip(table.rows, marks, strict=True)])
    for note in found.notes:
        say(note)
    say(f"The search took {found.minutes:.1f} of its {found.most_minutes:g} minutes. {found.basis}")
    say(found.outcome)
    if found.choice:
        folder = "" if settings.out == Path("out") else f" {as_typed(settings, ['out'])}"
        say(f"`package{folder}` now builds it, with no more training, until you give size=, prune= or model=.")
    elif found.best:
        say(f"Build it with `package settings={settings.out / 'fit.toml'}`.")
    say(f"The plot is in {settings.out / 'fit.html'}, and in the next report.")


WORK = Work(
    run=_run,
    makes=(Fit.FILE, "fit.html"),
    settings=(*_CARRIED, *_CHOOSING, "compiler", "out"),
    reads=lambda settings: {"dcf": settings.dcf, "bench": settings.bench},
    facts=_starting_files,
    keeps_across=(
        *_CHOOSING,
        *_WHICH_TRAINING,
        "facts",
        "bench",
        "compiler",
        "out",
        "name",
        "names",
        "freeze:model.json",
    ),
    example="data=my-photos fps=30 fit_minutes=45",
    also_takes=("bench",),
    check=_check,
    show=_show,
)
