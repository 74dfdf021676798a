"""Running a network for its outputs: a float graph on ONNX Runtime, and a quantized one on the simulator."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.graph import Activate, Graph, Layer
from yolo2dpu.network.onnx_session import session
from yolo2dpu.network.rewrites.applying import apply_rewrite
from yolo2dpu.network.simulator import Simulator

Runner = Callable[[np.ndarray], list[np.ndarray]]

IMAGES_AT_ONCE = 8  # which bounds the memory


def runner(graph: Graph) -> Runner:
    """Build the function from a batch of images to the real values of each of the graph's outputs.

    The images are bytes, or floats in 0..1. The function uses every core, so do not call it inside `parallel_map`.
    """
    return _quantized_runner(graph) if graph.quantized else _float_runner(graph)


def tensors_runner(graph: Graph, names: Sequence[str]) -> Runner:
    """Build the function from one image to the results of some of a float graph's layers, each as a batch of one.

    It works in the thread that calls it. The input layer cannot be among them.
    """
    from yolo2dpu.network.formats.onnx.writer import serialize_onnx

    run = session(serialize_onnx(Graph(graph.layers, tuple(names)).without_dead_layers()))
    return lambda image: run(as_float(image[None]))


def sums_runner(graph: Graph, names: Sequence[str]) -> Runner:
    """As `tensors_runner`, for those layers' values before their activations."""

    def split(layer: Layer, _: Graph) -> list[Layer]:
        """A wanted layer without its activation, and then that activation by itself."""
        if layer.activation is None or layer.name not in names:
            return []
        activated = Activate(name=f"{layer.name}/activated", inputs=(layer.name,), activation=layer.activation)
        return [replace(layer, activation=None), activated]

    return tensors_runner(apply_rewrite(graph, split)[0], names)


def _float_runner(graph: Graph) -> Runner:
    """Build a runner on ONNX Runtime, which gives each core one image at a time."""
    run_one = tensors_runner(graph, graph.outputs)
    return lambda images: _joined(parallel_map(run_one, images))


def _quantized_runner(graph: Graph) -> Runner:
    """Build a runner on the simulator, which takes a few images at a time."""
    simulator = Simulator(graph)

    def run(images: np.ndarray) -> list[np.ndarray]:
        batches = [simulator(images[part]) for part in slices(len(images), IMAGES_AT_ONCE)]
        return _joined([[output.real() for output in outputs] for outputs in batches])

    return run


def _joined(batches: list[list[np.ndarray]]) -> list[np.ndarray]:
    """Concatenate each output over consecutive batches."""
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]
