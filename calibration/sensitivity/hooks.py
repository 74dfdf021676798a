"""Hooks that see tensors' values and gradients, from one forward and one backward pass for each image.

The gradient is that of a random ±1 projection of the heads' features. Its expected square at any value is the head
error that noise of unit variance there causes: that value's sensitivity. This is a Hutchinson estimate of the diagonal
of the Gauss-Newton matrix (Hutchinson, 1989), and one pass gives it for every tensor at once.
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

_VALUES_PER_PASS = 18_000_000  # of all layers and images together
_SEEDS = 1 << 30

# Gets a tensor's name, which images these are, and its values and its gradients as [images, pixels, channels].
Hook = Callable[[str, slice, np.ndarray, np.ndarray], None]


@dataclass(frozen=True, eq=False)
class Observer:
    """A hook on some tensors, and the arrays in which it accumulates what it sees."""

    tensors: Collection[str]
    hook: Hook
    image_count: int  # it sees only the first so many
    totals: Arrays
    before_activation: bool = False  # whether it sees a layer's sums, and not its result


_Tap = tuple[Observer, str]  # an observer, and one of its tensors


def observe(model: Model, images: np.ndarray, seed: int, *observers: Observer) -> Arrays:
    """Run `images` forward and backward through a float model, call the observers' hooks, and return all their totals.

    Hooks are called in parallel for different tensors, and for each tensor in the order of the images.
    """
    taps = [(observer, name) for observer in observers for name in observer.tensors]
    backpropagate = _compile_pass(model, taps)
    random = np.random.default_rng(seed)
    image_count = max(observer.image_count for observer in observers)
    values_per_image = sum(math.prod(shape) for shape in model.graph.shapes.values())
    images_per_pass = max(1, _VALUES_PER_PASS // values_per_image)

    def run_pass(part: slice) -> None:
        """Back-propagate the images `part` and call the hooks. Their tensors are freed before the next pass."""
        with tf.device("CPU"):
            values, gradients = backpropagate(as_float(images[part]), random.integers(_SEEDS, size=2))
        parallel_map(lambda index: _call_hook(taps[index], part, values[index], gradients[index]), range(len(taps)))

    for part in track_each(slices(image_count, images_per_pass), "measuring sensitivity"):
        run_pass(part)
    return {key: array for observer in observers for key, array in observer.totals.items()}


def _compile_pass(model: Model, taps: list[_Tap]) -> Tensor:
    """A TensorFlow function from a batch and a pair of seeds to the values and the gradients at each of `taps`."""
    floats = FloatLayers.with_constants(model.graph.layers)

    def values_and_gradients(batch: Tensor, seeds: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Run a batch, and differentiate a random projection of its outputs by each tapped tensor."""
        sums: dict[str, Tensor] = {}
        results: dict[str, Tensor] = {}

        def step(layer: Layer, sources: list[Tensor]) -> Tensor:
            """Run a layer, and keep its values from before and after the activation."""
            sums[layer.name] = floats.before_activation(layer, sources)
            results[layer.name] = activate(layer.activation, sums[layer.name])
            return results[layer.name]

        projection = _random_projection(model, model.graph.walk(step, batch), seeds)
        values = [sums[name] if observer.before_activation else results[name] for observer, name in taps]
        return values, tf.gradients(projection, values)

    signature = [tf.TensorSpec([None, *model.graph.input.shape]), tf.TensorSpec([2], tf.int64)]
    return tf.function(values_and_gradients, signature, autograph=False)


def _random_projection(model: Model, outputs: list[Tensor], seeds: Tensor) -> Tensor:
    """The sum of all the heads' features, each with a random sign."""
    references = [tf.stop_gradient(output) for output in outputs]
    projection = 0.0
    for head in range(len(output_groups(model))):
        mapped = features(model, head, outputs, references)
        signs = tf.sign(tf.random.stateless_uniform(tf.shape(mapped), seeds + head, -1, 1))
        projection += tf.reduce_sum(mapped * signs)
    return projection


def _call_hook(tap: _Tap, part: slice, values: Tensor, gradients: Tensor) -> None:
    """Show an observer one tensor's values and gradients, for those of the images `part` that it wants to see."""
    observer, name = tap
    count = min(part.stop, observer.image_count) - part.start
    if count <= 0:
        return
    shape = count, -1, values.shape[3]
    seen = slice(part.start, part.start + count)
    observer.hook(name, seen, np.asarray(values)[:count].reshape(shape), np.asarray(gradients)[:count].reshape(shape))
