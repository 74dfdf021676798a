"""The hand-off to Xilinx's compiler, and its ELF if the compiler is at hand."""

import os
import shlex
import shutil
from pathlib import Path

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json, require_file, write_json
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._stages._shared import elf_name


def _dnnc(settings: Settings) -> list[str]:
    """The command, with absolute paths because it runs in the hand-off folder. Empty if there is none."""
    if settings.elf:
        return []
    if settings.dnnc is None:
        return [os.path.abspath(found)] if (found := shutil.which("dnnc")) else []
    try:
        program, *arguments = [settings.dnnc] if os.path.isfile(settings.dnnc) else shlex.split(settings.dnnc)
    except ValueError:
        raise UserError(f"dnnc={settings.dnnc} is not a whole command. Check its quotes.") from None
    found = shutil.which(program) or shutil.which(os.path.abspath(program))
    if found is None:
        raise UserError(
            f"dnnc={settings.dnnc}: {program} is not a program. Correct it, or remove dnnc= to get a hand-off folder."
        )
    return [os.path.abspath(found), *(os.path.abspath(word) if os.path.isfile(word) else word for word in arguments)]


def _check(settings: Settings) -> None:
    _dnnc(settings)
    if settings.elf:
        require_file(settings.elf)


def _run(job: Job) -> None:
    from yolo2dpu.dpu._checks import find_problems
    from yolo2dpu.dpu._cycles import total_cycles
    from yolo2dpu.pipeline._built import chosen_dpu, load_quantized
    from yolo2dpu.pipeline._dnnc import run_dnnc, write_hand_off
    from yolo2dpu.pipeline._elf_check import check_model_elf

    settings, folder = job.settings, job.target / "compile"
    dpu, graph = chosen_dpu(settings), load_quantized(job.out).graph
    if problems := find_problems(graph, dpu):
        raise UserError(
            "\n  ".join([f"the model will not run on the {dpu.name} of {settings.dcf or 'the tutorial'}:", *problems])
        )
    write_hand_off(folder, graph, dpu, settings.name)
    if settings.elf:
        check_model_elf(settings.elf, settings.name, graph)
        shutil.copyfile(settings.elf, folder / elf_name(settings))
    elif command := _dnnc(settings):
        run_dnnc(folder, command, settings.name)
        check_model_elf(folder / elf_name(settings), settings.name, graph)
    facts = {"dpu": dpu.name, "cycles": total_cycles(graph, dpu)}
    write_json(folder / "compile.json", facts | {"wrote_elf": bool(settings.elf or _dnnc(settings))})


def _show(settings: Settings) -> None:
    folder = settings.out / "compile"
    found = read_json(folder / "compile.json")
    say(
        f"Every layer fits the {found['dpu']}. Estimated DPU time at {settings.clock:g} MHz: "
        f"{found['cycles'] / settings.clock / 1e3:.1f} ms."
    )
    if found["wrote_elf"]:
        say(f"The compiled model is {folder / elf_name(settings)}. Next: `package`, with the same settings.")
    else:
        say(f"dnnc is not here, so {folder} holds all that it needs. On a machine with DNNDK 3.1, run")
        say(f"`sh compile.sh` in it (README.txt has the Docker way), then `package elf=.../{elf_name(settings)}`.")


STAGE = Stage(
    "compile",
    "check the model against the DPU, and run dnnc or write a folder for it",
    _run,
    needs=lambda _: ["freeze", "quantize"],
    settings=("name",),
    inputs=lambda settings: [
        settings.dcf or "",
        settings.elf or "",
        *_dnnc(settings),
        *(Path(word) for word in _dnnc(settings) if os.path.isfile(word)),
    ],
    check=_check,
    show=_show,
)
