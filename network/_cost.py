"""What a network costs: operations, memory, and an estimate of the DPU's cycles."""

import math
from collections.abc import Mapping

from yolo2dpu.network._dpu import Dpu
from yolo2dpu.network._graph import Add, Conv, Graph, Layer, Pool, Shape


def operations(layer: Layer, shape: Shape) -> int:
    """Two per multiply-accumulate, as dnnc counts them."""
    return 2 * layer.weights.size * shape.height * shape.width if isinstance(layer, Conv) else 0


def total_operations(graph: Graph) -> int:
    return sum(operations(layer, graph.shapes[layer.name]) for layer in graph.layers)


def parameter_count(graph: Graph) -> int:
    return sum(layer.parameter_count for layer in graph.convs)


def cycles(layer: Layer, shapes: Mapping[str, Shape], dpu: Dpu) -> int:
    """Engines are assumed not to overlap, and moving data to be free. docs/board.md has the evidence."""
    height, width, channels = shapes[layer.name]
    blocks = math.ceil(channels / dpu.output_parallel)
    match layer:
        case Conv(per_channel=False):
            inputs = shapes[layer.inputs[0]].channels
            rows, columns = layer.size
            if inputs < dpu.input_parallel and dpu.channel_augmentation:
                taps = rows * math.ceil(columns * inputs / dpu.input_parallel)
            else:
                taps = rows * columns * math.ceil(inputs / dpu.input_parallel)
            return height * math.ceil(width / dpu.pixel_parallel) * blocks * taps
        case Conv() | Pool():
            parallel = dpu.pool_parallel if isinstance(layer, Pool) else dpu.depthwise_parallel
            return height * math.ceil(width / max(parallel, 1)) * blocks * math.prod(layer.size)
        case Add():
            return height * width * blocks
    return 0


def total_cycles(graph: Graph, dpu: Dpu) -> int:
    return sum(cycles(layer, graph.shapes, dpu) for layer in graph.layers)


def estimated_ms(graph: Graph, dpu: Dpu, clock_mhz: float) -> float:
    return total_cycles(graph, dpu) / clock_mhz / 1e3


def peak_live_values(graph: Graph) -> int:
    """The most activation values that are needed at once for one image."""
    live = peak = 0
    for layer in graph.layers:
        live += math.prod(graph.shapes[layer.name])
        peak = max(peak, live)
        live -= sum(math.prod(graph.shapes[name]) for name in graph.last_uses(layer))
    return peak
