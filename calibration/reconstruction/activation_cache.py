"""Running many images through a graph one layer at a time, holding only the tensors that are still needed."""

import math
from collections.abc import Callable

import numpy as np

from yolo2dpu.common.machine import parallel_map
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import Tensor
from yolo2dpu.network.graph import Graph, Input, Layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.simulator import chunks

# From a layer's inputs for some images, and which images those are, to the layer's result.
RunLayer = Callable[[list[np.ndarray], slice], np.ndarray]

_IMAGES = ""  # the key of what the input layer reads, which is no layer's name


class ActivationCache:
    """The results of a graph's layers so far, for every image, until their last reader has run."""

    def __init__(self, graph: Graph, images: list[np.ndarray]) -> None:
        self._graph = graph
        self._held = {_IMAGES: list(images)}

    def __getitem__(self, name: str) -> list[np.ndarray]:
        """A layer's result for each image."""
        return self._held[name]

    def advance(self, layer: Layer, run: RunLayer) -> None:
        """Compute the graph's next layer for every image, releasing inputs that it is the last to read as it goes."""
        sources = layer.inputs or (_IMAGES,)
        spent = self._graph.last_uses(layer) if layer.inputs else [_IMAGES]

        def run_chunk(part: slice) -> np.ndarray:
            """Compute the layer for the images `part`, and release their spent inputs."""
            inputs = [np.stack(self._held[name][part]) for name in sources]
            for name in spent:
                self._held[name][part] = [np.empty(0)] * len(inputs[0])
            with tf.device("CPU"):
                return run(inputs, part)

        image_count = len(self._held[sources[0]])
        results = parallel_map(run_chunk, chunks(image_count, self._graph.shapes[layer.name]))
        if self._graph.consumers[layer.name]:
            self._held[layer.name] = [image for result in results for image in result]


def peak_values(graph: Graph) -> int:
    """The most values that an `ActivationCache` holds at once for each image."""
    sizes = {name: math.prod(shape) for name, shape in graph.shapes.items()}
    live = 0
    peak = 0
    for layer in graph.layers:  # inputs are released image by image, as the results are made
        live += sizes[layer.name] - sum(sizes[name] for name in graph.last_uses(layer))
        peak = max(peak, live)
    return peak


def as_float32(layer: Layer, sources: list[np.ndarray]) -> list[Tensor]:
    """A float layer's cached inputs as float32: the input layer's from pixels, and any other's from float16."""
    if isinstance(layer, Input):
        return [as_float(sources[0])]
    return [tf.cast(source, tf.float32) for source in sources]


def as_float16(values: Tensor) -> np.ndarray:
    """A float layer's result as it is cached: in half the memory, and off by a sixteenth of an int8 step at most."""
    # A copy, since TensorFlow's pool would keep these gigabytes from numpy for good.
    return np.asarray(tf.cast(values, tf.float16)).copy()
