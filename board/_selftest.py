"""`selftest`: the DPU's outputs against the simulator's, for the input that came with the package."""

from argparse import Namespace
from contextlib import closing

import numpy as np

from ._detector import open_dpu
from ._errors import BoardError
from ._package import Package


def selftest(package: Package, options: Namespace) -> None:
    package.verify()
    samples = [
        np.fromfile(package.path(tensor["sample"]), np.int8).reshape(tensor["shape"]) for tensor in package.tensors
    ]
    with closing(open_dpu(package, options.bitstream)) as dpu:
        dpu.inputs[0][:] = samples[0]
        dpu.submit(0)
        dpu.wait()
        for index, (tensor, scale) in enumerate(zip(package.tensors, dpu.scales)):
            expected = 2.0 ** (-tensor["position"] if index else tensor["position"])
            if scale != expected:
                message = "{} has the scale {}, not {}: the ELF is from another quantization. Compile this one."
                raise BoardError(message.format(tensor["node"], scale, expected))
        differences = [np.abs(found.astype(int) - sample) for found, sample in zip(dpu.outputs[0], samples[1:])]
    for tensor, difference in zip(package.tensors[1:], differences):
        summary = "{} differ, by up to {}".format(np.count_nonzero(difference), difference.max())
        print("{}: {} values, {}".format(tensor["node"], difference.size, summary if difference.any() else "all equal"))
    worst = max(difference.mean() for difference in differences)
    if worst > 1:
        raise BoardError(
            "The DPU's outputs are not this model's. Compile it again, and check the DPU's clock and cooling."
        )
    if worst:
        raise BoardError(
            "The DPU's outputs are close to the simulator's, but not equal. If a second self-test gives other "
            "numbers, cool the board. If not, it rounds differently: score its results with `evaluate detections=`."
        )
    print("Self-test passed: the DPU matches the simulator bit for bit.")
