"""Getting a model's ELF, and checking it on the emulator against the simulator.

The ELF is the first of these that there is: the file that elf= names, the result of running dnnc, one that the user
made with compile.sh in the hand-off folder, or our own compiler's. If it has unseen forms of instruction, our compiler
also writes a cautious ELF, which the board falls back on.
"""

import shutil
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from yolo2dpu.board import BoardError
from yolo2dpu.board.device.elf import abi_of, check_elf
from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import sha256_of
from yolo2dpu.dpu.checks import caveats, find_problems
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.cycles import elapsed_cycles
from yolo2dpu.dpu.description import LIMITS
from yolo2dpu.dpu.elf_format import ABI, CONFIGURATION
from yolo2dpu.dpu.elf_reader import parse_elf, read_elf
from yolo2dpu.dpu.elf_writer import write_elf
from yolo2dpu.dpu.envelope import unseen_forms
from yolo2dpu.dpu.kernel import Kernel, boundary_nodes
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.dpu.verification import first_fault, noise
from yolo2dpu.network.formats.tensorflow.deploy import why_no_deploy_model
from yolo2dpu.pipeline.artifacts.loaders import as_input, chosen_dpu, load_to_compile, sample_picture
from yolo2dpu.pipeline.artifacts.schemas.compilation import CautiousProgram, Compilation, NodeTime, UnseenForm
from yolo2dpu.pipeline.deployment.dnnc import refuse_to_need_dnnc, run_dnnc, write_hand_off
from yolo2dpu.pipeline.forcing import stop_unless_forced
from yolo2dpu.pipeline.rates import cpu_work
from yolo2dpu.pipeline.settings import Settings

_Origin = Literal["builtin", "dnnc", "elf", "compile.sh"]
_MOST_CAVEATS = 3


class _Outcome(NamedTuple):
    """An ELF, where it came from, and what checking it found. Every field is empty if there is no ELF."""

    compiler: _Origin | None = None
    elf: Path | None = None
    kernel: Kernel | None = None  # if it can be read and run
    fault: str | None = None  # what is wrong or doubtful, for the user
    is_wrong: bool = False  # whether the fault is certain


def compile_model(settings: Settings, dnnc: Sequence[str], target: Path, elf_name: str) -> None:
    """Write compile/ into `target`: the hand-off to dnnc if it can read the model, the checked ELFs, and compile.json.

    `dnnc` is the command that runs Xilinx's compiler, or empty. An ELF that is known to be wrong needs force=yes.
    """
    build = _Build(settings)
    (target / "compile").mkdir()
    no_hand_off = why_no_deploy_model(build.graph)
    if no_hand_off:
        refuse_to_need_dnnc(settings, build.dpu, no_hand_off)
        dnnc = ()  # it was only found on PATH
    else:
        write_hand_off(target / "compile", build.graph, build.dpu, settings.name)
    outcome = build.obtain_elf(dnnc, target / "compile" / elf_name, settings.out / "compile" / elf_name)
    if outcome.is_wrong:
        stop_unless_forced(settings, str(outcome.fault))
    record = build.record(outcome)
    record.no_hand_off = no_hand_off
    if outcome.kernel and not outcome.fault and record.unseen_forms and settings.compiler != "dnnc":
        cautious_elf = (target / "compile" / elf_name).with_suffix(".cautious.elf")
        if cautious := build.write_cautious(outcome.kernel, record.unseen_forms, cautious_elf):
            record.cautious = cautious
    record.write(target)


class _Build:
    """A quantized model that its DPU can run, with the inputs on which any ELF of it is checked."""

    def __init__(self, settings: Settings) -> None:
        model = load_to_compile(settings)
        self._settings = settings
        self.dpu = chosen_dpu(settings)
        self.graph = model.graph
        self._cpu_work = cpu_work(model)
        if problems := find_problems(self.graph, self.dpu):
            title = f"the model will not run on the {self.dpu.name} of {settings.dcf or 'the tutorial'}:"
            raise UserError("\n  ".join([title, *problems]))
        for caveat in islice(caveats(self.graph), _MOST_CAVEATS):
            warn(caveat)
        takes_pictures = self.graph.input.shape.channels in (1, 3)
        self._inputs = {"a picture": as_input(sample_picture(settings), model)} if takes_pictures else {}
        self._inputs["noise"] = noise(self.graph)

    def obtain_elf(self, dnnc: Sequence[str], new: Path, old: Path) -> _Outcome:
        """Get the ELF from the first source that has one, and check it. With compiler=dnnc there may be none.

        `new` is the ELF's path in the hand-off folder that is being made, and `old` in the one that it will replace.
        An ELF that the user made at `old` stays where it is, and stays theirs. Any other is put at `new`.
        """
        given = self._settings.elf
        old_is_users = _was_left_by_script(old)
        if given and old_is_users and given.samefile(old):
            return self._checked("compile.sh", old, old)
        if given:
            shutil.copyfile(given, new)
            return self._checked("elf", given, given)
        if dnnc:
            run_dnnc(new.parent, dnnc, self._settings.name, old.parent)
            return self._checked("dnnc", new, old)
        if old_is_users and self._settings.compiler != "builtin" and (outcome := self._reused(old)):
            return outcome
        if self._settings.compiler == "dnnc":
            return _Outcome()
        return self._compiled(new)

    def _reused(self, path: Path) -> _Outcome | None:
        """Accept the ELF that compile.sh left at `path` if it has no fault. Otherwise warn, and return None."""
        with suppress(BoardError, UserError):
            outcome = self._checked("compile.sh", path, path)
            if not outcome.fault:
                return outcome
        warn(
            f"{path} is for another model or DPU, or of another DNNDK release, so it is left out. "
            "Run compile.sh again with DNNDK 3.1, or name it with elf=."
        )
        return None

    def _compiled(self, path: Path) -> _Outcome:
        """Write the ELF with our own compiler, and check it as it is read back. Any fault is an error."""
        path.write_bytes(write_elf(compile_graph(self.graph, self.dpu, self._settings.name)))
        kernel = read_elf(path)
        if finding := first_fault(kernel, self.graph, self._inputs):
            way_round = "" if why_no_deploy_model(self.graph) else " compiler=dnnc avoids it."
            raise UserError(f"our compiler went wrong: {finding}. Please report that.{way_round}")
        return _Outcome("builtin", path, kernel)

    def write_cautious(self, fast: Kernel, unseen: list[UnseenForm], path: Path) -> CautiousProgram | None:
        """Write the cautious ELF at `path`, checked as the fast one is, if it avoids any of that one's `unseen` forms.

        It is only a fallback, so if it is too large for the board or has a fault, it is left out with a warning.
        """
        elf = write_elf(compile_graph(self.graph, self.dpu, self._settings.name, cautious=True))
        kernel = parse_elf(elf)
        remaining = _unseen_forms(kernel)
        remaining_names = {name for form in remaining for name in form.names}
        if all(name in remaining_names for form in unseen for name in form.names):
            return None
        if kernel.memory_bytes > LIMITS.memory_bytes:
            warn(f"{path.name} is left out, since it needs more memory than the board has. Use a smaller size=.")
            return None
        if finding := first_fault(kernel, self.graph, self._inputs):
            warn(f"{path.name} is left out, since our compiler went wrong: {finding}. Please report that.")
            return None
        path.write_bytes(elf)
        return CautiousProgram(
            file=path.name,
            sha256=sha256_of(path),
            cycles=round(time_kernel(kernel).cycles),
            avoided_forms=_unseen_forms(fast, ignored=remaining_names),
            unseen_forms=remaining,
        )

    def _checked(self, compiler: _Origin, path: Path, shown: Path) -> _Outcome:
        """Check an ELF that we did not compile. `shown` is what messages call the file at `path`.

        What would crash the board's library is an error, which force= does not override.
        """
        release = _other_release(path, shown)
        try:
            check_elf(str(path), self._settings.name, boundary_nodes(self.graph))
        except BoardError as error:
            raise BoardError(f"{error} {release}".strip()) from None
        outcome = self._emulated(compiler, path, shown)
        faults = [fault for fault in (release, outcome.fault) if fault]
        return outcome._replace(fault=" ".join(faults) or None)

    def _emulated(self, compiler: _Origin, path: Path, shown: Path) -> _Outcome:
        """Compare an ELF's results on the emulator with the simulator's, and its DPU's configuration with ours."""
        try:
            kernel = read_elf(path, self._settings.name)
        except UserError as error:
            cause = str(error).removeprefix(f"{path}: ")
            return _Outcome(compiler, path, None, f"{shown} could not be checked, since {cause}")
        self._require_same_size(kernel, shown)
        if finding := first_fault(kernel, self.graph, self._inputs):
            fault = f"{shown} is faulty, or is not this model's; {finding}. Compile this deploy_model.pb again."
            return _Outcome(compiler, path, None, fault, is_wrong=True)
        if not kernel.configured:
            return _Outcome(compiler, path, kernel)
        for name in CONFIGURATION:
            theirs = getattr(kernel.dpu, name)
            ours = getattr(self.dpu, name)
            if theirs != ours:
                fault = f"{shown} is for a DPU whose {name} is {theirs}, not {ours}. Check dcf=, and compile it again."
                return _Outcome(compiler, path, kernel, fault, is_wrong=True)
        return _Outcome(compiler, path, kernel)

    def _require_same_size(self, kernel: Kernel, shown: Path) -> None:
        """Refuse a kernel whose input has another shape than the model's."""
        first = kernel.node(boundary_nodes(self.graph)[0])
        if not first or not first.inputs:
            return
        theirs = _width_first(kernel.tensors[first.inputs[0]].shape)
        ours = _width_first(self.graph.input.shape)
        if theirs != ours:
            raise UserError(f"{shown} is for an input of {theirs}, and the model for {ours}. Check size= and elf=.")

    def record(self, outcome: _Outcome) -> Compilation:
        """The content of compile.json. Without a kernel to time, the cycles are estimated from the graph."""
        compiler, elf, kernel, fault, is_wrong = outcome
        node_cycles = time_kernel(kernel).nodes if kernel else []
        nodes = kernel.nodes if kernel else ()
        cycles = node_cycles or [elapsed_cycles(layer, self.graph, self.dpu) for layer in self.graph.layers]
        return Compilation(
            dpu=self.dpu.name,
            cycles=round(sum(cycles)),
            wrote_elf=elf is not None,
            compiler=compiler,
            sha256=sha256_of(elf) if elf else None,
            fault=fault,
            is_wrong=is_wrong,
            unseen_forms=_unseen_forms(kernel) if kernel else [],
            nodes=[NodeTime(name=node.name, cycles=round(each)) for node, each in zip(nodes, node_cycles, strict=True)],
            cpu_work=self._cpu_work,
            has_attention=bool(self.graph.attentions),
        )


def _unseen_forms(kernel: Kernel, ignored: Container[str] = ()) -> list[UnseenForm]:
    """A kernel's unseen forms as compile.json lists them, without those whose names are in `ignored`."""
    return [UnseenForm(**asdict(values)) for values in unseen_forms(kernel, ignored)]


def _width_first(shape: tuple[int, int, int]) -> str:
    """Write an HWC shape as WIDTHxHEIGHTxCHANNELS, the order of size=."""
    height, width, channels = shape
    return f"{width}x{height}x{channels}"


def _other_release(elf: Path, shown: Path) -> str:
    """A warning if an ELF was not compiled by DNNDK 3.1, and otherwise "".

    It is no error, since a board may have been set up for that other release.
    """
    abi = abi_of(str(elf))
    if abi is None or abi == ABI:
        return ""
    release = "DNNDK 3.0 or earlier" if abi < ABI else "Vitis AI"
    major, minor = divmod(abi, 1 << 16)
    return (
        f"{shown} was compiled by {release} "
        f"(ABI {major}.{minor}), and a board with DNNDK 3.1 and its DPU, such as the tutorial's, "
        "loads only ABI 2.0. Use compiler=builtin without elf=, or dnnc v3.00 of DNNDK 3.1."
    )


def _was_left_by_script(elf: Path) -> bool:
    """Whether the ELF in the hand-off folder is one that the user made there, and not the last `compile`."""
    if not elf.is_file():
        return False
    try:
        last = Compilation.read(elf.parent.parent)
    except UserError:  # dnnc failed here, and the user has run the script since
        return True
    if not last.wrote_elf or last.compiler == "compile.sh":
        return True
    return last.sha256 not in (None, sha256_of(elf))  # ours, unless it has been replaced
