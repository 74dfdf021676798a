"""An emulator that gets one form of instruction wrong, as a real DPU might.

As a script, it is dpu/library.py with that fault: `faulty_dpu.py spoils|hangs FORM LOG WORKER ARGUMENT...`.
Each hang adds a line to the file LOG. If FAULTY_DPU_REPLAYS names a folder, runs that meet no fault are kept there.
"""

import hashlib
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np

from yolo2dpu.dpu import addresses, isa, library
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.envelope import OVERLAPPING_NODES, has_overlapping_nodes, instruction_forms

SPOILS = "spoils"
HANGS = "hangs"
TIMEOUT = "[DNNDK] DPU timeout while execute DPU Task"
_FLIPPED_BITS = 0x15


def command(fault, form, log):
    """The value of YOLO2DPU_EMULATOR for a DPU that spoils, or hangs on, the form of that name."""
    from yolo2dpu.pipeline.deployment.rehearsal import emulator_command

    return emulator_command(__file__, fault, form, os.path.abspath(log))


class FaultyEmulator(Emulator):
    """An emulator that flips bits in the results of each instruction that has a form, or calls `hang` at the first.

    The form is named as dpu/envelope.py names it, or as "any CONV". Every instruction of a kernel whose nodes overlap
    counts as having that form.
    """

    def __init__(self, kernel, fault, form, hang):
        super().__init__(kernel)
        self._fault = fault
        self._form = form
        self._hang = hang
        self.forms_met = set()
        self._kernel_forms = [OVERLAPPING_NODES.name] if has_overlapping_nodes(kernel) else []

    def run_node(self, node):
        dpu = self.kernel.dpu
        steps = zip(addresses.with_inits(node.instructions), instruction_forms(node, dpu), strict=True)
        for (instruction, inits), forms in steps:
            names = [f"any {instruction.mnemonic}", *(form.name for form in forms), *self._kernel_forms]
            self.forms_met.update(names)
            is_faulty = self._form in names
            if is_faulty and self._fault == HANGS:
                self._hang()
            self._machine.execute([instruction])
            if is_faulty:
                self._spoil(instruction, inits)

    def _spoil(self, instruction, inits):
        """Flip bits in all that an instruction has just written."""
        if isinstance(instruction, isa.Save):
            offsets, _ = addresses.transfer_bytes(instruction, self.kernel.dpu)
            self.io[offsets] ^= _FLIPPED_BITS
        _, writes = addresses.bank_accesses(instruction, inits, self.kernel.dpu)
        for cells in writes:
            self._machine._cells[cells] ^= _FLIPPED_BITS


class ReplayingEmulator(FaultyEmulator):
    """A `FaultyEmulator` that emulates a program only once for each input, as long as it lacks the faulty form.

    It keeps the run's forms and its IO region in a folder. Debug kernels are always emulated.
    """

    def __init__(self, kernel, folder, **fault):
        super().__init__(kernel, **fault)
        self._folder = Path(folder)

    def run_node(self, node):
        if self.kernel.debug:
            super().run_node(node)
        elif node is self.kernel.nodes[0]:
            self._run_whole()

    def _run_whole(self):
        parts = [self.tensor(0).tobytes(), self.kernel.parameters, *(node.code for node in self.kernel.nodes)]
        path = self._folder / f"{hashlib.sha256(b''.join(parts)).hexdigest()}.npz"
        if path.exists() and self._form not in np.load(path)["forms"]:
            self.io[:] = np.load(path)["io"]
            return
        for node in self.kernel.nodes:
            super().run_node(node)
        if self._form not in self.forms_met:
            np.savez(path, forms=list(self.forms_met), io=self.io)


def _time_out(log):
    """End this process as the vendor's library does on a timeout."""
    with open(log, "a") as file:
        print("hang", file=file)
    print(TIMEOUT, flush=True)
    os._exit(255)


if __name__ == "__main__":
    _, fault, form, log, *worker = sys.argv
    replays = os.environ.get("FAULTY_DPU_REPLAYS")
    emulator = partial(ReplayingEmulator, folder=replays) if replays else FaultyEmulator
    library.Emulator = partial(emulator, fault=fault, form=form, hang=partial(_time_out, log))
    sys.argv[1:] = worker
    library.main()
