"""For the cautious program: a convolution with a kernel size, a stride and a load that real programs show."""

import math
from dataclasses import replace

import numpy as np

from yolo2dpu.dpu.compiler.plan import COPY, Axis, Constant, ConvJob, SumJob, View
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.envelope import AUGMENTED_LOADS, CONV_KERNEL_SIZES, FEWEST_FILTER_WORDS, OBSERVED_MAX
from yolo2dpu.network.graph import Pair, Shape


def has_seen_augmentation(job: ConvJob, dpu: Dpu) -> bool:
    """Whether real programs show an augmented job's kernel size, and its LOADs however its columns are tiled."""
    channels = job.source.shape.channels
    columns = job.columns
    overhang = columns.span(range(columns.outputs)).stop - columns.length
    if overhang > 0:  # one tile might have both ends, which no real LOAD has
        return False
    step = columns.stride * channels
    loads = {(step, job.bank_channels, head_zeros, 0) for head_zeros in (0, columns.before * channels)}
    return loads <= AUGMENTED_LOADS and (job.rows.size, 1) in _seen_sizes(job.bank_channels, dpu)


def _seen_sizes(channels: int, dpu: Dpu) -> list[Pair]:
    """The seen kernel sizes that give a filter over so many channels enough words, and still fit its bank."""
    allowed_words = range(FEWEST_FILTER_WORDS, BANK_WORDS + 1)
    return [size for size in CONV_KERNEL_SIZES if math.prod(size) * dpu.words(channels) in allowed_words]


def with_seen_size(job: ConvJob, dpu: Dpu) -> ConvJob:
    """The job with zeros around its filters, up to the smallest seen kernel size that holds them.

    It is the job itself if its size is seen, if it is augmented, or if no seen size will do.
    """
    sizes = _seen_sizes(job.source.shape.channels, dpu)
    size = next((each for each in sizes if each[0] >= job.rows.size and each[1] >= job.columns.size), None)
    if job.augmented or size is None or size == (job.rows.size, job.columns.size):
        return job
    rows, row_zeros = _widened(job.rows, size[0])
    columns, column_zeros = _widened(job.columns, size[1])
    weights = np.pad(job.weights.values, [(0, 0), row_zeros, column_zeros, (0, 0)])
    return _with_window(job, job.source, rows, columns, weights)


def _widened(axis: Axis, size: int) -> tuple[Axis, Pair]:
    """An axis with a longer window around the same inputs, and the taps that it gains before and after them."""
    before = (size - axis.size) // 2
    after = size - axis.size - before
    return replace(axis, size=size, before=axis.before + before), (before, after)


def needs_space_to_depth(job: ConvJob) -> bool:
    """Whether a job's window is strided and unseen, and `space_to_depth` can rearrange its input with seen SAVEs."""
    rows = job.rows
    columns = job.columns
    stride = max(rows.stride, columns.stride)
    is_seen = (rows.size, columns.size) in CONV_KERNEL_SIZES and stride <= OBSERVED_MAX.stride
    if stride == 1 or is_seen or job.augmented or not job.source.is_dense:
        return False
    burst = columns.stride * job.source.shape.channels
    divides = rows.length % rows.stride == 0 and columns.length % columns.stride == 0
    return divides and burst % 2 == 0 and rows.stride * burst <= OBSERVED_MAX.save_ddr_step


def space_to_depth(job: ConvJob, buffer: str) -> tuple[list[SumJob], ConvJob]:
    """Rewrite a strided convolution as copies into `buffer`, and a smaller convolution of stride 1 over that.

    The copies put each patch of the strides' size into one pixel. So a 6x6 of stride 2 over 3 channels becomes a 3x3
    over 12. The pixels of a patch's row lie end to end already, so there is one copy for each of its rows.
    """
    tall = job.rows.stride
    wide = job.columns.stride
    rows, row_zeros = _over_patches(job.rows)
    columns, column_zeros = _over_patches(job.columns)
    burst = wide * job.source.shape.channels
    patches = View.whole(buffer, Shape(rows.length, columns.length, tall * burst))
    copies = []
    for row in range(tall):
        source = View(job.source.buffer, patches.shape._replace(channels=burst), burst, row=row, row_step=tall)
        copies.append(SumJob(sources=(source,), sum=COPY, targets=(patches.part(row * burst, source.shape),)))
    padded = np.pad(job.weights.values, [(0, 0), row_zeros, column_zeros, (0, 0)])
    by_patch = padded.reshape(job.filters, rows.size, tall, columns.size, burst).swapaxes(2, 3)
    weights = by_patch.reshape(job.filters, rows.size, columns.size, tall * burst)
    return copies, _with_window(job, patches, rows, columns, weights)


def _over_patches(axis: Axis) -> tuple[Axis, Pair]:
    """An axis counted in patches of its stride, and the taps that fill up its window's first and last patch."""
    zeros_before = -axis.before % axis.stride
    zeros_after = -(zeros_before + axis.size) % axis.stride
    in_patches = Axis(
        length=axis.length // axis.stride,
        size=(zeros_before + axis.size + zeros_after) // axis.stride,
        stride=1,
        before=(axis.before + zeros_before) // axis.stride,
        outputs=axis.outputs,
    )
    return in_patches, (zeros_before, zeros_after)


def _with_window(job: ConvJob, source: View, rows: Axis, columns: Axis, weights: np.ndarray) -> ConvJob:
    """The job with another input, window and weights, which are [filters, height, width, inputs]."""
    constant = Constant.filters(job.weights.name, weights, job.weights.position)
    return replace(job, source=source, rows=rows, columns=columns, weights=constant)
