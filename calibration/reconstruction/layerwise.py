"""Going through a network in order, solving each convolution for the inputs that it will really get.

The student is the quantized or pruned network, and the teacher the float one. Each student layer is asked for the
teacher's sums, so it makes up for the errors of all the layers before it. This is the asymmetric reconstruction of
Zhang et al., "Accelerating Very Deep Convolutional Networks for Classification and Detection" (2016).
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from yolo2dpu.calibration.positions import with_rounded_parameters
from yolo2dpu.calibration.reconstruction.activation_cache import (
    ActivationCache,
    RunLayer,
    as_float16,
    as_float32,
    peak_values,
)
from yolo2dpu.calibration.reconstruction.least_squares import Damping, NormalEquations, Solution
from yolo2dpu.calibration.reconstruction.pieces import input_histogram, with_best_integers
from yolo2dpu.calibration.sensitivity.tensors import Sensitivities, pixel_weights
from yolo2dpu.calibration.smooth import SmoothActivations
from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.console import track
from yolo2dpu.common.machine import parallel_map, release_freed_memory, slices
from yolo2dpu.network.cost import operations
from yolo2dpu.network.differentiable import FloatLayers, activate
from yolo2dpu.network.graph import Conv, Graph, Layer, PiecewiseLinear, Shape, window_padding
from yolo2dpu.network.simulator import Fixed, accumulator

_CACHE_BYTES = 2_500_000_000  # of activations; images beyond that are left out
_FLOAT16_BYTES = 2
_INT8_BYTES = 1
_OPERATIONS_PER_VALUE = 500  # that take as long as handling one value of a result does; only for showing progress

# A row of a layer's least-squares problem is one pixel of its result.
_ROWS_PER_WEIGHT = 200  # of a filter
_FEWEST_ROWS = 6_000
_MOST_ROWS = 24_000
_ROWS_AT_ONCE = 4096

ApplySolution = Callable[[Conv, Solution], Conv]  # gives a convolution its new weights, real or rounded


@dataclass(frozen=True, eq=False)
class LayerwiseReconstruction:
    """The task of solving a student graph's convolutions so that their sums match those of a float teacher."""

    teacher: Graph
    student: Graph  # if it has positions, its weights are still real values
    sensitivities: Sensitivities  # of the teacher, on the images that `run` is given
    apply_solution: ApplySolution
    damping: Damping
    kept: Mapping[str, np.ndarray] = field(default_factory=dict)  # the teacher's channels in a pruned student's tensors
    smooth: SmoothActivations = field(default_factory=dict)  # what the teacher has in place of its pieces
    unsolved: Collection[str] = ()  # the convolutions that keep their weights

    def run(self, images: list[np.ndarray], seed: int, checkpoints: Checkpoints) -> Graph:
        """The student with its convolutions solved on `images`. The last images are left out if memory is short."""
        images = images[: self._image_capacity()]
        teacher_cache = ActivationCache(self.teacher, images)
        student_cache = ActivationCache(self.student, images)
        layers = []
        for index, layer in enumerate(track(self.student.layers, "reconstructing layers", self._layer_costs())):
            original = self.teacher[layer.name]
            if isinstance(layer, Conv) and not layer.is_identity and layer.name not in self.unsolved:
                row_weights = self._draw_rows(layer, len(images), np.random.default_rng([seed, index]))
                targets = self._advance_teacher(original, teacher_cache, row_weights)
                layer = self._solve_layer(layer, student_cache[layer.inputs[0]], targets, row_weights, checkpoints)
            else:
                teacher_cache.advance(original, self._teacher_runner(original))
                layer = with_rounded_parameters(layer)
                if isinstance(layer, PiecewiseLinear) and layer.name in self.smooth:
                    layer = self._solve_pieces(layer, student_cache[layer.inputs[0]])
            student_cache.advance(layer, self._int8_runner(layer) if self.student.quantized else _float_runner(layer))
            layers.append(layer)
            release_freed_memory()
        return self.student.replacing(layers)

    def _image_capacity(self) -> int:
        """How many images' activations, the teacher's and the student's, the caches have room for."""
        bytes_per_value = _FLOAT16_BYTES + (_INT8_BYTES if self.student.quantized else _FLOAT16_BYTES)
        return max(1, _CACHE_BYTES // (peak_values(self.teacher) * bytes_per_value))

    def _layer_costs(self) -> list[int]:
        """Roughly how long each layer takes, in operations."""
        costs = []
        for layer in self.teacher.layers:
            shape = self.teacher.shapes[layer.name]
            costs.append(operations(layer, self.teacher) + _OPERATIONS_PER_VALUE * math.prod(shape))
        return costs

    def _draw_rows(self, conv: Conv, image_count: int, random: np.random.Generator) -> np.ndarray:
        """Draw the pixels to solve a convolution on, by importance sampling: sensitive ones are drawn more often.

        Returns each pixel's weight in the problem as [images, height, width], which is 0 if it was not drawn.
        """
        weights = pixel_weights(self.sensitivities[conv.name].by_pixel[:image_count])
        rows = np.clip(_ROWS_PER_WEIGHT * conv.weights[..., 0].size, _FEWEST_ROWS, _MOST_ROWS)
        chances = np.minimum(weights * np.float32(rows / weights.sum()), 1)
        drawn = random.random(weights.shape, np.float32) < chances
        return np.where(drawn, weights / chances, 0)

    def _advance_teacher(self, layer: Layer, cache: ActivationCache, row_weights: np.ndarray) -> list[np.ndarray]:
        """Run one of the teacher's layers, and return each image's sums at the drawn pixels and the kept channels."""
        targets: dict[int, np.ndarray] = {}
        floats = FloatLayers.with_constants([layer])
        channels = self.kept.get(layer.name, slice(None))

        def run(sources: list[np.ndarray], part: slice) -> np.ndarray:
            """The layer's result for the images `part`, whose targets are noted on the way."""
            sums = floats.before_activation(layer, as_float32(layer, sources))
            for image, values in enumerate(np.asarray(sums), part.start):
                targets[image] = values[row_weights[image] > 0][:, channels]
            return as_float16(activate(layer.activation, sums))

        cache.advance(layer, run)
        return [targets[image] for image in sorted(targets)]

    def _teacher_runner(self, layer: Layer) -> RunLayer:
        """What computes a layer of the teacher that gives no targets, from and to cached float16 values."""
        if layer.name in self.smooth:
            return lambda sources, _: as_float16(self.smooth[layer.name](*as_float32(layer, sources)))
        return _float_runner(layer)

    def _int8_runner(self, layer: Layer) -> RunLayer:
        """What computes a layer of the quantized student as the DPU does, from and to cached integers."""
        accumulate = accumulator(layer)
        positions = [self.student.position(name) for name in layer.inputs] or [0]

        def run(sources: list[np.ndarray], _: slice) -> np.ndarray:
            """The layer's int8 result for some images' int8 inputs."""
            out = np.empty((len(sources[0]), *self.student.shapes[layer.name]), np.int8)
            accumulate(list(map(Fixed, sources, positions))).rounded(self.student.position(layer.name), out)
            return out

        return run

    def _solve_layer(
        self,
        conv: Conv,
        inputs: list[np.ndarray],
        targets: list[np.ndarray],
        row_weights: np.ndarray,
        checkpoints: Checkpoints,
    ) -> Conv:
        """The convolution with the weights and bias that best turn its `inputs` into the `targets` at drawn pixels."""

        def solve() -> Arrays:
            """Solve the layer, and return its new parameters as a checkpoint."""
            equations = self._equations(conv, inputs, targets, row_weights)
            solved = self.apply_solution(conv, equations.solve(self.damping))
            return {"weights": solved.weights, "bias": solved.bias_or_zeros}

        arrays = checkpoints.remember(conv.name, solve)
        return replace(conv, weights=arrays["weights"], bias=None if conv.bias is None else arrays["bias"])

    def _solve_pieces(self, layer: PiecewiseLinear, inputs: list[np.ndarray]) -> PiecewiseLinear:
        """The quantized activation with the integers that best match its smooth one on its `inputs`."""
        histogram = input_histogram(inputs, pixel_weights(self.sensitivities[layer.name].by_pixel[: len(inputs)]))
        return with_best_integers(layer, self.smooth[layer.name], histogram, self.student.position(layer.inputs[0]))

    def _equations(
        self, conv: Conv, inputs: list[np.ndarray], targets: list[np.ndarray], row_weights: np.ndarray
    ) -> NormalEquations:
        """A convolution's normal equations, gathered from the drawn pixels of a few images at a time."""
        input_position = self.student.position(conv.inputs[0]) if self.student.quantized else 0
        input_step = np.float32(2.0**-input_position)
        slope_ratio = _slope_ratio(self.teacher[conv.name], conv)
        drawn = row_weights > 0

        def real_patches(image: int) -> np.ndarray:
            """The real values that the convolution reads for one image's drawn pixels."""
            return np.asarray(_patches(conv, inputs[image], drawn[image]) * input_step)

        equations = NormalEquations(conv)
        images_at_once = max(1, len(inputs) * _ROWS_AT_ONCE // max(int(np.count_nonzero(drawn)), 1))
        for part in slices(len(inputs), images_at_once):
            patches = parallel_map(real_patches, range(part.start, part.stop))
            wanted = np.concatenate(targets[part])
            if len(wanted):
                wanted = np.where(wanted < 0, wanted * slope_ratio, wanted)
                equations.add(np.concatenate(patches), wanted, row_weights[part][drawn[part]])
        return equations


def _float_runner(layer: Layer) -> RunLayer:
    """What computes a float layer, from and to cached float16 values."""
    floats = FloatLayers.with_constants([layer])
    return lambda sources, _: as_float16(floats.run(layer, as_float32(layer, sources)))


def _slope_ratio(teacher: Layer, student: Layer) -> np.float32:
    """The teacher's leaky slope over the student's, or 1 for any other activation.

    The DPU's slope is a little steeper than the float one, so negative sums should be that much smaller.
    """
    if teacher.activation and student.activation and student.activation.slope:
        return np.float32(teacher.activation.slope / student.activation.slope)
    return np.float32(1)


def _patches(conv: Conv, image: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """The windows of one input that a convolution reads for the `drawn` pixels, as [pixels, taps, channels]."""
    padded = np.pad(image, [*window_padding(conv, Shape(*image.shape)), (0, 0)])
    windows = sliding_window_view(padded, conv.size, axis=(0, 1))[:: conv.stride[0], :: conv.stride[1]]
    channels_last = windows.transpose(0, 1, 3, 4, 2)
    return np.asarray(channels_last[drawn].reshape(-1, math.prod(conv.size), image.shape[2]))
