"""What the depthwise engine would do, as ordinary convolutions: to avoid that engine, or to relieve it.

A filter that reads one channel alone is an ordinary filter whose other weights are 0. To keep those few, the channels
are cut into blocks, and each block is a job that loads only its own.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.plan import Axis, Constant, ConvJob, DepthwiseJob, PiecewiseConstants, Shortcut, View
from yolo2dpu.dpu.compiler.tiling import split_range
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import CONV_SHIFT_CUTS, FEWEST_FILTER_WORDS, OBSERVED_MAX
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, PIECE_SUM_BIAS_SHIFT

PIECE_SHIFT_CUT = CONV_SHIFT_CUTS.start  # the position of a piece's weight, which is 1
_MOST_DOUBLINGS = 3  # of a sum's weights. Each may double the pieces that go through memory
CONSTANT_INPUT = 64  # of a channel that adds to a bias: the greatest power of 2 in int8


def depthwise_blocks(job: DepthwiseJob, dpu: Dpu) -> list[ConvJob]:
    """The ordinary convolutions, one for each block of channels, that compute a depthwise job with no producer."""
    jobs = []
    for block in channel_blocks(job.shape.channels, job.taps, dpu):
        own_weights = job.weights.values[:, :, 0, block]
        diagonal = np.einsum("yxc,fc->fyxc", own_weights, np.eye(len(block), dtype=np.int8))
        jobs.append(
            ConvJob(
                source=job.source.take_channels(block),
                rows=job.rows,
                columns=job.columns,
                targets=tuple(view.take_channels(block) for view in job.targets),
                bias=Constant.flat(f"{job.bias.name}_{block.start}", job.bias.values[block], job.bias.position),
                weights=Constant.filters(f"{job.weights.name}_{block.start}", diagonal, job.weights.position),
                shift_bias=job.shift_bias,
                shift_cut=job.shift_cut,
                act=job.act,
                piecewise=_piecewise_block(job.piecewise, block) if job.piecewise else None,
            )
        )
    return jobs


def _piecewise_block(constants: PiecewiseConstants, block: range) -> PiecewiseConstants:
    """A piecewise-linear activation's constants for one block of its channels."""

    def part(constant: Constant) -> Constant:
        """The block's channels of one constant."""
        return Constant.flat(f"{constant.name}_{block.start}", constant.values[..., block], constant.position)

    return PiecewiseConstants(
        piece_weights=part(constants.piece_weights),
        piece_biases=part(constants.piece_biases),
        sum_weights=part(constants.sum_weights),
        sum_bias=part(constants.sum_bias),
        shift_cut=constants.shift_cut,
        method=constants.method,
    )


def activation_blocks(
    constants: PiecewiseConstants, source: View, targets: tuple[View, ...], shortcut: Shortcut | None, dpu: Dpu
) -> tuple[list[ConvJob], list[ConvJob]]:
    """Apply a piecewise-linear activation to `source` by 1x1 convolutions, with the integers of piecewise.py.

    The first list has a job for each block, which saves each of its channels once for each piece, shifted so that it
    saturates at the piece's breakpoint. The jobs of the second weigh and sum those, and then add any shortcut.
    """
    piece_jobs: list[ConvJob] = []
    sum_jobs = []
    for block in channel_blocks(source.shape.channels, 1, dpu):
        terms = _terms(constants, block)
        piece_job = _piece_job(constants, terms, source, block)
        if piece_jobs and np.array_equal(piece_jobs[-1].weights.values, piece_job.weights.values):
            piece_job = replace(piece_job, weights=piece_jobs[-1].weights, reuses_weights=True)
        piece_jobs.append(piece_job)
        sum_job = _sum_job(constants, terms, piece_job.targets[0], targets, block)
        if shortcut:
            sum_job = replace(sum_job, shortcut=Shortcut(shortcut.source.take_channels(block), shortcut.sum))
        sum_jobs.append(sum_job)
    return piece_jobs, sum_jobs


def channel_blocks(channels: int, taps: int, dpu: Dpu) -> list[range]:
    """Cut channels into the smallest blocks whose filters of so many taps have as many words as real ones.

    A last block that would be too small joins the one before it.
    """
    words = math.ceil(FEWEST_FILTER_WORDS / taps)
    blocks = split_range(channels, words * dpu.input_parallel)
    if len(blocks) > 1 and dpu.words(len(blocks[-1])) < words:
        return [*blocks[:-2], range(blocks[-2].start, channels)]
    return blocks


def int8_shares(weights: np.ndarray) -> list[np.ndarray]:
    """Split whole numbers into the fewest arrays that int8 holds, and that add up to them (by Hermite's identity)."""
    count = max(1, math.ceil(weights.max() / HIGHEST), math.ceil(weights.min() / LOWEST))
    return [(weights + index) // count for index in range(count)]


def constant_inputs(shift_bias: int) -> int:
    """How many inputs of `CONSTANT_INPUT`, each weighted by the bias, make up for lowering a shift to a seen one."""
    return max(0, (1 << shift_bias) - (1 << OBSERVED_MAX.shift_bias)) // CONSTANT_INPUT


class _Term(NamedTuple):
    """One filter of a block's pieces, and what the block's sum does with its result."""

    channel: int | None  # of the block, which the filter reads. None if the result is a constant
    bias: int
    sum_weights: np.ndarray  # one for each channel of the block


def _doublings(constants: PiecewiseConstants) -> int:
    """How often the weights of an activation's sum are doubled, so that its `shift_cut` becomes a seen one."""
    missing = CONV_SHIFT_CUTS.start - constants.shift_cut
    return missing if 0 < missing <= _MOST_DOUBLINGS else 0


def _terms(constants: PiecewiseConstants, block: range) -> list[_Term]:
    """The terms of one block's sum. Usually they are each piece of each channel, weighted by its slope delta.

    A doubled weight that int8 cannot hold is shared among copies of its piece. Constant terms make up for a
    `shift_bias` that would grow beyond the seen ones. The number of terms is even, and so are the SAVEs' lengths.
    """
    doublings = _doublings(constants)
    deltas = constants.sum_weights.values[:, block].astype(int) << doublings
    biases = constants.piece_biases.values[:, block]
    one_hot = np.eye(len(block), dtype=int)
    terms = []
    for (piece, channel), delta in np.ndenumerate(deltas):
        terms += [_Term(channel, int(biases[piece, channel]), share) for share in int8_shares(delta * one_hot[channel])]
    constant = _Term(None, CONSTANT_INPUT // 2, constants.sum_bias.values[block])
    terms += [constant] * constant_inputs(PIECE_SUM_BIAS_SHIFT + doublings)
    if len(terms) % 2:
        terms.append(_Term(None, 0, np.zeros(len(block), int)))
    return terms


def _piece_job(constants: PiecewiseConstants, terms: list[_Term], source: View, block: range) -> ConvJob:
    """The job that computes the terms of one block, before they are weighted, and saves them to a buffer of theirs."""
    weights = np.zeros((len(terms), 1, 1, len(block)))
    for index, term in enumerate(terms):
        if term.channel is not None:
            weights[index, 0, 0, term.channel] = 2**PIECE_SHIFT_CUT
    bias = np.array([term.bias for term in terms])
    pieces = View.scratch(f"{source.buffer} pieces {block.start}", source.shape._replace(channels=len(terms)))
    job = pointwise_job(
        source.take_channels(block),
        (pieces,),
        Constant.filters(f"{constants.piece_weights.name}_{block.start}", weights, PIECE_SHIFT_CUT),
        Constant.flat(f"{constants.piece_biases.name}_{block.start}", bias, constants.piece_biases.position),
        shift_bias=PIECE_SHIFT_CUT + 1,  # the biases are one position coarser than the input
        shift_cut=PIECE_SHIFT_CUT,
    )
    return replace(job, is_bound_by_saves=True)


def _sum_job(
    constants: PiecewiseConstants, terms: list[_Term], pieces: View, targets: tuple[View, ...], block: range
) -> ConvJob:
    """The job that weighs and sums the terms of one block, and saves the block's channels of each target."""
    doublings = _doublings(constants)
    weights = constants.sum_weights
    bias = constants.sum_bias
    matrix = np.stack([term.sum_weights for term in terms], axis=1)
    return pointwise_job(
        pieces,
        tuple(view.take_channels(block) for view in targets),
        Constant.filters(f"{weights.name}_{block.start}", matrix[:, None, None], weights.position + doublings),
        Constant.flat(f"{bias.name}_{block.start}", bias.values[block], bias.position),
        shift_bias=min(PIECE_SUM_BIAS_SHIFT + doublings, OBSERVED_MAX.shift_bias),
        shift_cut=constants.shift_cut + doublings,
    )


def pointwise_job(
    source: View, targets: tuple[View, ...], weights: Constant, bias: Constant, shift_bias: int, shift_cut: int
) -> ConvJob:
    """A 1x1 convolution of stride 1, with no activation."""
    height, width, _ = source.shape
    return ConvJob(
        source=source,
        rows=Axis(length=height, size=1, stride=1, before=0, outputs=height),
        columns=Axis(length=width, size=1, stride=1, before=0, outputs=width),
        targets=targets,
        bias=bias,
        weights=weights,
        shift_bias=shift_bias,
        shift_cut=shift_cut,
        act=isa.NO_ACTIVATION,
        piecewise=None,
    )
