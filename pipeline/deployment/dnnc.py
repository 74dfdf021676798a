"""The hand-off to Xilinx's compiler. Run here or elsewhere, it is the same folder and the same script."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from yolo2dpu.common.errors import KeepsFiles, UserError
from yolo2dpu.common.files import write_json
from yolo2dpu.dpu.dcf import write_dcf
from yolo2dpu.dpu.description import Dpu, why_unserved
from yolo2dpu.network.formats.tensorflow.deploy import Encoding, changed_nodes, write_deploy
from yolo2dpu.network.graph import Graph
from yolo2dpu.pipeline.rendering import render
from yolo2dpu.pipeline.settings import Settings

# Other encodings of the deploy model, which compile.sh tries in turn if dnnc rejects the default one.
_OTHER_FORMS = {
    "resize-by-size": Encoding(resize_by_size=True),
    "slope-as-float": Encoding(slope_as_float=True),
    "both": Encoding(slope_as_float=True, resize_by_size=True),
}
_LINES_QUOTED = 8
# What to do about each of these patterns in dnnc's log.
_ADVICE = [
    (
        r"is not supported in DPU|_0\.elf",
        "It split the network, which must be one DPU kernel. Replace the layer that it names.",
    ),
    (
        r"(?i)(unknown|unrecognized|invalid).*dcf",
        "This looks like DNNDK 3.0's dnnc, which takes no --dcf. Use v3.00 of DNNDK 3.1.",
    ),
    (
        r"shared libraries|GLIBC|Exec format",
        "It cannot run on this system. Remove dnnc=, and use the hand-off folder's Dockerfile.",
    ),
    (r"(?i)shift|fix.?pos", "It refuses a position. Try refine=yes, which keeps every shift in the narrowest range."),
]


def refuse_to_need_dnnc(settings: Settings, dpu: Dpu, reason: str) -> None:
    """Refuse settings that only dnnc could serve, for a model that it cannot read for this `reason`."""
    if settings.elf:
        return
    if settings.compiler == "dnnc" or (settings.dnnc and settings.compiler is None):
        raise UserError(f"{reason}. Use our own compiler, with compiler=builtin.")
    if why_unserved(dpu):
        raise UserError(
            f"only dnnc compiles for the DPU of {settings.dcf}, and {reason}. "
            "Use the tutorial's DPU, without dcf=, or a model such as model=yolov8n."
        )


def write_hand_off(folder: Path, graph: Graph, dpu: Dpu, name: str) -> None:
    """Fill the folder from which dnnc compiles a quantized graph to the kernel `name`, on this machine or another."""
    (folder / "deploy_model.pb").write_bytes(write_deploy(graph))
    (folder / "dpu.dcf").write_bytes(write_dcf(dpu))
    forms = _other_forms(graph)
    write_json(folder / "forms.json", {"forms": forms})
    templates = {
        "compile.sh": "compile.sh",
        "reencode.py": "reencode.py",
        "Dockerfile": "Dockerfile",
        "README.txt": "compile_readme.txt",
    }
    for file, template in templates.items():
        # As bytes, so that the line ends are Unix's on any system.
        (folder / file).write_bytes(render(template, name=name, dpu=dpu.name, forms=["default", *forms]).encode())
    (folder / "compile.sh").chmod(0o755)


def _other_forms(graph: Graph) -> dict[str, list[list[str]]]:
    """Each encoding that gives a different deploy model, as pairs of a node's bytes and their replacement, in hex.

    Only those nodes are stored, since three more copies of YOLOv3 would be 750 MB.
    """
    forms: dict[str, list[list[str]]] = {}
    for form, encoding in _OTHER_FORMS.items():
        swaps = [[old.hex(), new.hex()] for old, new in changed_nodes(graph, encoding)]
        if swaps and swaps not in forms.values():
            forms[form] = swaps
    return forms


def run_dnnc(folder: Path, command: Sequence[str], name: str, shown: Path) -> None:
    """Run a hand-off folder's compile.sh with dnnc's `command`, which leaves dpu_NAME.elf there.

    A failure is raised with advice and the telling lines of the log. `shown` is where the user will find the folder.
    """
    script = ["sh", str(folder.absolute() / "compile.sh"), *command]
    environment = os.environ | {"PYTHON": sys.executable}
    if subprocess.run(script, env=environment, stderr=subprocess.DEVNULL, check=False).returncode == 0:
        return
    coloured_log = (folder / "dnnc.log").read_text(errors="replace")
    log = re.sub(r"\x1b\[[\d;]*m", "", coloured_log)
    title = (
        f"{command[0]} did not make dpu_{name}.elf from any form of the model. {_advice(log)} "
        f"The hand-off and the whole of dnnc.log are in {shown}. It said:"
    )
    raise KeepsFiles("\n  ".join([title, *_complaints(log)[:_LINES_QUOTED]]))


def _advice(log: str) -> str:
    """What the user can do about the failure in dnnc's log."""
    for pattern, advice in _ADVICE:
        if re.search(pattern, log):
            return advice
    return "Check that it is dnnc v3.00 and that dcf= is your DPU's."


def _complaints(log: str) -> list[str]:
    """The distinct lines of dnnc's log that report trouble, or all its distinct lines if none does."""
    lines = list(dict.fromkeys(line.strip() for line in log.splitlines() if line.strip()))
    return [line for line in lines if re.search(r"(?i)warning|error|fatal|failed|not found", line)] or lines
