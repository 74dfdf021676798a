"""For the cautious program: a convolution's shifts, moved to those that real programs show by doubling its integers."""

from dataclasses import replace
from typing import TypeVar

from yolo2dpu.dpu.compiler.plan import Constant, ConvJob, DepthwiseJob
from yolo2dpu.dpu.envelope import CONV_SHIFT_CUTS, DEPTHWISE_SHIFT_CUTS, OBSERVED_MAX
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST

_Job = TypeVar("_Job", ConvJob, DepthwiseJob)


def with_seen_shifts(job: _Job) -> _Job:
    """The job with its weights doubled until `shift_cut` is a seen one, and its bias until `shift_bias` is.

    The results stay the same. It is the job itself if int8 cannot hold the new integers.
    """
    seen_cuts = CONV_SHIFT_CUTS if isinstance(job, ConvJob) else DEPTHWISE_SHIFT_CUTS
    weight_doublings = max(0, seen_cuts.start - job.shift_cut)
    bias_doublings = max(0, job.shift_bias + weight_doublings - OBSERVED_MAX.shift_bias)
    weights = _doubled(job.weights, weight_doublings)
    bias = _doubled(job.bias, bias_doublings)
    if weights is None or bias is None:
        return job
    shift_bias = job.shift_bias + weight_doublings - bias_doublings
    return replace(job, weights=weights, bias=bias, shift_bias=shift_bias, shift_cut=job.shift_cut + weight_doublings)


def _doubled(constant: Constant, times: int) -> Constant | None:
    """The same real values at a position so many bits finer, or None if int8 cannot hold them there."""
    if not times:
        return constant
    if int(constant.values.min()) << times < LOWEST or int(constant.values.max()) << times > HIGHEST:
        return None
    return replace(constant, values=constant.values << times, position=constant.position + times)
