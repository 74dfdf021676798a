"""The folder and archive that run on the board."""

from pathlib import Path

from yolo2dpu.common._console import say, warn
from yolo2dpu.common._files import read_json, require_file
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._stages._compile import elf_name
from yolo2dpu.pipeline._stages._evaluate import require_anchors


def _bitstream_files(settings: Settings) -> list[Path]:
    """pynq reads the .hwh of the same name."""
    return [settings.bitstream, settings.bitstream.with_suffix(".hwh")] if settings.bitstream else []


def _check(settings: Settings) -> None:
    require_anchors(settings)
    for path in _bitstream_files(settings):
        require_file(path)


def _run(job: Job) -> None:
    from yolo2dpu.pipeline._built import calibration_set, load_quantized
    from yolo2dpu.pipeline._elf_check import has_parameters_of
    from yolo2dpu.pipeline._packaging import write_archive, write_package

    settings, model = job.settings, load_quantized(job.out)
    elf: Path | None = job.out / "compile" / elf_name(settings)
    assert elf is not None
    if not elf.exists():
        elf = None
    elif not read_json(job.out / "compile/compile.json")["has_elf"] and not has_parameters_of(
        elf, settings.name, model.graph
    ):
        warn(
            f"{elf} does not hold this model's parameters, so it is left out. "
            f"Run compile.sh again, or force it with elf=."
        )
        elf = None
    picture = calibration_set(job.out).photos[0].pixels()
    write_package(job.target / "package", model, settings.name, picture, elf, _bitstream_files(settings))
    write_archive(job.target / "package", job.path("package.tar.gz"))


def has_elf(settings: Settings) -> bool:
    return elf_name(settings) in read_json(settings.out / "package/manifest.json")["files"]


def _show(settings: Settings) -> None:
    say(f"The package is {settings.out / 'package'}, and {settings.out / 'package.tar.gz'} is the same as one file.")
    if has_elf(settings):
        say("Next: `deploy host=root@BOARD`, or copy it over and run `python3 run.py selftest`.")
    else:
        say(f"It cannot run yet: {elf_name(settings)} is missing, because dnnc is not here.")
        say(
            f"{settings.out / 'compile/README.txt'} says how to make it. "
            f"Then run `package elf=.../{elf_name(settings)}`."
        )


STAGE = Stage(
    "package",
    "build the folder and the archive that run on the board",
    _run,
    needs=lambda _: ["freeze", "dataset", "quantize", "compile"],
    settings=("name",),
    inputs=lambda settings: [settings.out / "compile" / elf_name(settings), *_bitstream_files(settings)],
    check=_check,
    show=_show,
)
