"""Make the model's ELF with our compiler or Xilinx's, and check it. The files for Xilinx's are written too."""

import os
import shlex
import shutil
from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import require_file
from yolo2dpu.pipeline.artifacts.board_files import elf_name, warn_of_faulty_elf
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation, UnseenForm
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import deploy_model_files
from yolo2dpu.pipeline.rates import BoardRates
from yolo2dpu.pipeline.settings import PIXEL_SETTINGS, Settings
from yolo2dpu.pipeline.sources import deploy_model_path, model_source

_BEFORE_QUANTIZING = "size", "classes", *PIXEL_SETTINGS, "prune", "widen", "finetune", "input_nodes", "output_nodes"
_ORIGINS = {"builtin": "by yolo2dpu", "dnnc": "by dnnc", "elf": "elsewhere", "compile.sh": "by compile.sh"}


def _dnnc_command(settings: Settings) -> list[str]:
    """The words that run Xilinx's compiler, or none if it is not to be used.

    Its paths are absolute, because it runs in the hand-off folder.
    """
    if settings.elf or settings.compiler == "builtin":
        return []
    if settings.dnnc is None:
        found = shutil.which("dnnc")
        return [os.path.abspath(found)] if found else []
    try:
        program, *arguments = [settings.dnnc] if os.path.isfile(settings.dnnc) else shlex.split(settings.dnnc)
    except ValueError:
        raise UserError(f"dnnc={settings.dnnc} is not a whole command. Check its quotes.") from None
    found = shutil.which(program) or shutil.which(os.path.abspath(program))
    if found is None:
        raise UserError(
            f"dnnc={settings.dnnc}: {program} is not a program. Correct it, or remove dnnc= to use our compiler."
        )
    return [os.path.abspath(found), *(os.path.abspath(word) if os.path.isfile(word) else word for word in arguments)]


def _check(settings: Settings) -> None:
    """Refuse a dnnc=, elf= or dcf= that cannot be used, and settings that cannot change a deploy model."""
    _dnnc_command(settings)
    if settings.elf:
        require_file(settings.elf)
    if deploy_model_path(settings):
        model_source(settings)
        name = next((name for name in _BEFORE_QUANTIZING if getattr(settings, name)), None)
        if name:
            raise UserError(f"{settings.model} is quantized already, so {name}= cannot change it. Remove {name}=.")
    if settings.dcf:
        _check_dpu(settings, settings.dcf)


def _check_dpu(settings: Settings, dcf: Path) -> None:
    """Refuse a DPU that no package serves, and one that our compiler does not know if that is to compile."""
    from yolo2dpu.dpu.dcf import read_dpu
    from yolo2dpu.dpu.description import why_unserved

    has_other_compiler = bool(settings.elf or settings.compiler == "dnnc" or _dnnc_command(settings))
    if reason := why_unserved(read_dpu(dcf), has_other_compiler):
        raise UserError(f"{dcf} {reason}")


def _dnnc_facts(settings: Settings) -> list[Path | str]:
    """What a stamp records of Xilinx's compiler: the words of its command, and the content of those that are files."""
    command = _dnnc_command(settings)
    return [*command, *(Path(word) for word in command if os.path.isfile(word))]


def _run(job: Job) -> None:
    """Write compile/: the ELF, any cautious one, compile.json, and the hand-off files for dnnc."""
    from yolo2dpu.pipeline.deployment.compiling import compile_model

    compile_model(job.settings, _dnnc_command(job.settings), job.target, elf_name(job.settings))


def _show(settings: Settings) -> None:
    """Print the DPU's time, the board's rate, where the ELFs came from or how to get one, and what the checks found."""
    folder = settings.out / "compile"
    found = Compilation.read(settings.out)
    basis = "the compiled program's instructions" if found.nodes else "the layers"
    assert found.cpu_work, "a compile.json of an earlier release is never up to date"
    each = " for each tile" if found.cpu_work.tiling else ""
    say(
        f"Every layer fits the {found.dpu}. DPU time at {settings.clock:g} MHz: "
        f"{_milliseconds(found.cycles, settings):.1f} ms{each}, an estimate from {basis}."
    )
    rates = BoardRates(settings)
    say(rates.summary(found.cpu_work, found.cycles))
    if not found.wrote_elf:
        say(f"dnnc is not here, so {folder} holds all that it needs. On a machine with DNNDK 3.1, run")
        say(f"`sh compile.sh` in it (README.txt has the Docker way), then `package elf=.../{elf_name(settings)}`.")
        return
    say(f"{folder / elf_name(settings)} was compiled {_ORIGINS[str(found.compiler)]}.")
    if found.no_hand_off:
        say(f"The files for Xilinx's compiler are left out, since {found.no_hand_off}.")
    warn_of_faulty_elf(settings)
    if not found.fault:
        say("On the emulator it gives exactly the simulator's values, and its instructions are safely ordered.")
    if found.cautious or (found.compiler == "builtin" and found.unseen_forms):
        say(f"compile.json lists {_count(found.unseen_forms)} form(s) of instruction that we have not seen on a B1152.")
    if cautious := found.cautious:
        avoided = f"all but {_count(cautious.unseen_forms)}" if cautious.unseen_forms else "them all"
        say(
            f"{folder / cautious.file} avoids {avoided}, and passed the same checks. "
            f"The board falls back on it if {elf_name(settings)} fails there."
        )
        say(
            f"It takes {_milliseconds(cautious.cycles, settings):.1f} ms of the DPU{each}: "
            f"{rates.phrase(found.cpu_work, cautious.cycles)}."
        )
    if found.has_attention:
        say(
            "Attention has no cautious form: it loads weights from the IO region, and an image from the parameters. "
            "If the board gets that wrong, its self-test says so, and the model cannot run there."
        )
    say("Next: `rehearse` tries it here, and `package` builds for the board.")


def _milliseconds(cycles: int, settings: Settings) -> float:
    """The time of so many cycles of the DPU, at the clock of clock=."""
    return cycles / settings.clock / 1e3


def _count(forms: list[UnseenForm]) -> int:
    """How many forms a list of compile.json holds: one for each value of each quantity."""
    return sum(len(form.values) for form in forms)


WORK = Work(
    run=_run,
    makes=(Compilation.FILE,),
    settings=("name", "compiler", "resize", "padding", "tiles", "force"),
    reads=lambda settings: {**deploy_model_files(settings), "dcf": settings.dcf, "elf": settings.elf},
    facts=_dnnc_facts,
    # compile.sh may leave an ELF there.
    chosen=lambda settings: {settings.out / "compile" / elf_name(settings): None},
    example="model=my.cfg calib=photos dcf=design.hwh",
    also_takes=("dcf", "dnnc", "elf", "camera", "bench", "clock"),
    check=_check,
    show=_show,
    check_shown=BoardRates,
)
