"""Min-diffs, the vendor's calibration: every tensor chooses a position in every batch, and the batches vote."""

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
from yolo2dpu.network.arithmetic import ALL_ZERO_POSITION, HIGHEST, MAX_SHIFT, non_overflow_position
from yolo2dpu.network.graph import Conv, Graph, Input, Layer, PiecewiseLinear
from yolo2dpu.network.simulator import Fixed, accumulator, chunks
from yolo2dpu.network.sums import Sums

Method = Literal["min-diffs", "non-overflow"]
Batch = np.ndarray | int  # images, or the index of an earlier batch that this one repeats
ScoreImages = Callable[[list[Fixed]], np.ndarray]  # from a batch's outputs, a number for each of its images

_LARGEST_VALUE = 2.0**100  # that a layer of an undamaged model could give


def calibrate(
    graph: Graph, batches: Iterable[Batch], method: Method = "min-diffs", checkpoints: Checkpoints = NO_CHECKPOINTS
) -> Positions:
    """Choose every position of a float graph, by the votes of `batches` of preprocessed images."""
    positions, _ = calibrate_and_score(graph, batches, lambda _: np.empty(0), method, checkpoints)
    return positions


def calibrate_and_score(
    graph: Graph, batches: Iterable[Batch], score: ScoreImages, method: Method, checkpoints: Checkpoints
) -> tuple[Positions, np.ndarray]:
    """Choose every position of a float graph, and `score` each image from its outputs, which are computed anyway.

    A repeated batch votes again without being run, and its images are scored only the first time.
    """
    calibrator = _Calibrator(graph, method)
    ballots: list[Arrays] = []
    scores = []
    for index, batch in enumerate(batches):
        if isinstance(batch, int):
            ballot = ballots[batch]
        else:
            ballot = checkpoints.remember(f"ballot {index}", partial(calibrator.vote, batch, score))
            scores.append(ballot["ratings"])
        ballots.append(ballot)
        calibrator.count(ballot)
    return calibrator.positions(), np.concatenate(scores)


def position_of(values: np.ndarray, method: Method) -> int:
    """The position that `method` chooses for an array of real values."""
    whole = Sums(values.astype(np.float32, copy=False))
    return _choose_position([whole], [whole.extremes()], method)


def slopes_position(layer: PiecewiseLinear) -> int:
    """The finest position that clips neither a layer's slopes nor their differences, which are what the DPU gets."""
    # The differences are those of the rounded slopes, so they need room for two rounding errors.
    largest_delta = np.abs(layer.slope_deltas).max() * (HIGHEST + 1) / (HIGHEST - 1)
    return non_overflow_position(0, float(max(np.abs(layer.slopes).max(), largest_delta)))


def _choose_position(parts: Sequence[Sums], extremes: Sequence[tuple[float, float]], method: Method) -> int:
    """The position for a tensor that is given in `parts`, with the lowest and highest value of each.

    Non-overflow takes the finest position that clips nothing. Min-diffs tries that and the next four, and takes the
    one with the least squared error, the first on a tie.
    """
    first = non_overflow_position(min(low for low, _ in extremes), max(high for _, high in extremes))
    if method == "non-overflow" or first == ALL_ZERO_POSITION:
        return first
    errors = np.sum(parallel_map(lambda part: part.rounding_errors(first), parts), axis=0)
    return first + int(np.argmin(errors))


class _Calibrator:
    """Runs batches through a graph whose parameters are rounded, and counts their votes. It keeps no images."""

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
        # A piecewise-linear activation's breakpoints are values of its input, so they must not be clipped.
        self._finest = {layer.inputs[0]: position_of(layer.breakpoints, "non-overflow") for layer in graph.piecewise}
        self._votes: dict[str, Counter[int]] = {layer.name: Counter() for layer in graph.layers}

    def vote(self, batch: np.ndarray, score: ScoreImages) -> Arrays:
        """Run one batch, and return its ballot: the position that each layer chose, and each image's score."""
        choices = []

        def step(layer: Layer, sources: list[Fixed]) -> Fixed:
            """Calibrate a layer, and note the position that it chose."""
            result = self._calibrate_layer(layer, sources)
            choices.append(result.position)
            return result

        outputs = self._graph.walk(step, Fixed(batch, 0))
        return {"positions": np.array(choices), "ratings": score(outputs)}

    def count(self, ballot: Arrays) -> None:
        """Add one batch's choices to the votes."""
        for votes, position in zip(self._votes.values(), ballot["positions"].tolist(), strict=True):
            votes[position] += 1

    def positions(self) -> Positions:
        """The most frequent choice of each tensor, the smallest on a tie, under the DPU's rules."""
        outputs = {name: max(sorted(votes), key=votes.__getitem__) for name, votes in self._votes.items()}
        for name, finest in self._finest.items():
            outputs[name] = min(outputs[name], finest)
        return apply_rules(self._graph, Positions(outputs, self._weights, self._biases))

    def _calibrate_layer(self, layer: Layer, sources: list[Fixed]) -> Fixed:
        """Compute a layer for a whole batch, choose a position from its sums, and return them rounded at that."""
        shape = self._graph.shapes[layer.name]
        out = np.empty((len(sources[0].integers), *shape), np.int8)
        image_chunks = chunks(len(out), shape)

        def accumulate(images: slice) -> tuple[Sums, tuple[float, float]]:
            """The layer's sums for some of the images, and their lowest and highest value."""
            sums = self._accumulators[layer.name]([source.part(images) for source in sources])
            return sums, sums.extremes()

        parts, extremes = zip(*parallel_map(accumulate, image_chunks), strict=True)
        largest = np.abs(extremes).max()
        if not math.isfinite(largest) or largest > _LARGEST_VALUE:
            raise UserError(f"the values of {layer.name} overflow. The weights are damaged; use an earlier copy.")
        method = "non-overflow" if isinstance(layer, Input) else self._method
        position = _choose_position(parts, extremes, method)
        if layer.name in self._finest:  # at the position of a result that is all but zero, breakpoints would overflow
            position = min(position, self._finest[layer.name] + MAX_SHIFT)
        parallel_map(lambda index: parts[index].rounded(position, out[image_chunks[index]]), range(len(parts)))
        return Fixed(out, position)
