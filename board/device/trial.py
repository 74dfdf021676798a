"""One of a package's programs on trial: its outputs against the simulator's, for the input that came with it."""

import os
from contextlib import closing
from typing import List, Optional

import numpy as np

from ..errors import BoardError
from ..package import Package, PackedTensor, Program
from .failures import DpuFailure
from .supervisor import TASKS, Supervisor, TestKernel
from .system import emulator

_CLOSE = 1  # the largest mean difference, in int8 steps, at which an output counts as close


class Trial:
    """The runs of one program in a self-test, and their outcome so far.

    has_passed: whether the last run gave the simulator's outputs, to the bit.
    is_wrong: whether it gave others. After a hang or a crash, neither is true.
    problem: why the last run did not pass.
    symptoms: a line for each output of the last run that ended.
    hangs: how many runs never ended.
    """

    def __init__(self, package: Package, program: Program, samples: List[np.ndarray]) -> None:
        self.program = program
        self.has_passed = False
        self.is_wrong = False
        self.problem = None  # type: Optional[str]
        self.symptoms = []  # type: List[str]
        self.hangs = 0
        self._package = package
        self._samples = samples

    def run(self, attempts: int) -> None:
        """Run the program until a run ends, at most `attempts` times, and print how each output compares.

        A fault of the board's setup is raised, since it says nothing about the program.
        """
        self.has_passed = False
        for _ in range(attempts):
            try:
                differences = self._differences()
            except DpuFailure as failure:
                self.hangs += 1
                self.problem = str(failure)
                print("A run of the {} program did not end.".format(self.program.name), flush=True)
            else:
                self._evaluate(differences)
                return

    def _differences(self) -> List[np.ndarray]:
        """Run the DPU on the first sample, and return each output's absolute differences from its own sample.

        A board runs it on all its tasks at once, as `detect` will, and the greatest differences count.
        """
        slots = range(1 if emulator() else TASKS)
        tensors = self._package.tensors
        nodes = [tensor.node for tensor in tensors]
        shapes = [tensor.shape for tensor in tensors]
        kernel = TestKernel(self._package.checked_elf(self.program), nodes, shapes, is_debug=False)
        with closing(Supervisor(self._package, kernel)) as dpu:
            _check_scales(tensors, dpu.scales)
            for slot in slots:
                dpu.inputs[slot][:] = self._samples[0]
            for slot in slots:
                dpu.submit(slot)
            for _ in slots:
                dpu.wait()
            differences = []
            for index, sample in enumerate(self._samples[1:]):
                found = np.array([dpu.outputs[slot][index] for slot in slots], np.int16)
                differences.append(np.abs(found - sample).max(axis=0))
            return differences

    def _evaluate(self, differences: List[np.ndarray]) -> None:
        """Set the outcome from each output's differences, and print the symptoms unless they are the last run's."""
        symptoms = [_summary(tensor.node, each) for tensor, each in zip(self._package.tensors[1:], differences)]
        if symptoms != self.symptoms:
            print("\n".join(symptoms), flush=True)
        self.symptoms = symptoms
        worst = max(difference.mean() for difference in differences)
        self.has_passed = bool(worst == 0)
        self.is_wrong = not self.has_passed
        likeness = "not" if worst > _CLOSE else "close to, but not exactly,"
        self.problem = "The DPU's outputs are {} the simulator's.".format(likeness) if self.is_wrong else None


def read_samples(package: Package) -> List[np.ndarray]:
    """The int8 values that the simulator had in each of the package's tensors: the input, and then the outputs."""
    samples = []
    for tensor in package.tensors:
        path = package.path(tensor.sample)
        if os.path.getsize(path) != np.prod(tensor.shape):
            raise BoardError("{} is not of its tensor's size. Build and copy the package again.".format(path))
        samples.append(np.fromfile(path, np.int8).reshape(tensor.shape))
    return samples


def _check_scales(tensors: List[PackedTensor], scales: List[float]) -> None:
    """Raise BoardError unless the ELF's scales are 2^position for the input, and 2^-position for each output."""
    expected_scales = [2.0 ** tensors[0].position] + [2.0**-tensor.position for tensor in tensors[1:]]
    for tensor, scale, expected in zip(tensors, scales, expected_scales):
        if scale != expected:
            message = "{} has the scale {}, not {}: the ELF is from another quantization. Compile this one."
            raise BoardError(message.format(tensor.node, scale, expected))


def _summary(node: str, difference: np.ndarray) -> str:
    """A line that says how many of an output's values differ, and by how much."""
    wrong = np.count_nonzero(difference)
    outcome = "{} differ, by up to {}".format(wrong, difference.max()) if wrong else "all equal"
    return "{}: {} values, {}".format(node, difference.size, outcome)
