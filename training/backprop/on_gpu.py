"""The passes of `Backpropagation` in TensorFlow, which runs them on a GPU if it has one."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from yolo2dpu.network.differentiable import ConvTensors, FloatLayers, Tensor, activate
from yolo2dpu.network.graph import Conv, Graph, Layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.training.backprop.activations import LEAST_VARIANCE
from yolo2dpu.training.backprop.network import ByLayer, Filters


def has_gpu() -> bool:
    """Whether TensorFlow sees a GPU."""
    return bool(tf.config.list_physical_devices("GPU"))


class TensorFlowBackpropagation:
    """Runs a float graph on one image, and gives the gradients of the parameters that it was given."""

    def __init__(self, graph: Graph, rounding: float = 0) -> None:
        self._graph = graph
        self._rounding = rounding
        self._compiled_outputs = tf.function(self._outputs, autograph=False)

    def run(
        self, image: np.ndarray, parameters: Mapping[str, Filters]
    ) -> tuple[list[np.ndarray], Callable[[Sequence[np.ndarray]], ByLayer]]:
        """As `Backpropagation.run`."""
        tensors = tf.nest.map_structure(tf.constant, parameters)
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            outputs = self._compiled_outputs(image, tensors)

        def backward(of_outputs: Sequence[np.ndarray]) -> ByLayer:
            gradients = tape.gradient(outputs, tensors, list(map(tf.constant, of_outputs)))
            return dict(tf.nest.map_structure(np.array, gradients))

        return [output.numpy() for output in outputs], backward

    def _outputs(self, image: Tensor, parameters: Mapping[str, Filters]) -> list[Tensor]:
        """The graph's outputs for one image."""
        tensors = {
            conv.name: ConvTensors(tf.reshape(filters.weights, conv.weights.shape), filters.bias)
            for conv in self._graph.convs
            if (filters := parameters.get(conv.name))
        }
        layers = FloatLayers(tensors)

        def run(layer: Layer, sources: Sequence[Tensor]) -> Tensor:
            sums = layers.before_activation(layer, sources)
            if self._rounding and isinstance(layer, Conv) and layer.activation:
                bias = tensors[layer.name].bias if layer.name in tensors else layer.bias_or_zeros
                sums += tf.stop_gradient(self._rounding_errors(sums - bias))
            return activate(layer.activation, sums)

        return [output[0] for output in self._graph.walk(run, image[None])]

    def _rounding_errors(self, sums: Tensor) -> Tensor:
        """What `round_channels` adds to a convolution's sums, which are without its bias."""
        variances = tf.math.reduce_variance(sums, axis=(1, 2), keepdims=True)
        steps = self._rounding * tf.sqrt(tf.maximum(variances, LEAST_VARIANCE))
        return tf.round(sums / steps) * steps - sums
