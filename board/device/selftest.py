"""`selftest`: the DPU's outputs against the simulator's, for the input that came with the package."""

import os
from argparse import Namespace
from contextlib import closing
from typing import List

import numpy as np

from ..detector import open_dpu
from ..errors import BoardError
from ..model.description import Shape
from ..package import Package
from .bug_report import write_report
from .supervisor import DpuFailure
from .system import emulator

REPORT = "selftest-report.json"


def selftest(package: Package, options: Namespace) -> None:
    package.verify()
    samples = [_sample(package.path(tensor.sample), tensor.shape) for tensor in package.tensors]
    lines = []
    try:
        differences = _differences(package, samples, options)
    except DpuFailure as failure:
        problem = str(failure)
    else:
        for tensor, difference in zip(package.tensors[1:], differences):
            wrong = np.count_nonzero(difference)
            summary = "{} differ, by up to {}".format(wrong, difference.max()) if wrong else "all equal"
            lines.append("{}: {} values, {}".format(tensor.node, difference.size, summary))
        print("\n".join(lines))
        worst = max(difference.mean() for difference in differences)
        if not worst:
            print(
                "Self-test passed: the {} matches the simulator bit for bit.".format(
                    "emulator" if emulator() else "DPU"
                )
            )
            return
        problem = "The DPU's outputs are {} the simulator's.".format(
            "not" if worst > 1 else "close to, but not exactly,"
        )
    print("The self-test failed. Looking for the first wrong layer.", flush=True)
    raise BoardError(problem + " " + write_report(package, samples[0], lines + [problem], options.report))


def _sample(path: str, shape: Shape) -> np.ndarray:
    if os.path.getsize(path) != np.prod(shape):
        raise BoardError("{} is not of its tensor's size. Build and copy the package again.".format(path))
    return np.fromfile(path, np.int8).reshape(shape)


def _differences(package: Package, samples: List[np.ndarray], options: Namespace) -> List[np.ndarray]:
    with closing(open_dpu(package, options.bitstream)) as dpu:
        for index, (tensor, scale) in enumerate(zip(package.tensors, dpu.scales)):
            expected = 2.0 ** (-tensor.position if index else tensor.position)
            if scale != expected:
                message = "{} has the scale {}, not {}: the ELF is from another quantization. Compile this one."
                raise BoardError(message.format(tensor.node, scale, expected))
        dpu.inputs[0][:] = samples[0]
        dpu.submit(0)
        dpu.wait()
        return [np.abs(found.astype(int) - sample) for found, sample in zip(dpu.outputs[0], samples[1:])]
