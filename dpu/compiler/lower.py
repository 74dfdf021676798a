"""Pass, for the cautious program alone: replace each job by jobs whose instructions real programs for a B1152 show.

Every step gives the same integers, and a job that no step can help stays as it is. The nodes and their tensors do not
change: what a node's jobs hand each other lies in buffers that have no record in the ELF.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import assert_never

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.axes import sliding_axis
from yolo2dpu.dpu.compiler.blocks import activation_blocks, depthwise_blocks
from yolo2dpu.dpu.compiler.fusion import is_small_producer
from yolo2dpu.dpu.compiler.kernel_sizes import (
    has_seen_augmentation,
    needs_space_to_depth,
    space_to_depth,
    with_seen_size,
)
from yolo2dpu.dpu.compiler.odd_channels import needs_packing, with_packing
from yolo2dpu.dpu.compiler.pairwise_max import pairwise_pools
from yolo2dpu.dpu.compiler.plan import Batch, ConvJob, DepthwiseJob, DpuJob, Plan, PoolJob, ProductJob, SumJob, View
from yolo2dpu.dpu.compiler.shifts import has_seen_shifts, with_repeated_inputs, with_seen_shifts
from yolo2dpu.dpu.compiler.sums import needs_convolutions, sum_blocks
from yolo2dpu.dpu.description import Dpu

_DEPTHWISE_SIZE = 3  # of every real DPTWISE, which has one row of padding above it


def lower(plan: Plan, dpu: Dpu) -> Plan:
    """The plan with the same nodes, whose jobs avoid every unseen form of instruction that can be avoided exactly."""
    nodes = []
    for node in plan.nodes:
        lowering = _NodeLowering(node.name, dpu)
        batches = [batch for job in node.jobs for batch in lowering.batches(job)]
        nodes.append(replace(node, batches=tuple(batches)))
    return replace(plan, nodes=tuple(nodes))


class _NodeLowering:
    """Lowers the jobs of one node, and names the buffers between the new ones."""

    def __init__(self, name: str, dpu: Dpu) -> None:
        self._name = name
        self._dpu = dpu
        self._buffers = 0

    def batches(self, job: DpuJob) -> Iterator[Batch]:
        """Yield the batches that compute a job of any kind, in running order."""
        match job:
            case ConvJob() if job.shortcut and needs_convolutions(job.shortcut.sum):
                yield from self._unfused_add(job)
            case ConvJob() | DepthwiseJob() if job.piecewise:
                yield from self._activated(job)
            case ProductJob():  # its weights are not known yet, so nothing about them can be changed
                yield Batch((job,))
            case ConvJob():
                yield from self._conv(job)
            case DepthwiseJob():
                yield from self._depthwise(job)
            case PoolJob() if not job.average:
                yield from (Batch((link,)) for link in pairwise_pools(job, self._name))
            case SumJob() if needs_convolutions(job.sum):
                yield from self._in_blocks(*sum_blocks(job, self._new_buffer(), self._dpu))
            case PoolJob() | SumJob():
                yield Batch((job,))
            case _:
                assert_never(job)

    def _new_buffer(self) -> str:
        """Name one more of the node's buffers."""
        self._buffers += 1
        return f"{self._name} scratch {self._buffers}"

    def _in_blocks(self, *stages: list[ConvJob]) -> Iterator[Batch]:
        """Yield a batch of each stage's blocks with seen kernel sizes and shifts, after any copies that they need."""
        for blocks in stages:
            copies, jobs = self._with_seen_filters(blocks)
            if copies:
                yield Batch(tuple(copies))
            yield Batch(tuple(jobs))

    def _with_seen_filters(self, jobs: list[ConvJob]) -> tuple[list[ConvJob], list[ConvJob]]:
        """The jobs that must repeat some inputs first, and then the jobs with seen kernel sizes and shifts."""
        all_copies = []
        results = []
        for job in jobs:
            copies, result = with_repeated_inputs(job, self._new_buffer(), self._dpu)
            all_copies += [with_seen_size(copy, self._dpu) for copy in copies]
            results.append(with_seen_size(result, self._dpu))
        return all_copies, results

    def _unfused_add(self, job: ConvJob) -> Iterator[Batch]:
        """Yield a convolution without its fused add, and then the add."""
        assert job.shortcut
        result = View.scratch(self._new_buffer(), job.shape)
        yield from self.batches(replace(job, shortcut=None, targets=(result,)))
        yield from self.batches(
            SumJob(sources=(result, job.shortcut.source), sum=job.shortcut.sum, targets=job.targets)
        )

    def _activated(self, job: ConvJob | DepthwiseJob) -> Iterator[Batch]:
        """Yield a convolution without its piecewise-linear activation, then that one's pieces, and then their sum."""
        assert job.piecewise
        result = View.scratch(self._new_buffer(), job.shape)
        bare = replace(job, piecewise=None, targets=(result,))
        shortcut = None
        if isinstance(bare, ConvJob):
            shortcut = bare.shortcut
            bare = replace(bare, shortcut=None)
        yield from self.batches(bare)
        yield from self._in_blocks(*activation_blocks(job.piecewise, result, job.targets, shortcut, self._dpu))

    def _conv(self, job: ConvJob) -> Iterator[Batch]:
        """Yield an ordinary convolution, with any copies that must come before or after it."""
        job = with_seen_shifts(self._with_seen_load(job))
        keeps_input = has_seen_shifts(job) and not needs_space_to_depth(job) and with_seen_size(job, self._dpu) is job
        if job.pooled and not keeps_input:  # the banks might not hold the new input beside a pool
            yield from self._unfused_pool(job)
            return
        if needs_space_to_depth(job):
            copies, job = space_to_depth(job, self._new_buffer())
            yield Batch(tuple(copies))
        if not needs_packing(job):
            yield from self._in_blocks([job])
            return
        job, packing = with_packing(job, self._new_buffer())
        yield from self._in_blocks([job])
        yield Batch(tuple(packing))

    def _with_seen_load(self, job: ConvJob) -> ConvJob:
        """The job without channel augmentation, unless real programs show that for such a window."""
        return replace(job, augmented=job.augmented and has_seen_augmentation(job, self._dpu))

    def _unfused_pool(self, job: ConvJob) -> Iterator[Batch]:
        """Yield a convolution without its fused 2x2 max pool, and then the pool."""
        height, width, _ = job.shape
        result = View.scratch(self._new_buffer(), job.shape)
        yield from self._conv(replace(job, pooled=(), targets=(result, *job.targets)))
        yield from self.batches(
            PoolJob(
                source=result,
                rows=sliding_axis(height, size=2, stride=2, before=0, outputs=height // 2),
                columns=sliding_axis(width, size=2, stride=2, before=0, outputs=width // 2),
                targets=job.pooled,
                average=False,
                shift=0,
                source_rows=tuple(range(height)),
                source_columns=tuple(range(width)),
                zeros=None,
            )
        )

    def _depthwise(self, job: DepthwiseJob) -> Iterator[Batch]:
        """Yield a depthwise job as it is if it is like dnnc's, and otherwise as ordinary convolutions."""
        if kept := self._like_dnncs(job):
            yield Batch((kept,))
            return
        if job.producer:
            produced = View.scratch(self._new_buffer(), job.producer.shape)
            yield from self._conv(replace(job.producer, targets=(produced,)))
            job = replace(job, producer=None, source=produced)
        if job.act == isa.RELU6 and not self._dpu.conv_relu6:
            yield Batch((job,))
        else:
            yield from self._in_blocks(depthwise_blocks(job, self._dpu))

    def _like_dnncs(self, job: DepthwiseJob) -> DepthwiseJob | None:
        """The job with seen shifts and a seen producer, if it can be like dnnc's: fused, 3x3, padded, and with ReLU.

        The fusing and the padding make each window start one bank before its results.
        """
        is_usual = job.rows.size == job.columns.size == _DEPTHWISE_SIZE and job.rows.before == 1
        if job.producer is None or job.act != isa.RELU or not is_usual:
            return None
        producer = with_seen_shifts(with_seen_size(self._with_seen_load(job.producer), self._dpu))
        kept = replace(with_seen_shifts(job), producer=producer)
        can_be_fused = is_small_producer(producer.rows, producer.columns, producer.source.shape.channels, self._dpu)
        return kept if can_be_fused and has_seen_shifts(producer) and has_seen_shifts(kept) else None
