"""Running a network for its outputs: a float graph on ONNX Runtime, and a quantized one on the simulator."""

from collections.abc import Callable

import numpy as np

from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.onnx_session import session
from yolo2dpu.network.simulator import Simulator

Runner = Callable[[np.ndarray], list[np.ndarray]]

_SIMULATED_AT_ONCE = 8  # images, which bounds the memory


def runner(graph: Graph) -> Runner:
    """Build the function from a batch of images to the real values of each of the graph's outputs.

    The images are bytes, or floats in 0..1. The function uses every core, so do not call it inside `parallel_map`.
    """
    return _quantized_runner(graph) if graph.quantized else _float_runner(graph)


def _float_runner(graph: Graph) -> Runner:
    """Build a runner on ONNX Runtime, which gives each core one image at a time."""
    from yolo2dpu.network.formats.onnx.writer import serialize_onnx

    run_one = session(serialize_onnx(graph))

    def run(images: np.ndarray) -> list[np.ndarray]:
        return _joined(parallel_map(lambda image: run_one(as_float(image[None])), images))

    return run


def _quantized_runner(graph: Graph) -> Runner:
    """Build a runner on the simulator, which takes a few images at a time."""
    simulator = Simulator(graph)

    def run(images: np.ndarray) -> list[np.ndarray]:
        batches = [simulator(images[part]) for part in slices(len(images), _SIMULATED_AT_ONCE)]
        return _joined([[output.real() for output in outputs] for outputs in batches])

    return run


def _joined(batches: list[list[np.ndarray]]) -> list[np.ndarray]:
    """Concatenate each output over consecutive batches."""
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]
