"""For the cautious program: a convolution with the shifts that real programs show, and the same results.

A `shift_cut` that is too small grows if the weights are doubled, and a `shift_bias` that is too large shrinks if the
bias is. Where int8 cannot hold the doubled integers, more input channels share them.
"""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from yolo2dpu.dpu.compiler.blocks import CONSTANT_INPUT, channel_blocks, constant_inputs, int8_shares, pointwise_job
from yolo2dpu.dpu.compiler.plan import Constant, ConvJob, DepthwiseJob, View
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.envelope import CONV_SHIFT_CUTS, DEPTHWISE_SHIFT_CUTS, OBSERVED_MAX
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST

_Job = TypeVar("_Job", ConvJob, DepthwiseJob)
_COPY_SHIFT = CONV_SHIFT_CUTS.start  # the position of a copying filter's weight, which is 1


def has_seen_shifts(job: ConvJob | DepthwiseJob) -> bool:
    """Whether a job has neither of the unseen shifts that can be avoided: a small `shift_cut`, a large `shift_bias`."""
    return not _weight_doublings(job) and job.shift_bias <= OBSERVED_MAX.shift_bias


def with_seen_shifts(job: _Job) -> _Job:
    """The job with its weights doubled until `shift_cut` is a seen one, and its bias until `shift_bias` is.

    It is the job itself if int8 cannot hold the new integers.
    """
    weight_doublings = _weight_doublings(job)
    bias_doublings = max(0, job.shift_bias + weight_doublings - OBSERVED_MAX.shift_bias)
    weights = _doubled(job.weights, weight_doublings)
    bias = _doubled(job.bias, bias_doublings)
    if weights is None or bias is None:
        return job
    shift_bias = job.shift_bias + weight_doublings - bias_doublings
    return replace(job, weights=weights, bias=bias, shift_bias=shift_bias, shift_cut=job.shift_cut + weight_doublings)


def _weight_doublings(job: ConvJob | DepthwiseJob) -> int:
    """By how much a job's `shift_cut` is below the least that real programs show for its engine."""
    seen = CONV_SHIFT_CUTS if isinstance(job, ConvJob) else DEPTHWISE_SHIFT_CUTS
    return max(0, seen.start - job.shift_cut)


def _doubled(constant: Constant, times: int) -> Constant | None:
    """The same real values at a position so many bits finer, or None if int8 cannot hold them there."""
    if not times:
        return constant
    if int(constant.values.min()) << times < LOWEST or int(constant.values.max()) << times > HIGHEST:
        return None
    return replace(constant, values=constant.values << times, position=constant.position + times)


class _Input(NamedTuple):
    """One channel of a convolution's new input."""

    channel: int | None  # of the old input, which it repeats. None if it is `CONSTANT_INPUT` everywhere
    weights: np.ndarray  # [filters, height, width]


def with_repeated_inputs(job: ConvJob, buffer: str, dpu: Dpu) -> tuple[list[ConvJob], ConvJob]:
    """Give a job seen shifts by any means. Return the jobs that must first fill `buffer`, if any, and the new job.

    The buffer has each input channel as often as its doubled weights need, and then constant channels that add to
    the bias. The job stays as it is if that would be too many channels.
    """
    job = with_seen_shifts(job)
    if has_seen_shifts(job):
        return [], job
    doublings = _weight_doublings(job)
    blocks = channel_blocks(job.source.shape.channels, 1, dpu)
    inputs_by_block = _new_inputs(job, blocks, doublings)
    inputs = [each for block_inputs in inputs_by_block for each in block_inputs]
    filter_words = job.rows.size * job.columns.size * dpu.words(len(inputs))
    if not inputs or len(inputs) > OBSERVED_MAX.load_channels or filter_words > BANK_WORDS:
        return [], job
    repeated = View.whole(buffer, job.source.shape._replace(channels=len(inputs)))
    copies = []
    done = 0
    for block, block_inputs in zip(blocks, inputs_by_block, strict=True):
        target = repeated.take_channels(range(done, done + len(block_inputs)))
        copies.append(_copy_job(job, block, block_inputs, target))
        done += len(block_inputs)
    weights = np.stack([each.weights for each in inputs], axis=-1)
    return copies, replace(
        job,
        source=repeated,
        augmented=False,
        weights=Constant.filters(job.weights.name, weights, job.weights.position + doublings),
        shift_bias=min(job.shift_bias + doublings, OBSERVED_MAX.shift_bias),
        shift_cut=job.shift_cut + doublings,
    )


def _new_inputs(job: ConvJob, blocks: list[range], doublings: int) -> list[list[_Input]]:
    """The channels of a job's new input that come from each block of the old one. Each block has an even number.

    There are none if the bias needs constant channels, and no tap of the window is always clear of the padding.
    """
    weights = job.weights.values.astype(int) << doublings
    unused = _Input(None, np.zeros_like(weights[..., 0]))
    constants = constant_inputs(job.shift_bias + doublings)
    if constants and any((axis.outputs - 1) * axis.stride >= axis.length for axis in (job.rows, job.columns)):
        return []
    bias_weights = np.zeros_like(unused.weights)
    bias_weights[:, job.rows.before, job.columns.before] = job.bias.values
    inputs_by_block = [
        [_Input(channel, share) for channel in block for share in int8_shares(weights[..., channel])]
        for block in blocks
    ]
    inputs_by_block[-1] += [_Input(None, bias_weights)] * constants
    return [[*inputs, unused] if len(inputs) % 2 else inputs for inputs in inputs_by_block]


def _copy_job(job: ConvJob, block: range, inputs: list[_Input], target: View) -> ConvJob:
    """The 1x1 convolution that makes some channels of a job's new input from one block of its old one."""
    weights = np.zeros((len(inputs), 1, 1, len(block)))
    bias = np.zeros(len(inputs))
    for index, each in enumerate(inputs):
        if each.channel is None:
            bias[index] = CONSTANT_INPUT
        else:
            weights[index, 0, 0, each.channel - block.start] = 2**_COPY_SHIFT
    name = f"{job.weights.name}_copy_{block.start}"
    return pointwise_job(
        job.source.take_channels(block),
        (target,),
        Constant.filters(f"{name}_weights", weights, _COPY_SHIFT),
        Constant.flat(f"{name}_bias", bias, position=0),
        shift_bias=_COPY_SHIFT,
        shift_cut=_COPY_SHIFT,
    )
