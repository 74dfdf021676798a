"""How much every value in the network matters to the detections, from one backward pass per image.

The gradient of a random ±1 projection of the head features has, as its expected square, the error that
unit noise on that value causes. So one pass measures every tensor at once.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from yolo2dpu.calibration.sensitivity.head_error import features, output_groups
from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import FloatLayers, Tensor, activate
from yolo2dpu.network.graph import Layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model

_VALUES_PER_PASS = 18_000_000

# Gets a tensor's name, which images these are, and its values and gradients as [images, pixels, channels].
Visitor = Callable[[str, slice, np.ndarray, np.ndarray], None]


@dataclass(frozen=True)
class Hook:
    names: Collection[str]
    visit: Visitor
    images: int  # it sees the first so many
    activated: bool = True  # or else the sums before the activation


def _probe(model: Model, images: np.ndarray, seed: int, *watches: Hook) -> None:
    """Different tensors are visited in parallel, and each tensor's images in order."""
    graph = model.graph
    floats = FloatLayers.with_constants(graph.layers)
    random = np.random.default_rng(seed)
    taps = [(watch, name) for watch in watches for name in watch.names]

    def values_and_gradients(batch: Tensor, key: Tensor) -> list[tuple[Tensor, Tensor]]:
        values: dict[tuple[str, bool], Tensor] = {}

        def step(layer: Layer, sources: list[Tensor]) -> Tensor:
            sums = floats.before_activation(layer, sources)
            result = activate(layer.activation, sums)
            values[layer.name, False], values[layer.name, True] = sums, result
            return result

        projection = 0.0
        outputs = graph.walk(step, batch)
        references = [tf.stop_gradient(output) for output in outputs]
        for index in range(len(output_groups(model))):
            mapped = features(model, index, outputs, references)
            signs = tf.sign(tf.random.stateless_uniform(tf.shape(mapped), key + index, -1, 1))
            projection += tf.reduce_sum(mapped * signs)
        wanted = [values[name, watch.activated] for watch, name in taps]
        return list(zip(wanted, tf.gradients(projection, wanted), strict=True))

    signature = [tf.TensorSpec([None, *graph.input.shape]), tf.TensorSpec([2], tf.int64)]
    traced = tf.function(values_and_gradients, signature, autograph=False)

    def run(part: slice) -> None:
        with tf.device("CPU"):
            pairs = traced(as_float(images[part]), random.integers(1 << 30, size=2))

        def visit(index: int) -> None:
            watch, name = taps[index]
            if (count := min(part.stop, watch.images) - part.start) > 0:
                arrays = (np.asarray(array)[:count].reshape(count, -1, array.shape[3]) for array in pairs[index])
                watch.visit(name, slice(part.start, part.start + count), *arrays)

        parallel_map(visit, range(len(taps)))

    per_pass = max(1, _VALUES_PER_PASS // sum(map(math.prod, graph.shapes.values())))
    for part in track_each(slices(max(watch.images for watch in watches), per_pass), "measuring sensitivity"):
        run(part)


def measure(model: Model, images: np.ndarray, seed: int, *gauges: tuple[Hook, Arrays]) -> Arrays:
    """Each gauge is a watch, and the arrays that it adds to. Returns all of those."""
    _probe(model, images, seed, *(watch for watch, _ in gauges))
    return {key: array for _, arrays in gauges for key, array in arrays.items()}
