"""Hooks that see tensors' values and gradients, from one forward and one backward pass for each image.

The gradient is that of a random ±1 projection of the heads' features. Its expected square at any value is the head
error that noise of unit variance there causes: that value's sensitivity. This is a Hutchinson estimate of the diagonal
of the Gauss-Newton matrix (Hutchinson, 1989), and one pass gives it for every tensor at once.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from yolo2dpu.calibration.sensitivity.head_error import features, output_groups
from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import CORES, blas_threads, parallel_map, slices
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import FloatLayers, Tensor, activate, single_threaded
from yolo2dpu.network.graph import Graph, Layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model

_VALUES_PER_PASS = 18_000_000  # of all layers and images together
_VALUES_AT_ONCE = 150_000_000  # of the passes that run side by side
_SEED_STRIDE = 1 << 20  # between two heads, so that their random signs differ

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


def values_observer(graph: Graph, tensors: Collection[str], image_count: int) -> Observer:
    """An observer whose totals are the values of `tensors` themselves, by their names."""
    totals: Arrays = {name: np.zeros((image_count, *graph.shapes[name]), np.float32) for name in tensors}

    def hook(name: str, part: slice, values: np.ndarray, _: np.ndarray) -> None:
        totals[name][part] = values.reshape(-1, *graph.shapes[name])

    return Observer(tensors, hook, image_count, totals)


def observe(model: Model, images: np.ndarray, seed: int, *observers: Observer) -> Arrays:
    """Run `images` forward and backward through a float model, call the observers' hooks, and return all their totals.

    Hooks are called in parallel for different tensors, and for each tensor in the order of the images.
    """
    taps = [(observer, name) for observer in observers for name in observer.tensors]
    image_count = max(observer.image_count for observer in observers)
    values_per_image = sum(math.prod(shape) for shape in model.graph.shapes.values())
    # A pass is the same on any machine, since its size changes its signs and how its sums round.
    passes = slices(image_count, max(1, _VALUES_PER_PASS // values_per_image))
    passes_at_once = min(CORES, max(2, _VALUES_AT_ONCE // max(values_per_image, _VALUES_PER_PASS)))
    signature = [tf.TensorSpec([None, *model.graph.input.shape]), tf.TensorSpec([2], tf.int64)]

    def run_passes(parts: list[slice]) -> None:
        """Back-propagate each of `parts` on a core, and call the hooks. The tensors are freed before the next."""
        results = parallel_map(lambda part: backpropagate(as_float(images[part]), [seed, part.start]), parts)

        def call_hook(index: int) -> None:
            for part, (values, gradients) in zip(parts, results, strict=True):
                _call_hook(taps[index], part, values[index], gradients[index])

        parallel_map(call_hook, range(len(taps)))

    function = partial(_values_and_gradients, model, taps)
    with single_threaded(function, signature, model.graph.layers) as backpropagate, blas_threads(1):
        for group in track_each(slices(len(passes), passes_at_once), "measuring sensitivity"):
            run_passes(passes[group])
    return {key: array for observer in observers for key, array in observer.totals.items()}


def _values_and_gradients(
    model: Model, taps: list[_Tap], floats: FloatLayers, batch: Tensor, seeds: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    """Run a batch, and differentiate a random projection of its outputs by each tapped tensor. `seeds` is a pair."""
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


def _random_projection(model: Model, outputs: list[Tensor], seeds: Tensor) -> Tensor:
    """The sum of all the heads' features, each with a random sign."""
    references = [tf.stop_gradient(output) for output in outputs]
    projection = 0.0
    for head in range(len(output_groups(model))):
        mapped = features(model, head, outputs, references)
        signs = tf.sign(tf.random.stateless_uniform(tf.shape(mapped), seeds + head * _SEED_STRIDE, -1, 1))
        projection += tf.reduce_sum(mapped * signs)
    return projection


def _call_hook(tap: _Tap, part: slice, values: np.ndarray, gradients: np.ndarray) -> None:
    """Show an observer one tensor's values and gradients, for those of the images `part` that it wants to see."""
    observer, name = tap
    count = min(part.stop, observer.image_count) - part.start
    if count <= 0:
        return
    shape = count, -1, values.shape[3]
    seen = slice(part.start, part.start + count)
    observer.hook(name, seen, values[:count].reshape(shape), gradients[:count].reshape(shape))
