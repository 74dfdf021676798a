"""Each layer of a quantized network beside the float one that it stands for."""

import math
from dataclasses import dataclass

import numpy as np

from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, as_float
from yolo2dpu.network.differentiable import FloatLayers, Tensor, activate
from yolo2dpu.network.graph import Conv, Graph, Layer, Weighted, only_moves_values
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.simulator import Fixed, Simulator

_MOST_DECIBELS = 99.0


@dataclass(frozen=True)
class LayerStatistics:
    layer: str
    position: int | None
    weights_position: int | None
    bias_position: int | None
    snr_db: float
    clipped: float


def layer_statistics(reference: Graph, quantized: Graph, images: np.ndarray) -> list[LayerStatistics]:
    """Signal to noise counts the errors of all earlier layers too. Clipping is of the float values."""
    floats = FloatLayers.with_constants(reference.layers)
    simulator = Simulator(quantized)
    totals = {layer.name: np.zeros(3) for layer in quantized.layers if not only_moves_values(layer)}

    def step(layer: Layer, sources: list[tuple[Tensor, Fixed]]) -> tuple[Tensor, Fixed]:
        exact = floats.run(reference[layer.name], [source for source, _ in sources])
        rounded = simulator.step(layer, [source for _, source in sources])
        if layer.name in totals:
            steps = np.asarray(exact).ravel() * np.float32(2.0**rounded.position)
            clipped = np.count_nonzero(steps > HIGHEST + 0.5) + np.count_nonzero(steps < LOWEST - 0.5)
            if layer.name in quantized.outputs:  # heads are clipped on purpose
                steps = steps.clip(LOWEST, HIGHEST)
            noise = steps - rounded.integers.ravel()
            totals[layer.name] += (np.einsum("i,i", steps, steps), np.einsum("i,i", noise, noise), clipped / steps.size)
        return exact, rounded

    with tf.device("CPU"):
        for image in images[:, None]:
            quantized.walk(step, (as_float(image), Fixed(image, 0)))
    return [
        LayerStatistics(
            layer=name,
            position=(layer := quantized[name]).position,
            weights_position=layer.weights_position if isinstance(layer, Weighted) else None,
            bias_position=layer.bias_position if isinstance(layer, Conv) else None,
            snr_db=round(min(10 * math.log10((signal + 1e-9) / (noise + 1e-9)), _MOST_DECIBELS), 2),
            clipped=round(clipped / len(images), 6),
        )
        for name, (signal, noise, clipped) in totals.items()
    ]


def sum_moments(graph: Graph, images: np.ndarray) -> dict[str, np.ndarray]:
    """Each hidden convolution's mean and variance before its activation: what a batch norm there would see."""
    floats = FloatLayers.with_constants(graph.layers)
    totals = {conv.name: np.zeros((2, conv.weights.shape[3])) for conv in graph.convs if conv.name not in graph.outputs}

    def step(layer: Layer, sources: list[Tensor]) -> Tensor:
        sums = floats.before_activation(layer, sources)
        if layer.name in totals:
            totals[layer.name] += [
                tf.reduce_mean(power, [0, 1, 2]).numpy() / len(images) for power in (sums, sums * sums)
            ]
        return activate(layer.activation, sums)

    for image in images[:, None]:
        graph.walk(step, as_float(image))
    return {name: np.stack([mean, square - mean**2]) for name, (mean, square) in totals.items()}
