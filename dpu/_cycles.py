"""An estimate of the DPU's cycles from a graph alone, before it is quantized or compiled."""

import math
from collections.abc import Mapping

from yolo2dpu.dpu._description import Dpu
from yolo2dpu.network._graph import Add, Conv, Graph, Layer, Pool, Shape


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
