"""The DPU's attention in ordinary tensor ops, so that the int8 exports give exactly the simulator's values.

It follows network/attention.py step by step. Its tensors are [images, rows, columns] of whole numbers, held in floats.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Literal, Protocol

import numpy as np

from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.attention import ScoreShifts, values_shift
from yolo2dpu.network.graph import Attention, Graph
from yolo2dpu.network.softmax import (
    EXPONENTIAL,
    LOGARITHM_SHIFT,
    SLOPE_SHIFT,
    TOP_SCORE,
    Curve,
    Logarithm,
    bands,
    logarithm,
)

Elementwise = Literal["Add", "Sub", "Mul", "Max", "Min", "Floor"]
Reduction = Literal["Max", "Sum"]
Operand = str | float | np.ndarray  # a tensor's name, a number, or a number for each column


class MatrixOps(Protocol):
    """What a format's writer must be able to add. Each method returns the name of its result."""

    def elementwise(self, op: Elementwise, source: str, *others: Operand) -> str:
        """Add an op on each value of `source` and of any other operand, with broadcasting."""

    def reduce_rows(self, op: Reduction, source: str) -> str:
        """Add the reduction of each row to one column."""

    def product(self, first: str, second: str, transposes_second: bool = False) -> str:
        """Add the product of two matrices of each image."""


def add_integer_attention(ops: MatrixOps, graph: Graph, layer: Attention, sources: Sequence[str]) -> str:
    """Add a quantized head of attention. Its `sources` and its result are real values, [images, pixels, channels]."""
    height, width, channels = graph.shapes[layer.inputs[0]]
    pixels = height * width
    steps = _Steps(ops, pixels)
    positions = [graph.position(name) for name in layer.inputs]
    queries, keys, values = map(steps.scaled, sources, positions)
    queries_position, keys_position, values_position = positions
    scores = steps.scores(queries, keys, ScoreShifts.of(channels, queries_position, keys_position))

    exponentials = steps.curve(EXPONENTIAL, ops.elementwise("Add", scores, TOP_SCORE))
    logarithms = steps.logarithm(logarithm(pixels), ops.reduce_rows("Sum", exponentials))
    normalized = ops.elementwise("Sub", scores, logarithms)

    position = graph.position(layer.name)
    shift = values_shift(pixels, values_position, position)
    values = steps.shifted_right(values, shift)
    terms = []
    for band in bands(pixels):
        probabilities = steps.curve(band.curve, ops.elementwise("Add", normalized, band.bias))
        sums_position = band.position + values_position - shift
        terms.append(steps.shifted_right(ops.product(probabilities, values), sums_position - position))
    return steps.scaled(reduce(steps.saturating_sum, terms), -position)


class _Steps:
    """The parts of attention among so many pixels. Each method adds ops, and returns the name of their result."""

    def __init__(self, ops: MatrixOps, pixels: int) -> None:
        self._ops = ops
        self._apply = ops.elementwise
        self._pixels = pixels

    def scores(self, queries: str, keys: str, shifts: ScoreShifts) -> str:
        """Add each query's scores less their maximum, which is found in rounds. They are rounded, but not clipped."""
        queries = self.shifted_right(queries, shifts.queries)
        keys = self.shifted_right(keys, shifts.keys)
        products = self._ops.product(queries, keys, transposes_second=True)
        greatest = self._ops.reduce_rows("Max", products)
        left_over = greatest
        for shift in shifts.maxima:
            left_over = self._apply("Sub", left_over, self.scaled(self.shifted_right(left_over, shift), shift))
        maximum = self._apply("Sub", greatest, left_over)
        return self._rounded(self._apply("Sub", products, maximum), shifts.scores)

    def curve(self, curve: Curve, inputs: str) -> str:
        """Add a piecewise-linear exponential, with its own variant for each key, of inputs that first saturate."""
        inputs = self._saturated(inputs)
        variants = curve.variants(self._pixels)
        pieces = []
        for breakpoints, deltas in zip(curve.breakpoints[variants].T, curve.slope_deltas[variants].T, strict=True):
            past = self._apply("Max", self._apply("Sub", inputs, breakpoints), 0)
            pieces.append(self._apply("Mul", past, deltas))
        return self.shifted_right(reduce(self._sum, pieces), SLOPE_SHIFT)

    def logarithm(self, function: Logarithm, totals: str) -> str:
        """Add the logarithm of each row's total, as a weighted sum of ramps."""
        slopes = np.concatenate([ramps.weights / 2**ramps.shift for ramps in function.ramps])
        biases = np.concatenate([ramps.biases for ramps in function.ramps])
        ramp_values = self.shifted_right(self._apply("Add", self._apply("Mul", totals, slopes), biases), 0)
        weighted = self._ops.reduce_rows("Sum", self._apply("Mul", ramp_values, function.weights))
        return self.shifted_right(self._apply("Add", weighted, function.bias << LOGARITHM_SHIFT), LOGARITHM_SHIFT)

    def scaled(self, source: str, exponent: int) -> str:
        """Add a multiplication by a power of two."""
        return self._apply("Mul", source, 2.0**exponent) if exponent else source

    def shifted_right(self, source: str, shift: int) -> str:
        """Add the DPU's right shift, which rounds ties up and saturates to int8."""
        return self._saturated(self._rounded(source, shift))

    def saturating_sum(self, first: str, second: str) -> str:
        """Add the sum of two int8 tensors, saturated to int8."""
        return self._saturated(self._sum(first, second))

    def _sum(self, first: str, second: str) -> str:
        """Add the sum of two tensors."""
        return self._apply("Add", first, second)

    def _rounded(self, source: str, shift: int) -> str:
        """Add a right shift that rounds ties up."""
        return self._apply("Floor", self._apply("Add", self.scaled(source, -shift), 0.5))

    def _saturated(self, source: str) -> str:
        """Add a clip to the range of int8."""
        return self._apply("Min", self._apply("Max", source, LOWEST), HIGHEST)
