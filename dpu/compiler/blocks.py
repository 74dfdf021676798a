"""For the cautious program: what the depthwise engine would do, as ordinary convolutions.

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
from yolo2dpu.dpu.envelope import CONV_SHIFT_CUTS, FEWEST_FILTER_WORDS
from yolo2dpu.network.arithmetic import HIGHEST, PIECE_SUM_BIAS_SHIFT

_PIECE_SHIFT_CUT = CONV_SHIFT_CUTS.start  # the position of a piece's weight, which is 1
_MOST_DOUBLINGS = 3  # of a sum's weights. Each may double the pieces that go through memory


def depthwise_blocks(job: DepthwiseJob, dpu: Dpu) -> list[ConvJob]:
    """The ordinary convolutions, one for each block of channels, that compute a depthwise job with nothing fused."""
    jobs = []
    for block in _blocks(job.shape.channels, job.taps, dpu):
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
                piecewise=None,
            )
        )
    return jobs


def activation_blocks(
    constants: PiecewiseConstants, source: View, targets: tuple[View, ...], shortcut: Shortcut | None, dpu: Dpu
) -> tuple[list[ConvJob], list[ConvJob]]:
    """Apply a piecewise-linear activation to `source` by 1x1 convolutions, with the integers of piecewise.py.

    The first list has a job for each block, which saves each of its channels once for each piece, shifted so that it
    saturates at the piece's breakpoint. The jobs of the second weigh and sum those, and then add any shortcut.
    """
    terms = _terms(constants)
    piece_jobs: list[ConvJob] = []
    sum_jobs = []
    for block in _blocks(source.shape.channels, 1, dpu):
        piece_job = _piece_job(constants, terms, source, block)
        if piece_jobs and piece_jobs[-1].filters == piece_job.filters:
            piece_job = replace(piece_job, weights=piece_jobs[-1].weights, reuses_weights=True)
        piece_jobs.append(piece_job)
        sum_job = _sum_job(constants, terms, piece_job.targets[0], targets, block)
        if shortcut:
            sum_job = replace(sum_job, shortcut=Shortcut(shortcut.source.take_channels(block), shortcut.sum))
        sum_jobs.append(sum_job)
    return piece_jobs, sum_jobs


def _blocks(channels: int, taps: int, dpu: Dpu) -> list[range]:
    """Cut channels into the smallest blocks whose filters of so many taps have as many words as real ones.

    A last block that would be too small joins the one before it.
    """
    words = math.ceil(FEWEST_FILTER_WORDS / taps)
    blocks = split_range(channels, words * dpu.input_parallel)
    if len(blocks) > 1 and dpu.words(len(blocks[-1])) < words:
        return [*blocks[:-2], range(blocks[-2].start, channels)]
    return blocks


class _Terms(NamedTuple):
    """The terms of an activation's sum, each a piece times a weight. A piece may be in several."""

    pieces: list[int]  # of each term
    weights: np.ndarray  # [terms, channels]
    doublings: int  # a piece's weights add up to its slope delta, doubled so many times


def _terms(constants: PiecewiseConstants) -> _Terms:
    """Double an activation's slope deltas until its shift is a seen one, and split those beyond int8 into terms."""
    doublings = max(0, CONV_SHIFT_CUTS.start - constants.shift_cut)
    if doublings > _MOST_DOUBLINGS:
        doublings = 0
    pieces = []
    weights = []
    for piece, deltas in enumerate(constants.sum_weights.values.astype(int) << doublings):
        shares = max(1, math.ceil(np.abs(deltas).max() / HIGHEST))
        for share in range(shares):
            pieces.append(piece)
            weights.append((deltas + share) // shares)  # these add up to `deltas`, by Hermite's identity
    return _Terms(pieces, np.array(weights), doublings)


def _piece_job(constants: PiecewiseConstants, terms: _Terms, source: View, block: range) -> ConvJob:
    """The job that saves the pieces of one block to a buffer of their own: all its channels for each term in turn."""
    biases = constants.piece_biases
    bias = biases.values[terms.pieces][:, block].ravel()
    identities = np.tile(np.eye(len(block), dtype=int) << _PIECE_SHIFT_CUT, (len(terms.pieces), 1))
    pieces = View.scratch(f"{source.buffer} pieces {block.start}", source.shape._replace(channels=len(bias)))
    return _pointwise_job(
        source.take_channels(block),
        (pieces,),
        Constant.filters(f"{constants.piece_weights.name}_{block.start}", identities[:, None, None], _PIECE_SHIFT_CUT),
        Constant.flat(f"{biases.name}_{block.start}", bias, biases.position),
        shift_bias=_PIECE_SHIFT_CUT + 1,  # the biases are one position coarser than the input
        shift_cut=_PIECE_SHIFT_CUT,
    )


def _sum_job(
    constants: PiecewiseConstants, terms: _Terms, pieces: View, targets: tuple[View, ...], block: range
) -> ConvJob:
    """The job that weighs and sums the pieces of one block, and saves the block's channels of each target."""
    weights = constants.sum_weights
    bias = constants.sum_bias
    diagonals = np.hstack([np.diag(term[block]) for term in terms.weights])
    return _pointwise_job(
        pieces,
        tuple(view.take_channels(block) for view in targets),
        Constant.filters(f"{weights.name}_{block.start}", diagonals[:, None, None], weights.position + terms.doublings),
        Constant.flat(f"{bias.name}_{block.start}", bias.values[block], bias.position),
        shift_bias=PIECE_SUM_BIAS_SHIFT + terms.doublings,
        shift_cut=constants.shift_cut + terms.doublings,
    )


def _pointwise_job(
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
