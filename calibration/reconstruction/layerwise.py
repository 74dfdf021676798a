"""Going through a network in order, solving each convolution for the inputs that it will really get.

The student is the quantized or pruned network, and the teacher the float one. Each student layer is asked for the
teacher's sums, so it makes up for the errors of all the layers before it. This is the asymmetric reconstruction of
Zhang et al., "Accelerating Very Deep Convolutional Networks for Classification and Detection" (2016).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.calibration.channel_maps import ChannelMaps
from yolo2dpu.calibration.positions import with_rounded_parameters
from yolo2dpu.calibration.reconstruction.least_squares import Damping
from yolo2dpu.calibration.reconstruction.pieces import input_histogram, with_best_integers
from yolo2dpu.calibration.reconstruction.sampling import Draw, PackedSums, draw_pixels, teacher_sums, unpacked
from yolo2dpu.calibration.reconstruction.students import Student
from yolo2dpu.calibration.sensitivity.tensors import Sensitivities, pixel_weights
from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.console import track
from yolo2dpu.common.machine import blas_threads, parallel_map, release_all_unused_memory
from yolo2dpu.network.cost import operations
from yolo2dpu.network.graph import Conv, Graph, Layer, PiecewiseLinear

_TENSOR_BYTES = 2_000_000_000  # of the student's tensors at one time; images beyond that are left out
_OPERATIONS_PER_VALUE = 500  # that take as long as handling one value of a result does; only for showing progress


@dataclass(frozen=True, eq=False)
class LayerwiseReconstruction:
    """The task of solving a student's convolutions so that their sums match those of a float teacher."""

    teacher: Graph
    student: Student
    maps: ChannelMaps  # from the teacher's tensors to the student's
    sensitivities: Sensitivities  # on the images that `run` is given
    damping: Callable[[Conv], Damping]

    def run(self, images: np.ndarray, seed: int, checkpoints: Checkpoints) -> Graph:
        """The student with its convolutions solved on `images`. The last images are left out if memory is short."""
        graph = self.student.graph
        images = images[: max(1, _TENSOR_BYTES // (_peak_values(graph) * self.student.bytes_per_value))]
        draws = self._draw(len(images), seed)
        sums = teacher_sums(self.teacher, images, draws)
        release_all_unused_memory()
        layers = []

        def step(layer: Layer, sources: list[np.ndarray]) -> np.ndarray:
            """Give a layer its parameters, and run it."""
            if isinstance(layer, Conv) and layer.name in draws:
                layer = self._solve_conv(layer, sources[0], draws[layer.name], sums.pop(layer.name), checkpoints)
            else:
                layer = with_rounded_parameters(layer)
            if isinstance(layer, PiecewiseLinear) and graph.quantized:
                layer = self._solve_pieces(layer, sources[0])
            layers.append(layer)
            return self.student.run(layer, sources) if graph.consumers[layer.name] else np.empty(0)

        with blas_threads(1):  # each core has a part of its own
            graph.walk(step, images, track(graph.layers, "reconstructing layers", _layer_costs(graph)))
        return graph.replacing(layers)

    def _draw(self, image_count: int, seed: int) -> dict[str, Draw]:
        """The pixels to solve each convolution on, by its name. An identity is not solved."""
        convs = [conv for conv in self.student.graph.convs if not conv.is_identity]

        def draw(index: int) -> Draw:
            by_pixel = self.sensitivities[convs[index].name].by_pixel[:image_count]
            return draw_pixels(convs[index], by_pixel, np.random.default_rng([seed, index]))

        return {conv.name: each for conv, each in zip(convs, parallel_map(draw, range(len(convs))), strict=True)}

    def _solve_conv(
        self, conv: Conv, inputs: np.ndarray, draw: Draw, sums: Sequence[PackedSums], checkpoints: Checkpoints
    ) -> Conv:
        """The convolution with the weights and bias that best turn its `inputs` into the teacher's `sums`."""

        def solve() -> Arrays:
            """Solve the layer, and return its new parameters as a checkpoint."""
            targets = self.maps[conv.name](unpacked(sums))
            if (ratio := _slope_ratio(self.teacher[conv.name], conv)) != 1:
                targets += np.minimum(targets, 0) * (ratio - 1)
            solved = self.student.solve(conv, inputs, draw, targets, self.damping(conv))
            return {"weights": solved.weights, "bias": solved.bias_or_zeros}

        arrays = checkpoints.remember(conv.name, solve)
        return replace(conv, weights=arrays["weights"], bias=None if conv.bias is None else arrays["bias"])

    def _solve_pieces(self, layer: PiecewiseLinear, inputs: np.ndarray) -> PiecewiseLinear:
        """The quantized activation with the integers that best match the teacher's on its `inputs`."""
        (source,) = layer.inputs
        histogram = input_histogram(inputs, pixel_weights(self.sensitivities[layer.name].by_pixel[: len(inputs)]))
        maps = self.maps[source], self.maps[layer.name]
        return with_best_integers(layer, self.teacher[layer.name], maps, histogram, self.student.graph.position(source))


def _peak_values(graph: Graph) -> int:
    """The most values that are held at once for each image, as the graph is walked."""
    sizes = {name: math.prod(shape) for name, shape in graph.shapes.items()}
    live = 0
    peak = 0
    for layer in graph.layers:
        live += sizes[layer.name]
        peak = max(peak, live)
        live -= sum(sizes[name] for name in graph.last_uses(layer))
    return peak


def _layer_costs(graph: Graph) -> list[int]:
    """Roughly how long each layer takes, in operations."""
    sizes = [math.prod(graph.shapes[layer.name]) for layer in graph.layers]
    return [
        operations(layer, graph) + _OPERATIONS_PER_VALUE * size for layer, size in zip(graph.layers, sizes, strict=True)
    ]


def _slope_ratio(teacher: Layer, student: Layer) -> np.float32:
    """The teacher's leaky slope over the student's, or 1 for any other activation.

    The DPU's slope is a little steeper than the float one, so negative sums should be that much smaller.
    """
    if teacher.activation and student.activation and student.activation.slope:
        return np.float32(teacher.activation.slope / student.activation.slope)
    return np.float32(1)
