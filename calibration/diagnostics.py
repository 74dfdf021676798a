"""Statistics of each layer on some images: what quantization did to it, and the moments of its float sums."""

import math
from dataclasses import dataclass

import numpy as np

from yolo2dpu.calibration.smooth import SmoothActivations
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, as_float
from yolo2dpu.network.differentiable import FloatLayers, Tensor, activate
from yolo2dpu.network.graph import Conv, Graph, Layer, Weighted, only_moves_values
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.simulator import Fixed, Simulator

_MOST_DECIBELS = 99.0


@dataclass(frozen=True)
class LayerStatistics:
    """The positions of a quantized layer, and how close its result is to the float layer's."""

    layer: str
    position: int | None
    weights_position: int | None
    bias_position: int | None
    snr_db: float  # the signal-to-noise ratio, in which the errors of all earlier layers count too
    clipped: float  # the share of the float values that lie outside the tensor's range


def layer_statistics(
    reference: Graph, quantized: Graph, images: np.ndarray, smooth: SmoothActivations | None = None
) -> list[LayerStatistics]:
    """Compare each layer of `quantized` that rounds with the layer of the same name in the float `reference`.

    The reference runs with the `smooth` activations in place of its pieces.
    """
    floats = FloatLayers.with_constants(reference.layers)
    simulator = Simulator(quantized)
    totals = {layer.name: np.zeros(3) for layer in quantized.layers if not only_moves_values(layer)}

    def step(layer: Layer, sources: list[tuple[Tensor, Fixed]]) -> tuple[Tensor, Fixed]:
        """Run a layer both in floats and in int8, and add their difference to its totals."""
        inputs = [source for source, _ in sources]
        exact = (
            smooth[layer.name](*inputs)
            if smooth and layer.name in smooth
            else floats.run(reference[layer.name], inputs)
        )
        rounded = simulator.step(layer, [source for _, source in sources])
        if layer.name in totals:
            totals[layer.name] += _compare(np.asarray(exact), rounded, is_output=layer.name in quantized.outputs)
        return exact, rounded

    with tf.device("CPU"):
        for image in images[:, None]:
            quantized.walk(step, (as_float(image), Fixed(image, 0)))

    statistics = []
    for name, (signal, noise, clipped) in totals.items():
        layer = quantized[name]
        decibels = 10 * math.log10((signal + 1e-9) / (noise + 1e-9))
        statistics.append(
            LayerStatistics(
                layer=name,
                position=layer.position,
                weights_position=layer.weights_position if isinstance(layer, Weighted) else None,
                bias_position=layer.bias_position if isinstance(layer, Conv) else None,
                snr_db=round(min(decibels, _MOST_DECIBELS), 2),
                clipped=round(clipped / len(images), 6),
            )
        )
    return statistics


def _compare(exact: np.ndarray, rounded: Fixed, is_output: bool) -> tuple[float, float, float]:
    """The energy of a float tensor and that of its quantization error, in int8 steps, and the share that is clipped."""
    steps = exact.ravel() * np.float32(2.0**rounded.position)
    clipped = np.count_nonzero(steps > HIGHEST + 0.5) + np.count_nonzero(steps < LOWEST - 0.5)
    if is_output:  # outputs are clipped on purpose, so that is no error
        steps = steps.clip(LOWEST, HIGHEST)
    noise = steps - rounded.integers.ravel()
    return np.einsum("i,i", steps, steps), np.einsum("i,i", noise, noise), float(clipped / steps.size)


def sum_moments(graph: Graph, images: np.ndarray) -> dict[str, np.ndarray]:
    """Each hidden convolution's mean and variance before its activation, as [2, channels].

    They are what a batch norm there would see.
    """
    floats = FloatLayers.with_constants(graph.layers)
    totals = {conv.name: np.zeros((2, conv.weights.shape[3])) for conv in graph.convs if conv.name not in graph.outputs}

    def step(layer: Layer, sources: list[Tensor]) -> Tensor:
        """Run a layer, and add its sums' share of the two moments to its totals."""
        sums = floats.before_activation(layer, sources)
        if layer.name in totals:
            mean, mean_square = totals[layer.name]
            mean += tf.reduce_mean(sums, [0, 1, 2]).numpy() / len(images)
            mean_square += tf.reduce_mean(sums * sums, [0, 1, 2]).numpy() / len(images)
        return activate(layer.activation, sums)

    for image in images[:, None]:
        graph.walk(step, as_float(image))
    return {name: np.stack([mean, mean_square - mean**2]) for name, (mean, mean_square) in totals.items()}
