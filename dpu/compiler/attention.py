"""The jobs of one head of attention. network/attention.py has the same integers, and docs/compiler.md the method.

Each product of two tensors is a 1x1 convolution whose filters are the pixels of one of them. To subtract something
from all the scores of a query, that query gets it in more channels, and every key gets a negative constant there.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.axes import sliding_axis
from yolo2dpu.dpu.compiler.blocks import activation_blocks, pointwise_job
from yolo2dpu.dpu.compiler.global_max import global_max_jobs, pooled_in_pairs
from yolo2dpu.dpu.compiler.plan import (
    Batch,
    Constant,
    ConvJob,
    PiecewiseConstants,
    ProductJob,
    Record,
    Shortcut,
    Sum,
    View,
)
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.lanes import subtracting_channels
from yolo2dpu.network.arithmetic import HIGHEST, PIECE_SHIFT, PIECE_SUM_BIAS_SHIFT, piece_biases
from yolo2dpu.network.attention import MOST_INPUT_SHIFT, ScoreShifts, values_shift
from yolo2dpu.network.graph import Shape
from yolo2dpu.network.softmax import (
    EXPONENTIAL,
    LOGARITHM_SHIFT,
    SCORE_POSITION,
    SLOPE_SHIFT,
    TOP_SCORE,
    Curve,
    bands,
    logarithm,
)

_ONE_SHIFT = 6  # the position of a copying filter's weight, which is 1
_ONE = 2**_ONE_SHIFT
_ADD = Sum(read_shifts=(0, 0), write_shift=0, relu=False)


class AttentionJobs:
    """Builds the jobs of the node called `name`, from its queries, keys and values to `targets` at `position`."""

    def __init__(self, name: str, inputs: Sequence[Record], targets: tuple[View, ...], position: int, dpu: Dpu) -> None:
        self._name = name
        self._queries, self._keys, self._values = inputs
        self._targets = targets
        self._position = position
        self._dpu = dpu
        self._height, self._width, channels = self._queries.view.shape
        self._pixels = self._height * self._width
        self._shifts = ScoreShifts.of(channels, self._queries.position, self._keys.position)
        self._values_shift = values_shift(self._pixels, self._values.position, position)
        # What is subtracted: each round's maximum, and then the logarithm. Each starts at an even address.
        self._subtracted_shifts = *self._shifts.maxima, self._shifts.scores
        extra_counts = map(subtracting_channels, self._subtracted_shifts)
        ends = list(accumulate(extra_counts, initial=channels + channels % 2))
        self._extra_channels = [range(start, stop) for start, stop in pairwise(ends)]
        self._wide_queries = self._buffer("queries", ends[-1])
        self._wide_keys = self._buffer("keys", ends[-1])
        self._matrix = self._buffer("matrix", self._pixels)  # the exponentials, and then each band in turn

    def batches(self) -> Iterator[Batch]:
        """Yield all the batches, in running order."""
        transposition = self._transpose_values()
        yield Batch((self._widen_queries(), self._widen_keys(), transposition))
        for index in range(len(self._shifts.maxima)):
            yield from self._find_maximum(index)
        yield from self._exponentials("exponentials", EXPONENTIAL, TOP_SCORE, self._extra_channels[-1].start)
        yield from self._find_logarithm()
        yield from self._weigh_values(transposition.targets[0])

    def _buffer(self, purpose: str, channels: int) -> View:
        """One of the node's own buffers, with so many channels for each pixel of the layer."""
        return View.scratch(f"{self._name} {purpose}", Shape(self._height, self._width, channels))

    def _pointwise(
        self, purpose: str, source: View, target: View, weights: np.ndarray, bias: np.ndarray, shift: int
    ) -> ConvJob:
        """A 1x1 convolution with constant weights as [filters, inputs], and a bias at the position of its result."""
        filters = Constant.filters(f"{self._name}_{purpose}_weights", weights[:, None, None], shift)
        biases = Constant.flat(f"{self._name}_{purpose}_bias", bias, position=0)
        return pointwise_job(source, (target,), filters, biases, shift if bias.any() else 0, shift)

    def _product(self, purpose: str, source: View, factor: View, target: View, shift: int, bias: int = 0) -> ProductJob:
        """The job that multiplies each pixel of `source` by each of `factor`. `bias` is at the result's position."""
        height, width, _ = source.shape
        halvings = int(bias > HIGHEST)  # the one bias beyond int8 is even
        biases = np.full(factor.shape.height * factor.shape.width, bias >> halvings)
        return ProductJob(
            source=source,
            factor=factor,
            rows=sliding_axis(height, size=1, stride=1, before=0, outputs=height),
            columns=sliding_axis(width, size=1, stride=1, before=0, outputs=width),
            targets=(target,),
            bias=Constant.flat(f"{self._name}_{purpose}_bias", biases, -halvings),
            shift_bias=shift + halvings if bias else 0,
            shift_cut=shift,
            act=isa.NO_ACTIVATION,
            piecewise=None,
        )

    def _widen_queries(self) -> ConvJob:
        """The job that copies the queries to where they have room for more channels."""
        source = self._queries.view
        channels = self._extra_channels[0].start
        weights = _ONE * np.eye(channels, source.shape.channels)
        target = self._wide_queries.take_channels(range(channels))
        shift = _ONE_SHIFT + self._shifts.queries
        return self._pointwise("queries", source, target, weights, np.zeros(channels), shift)

    def _widen_keys(self) -> ConvJob:
        """The job that copies the keys, and gives them the constants that subtract the queries' extra channels."""
        source = self._keys.view
        bias = np.zeros(self._wide_keys.shape.channels)
        for channels, shift in zip(self._extra_channels, self._subtracted_shifts, strict=True):
            bias[channels] = -(2**shift) / len(channels)
        weights = _ONE * np.eye(len(bias), source.shape.channels)
        return self._pointwise("keys", source, self._wide_keys, weights, bias, _ONE_SHIFT + self._shifts.keys)

    def _transpose_values(self) -> ProductJob:
        """The job that multiplies an identity matrix by the values, which gives a pixel for each of their channels."""
        channels = self._values.view.shape.channels
        rows = math.gcd(channels, self._dpu.pixel_parallel)
        shape = Shape(rows, channels // rows, channels)
        identity = Constant.flat(f"{self._name}_identity", _ONE * np.eye(channels), _ONE_SHIFT)
        target = View.scratch(f"{self._name} values", shape._replace(channels=self._pixels))
        shift = _ONE_SHIFT + min(self._values_shift, MOST_INPUT_SHIFT)
        return self._product("values", View.of_constant(identity, shape), self._values.view, target, shift)

    def _find_maximum(self, index: int) -> Iterator[Batch]:
        """Yield one round of the search for each query's greatest score, which ends in more channels of the queries.

        A pool takes the maximum over pixels, so here the keys are the pixels, and the queries the channels.
        """
        purpose = f"maximum{index}"
        extra = self._extra_channels[index]
        keys = self._wide_keys.take_channels(range(extra.start))
        queries = self._wide_queries.take_channels(range(extra.start))
        scores = self._product(purpose, keys, queries, self._matrix, self._shifts.maxima[index])
        scores = pooled_in_pairs(scores, self._dpu)
        yield Batch((scores,))
        maxima = View.whole(f"{self._name} maxima", Shape(1, 1, self._pixels))
        for pool in global_max_jobs(scores.saved_views[0], maxima):
            yield Batch((pool,))
        by_pixel = View.whole(maxima.buffer, Shape(self._height, self._width, 1))
        target = self._wide_queries.take_channels(extra)
        ones = np.full((len(extra), 1), _ONE)
        copy = self._pointwise(f"{purpose}_copy", by_pixel, target, ones, np.zeros(len(extra)), _ONE_SHIFT)
        yield Batch((copy,))

    def _exponentials(self, purpose: str, curve: Curve, bias: int, channels: int) -> Iterator[Batch]:
        """Yield the batches that fill the matrix with a curve of the scores, taken over the first so many channels."""
        queries = self._wide_queries.take_channels(range(channels))
        keys = self._wide_keys.take_channels(range(channels))
        scores = self._product(purpose, queries, keys, self._matrix, self._shifts.scores, bias)
        constants = self._curve_constants(purpose, curve)
        if self._dpu.depthwise_parallel:
            yield Batch((replace(scores, piecewise=constants),))
            return
        yield Batch((scores,))
        for blocks in activation_blocks(constants, self._matrix, (self._matrix,), None, self._dpu):
            yield Batch(tuple(blocks))

    def _curve_constants(self, purpose: str, curve: Curve) -> PiecewiseConstants:
        """A curve as a piecewise-linear activation, with a channel for each key."""
        name = f"{self._name}_{purpose}_curve"
        variants = curve.variants(self._pixels)
        biases = piece_biases(curve.breakpoints[variants].T, input_position=0)
        deltas = curve.slope_deltas[variants].T
        return PiecewiseConstants(
            piece_weights=Constant.flat(f"{name}_ones", np.full(self._pixels, 2**PIECE_SHIFT), PIECE_SHIFT),
            piece_biases=Constant.flat(f"{name}_knees", biases, SCORE_POSITION - 1),
            sum_weights=Constant.flat(f"{name}_weights", deltas, SLOPE_SHIFT),
            sum_bias=Constant.flat(f"{name}_bias", deltas.sum(axis=0), SLOPE_SHIFT - PIECE_SUM_BIAS_SHIFT),
            shift_cut=SLOPE_SHIFT,
        )

    def _find_logarithm(self) -> Iterator[Batch]:
        """Yield the batches that take the logarithm of each query's total, into the last channels of the queries."""
        all_ramps, weights, bias = logarithm(self._pixels)
        totals = self._buffer("totals", len(weights))
        jobs = []
        for index, ramps in enumerate(all_ramps):
            count = len(ramps.weights)
            target = totals.take_channels(range(index * count, (index + 1) * count))
            filters = np.tile(ramps.weights[:, None], self._pixels)
            jobs.append(self._pointwise(f"ramps{index}", self._matrix, target, filters, ramps.biases, ramps.shift))
        yield Batch(tuple(jobs))
        extra = self._extra_channels[-1]
        target = self._wide_queries.take_channels(extra)
        filters = np.tile(weights, (len(extra), 1))
        weighted_sum = self._pointwise("logarithm", totals, target, filters, np.full(len(extra), bias), LOGARITHM_SHIFT)
        yield Batch((weighted_sum,))

    def _weigh_values(self, transposed: View) -> Iterator[Batch]:
        """Yield the batches that make each band of the probabilities, and add up their products with the values."""
        values_position = self._values.position - self._values_shift
        all_bands = bands(self._pixels)
        shortcut = None
        for band in all_bands:
            purpose = f"band{band.position}"
            yield from self._exponentials(purpose, band.curve, band.bias, self._wide_queries.shape.channels)
            so_far = self._buffer(purpose, self._values.view.shape.channels)
            shift = band.position + values_position - self._position
            job = self._product(f"{purpose}_values", self._matrix, transposed, so_far, shift)
            targets = self._targets if band is all_bands[-1] else job.targets
            yield Batch((replace(job, targets=targets, shortcut=shortcut),))
            shortcut = Shortcut(so_far, _ADD)
