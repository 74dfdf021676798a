"""How long a graph would take once compiled. That hardly depends on its values, so a float graph will do."""

from dataclasses import replace

import numpy as np

from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.cycles import elapsed_cycles
from yolo2dpu.dpu.description import Dpu, why_unknown
from yolo2dpu.dpu.kernel import node_names
from yolo2dpu.dpu.lanes import first_piece_is_input
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.network.arithmetic import LOWEST
from yolo2dpu.network.graph import Graph, PiecewiseLinear

_POSITION = 5  # at which attention finds its maxima in as many rounds as a trained model's does


def compiled_ms(graph: Graph, dpu: Dpu, clock_mhz: float) -> float:
    """The milliseconds that a graph's `compiled_cycles` take at a clock."""
    return compiled_cycles(graph, dpu) / clock_mhz / 1e3


def compiled_cycles(graph: Graph, dpu: Dpu) -> float:
    """Compile a graph and return the time model's cycles. What the compiler would refuse is estimated by its layers."""
    return sum(cycles_by_layer(graph, dpu).values())


def cycles_by_layer(graph: Graph, dpu: Dpu) -> dict[str, float]:
    """The parts of `compiled_cycles` in running order, by layer. Fused layers count under the first of them."""
    graph = graph.replacing(_with_timed_breakpoints(layer, graph) for layer in graph.piecewise)
    # These positions make it a quantized graph whose shifts are all in range.
    graph = graph.replacing(replace(layer, position=_POSITION) for layer in graph.layers)
    graph = graph.replacing(replace(layer, weights_position=0) for layer in graph.weighted)
    graph = graph.replacing(replace(conv, bias_position=_POSITION) for conv in graph.convs)
    if why_unknown(dpu) or find_problems(graph, dpu):
        return {layer.name: elapsed_cycles(layer, graph, dpu) for layer in graph.layers}
    kernel = compile_graph(graph, dpu, "timed")
    layer_of = {node: layer for layer, node in node_names(graph).items()}
    return {layer_of[node.name]: cycles for node, cycles in zip(kernel.nodes, time_kernel(kernel).nodes, strict=True)}


def _with_timed_breakpoints(layer: PiecewiseLinear, graph: Graph) -> PiecewiseLinear:
    """An activation with breakpoints for an input at `_POSITION`, which needs as many pieces as the layer itself."""
    breakpoints = np.zeros_like(layer.breakpoints)
    if first_piece_is_input(layer, graph):
        breakpoints[0] = LOWEST / 2**_POSITION
    return replace(layer, breakpoints=breakpoints)
