"""The size and pruning level that keep most accuracy at a frame rate."""

from yolo2dpu.common._console import print_table, say
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json, require_file, write_json
from yolo2dpu.pipeline._settings import Settings, as_text, as_toml
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._tasks.shared import require_anchors

# What fit.toml carries over, besides what fit chooses.
_CARRIED = (
    "model",
    "weights",
    "cfg",
    "names",
    "input_nodes",
    "output_nodes",
    "classes",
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
)


def _check(settings: Settings) -> None:
    require_anchors(settings)
    if settings.fps is None:
        raise UserError("fit needs the frame rate to reach. Add fps=15, for example.")
    if settings.bench:
        require_file(settings.bench)


def _run(job: Job) -> None:
    from yolo2dpu.pipeline._evaluation.fitting import fit
    from yolo2dpu.pipeline._report.pages import write_fit_report

    result = fit(job.settings, job.checkpoints)
    write_json(job.path("fit.json"), result)
    job.path("fit.html").write_text(write_fit_report(job.settings, result), "utf-8", errors="replace")
    if best := result["best"]:
        values = job.settings.model_dump(include=set(_CARRIED), exclude_defaults=True)
        job.path("fit.toml").write_text(
            as_toml(values | {"size": tuple(best["size"]), "prune": best["prune"]}), "utf-8"
        )


def _show(settings: Settings) -> None:
    found = read_json(settings.out / "fit.json")
    rows = (
        [
            as_text(tuple(row["size"])),
            f"{row['prune']:g}",
            f"{row['estimated_ms']:.1f}",
            f"{row['fps']:.1f}",
            f"{100 * row['score']:.2f}",
            "best" if row == found["best"] else "",
        ]
        for row in found["candidates"]
    )
    print_table(["size", "prune", "est. DPU ms", "est. fps", f"int8 {found['measure']}", ""], rows)
    say(found["outcome"])
    say(found["basis"])
    if found["best"]:
        say(f"Build it with `package settings={settings.out / 'fit.toml'}`.")
    say(f"The plot is in {settings.out / 'fit.html'}, and in the next report.")


STAGE = Stage(
    "fit",
    "find the most accurate size and pruning level that reach fps=",
    _run,
    needs=lambda _: ["freeze", "dataset", "validation"],
    settings=(*_CARRIED, "fps", "camera", "sizes", "prunes"),
    inputs=lambda settings: [settings.dcf or "", settings.bench or ""],
    check=_check,
    show=_show,
)
