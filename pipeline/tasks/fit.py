"""Search for the size and pruning level that keep most accuracy at a frame rate."""

import re

from yolo2dpu.common.console import print_table, say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.schemas.fit import Candidate, Fit
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import require_anchors
from yolo2dpu.pipeline.rates import BoardRates
from yolo2dpu.pipeline.settings import PIXEL_SETTINGS, Settings, as_text, as_toml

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
_CHOOSING = "fps", "camera", "sizes", "prunes"  # which candidates to try and to pick, and not what each one scores
_UNDECODED_BYTE = "[\udc80-\udcff]"  # how Python holds a byte of a file name that is not UTF-8


def _check(settings: Settings) -> None:
    """Refuse a search that has no fps=, cannot be scored or timed, or whose settings fit.toml could not hold."""
    require_anchors(settings)
    if settings.fps is None:
        raise UserError("fit needs the frame rate to reach. Add fps=15, for example.")
    if re.search(_UNDECODED_BYTE, as_toml(settings.as_plain())):
        raise UserError("a path among the settings is not valid UTF-8, so fit.toml could not hold it. Rename it.")
    BoardRates(settings)


def _run(job: Job) -> None:
    """Build and score the candidates, and write fit.json, fit.html and, if one is fast enough, fit.toml."""
    from yolo2dpu.pipeline.evaluation.size_search import search_sizes
    from yolo2dpu.pipeline.report.fit_page import fit_page

    result = search_sizes(job.settings, job.kept)
    result.write(job.target)
    job.path("fit.html").write_text(fit_page(job.settings, result), "utf-8", errors="replace")
    if result.best:
        job.path("fit.toml").write_text(_settings_file(job.settings, result.best), "utf-8")


def _settings_file(settings: Settings, best: Candidate) -> str:
    """The text of a settings file that builds the best candidate."""
    values = settings.model_dump(include={*_CARRIED, "camera", "bench", "compiler", "out"}, exclude_defaults=True)
    if settings.data:  # size= stays that of the training, which must not be repeated
        if settings.size:
            values["size"] = settings.size
        values["run_size"] = best.size
    else:
        values["size"] = best.size
    return as_toml(values | {"prune": best.prune, "widen": best.widen})


def _show(settings: Settings) -> None:
    """Print the table of candidates, and how to build the best."""
    found = Fit.read(settings.out)
    rows = (
        [
            as_text(row.size),
            f"{row.prune:g}",
            f"{row.widen:g}",
            f"{row.estimated_ms:.1f}",
            f"{row.fps:.1f}",
            row.limit,
            f"{100 * row.score:.2f}",
            "best" if row == found.best else "",
        ]
        for row in found.candidates
    )
    header = ["size", "prune", "widen", "est. DPU ms", "est. board fps", "limited by", f"int8 {found.measure}", ""]
    print_table(header, rows)
    say(found.outcome)
    say(found.basis)
    if found.best:
        say(f"Build it with `package settings={settings.out / 'fit.toml'}`.")
    say(f"The plot is in {settings.out / 'fit.html'}, and in the next report.")


WORK = Work(
    run=_run,
    makes=(Fit.FILE, "fit.html"),
    settings=(*_CARRIED, *_CHOOSING, "compiler", "out"),
    reads=lambda settings: {"dcf": settings.dcf, "bench": settings.bench},
    keeps_across=(*_CHOOSING, "bench", "compiler", "out", "name", "names", "freeze:model.json"),
    example="model=my.cfg calib=photos fps=30 camera=640x480",
    also_takes=("bench",),
    check=_check,
    show=_show,
)
