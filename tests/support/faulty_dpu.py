"""An emulator that gets one form of instruction wrong, as a real DPU might.

As a script, it is dpu/library.py with that fault: `faulty_dpu.py spoils|hangs FORM LOG WORKER ARGUMENT...`.
Each hang adds a line to the file LOG.
"""

import os
import sys
from functools import partial

from yolo2dpu.dpu import addresses, isa, library
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.envelope import instruction_forms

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

    The form is named as dpu/envelope.py names it, or as "any CONV".
    """

    def __init__(self, kernel, fault, form, hang):
        super().__init__(kernel)
        self._fault = fault
        self._form = form
        self._hang = hang

    def run_node(self, node):
        dpu = self.kernel.dpu
        steps = zip(addresses.with_inits(node.instructions), instruction_forms(node, dpu), strict=True)
        for (instruction, inits), forms in steps:
            is_faulty = self._form in [f"any {instruction.mnemonic}", *(form.name for form in forms)]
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


def _time_out(log):
    """End this process as the vendor's library does on a timeout."""
    with open(log, "a") as file:
        print("hang", file=file)
    print(TIMEOUT, flush=True)
    os._exit(255)


if __name__ == "__main__":
    _, fault, form, log, *worker = sys.argv
    library.Emulator = partial(FaultyEmulator, fault=fault, form=form, hang=partial(_time_out, log))
    sys.argv[1:] = worker
    library.main()
