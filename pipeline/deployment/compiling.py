"""Getting a model's ELF, from one of four places, and holding it against the simulator."""

import shutil
from collections.abc import Sequence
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
from yolo2dpu.dpu.elf_format import ABI, CONFIGURATION
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.elf_writer import write_elf
from yolo2dpu.dpu.envelope import unseen_forms
from yolo2dpu.dpu.kernel import Kernel, end_nodes
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.dpu.verification import first_fault, noise
from yolo2dpu.pipeline.artifacts.loaders import as_input, chosen_dpu, load_to_compile, sample_picture
from yolo2dpu.pipeline.artifacts.schemas import Compilation, NodeTime, UnseenForm
from yolo2dpu.pipeline.deployment.dnnc import run_dnnc, write_hand_off
from yolo2dpu.pipeline.forcing import stop_unless_forced
from yolo2dpu.pipeline.settings import Settings

_Origin = Literal["builtin", "dnnc", "elf", "compile.sh"]


class _Outcome(NamedTuple):
    compiler: _Origin | None = None
    elf: Path | None = None
    kernel: Kernel | None = None  # if it can be read and run
    fault: str | None = None
    is_wrong: bool = False  # for certain


def compile_model(settings: Settings, dnnc: Sequence[str], target: Path, elf_name: str) -> None:
    work = _Work(settings)
    write_hand_off(target / "compile", work.graph, work.dpu, settings.name)
    outcome = work.elf(dnnc, target / "compile" / elf_name, settings.out / "compile" / elf_name)
    if outcome.is_wrong:
        stop_unless_forced(settings, str(outcome.fault))
    work.facts(outcome).write(target)


class _Work:
    def __init__(self, settings: Settings) -> None:
        model = load_to_compile(settings)
        self._settings, self.dpu, self.graph = settings, chosen_dpu(settings), model.graph
        if problems := find_problems(self.graph, self.dpu):
            title = f"the model will not run on the {self.dpu.name} of {settings.dcf or 'the tutorial'}:"
            raise UserError("\n  ".join([title, *problems]))
        for caveat in islice(caveats(self.graph), 3):
            warn(caveat)
        takes_pictures = self.graph.input.shape.channels in (1, 3)
        self._inputs = {"a picture": as_input(sample_picture(settings), model)} if takes_pictures else {}
        self._inputs["noise"] = noise(self.graph)

    def elf(self, dnnc: Sequence[str], new: Path, old: Path) -> _Outcome:
        """An ELF that the user made in the hand-off folder stays where it is, and stays theirs."""
        given, is_users = self._settings.elf, _was_left_by_script(old)
        if given and is_users and given.samefile(old):
            return self._checked("compile.sh", old, old)
        if given:
            shutil.copyfile(given, new)
            return self._checked("elf", given, given)
        if dnnc:
            run_dnnc(new.parent, dnnc, self._settings.name, old.parent)
            return self._checked("dnnc", new, old)
        if is_users and self._settings.compiler != "builtin":
            with suppress(BoardError, UserError):
                if not (left := self._checked("compile.sh", old, old)).fault:
                    return left
            warn(
                f"{old} is for another model or DPU, or of another DNNDK release, so it is left out. "
                "Run compile.sh again with DNNDK 3.1, or name it with elf=."
            )
        if self._settings.compiler == "dnnc":
            return _Outcome()
        new.write_bytes(write_elf(compile_graph(self.graph, self.dpu, self._settings.name)))
        kernel = read_elf(new)
        if finding := first_fault(kernel, self.graph, self._inputs):
            raise UserError(f"our compiler went wrong: {finding}. Please report that. compiler=dnnc avoids it.")
        return _Outcome("builtin", new, kernel)

    def _checked(self, compiler: _Origin, path: Path, shown: Path) -> _Outcome:
        """What would crash the board's library is an error, which force= does not override."""
        release = _other_release(path, shown)
        try:
            check_elf(str(path), self._settings.name, end_nodes(self.graph))
        except BoardError as error:
            raise BoardError(f"{error} {release}".strip()) from None
        outcome = self._emulated(compiler, path, shown)
        return outcome._replace(fault=" ".join(filter(None, [release, outcome.fault])) or None)

    def _emulated(self, compiler: _Origin, path: Path, shown: Path) -> _Outcome:
        try:
            kernel = read_elf(path, self._settings.name)
        except UserError as error:
            cause = str(error).removeprefix(f"{path}: ")
            return _Outcome(compiler, path, None, f"{shown} could not be checked, since {cause}")
        self._require_same_size(kernel, shown)
        if finding := first_fault(kernel, self.graph, self._inputs):
            fault = f"{shown} is faulty, or is not this model's; {finding}. Compile this deploy_model.pb again."
            return _Outcome(compiler, path, None, fault, is_wrong=True)
        for name in CONFIGURATION if kernel.configured else ():
            if (theirs := getattr(kernel.dpu, name)) != (ours := getattr(self.dpu, name)):
                fault = f"{shown} is for a DPU whose {name} is {theirs}, not {ours}. Check dcf=, and compile it again."
                return _Outcome(compiler, path, kernel, fault, is_wrong=True)
        return _Outcome(compiler, path, kernel)

    def _require_same_size(self, kernel: Kernel, shown: Path) -> None:
        first = kernel.node(end_nodes(self.graph)[0])
        if first and first.inputs and (shape := kernel.tensors[first.inputs[0]].shape) != self.graph.input.shape:
            theirs, ours = (f"{width}x{height}x{depth}" for height, width, depth in (shape, self.graph.input.shape))
            raise UserError(f"{shown} is for an input of {theirs}, and the model for {ours}. Check size= and elf=.")

    def facts(self, outcome: _Outcome) -> Compilation:
        compiler, elf, kernel, fault, is_wrong = outcome
        cycles = time_kernel(kernel).nodes if kernel else []
        nodes = zip(kernel.nodes if kernel else (), cycles, strict=True)
        return Compilation(
            dpu=self.dpu.name,
            cycles=round(sum(cycles or (elapsed_cycles(layer, self.graph, self.dpu) for layer in self.graph.layers))),
            wrote_elf=elf is not None,
            compiler=compiler,
            sha256=sha256_of(elf) if elf else None,
            fault=fault,
            is_wrong=is_wrong,
            unseen_forms=[UnseenForm(**asdict(form)) for form in unseen_forms(kernel)] if kernel else [],
            nodes=[NodeTime(name=node.name, cycles=round(each)) for node, each in nodes],
        )


def _other_release(elf: Path, shown: Path) -> str:
    """Empty for DNNDK 3.1's. Another is no error, since a board may have been set up for it."""
    abi = abi_of(str(elf))
    if abi is None or abi == ABI:
        return ""
    return (
        f"{shown} was compiled by {'DNNDK 3.0 or earlier' if abi < ABI else 'Vitis AI'} "
        f"(ABI {abi >> 16}.{abi & 0xFFFF}), and a board with DNNDK 3.1 and its DPU, such as the tutorial's, "
        "loads only ABI 2.0. Use compiler=builtin without elf=, or dnnc v3.00 of DNNDK 3.1."
    )


def _was_left_by_script(elf: Path) -> bool:
    if not elf.is_file():
        return False
    try:
        last = Compilation.read(elf.parent.parent)
    except UserError:  # dnnc failed here, and the user has run the script since
        return True
    is_ours = last.wrote_elf and last.compiler != "compile.sh"
    return not is_ours or last.sha256 not in (None, sha256_of(elf))
