"""The self-test: the DPU's outputs against the simulator's, for the input that came with the package."""

import os
from contextlib import closing
from typing import List, Optional

import numpy as np

from ..errors import BoardError
from ..package import Package, PackedTensor
from .bug_report import write_report
from .failures import DpuFailure
from .supervisor import open_dpu
from .system import emulator

_CLOSE = 1  # the largest mean difference, in int8 steps, at which an output counts as close


def run_selftest(package: Package, bitstream: Optional[str], report_path: str) -> None:
    """Print how each output compares. Unless all are equal to the bit, write a bug report and raise BoardError."""
    package.verify()
    samples = [_read_sample(package, tensor) for tensor in package.tensors]
    symptoms = []  # type: List[str]
    try:
        differences = _differences(package, samples, bitstream)
    except DpuFailure as failure:
        problem = str(failure)
    else:
        symptoms = [_summary(tensor.node, each) for tensor, each in zip(package.tensors[1:], differences)]
        print("\n".join(symptoms))
        worst = max(difference.mean() for difference in differences)
        if worst == 0:
            device = "emulator" if emulator() else "DPU"
            print("Self-test passed: the {} matches the simulator bit for bit.".format(device))
            return
        likeness = "not" if worst > _CLOSE else "close to, but not exactly,"
        problem = "The DPU's outputs are {} the simulator's.".format(likeness)
    print("The self-test failed. Looking for the first wrong layer.", flush=True)
    verdict = write_report(package, samples[0], symptoms + [problem], report_path)
    raise BoardError(problem + " " + verdict)


def _read_sample(package: Package, tensor: PackedTensor) -> np.ndarray:
    """The int8 values that the simulator had in one of the package's tensors."""
    path = package.path(tensor.sample)
    if os.path.getsize(path) != np.prod(tensor.shape):
        raise BoardError("{} is not of its tensor's size. Build and copy the package again.".format(path))
    return np.fromfile(path, np.int8).reshape(tensor.shape)


def _differences(package: Package, samples: List[np.ndarray], bitstream: Optional[str]) -> List[np.ndarray]:
    """Run the DPU on the first of `samples`, and return each output's absolute differences from its own sample."""
    with closing(open_dpu(package, bitstream)) as dpu:
        _check_scales(package.tensors, dpu.scales)
        dpu.inputs[0][:] = samples[0]
        dpu.submit(0)
        dpu.wait()
        return [np.abs(found.astype(int) - sample) for found, sample in zip(dpu.outputs[0], samples[1:])]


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
