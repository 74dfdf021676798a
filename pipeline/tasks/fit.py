"""The size and pruning level that keep most accuracy at a frame rate."""

import re

from yolo2dpu.common.console import print_table, say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import require_file
from yolo2dpu.pipeline.artifacts.schemas import Fit
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import PIXEL_SETTINGS, Settings, as_text, as_toml
from yolo2dpu.pipeline.tasks.shared import require_anchors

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


def _check(settings: Settings) -> None:
    require_anchors(settings)
    if settings.fps is None:
        raise UserError("fit needs the frame rate to reach. Add fps=15, for example.")
    if re.search("[\udc80-\udcff]", as_toml(settings.as_plain())):
        raise UserError("a path among the settings is not valid UTF-8, so fit.toml could not hold it. Rename it.")
    if settings.bench:
        require_file(settings.bench)


def _run(job: Job) -> None:
    from yolo2dpu.pipeline.evaluation.size_search import search_sizes
    from yolo2dpu.pipeline.report.pages import fit_page

    result = search_sizes(job.settings, job.kept)
    result.write(job.target)
    job.path("fit.html").write_text(fit_page(job.settings, result), "utf-8", errors="replace")
    if best := result.best:
        values = job.settings.model_dump(include={*_CARRIED, "compiler", "out"}, exclude_defaults=True)
        values |= {"size": job.settings.size} if job.settings.data and job.settings.size else {}
        values |= {"run_size" if job.settings.data else "size": best.size, "prune": best.prune, "widen": best.widen}
        job.path("fit.toml").write_text(as_toml(values), "utf-8")


def _show(settings: Settings) -> None:
    found = Fit.read(settings.out)
    rows = (
        [
            as_text(row.size),
            f"{row.prune:g}",
            f"{row.widen:g}",
            f"{row.estimated_ms:.1f}",
            f"{row.fps:.1f}",
            f"{100 * row.score:.2f}",
            "best" if row == found.best else "",
        ]
        for row in found.candidates
    )
    print_table(["size", "prune", "widen", "est. DPU ms", "est. fps", f"int8 {found.measure}", ""], rows)
    say(found.outcome)
    say(found.basis)
    if found.best:
        say(f"Build it with `package settings={settings.out / 'fit.toml'}`.")
    say(f"The plot is in {settings.out / 'fit.html'}, and in the next report.")


TASK = Task(
    "fit",
    "find the most accurate size and pruning level that reach fps=",
    _run,
    makes=(Fit.FILE, "fit.html"),
    needs=lambda _: ["freeze:model.npz", "freeze:model.json", "dataset", "validation"],
    settings=(*_CARRIED, *_CHOOSING, "compiler", "out"),
    reads=lambda settings: {"dcf": settings.dcf, "bench": settings.bench},
    keeps_across=(*_CHOOSING, "bench", "compiler", "out", "name", "names", "freeze:model.json"),
    check=_check,
    show=_show,
)
