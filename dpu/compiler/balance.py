"""Pass, for the fast program alone: give idle lanes and idle engines work, wherever cost.py says that it pays.

Each new job gives the same integers as the one that it replaces.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.axes import sliding_axis
from yolo2dpu.dpu.compiler.blocks import PIECE_SHIFT_CUT, depthwise_blocks
from yolo2dpu.dpu.compiler.cost import estimated_cost
from yolo2dpu.dpu.compiler.layout import BankLayout
from yolo2dpu.dpu.compiler.plan import Batch, Constant, ConvJob, DepthwiseJob, DpuJob, PieceMethod, Plan
from yolo2dpu.dpu.compiler.tile import Tiler
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import CONV_KERNEL_SIZES


def balance(plan: Plan, tiler: Tiler) -> Plan:
    """The plan with the same nodes, in which each batch of one job is the quickest of its alternatives."""
    nodes = (replace(node, batches=tuple(_balanced(batch, tiler) for batch in node.batches)) for node in plan.nodes)
    return replace(plan, nodes=tuple(nodes))


def _balanced(batch: Batch, tiler: Tiler) -> Batch:
    """The batch itself, or an alternative that costs less."""
    if len(batch.jobs) > 1:
        return batch
    dpu = tiler.dpu
    candidates = [batch, *_alternatives(batch.jobs[0], dpu)]
    candidates += [_with_pieces_on_conv(each, dpu) for each in candidates if _leaves_conv_idle(each.jobs[0], dpu)]
    if len(candidates) == 1:
        return batch
    return min(candidates, key=lambda each: _cost(each, tiler))


def _cost(batch: Batch, tiler: Tiler) -> float:
    """About how many cycles a batch takes, with its best tilings."""
    return sum(estimated_cost(BankLayout(job, tiler.tiling(job), tiler.dpu)) for job in batch.jobs)


def _alternatives(job: DpuJob, dpu: Dpu) -> Iterator[Batch]:
    """Yield other batches that compute what a job does."""
    if isinstance(job, DepthwiseJob) and _crowds_its_engine(job):
        yield Batch(tuple(depthwise_blocks(job, dpu)))
    if isinstance(job, ConvJob) and _takes_pixels_in_any_rows(job):
        for height in _full_heights(job, dpu):
            yield Batch((_in_rows(job, height),))


def _crowds_its_engine(job: DepthwiseJob) -> bool:
    """Whether a depthwise job shares MISC with its piecewise-linear activation, while CONV could take it over."""
    has_seen_size = (job.rows.size, job.columns.size) in CONV_KERNEL_SIZES
    return bool(job.piecewise) and job.producer is None and job.act == isa.NO_ACTIVATION and has_seen_size


def _leaves_conv_idle(job: DpuJob, dpu: Dpu) -> bool:
    """Whether a convolution would be quicker than its activation, even if CONV computed that one's pieces too."""
    if not isinstance(job, ConvJob) or not job.piecewise:
        return False
    filter_words = job.taps * dpu.words(job.bank_channels)
    passes = len(job.piecewise.computed_pieces) + job.piecewise.count
    return (filter_words + job.piecewise.count) * dpu.misc_rows < passes * dpu.pixel_parallel


def _with_pieces_on_conv(batch: Batch, dpu: Dpu) -> Batch:
    """A batch of convolutions with piecewise-linear activations, changed so that CONV computes the pieces."""
    identity = 2**PIECE_SHIFT_CUT * np.eye(dpu.output_parallel)
    jobs = []
    for job in batch.jobs:
        assert isinstance(job, ConvJob)
        assert job.piecewise
        filters = Constant.filters(job.piecewise.piece_weights.name, identity[:, None, None], PIECE_SHIFT_CUT)
        constants = replace(job.piecewise, piece_weights=filters, method=PieceMethod.CONV)
        jobs.append(replace(job, piecewise=constants))
    return Batch(tuple(jobs))


def _takes_pixels_in_any_rows(job: ConvJob) -> bool:
    """Whether a job works pixel by pixel, on tensors in which each row follows the last without a gap."""
    axes = job.rows, job.columns
    is_pointwise = all(axis.size == axis.stride == 1 and axis.length == axis.outputs for axis in axes)
    return is_pointwise and not job.pooled and not any(view.is_spread_out for view in job.targets)


def _full_heights(job: ConvJob, dpu: Dpu) -> list[int]:
    """Numbers of rows that fill every strip, if the job's own leaves lanes idle: as many strips, half as many, and one.

    The last row must have a pixel of its own, so that the job ends with a SAVE of all that it computed.
    """
    if job.rows.outputs % dpu.pixel_parallel == 0:
        return []
    strips = math.ceil(job.rows.outputs / dpu.pixel_parallel)
    pixels = job.rows.outputs * job.columns.outputs
    heights = {count * dpu.pixel_parallel for count in (strips, math.ceil(strips / 2), 1)}
    return sorted(height for height in heights if (height - 1) * math.ceil(pixels / height) < pixels)


def _in_rows(job: ConvJob, height: int) -> ConvJob:
    """A pointwise job over the same pixels, which it takes as so many rows."""
    width = math.ceil(job.rows.outputs * job.columns.outputs / height)
    shortcut = job.shortcut
    if shortcut:
        shortcut = shortcut._replace(source=shortcut.source.in_rows(height, width))
    return replace(
        job,
        source=job.source.in_rows(height, width),
        rows=sliding_axis(height, size=1, stride=1, before=0, outputs=height),
        columns=sliding_axis(width, size=1, stride=1, before=0, outputs=width),
        targets=tuple(view.in_rows(height, width) for view in job.targets),
        shortcut=shortcut,
    )
