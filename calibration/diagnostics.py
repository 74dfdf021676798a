"""Statistics of each layer on some images: what quantization did to it, and the moments of its float sums."""

import math
from dataclasses import dataclass

import numpy as np

from yolo2dpu.calibration.channel_maps import ChannelMap, ChannelMaps, unchanged
from yolo2dpu.common.machine import parallel_map
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, as_float
from yolo2dpu.network.differentiable import FloatLayers, Tensor, activate
from yolo2dpu.network.graph import Conv, Graph, Layer, Weighted, only_moves_values
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.loops import compiled
from yolo2dpu.network.runner import tensors_runner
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
    teacher: Graph, quantized: Graph, images: np.ndarray, maps: ChannelMaps | None = None
) -> list[LayerStatistics]:
    """Compare each layer of `quantized` that rounds with the layer of the same name in the float `teacher`.

    `maps` say how the teacher's channels were changed, if they were.
    """
    maps = maps or unchanged(quantized)
    names = [layer.name for layer in quantized.layers if not only_moves_values(layer)]
    activated = {layer.inputs[0] for layer in quantized.piecewise}
    run_teacher = tensors_runner(teacher, names[1:])
    simulator = Simulator(Graph(quantized.layers, tuple(names)))

    def compare(name: str, exact: np.ndarray, rounded: Fixed) -> tuple[float, float, float]:
        """Compare one tensor. An activation is flat below its input's range, and outputs are clipped on purpose."""
        floor = LOWEST if name in activated else -np.inf
        return _compare(exact, maps[name], rounded, floor, is_output=name in quantized.outputs)

    totals = np.zeros((len(names), 3))
    for image in images:
        tensors = zip(names, [as_float(image), *run_teacher(image)], simulator(image[None]), strict=True)
        totals += parallel_map(lambda each: compare(*each), tensors)

    statistics = []
    for name, (signal, noise, clipped) in zip(names, totals.tolist(), strict=True):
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


def _compare(
    exact: np.ndarray, channel_map: ChannelMap, rounded: Fixed, floor: float, is_output: bool
) -> tuple[float, float, float]:
    """The energy of a float tensor and that of its quantization error, in int8 steps, and the share that is clipped.

    Values below `floor` count as that. Clipping an output is no error.
    """
    in_steps = channel_map.scaled(2.0**rounded.position)
    integers = rounded.integers.reshape(-1, rounded.integers.shape[-1])
    signal, noise, clipped = _energies(exact.reshape(len(integers), -1), *in_steps, integers, float(floor), is_output)
    return signal, noise, clipped / integers.size


@compiled(approximate=True)
def _energies(
    exact: np.ndarray,
    originals: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    integers: np.ndarray,
    floor: float,
    is_output: bool,
) -> tuple[float, float, int]:
    """The sums of squares of the scaled `exact` values and of their errors, and how many lie beyond int8."""
    signal = noise = 0.0
    clipped = 0
    for pixel in range(integers.shape[0]):
        for channel in range(integers.shape[1]):
            if scales[channel]:  # a constant's value is of no account
                wanted = max(exact[pixel, originals[channel]] * scales[channel] + shifts[channel], floor)
                clipped += not LOWEST - 0.5 <= wanted <= HIGHEST + 0.5
                if is_output:
                    wanted = min(max(wanted, LOWEST), HIGHEST)
                signal += (wanted - shifts[channel]) ** 2
                noise += (wanted - integers[pixel, channel]) ** 2
    return signal, noise, clipped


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
