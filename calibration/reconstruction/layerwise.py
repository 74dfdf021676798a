"""Going through a network in order, refitting each convolution to the inputs that it will really get.

The student is the quantized or pruned network, and the teacher the float one. Each student layer is asked
for the teacher's sums, so it makes up for the errors of all the layers before it.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from yolo2dpu.calibration.positions import with_rounded_parameters
from yolo2dpu.calibration.reconstruction.least_squares import Damping, Problem, Solution
from yolo2dpu.calibration.sensitivity.tensors import Sensitivities
from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.console import track
from yolo2dpu.common.machine import parallel_map, release_freed_memory, slices
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.cost import operations
from yolo2dpu.network.differentiable import (
    FloatLayers,
    Tensor,
    activate,
)
from yolo2dpu.network.graph import Conv, Graph, Input, Layer, Shape, window_padding
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.simulator import Fixed, accumulator, chunks

_HELD_BYTES = 2_500_000_000  # of activations; images beyond that are left out
_ROWS_PER_WEIGHT, _ROWS = 200, (6_000, 24_000)  # drawn for each layer: per weight of a filter, and the bounds
_ROWS_AT_ONCE = 4096
_UNIFORM_SHARE = 0.2  # of the rows' weight, spread evenly so that the background stays background


@dataclass(frozen=True, eq=False)
class LayerwiseReconstruction:
    teacher: Graph
    student: Graph  # if it has positions, its weights are still real values
    survey: Sensitivities
    finish: Callable[[Conv, Solution], Conv]
    damping: Damping
    kept: Mapping[str, np.ndarray]  # the teacher's channels that each tensor of a pruned student has

    def run(self, views: list[np.ndarray], seed: int, checkpoints: Checkpoints) -> Graph:
        """The survey must be of these views. The last are left out if memory is short."""
        views = views[: self._capacity()]
        taught: dict[str, list[np.ndarray]] = {"": list(views)}
        learnt: dict[str, list[np.ndarray]] = {"": list(views)}
        layers = []
        costs = [
            operations(layer, shape := self.teacher.shapes[layer.name]) + 500 * math.prod(shape)
            for layer in self.teacher.layers
        ]
        for index, layer in enumerate(track(self.student.layers, "refitting layers", costs)):
            original = self.teacher[layer.name]
            if isinstance(layer, Conv) and not layer.is_identity:
                masses = self._row_masses(layer, len(views), np.random.default_rng([seed, index]))
                targets = self._advance_teacher(original, taught, masses)
                layer = self._refitted(layer, learnt[layer.inputs[0]], targets, masses, checkpoints)
            else:
                self._advance_teacher(original, taught, None)
                layer = with_rounded_parameters(layer)
            _advance(self.student, layer, learnt, self._student_step(layer))
            layers.append(layer)
            release_freed_memory()
        return self.student.replacing(layers)

    def _capacity(self) -> int:
        sizes = {name: math.prod(shape) for name, shape in self.teacher.shapes.items()}
        live = peak = 0
        for layer in self.teacher.layers:  # inputs are released image by image, as the outputs are made
            live += sizes[layer.name] - sum(sizes[name] for name in self.teacher.last_uses(layer))
            peak = max(peak, live)
        return max(1, _HELD_BYTES // (peak * (3 if self.student.quantized else 4)))

    def _row_masses(self, conv: Conv, count: int, random: np.random.Generator) -> np.ndarray:
        """Each output pixel's weight in the fit, or 0 if it is not drawn. Those that matter are drawn more."""
        stakes = np.sqrt(self.survey[conv.name].pixels[:count])
        masses = (1 - _UNIFORM_SHARE) * stakes / (stakes.mean() + 1e-30) + _UNIFORM_SHARE
        rows = np.clip(_ROWS_PER_WEIGHT * conv.weights[..., 0].size, *_ROWS)
        chances = np.minimum(masses * np.float32(rows / masses.sum()), 1)
        drawn = random.random(masses.shape, np.float32) < chances
        return np.asarray(masses / chances * drawn)

    def _advance_teacher(
        self, layer: Layer, held: dict[str, list[np.ndarray]], masses: np.ndarray | None
    ) -> list[np.ndarray]:
        """Returns each image's sums at the drawn pixels."""
        targets: dict[int, np.ndarray] = {}
        floats = FloatLayers.with_constants([layer])

        def step(sources: list[np.ndarray], part: slice) -> np.ndarray:
            sums = floats.before_activation(layer, _widened(layer, sources))
            if masses is not None:
                for image, values in enumerate(np.asarray(sums), part.start):
                    targets[image] = values[masses[image] > 0][:, self.kept.get(layer.name, slice(None))]
            return _narrowed(activate(layer.activation, sums))

        _advance(self.teacher, layer, held, step)
        return [targets[image] for image in sorted(targets)]

    def _student_step(self, layer: Layer) -> Callable[[list[np.ndarray], slice], np.ndarray]:
        if layer.position is None:
            floats = FloatLayers.with_constants([layer])
            return lambda sources, _: _narrowed(floats.run(layer, _widened(layer, sources)))
        accumulate, position = accumulator(layer), layer.position
        positions = [self.student.position(name) for name in layer.inputs] or [0]

        def step(sources: list[np.ndarray], _: slice) -> np.ndarray:
            out = np.empty((len(sources[0]), *self.student.shapes[layer.name]), np.int8)
            accumulate(list(map(Fixed, sources, positions))).rounded(position, out)
            return out

        return step

    def _refitted(
        self,
        conv: Conv,
        inputs: list[np.ndarray],
        targets: list[np.ndarray],
        masses: np.ndarray,
        checkpoints: Checkpoints,
    ) -> Conv:
        unit = np.float32(2.0 ** -(self.student[conv.inputs[0]].position or 0))
        taught, own = self.teacher[conv.name].activation, conv.activation
        # The DPU's slope is a little steeper than the float one, so negative sums should be that much smaller.
        shrink = np.float32(taught.slope / own.slope if taught and own and own.slope else 1)

        def fit() -> Arrays:
            problem = Problem(conv)
            per_batch = max(1, len(inputs) * _ROWS_AT_ONCE // max(int(np.count_nonzero(masses)), 1))
            for part in slices(len(inputs), per_batch):
                patches = parallel_map(
                    lambda image: _patches(conv, inputs[image], masses[image] > 0) * unit, range(part.start, part.stop)
                )
                wanted = np.concatenate(targets[part])
                if len(wanted):
                    problem.add(
                        np.concatenate(patches),
                        np.where(wanted < 0, wanted * shrink, wanted),
                        masses[part][masses[part] > 0],
                    )
            fitted = self.finish(conv, problem.solve(self.damping))
            return {"weights": fitted.weights, "bias": fitted.bias_or_zeros}

        arrays = checkpoints.remember(conv.name, fit)
        return replace(conv, weights=arrays["weights"], bias=None if conv.bias is None else arrays["bias"])


def _advance(
    graph: Graph, layer: Layer, held: dict[str, list[np.ndarray]], step: Callable[[list[np.ndarray], slice], np.ndarray]
) -> None:
    """Compute `layer` for every image, releasing each input as soon as it has had its last use."""
    names, spent = (layer.inputs, graph.last_uses(layer)) if layer.inputs else (("",), [""])

    def run(part: slice) -> np.ndarray:
        sources = [np.stack(held[name][part]) for name in names]
        for name in spent:
            held[name][part] = [np.empty(0)] * len(sources[0])
        with tf.device("CPU"):
            return step(sources, part)

    batches = parallel_map(run, chunks(len(held[names[0]]), graph.shapes[layer.name]))
    if graph.consumers[layer.name]:
        held[layer.name] = [image for batch in batches for image in batch]


def _widened(layer: Layer, sources: list[np.ndarray]) -> list[Tensor]:
    return [as_float(sources[0])] if isinstance(layer, Input) else [tf.cast(source, tf.float32) for source in sources]


def _narrowed(values: Tensor) -> np.ndarray:
    """Float16 halves the memory, and its error is a sixteenth of an int8 step at most."""
    # A copy, since TensorFlow's pool would keep these gigabytes from numpy for good.
    return np.asarray(tf.cast(values, tf.float16)).copy()


def _patches(conv: Conv, image: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """[drawn pixels, taps, channels]"""
    padded = np.pad(image, [*window_padding(conv, Shape(*image.shape)), (0, 0)])
    windows = sliding_window_view(padded, conv.size, axis=(0, 1))[:: conv.stride[0], :: conv.stride[1]]
    return np.asarray(windows.transpose(0, 1, 3, 4, 2)[drawn].reshape(-1, math.prod(conv.size), image.shape[2]))
