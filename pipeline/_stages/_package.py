"""The folder and archive that run on the board."""

from pathlib import Path

from yolo2dpu.common._console import say, warn
from yolo2dpu.common._files import read_json, require_file
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._stages._shared import elf_name, has_elf, require_anchors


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
    path = job.out / "compile" / elf_name(settings)
    elf = path if path.exists() else None
    left_by_script = elf and not read_json(job.out / "compile/compile.json")["wrote_elf"]
    if left_by_script and not has_parameters_of(path, settings.name, model.graph):
        warn(
            f"{path} does not hold this model's parameters, so it is left out. "
            f"Run compile.sh again, or force it with elf=."
        )
        elf = None
    picture = calibration_set(job.out).photos[0].pixels()
    write_package(job.target / "package", model, settings.name, picture, elf, _bitstream_files(settings))
    write_archive(job.target / "package", job.path("package.tar.gz"))


def _show(settings: Settings) -> None:
    say(f"The package is {settings.out / 'package'}, and {settings.out / 'package.tar.gz'} is the same as one file.")
    if has_elf(settings):
        say(f"Next: `deploy host=root@BOARD`, with the same settings{', elf= included' if settings.elf else ''}.")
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
