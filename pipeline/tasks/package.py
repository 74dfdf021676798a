"""Build the folder and the archive that run on the board."""

from pathlib import Path
from typing import TYPE_CHECKING

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import require_file
from yolo2dpu.pipeline.artifacts.board_files import elf_name, package_manifest, warn_of_faulty_elf
from yolo2dpu.pipeline.artifacts.schemas.compilation import Checks, Compilation
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.forcing import stop_unless_forced
from yolo2dpu.pipeline.model_inputs import (
    deploy_model_files,
    model_classes,
    require_anchors,
)
from yolo2dpu.pipeline.rates import BoardRates, about_tiles
from yolo2dpu.pipeline.regions import parse_lines, parse_zones
from yolo2dpu.pipeline.settings import COUNTING_SETTINGS, Settings, as_text
from yolo2dpu.pipeline.sources import deploy_model_path, labelled_inputs

if TYPE_CHECKING:
    from yolo2dpu.network.model import Model

_UNIT_RANGE_POSITIONS = 6, 7  # those that calibration gives an input in 0..1


def _design_files(settings: Settings) -> dict[str, Path]:
    """The files of bitstream= that go into the package, by their names there.

    pynq reads the .hwh of the same name. The driver is optional, since the board may have its own.
    """
    if not settings.bitstream:
        return {}
    driver = settings.bitstream.parent / "dpu.ko"
    files = {"dpu.bit": settings.bitstream, "dpu.hwh": settings.bitstream.with_suffix(".hwh")}
    if driver.is_file():
        files["dpu.ko"] = driver
    return files


def _check(settings: Settings) -> None:
    """Refuse a model whose boxes cannot be decoded, an app= that would not run, and an incomplete bitstream=."""
    from yolo2dpu.pipeline.deployment.app import check_app

    require_anchors(settings)
    check_app(settings)
    if settings.bitstream:
        require_file(settings.bitstream)  # first, since a folder such as . has no name to put .hwh to
        require_file(_design_files(settings)["dpu.hwh"])


def _run(job: Job) -> None:
    """Check the model, and write package/ and package.tar.gz."""
    from yolo2dpu.pipeline.artifacts.loaders import load_to_compile
    from yolo2dpu.pipeline.deployment.archives import write_tarball
    from yolo2dpu.pipeline.deployment.packaging import write_package

    settings = job.settings
    model = load_to_compile(settings)
    if model.graph.input.shape.channels not in (1, 3):
        raise UserError(
            f"{settings.model} takes {model.graph.input.shape.channels} channels. Use an RGB or grey model."
        )
    checks = _check_model(job, model, Compilation.read(job.out))
    write_package(job.target / "package", model, settings, job.out, _design_files(settings), checks)
    write_tarball(job.target / "package", job.path("package.tar.gz"))


def _check_model(job: Job, quantized: "Model", compilation: Compilation) -> Checks:
    """Measure the model's accuracy, and stop at a fault unless it is forced. The result lists every forced fault."""
    from yolo2dpu.pipeline.artifacts.loaders import load_float
    from yolo2dpu.pipeline.evaluation.accuracy_check import measure

    settings = job.settings
    checks = Checks(forced=["its ELF does not compute its model"] if compilation.is_wrong else [])
    model = quantized if deploy_model_path(settings) else load_float(job.out)
    if deploy_model_path(settings) and model.graph.input.position not in _UNIT_RANGE_POSITIONS:
        stop_unless_forced(
            settings,
            f"the board gives a model RGB in 0..1, and {settings.model} was calibrated on another range. "
            "Give model= the float model, with the input_range=, mean= and std= that it was trained on.",
        )
        checks.forced.append("it was calibrated on another range than the board's 0..1")
    if _has_forced_anchors(settings):
        checks.forced.append("its anchors seem to be in grid cells, not pixels")
    measured = measure(job, model, model_classes(settings))
    if measured is None:
        return checks
    checks.ap50 = round(measured.ap50, 4)
    checks.pictures = measured.pictures
    if measured.cause is not None:
        score = f"an AP50 of {100 * measured.ap50:.1f}"
        stop_unless_forced(
            settings,
            f"{settings.subject} is not fit to package: before any rounding it has {score} on {measured.pictures} "
            f"labelled pictures of {measured.source}. {measured.cause} `evaluate` and `report` show more.",
        )
        checks.forced.append(f"it has {score}")
    return checks


def _has_forced_anchors(settings: Settings) -> bool:
    """Whether force=yes let anchors= pass that seem to be in grid cells.

    That is all that force= changes in the reading of a model, so it is read once more without. A model that was
    trained here has learnt to use its anchors, whatever they are.
    """
    from yolo2dpu.pipeline.artifacts.loaders import load_to_compile
    from yolo2dpu.pipeline.reading import given_model

    if not (settings.force and settings.anchors) or settings.data:
        return False
    read = load_to_compile if deploy_model_path(settings) else given_model
    try:
        read(settings.model_copy(update={"force": False}))
    except UserError:
        return True
    return False


def _label_facts(settings: Settings) -> list[Path | str]:
    """What a stamp records of the labels beside the calibration pictures. Unreadable ones stop nothing."""
    if settings.data or settings.calib in (None, "coco"):
        return []
    try:
        return labelled_inputs(str(settings.calib), None, "train")
    except UserError:
        return []


def _app_facts(settings: Settings) -> list[Path | str]:
    """What a stamp records of app=, whose modules a command that builds no package never imports."""
    from yolo2dpu.pipeline.deployment.app import app_facts

    return app_facts(settings)


def _notes(settings: Settings) -> list[str]:
    """The warnings about a packed app."""
    from yolo2dpu.pipeline.deployment.app import app_warnings

    return app_warnings(settings)


def _show(settings: Settings) -> None:
    """Print where the package is, what its check found, and what to do next."""
    from yolo2dpu.pipeline.deployment.app import app_summary

    say(f"The package is {settings.out / 'package'}, and {settings.out / 'package.tar.gz'} is the same as one file.")
    manifest = package_manifest(settings.out)
    say(Checks.model_validate(manifest["checks"]).accuracy)
    if manifest["model"]["heads"][0].get("one_to_one"):
        say(f"On the board it reports boxes with score={settings.score:g}. Its heads are one-to-one, and need no nms=.")
    else:
        say(f"On the board it reports boxes with score={settings.score:g} and nms={settings.nms:g}.")
    compilation = Compilation.read(settings.out)
    if compilation.cpu_work and compilation.cpu_work.tiling:
        rate = BoardRates(settings).phrase(compilation.cpu_work, compilation.cycles)
        say(f"{about_tiles(compilation.cpu_work)} That gives {rate}.")
    if app := app_summary(settings):
        say(app)
    if regions := [*parse_lines(settings.lines), *parse_zones(settings.zones)]:
        say(f"In a video or a camera's view it counts at {', '.join(region.name for region in regions)}.")
    if settings.webhook:
        say(f"It posts events to {as_text(settings.webhook)}, and holds that whole address: share it with care.")
    if elf_name(settings) in manifest["files"]:
        warn_of_faulty_elf(settings)
        if compilation.cautious:
            say("It holds the cautious program too, which the board takes if the fast one fails its self-test.")
        say("Next: `rehearse` tries it here, and `deploy host=root@BOARD` sends it.")
    else:
        say(f"It cannot run yet: {elf_name(settings)} is missing, because dnnc is not here.")
        say(
            f"{settings.out / 'compile/README.txt'} says how to make it. "
            f"Then run `package elf=.../{elf_name(settings)}`."
        )


WORK = Work(
    run=_run,
    makes=("package/manifest.json", "package.tar.gz"),
    settings=(
        "name",
        "anchors",
        "masks",
        "resize",
        "padding",
        "tiles",
        "score",
        "nms",
        "rename",
        "force",
        "clock",
        *COUNTING_SETTINGS,
    ),
    reads=lambda settings: {
        **deploy_model_files(settings),
        **dict(zip(("bitstream", "hwh", "driver"), _design_files(settings).values(), strict=False)),
    },
    facts=lambda settings: [
        *_label_facts(settings),
        (settings.cfg or "") if deploy_model_path(settings) else "",
        settings.webhook or "",
        *_app_facts(settings),
    ],
    example="model=my.cfg calib=photos",
    also_takes=("bitstream", "webhook", "app"),
    check=_check,
    show=_show,
    notes=_notes,
)
