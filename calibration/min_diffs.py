"""The vendor's calibration: every tensor chooses a position in every batch, and the batches vote."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Literal

import numpy as np

from yolo2dpu.calibration.positions import Positions, apply_rules, round_to_nearest
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import parallel_map
from yolo2dpu.network.arithmetic import ALL_ZERO_POSITION, HIGHEST, non_overflow_position
from yolo2dpu.network.graph import Conv, Graph, Input, Layer, PiecewiseLinear
from yolo2dpu.network.simulator import Fixed, accumulator, chunks
from yolo2dpu.network.sums import Sums

Method = Literal["min-diffs", "non-overflow"]
Batch = np.ndarray | int  # images, or the index of an earlier batch that this one repeats
Rate = Callable[[list[Fixed]], np.ndarray]  # a number for each image of a batch, from its outputs


def choose_position(parts: Sequence[Sums], extremes: Sequence[tuple[float, float]], method: Method) -> int:
    """Of the non-overflow position and the next four, the one with least squared error; the first on a tie."""
    first = non_overflow_position(min(low for low, _ in extremes), max(high for _, high in extremes))
    if method == "non-overflow" or first == ALL_ZERO_POSITION:
        return first
    errors = np.sum(parallel_map(lambda part: part.rounding_errors(first), parts), axis=0)
    return first + int(np.argmin(errors))


def position_of(values: np.ndarray, method: Method) -> int:
    whole = Sums(values.astype(np.float32, copy=False))
    return choose_position([whole], [whole.extremes()], method)


def slopes_position(layer: PiecewiseLinear) -> int:
    """The finest position that clips neither the slopes nor the differences of the rounded ones, which the DPU gets."""
    steepest = max(np.abs(layer.slopes).max(), np.abs(layer.slope_deltas).max() * (HIGHEST + 1) / (HIGHEST - 1))
    return non_overflow_position(0, float(steepest))


class _Calibrator:
    """Feed it batches with `vote`, `count` the votes, and ask for the `positions`. It keeps no images."""

    def __init__(self, graph: Graph, method: Method) -> None:
        self._method = method
        self._graph = graph
        self._weights = {
            layer.name: position_of(layer.weights, method) if isinstance(layer, Conv) else slopes_position(layer)
            for layer in graph.weighted
        }
        self._biases = {conv.name: position_of(conv.bias, method) for conv in graph.convs if conv.bias is not None}
        rounded = round_to_nearest(graph, Positions({}, self._weights, self._biases))
        self._accumulators = {layer.name: accumulator(layer) for layer in rounded.layers}
        self._votes: dict[str, Counter[int]] = {layer.name: Counter() for layer in graph.layers}

    def vote(self, batch: np.ndarray, rate: Rate) -> Arrays:
        """Each layer chooses from the whole batch, and passes on values rounded by that choice."""
        choices = []

        def step(layer: Layer, sources: list[Fixed]) -> Fixed:
            result = self._calibrate_layer(layer, sources)
            choices.append(result.position)
            return result

        outputs = self._graph.walk(step, Fixed(batch, 0))
        return {"positions": np.array(choices), "ratings": rate(outputs)}

    def count(self, ballot: Arrays) -> None:
        for votes, position in zip(self._votes.values(), ballot["positions"].tolist(), strict=True):
            votes[position] += 1

    def positions(self) -> Positions:
        """The most frequent choice of each tensor, the smallest on a tie, under the DPU's rules."""
        outputs = {name: max(sorted(votes), key=votes.__getitem__) for name, votes in self._votes.items()}
        for layer in self._graph.piecewise:  # its breakpoints are values of its input, so they must not be clipped
            (source,) = layer.inputs
            outputs[source] = min(outputs[source], position_of(layer.breakpoints, "non-overflow"))
        return apply_rules(self._graph, Positions(outputs, self._weights, self._biases))

    def _calibrate_layer(self, layer: Layer, sources: list[Fixed]) -> Fixed:
        shape = self._graph.shapes[layer.name]
        out = np.empty((len(sources[0].integers), *shape), np.int8)
        pieces = chunks(len(out), shape)

        def accumulate(images: slice) -> tuple[Sums, tuple[float, float]]:
            sums = self._accumulators[layer.name]([source.part(images) for source in sources])
            return sums, sums.extremes()

        parts, extremes = zip(*parallel_map(accumulate, pieces), strict=True)
        if not math.isfinite(np.abs(extremes).max()) or np.abs(extremes).max() > 2.0**100:
            raise UserError(f"the values of {layer.name} overflow. The weights are damaged; use an earlier copy.")
        position = choose_position(parts, extremes, "non-overflow" if isinstance(layer, Input) else self._method)
        parallel_map(lambda index: parts[index].rounded(position, out[pieces[index]]), range(len(parts)))
        return Fixed(out, position)


def calibrate(
    graph: Graph, batches: Iterable[Batch], method: Method = "min-diffs", checkpoints: Checkpoints = NO_CHECKPOINTS
) -> Positions:
    return calibrate_and_rate(graph, batches, lambda _: np.empty(0), method, checkpoints)[0]


def calibrate_and_rate(
    graph: Graph, batches: Iterable[Batch], rate: Rate, method: Method, checkpoints: Checkpoints
) -> tuple[Positions, np.ndarray]:
    """The images go through the whole network anyway, so each is rated too. One that is repeated is rated once."""
    calibrator, ballots, ratings = _Calibrator(graph, method), list[Arrays](), []
    for index, batch in enumerate(batches):
        if isinstance(batch, int):
            ballots.append(ballots[batch])
        else:
            ballots.append(checkpoints.remember(f"ballot {index}", partial(calibrator.vote, batch, rate)))
            ratings.append(ballots[-1]["ratings"])
        calibrator.count(ballots[-1])
    return calibrator.positions(), np.concatenate(ratings)
