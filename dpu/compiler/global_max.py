"""Each channel's maximum over all the pixels of a tensor, which attention needs.

Neither the order of the pixels nor a repeated one changes a maximum. So each job reads them in rows of whatever length
suits it, and the rows overlap where that length does not divide their number.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from yolo2dpu.dpu.compiler.axes import sliding_axis
from yolo2dpu.dpu.compiler.plan import PoolJob, ProductJob, View
from yolo2dpu.dpu.description import LIMITS, Dpu
from yolo2dpu.network.graph import Pair, Shape


def pooled_in_pairs(job: ProductJob, dpu: Dpu) -> ProductJob:
    """The job as one strip with a fused 2x2 max pool, whose result alone it saves. One of few pixels stays as it is."""
    pixels = job.rows.length * job.columns.length
    height = dpu.pixel_parallel
    if pixels < height:
        return job
    width = 2 * math.ceil(pixels / (2 * height))
    (target,) = job.targets
    return replace(
        job,
        source=job.source.in_rows(height, width),
        rows=sliding_axis(height, size=1, stride=1, before=0, outputs=height),
        columns=sliding_axis(width, size=1, stride=1, before=0, outputs=width),
        targets=(),
        pooled=(View.scratch(target.buffer, Shape(height // 2, width // 2, job.filters)),),
    )


def global_max_jobs(source: View, target: View) -> Iterator[PoolJob]:
    """Yield the pools that reduce `source` to the one pixel of `target`, in running order."""
    side = LIMITS.pool_size
    stride = LIMITS.pool_stride
    while (pixels := source.shape.height * source.shape.width) > side * side:
        shape = Shape(side // stride, math.ceil(pixels / (side * stride)), source.shape.channels)
        smaller = View.scratch(f"{source.buffer} pooled", shape)
        yield _pool(source, smaller, (stride, stride))
        source = smaller
    yield _pool(source, target, (math.ceil(pixels / side), min(pixels, side)))


def _pool(source: View, target: View, size: Pair) -> PoolJob:
    """The max pool whose windows of that size lie side by side, and together cover every pixel of `source`."""
    height = size[0] * target.shape.height
    width = size[1] * target.shape.width
    return PoolJob(
        source=source.in_rows(height, width),
        rows=sliding_axis(height, size[0], size[0], before=0, outputs=target.shape.height),
        columns=sliding_axis(width, size[1], size[1], before=0, outputs=target.shape.width),
        targets=(target,),
        average=False,
        shift=0,
        source_rows=tuple(range(height)),
        source_columns=tuple(range(width)),
        zeros=None,
    )
