"""For the cautious program: an add or a copy whose ELEW no real program shows, as 1x1 convolutions.

An ELEW rounds each operand down to two guard bits below the coarsest one's step, sums, and rounds once more. Here one
convolution for each operand rounds it down, and saves it beside the other. A second sums them.
"""

from dataclasses import replace

import numpy as np

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.blocks import channel_blocks, pointwise_job
from yolo2dpu.dpu.compiler.plan import Constant, ConvJob, Sum, SumJob, View
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import CONV_SHIFT_CUTS, ELEMENTWISE_WRITE_SHIFTS, OBSERVED_MAX
from yolo2dpu.network.arithmetic import GUARD_BITS

_VALUE_BITS = 7  # of int8: a longer shift to the right changes nothing more, and 1 cannot be shifted so far left


def needs_convolutions(arithmetic: Sum) -> bool:
    """Whether an ELEW has a shift or an activation that is unseen, and int8 holds the weights that would replace it."""
    has_seen_reads = max(arithmetic.read_shifts) <= OBSERVED_MAX.elementwise_shift_read
    is_seen = has_seen_reads and arithmetic.write_shift in ELEMENTWISE_WRITE_SHIFTS and not arithmetic.relu
    return not is_seen and arithmetic.write_shift < _VALUE_BITS


def sum_blocks(job: SumJob, buffer: str, dpu: Dpu) -> tuple[list[ConvJob], list[ConvJob]]:
    """The jobs that round each block of each operand down, and then those that sum each block.

    Their buffers and constants are named after `buffer`.
    """
    roundings = []
    sums = []
    for block in channel_blocks(job.shape.channels, 1, dpu):
        name = f"{buffer}_{block.start}".replace(" ", "_")
        identity = np.eye(len(block) + len(block) % 2, len(block), dtype=int)  # an even number of filters
        operands = View.whole(f"{buffer} {block.start}", job.shape._replace(channels=len(job.sources) * len(identity)))
        for index, (source, shift) in enumerate(zip(job.sources, job.sum.read_shifts, strict=True)):
            target = operands.take_channels(range(index * len(identity), (index + 1) * len(identity)))
            roundings.append(_round_down(source.take_channels(block), target, identity, shift, f"{name}_{index}"))
        targets = tuple(view.take_channels(block) for view in job.targets)
        sums.append(_sum(operands, targets, identity, job.sum, name))
    return roundings, sums


def _round_down(source: View, target: View, identity: np.ndarray, read_shift: int, name: str) -> ConvJob:
    """The convolution that drops the bits of an operand that fall below the guard bits, if its shift leaves any."""
    dropped = min(max(0, read_shift - GUARD_BITS), _VALUE_BITS)
    shift_cut = max(dropped, CONV_SHIFT_CUTS.start)
    bias = np.full(len(identity), -1)  # shifted to half a step, it turns rounding to nearest into rounding down
    return pointwise_job(
        source,
        (target,),
        Constant.filters(f"{name}_weights", identity[:, None, None] << (shift_cut - dropped), shift_cut - dropped),
        Constant.flat(f"{name}_bias", bias, position=0),
        shift_bias=shift_cut - 1,
        shift_cut=shift_cut,
    )


def _sum(operands: View, targets: tuple[View, ...], identity: np.ndarray, arithmetic: Sum, name: str) -> ConvJob:
    """The convolution that sums operands which lie side by side and have been rounded down, as the ELEW would."""
    position = max(GUARD_BITS, arithmetic.write_shift)  # of the weights, so that the last shift is not to the left
    weights = np.hstack([identity.T << (position - min(shift, GUARD_BITS)) for shift in arithmetic.read_shifts])
    job = pointwise_job(
        operands,
        targets,
        Constant.filters(f"{name}_weights", weights[:, None, None], position),
        Constant.flat(f"{name}_bias", np.zeros(len(weights)), position=0),
        shift_bias=0,
        shift_cut=position - arithmetic.write_shift,
    )
    return replace(job, act=isa.RELU) if arithmetic.relu else job
