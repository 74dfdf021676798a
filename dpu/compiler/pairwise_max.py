"""For the cautious program: any max pool as a chain of 2x2 pools of stride 2, the only kind that real programs show.

A window's maximum is the greater of those of its two halves, which may overlap. A pool's job loads whichever rows and
columns it lists, so each link loads the two halves of every window side by side. A 5x5 pool takes three links: for
windows of 2, of 3 and of 5.
"""

import math
from dataclasses import replace

import numpy as np

from yolo2dpu.dpu.compiler.plan import Axis, Constant, PoolJob, View
from yolo2dpu.network.graph import Shape

_Indices = tuple[int | None, ...]  # the rows or columns that a link loads, two for each result. None stands for zeros


def pairwise_pools(job: PoolJob, name: str) -> list[PoolJob]:
    """The chain of 2x2 pools of stride 2 that computes a max pool. Its buffers and constants are named after `name`."""
    links = max(1, math.ceil(math.log2(max(job.rows.size, job.columns.size))))
    all_rows = _link_indices(job.rows, job.source_rows, links)
    all_columns = _link_indices(job.columns, job.source_columns, links)
    source = job.source
    chain = []
    for link, (rows, columns) in enumerate(zip(all_rows, all_columns, strict=True)):
        result = View.scratch(f"{name} maxima {link}", Shape(len(rows) // 2, len(columns) // 2, job.shape.channels))
        zeros = None
        if None in rows or None in columns:
            zeros = Constant.flat(f"{name}_zeros", np.zeros(len(columns) * job.shape.channels), position=0)
        chain.append(
            PoolJob(
                source=source,
                rows=_pairs(len(rows)),
                columns=_pairs(len(columns)),
                targets=(result,),
                average=False,
                shift=0,
                source_rows=rows,
                source_columns=columns,
                zeros=zeros,
            )
        )
        source = result
    return [*chain[:-1], replace(chain[-1], targets=job.targets, shift=job.shift)]


def _pairs(length: int) -> Axis:
    """The axis of a window of 2 with stride 2, over an even length."""
    return Axis(length=length, size=2, stride=2, before=0, outputs=length // 2)


def _link_indices(axis: Axis, padded: _Indices, links: int) -> list[_Indices]:
    """For each link along one axis, what it loads: the first from the source, and the others from the link before.

    `padded` has the source's index for each place along the pool's padded input.
    """
    starts = list(range(0, axis.outputs * axis.stride, axis.stride))  # of the windows whose maxima a link computes
    size = axis.size
    last_link_first: list[_Indices] = []
    for links_before in reversed(range(links)):
        half_size = math.ceil(size / 2)  # the middle of an odd window is in both halves
        half_starts = [half for start in starts for half in (start, start + size - half_size)]
        starts = sorted(set(half_starts))
        size = half_size
        places = {start: place for place, start in enumerate(starts)} if links_before else padded
        last_link_first.append(tuple(places[start] for start in half_starts))
    return last_link_first[::-1]
