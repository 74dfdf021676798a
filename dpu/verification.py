"""A kernel held against the graph that it should compute, node by node, with only its ELF's records to go by."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from yolo2dpu.common.console import track
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.isa import Fault
from yolo2dpu.dpu.kernel import Kernel, Node, Role, Tensor, end_nodes, node_names
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.network.graph import Conv, Graph, Layer, Pad, Weighted
from yolo2dpu.network.simulator import every_tensor


class Finding(NamedTuple):
    layer: str
    text: str

    def __str__(self) -> str:
        return f"the first wrong layer is {self.layer}: {self.text}"


def noise(graph: Graph) -> np.ndarray:
    """An input that reaches the ends of int8, which no picture does."""
    return np.random.default_rng(0).integers(-128, 128, graph.input.shape, np.int8)


def first_fault(kernel: Kernel, graph: Graph, inputs: dict[str, np.ndarray]) -> Finding | None:
    """`inputs` are int8 tensors, by what to call them."""
    layers = {node: name for name, node in node_names(graph).items()}
    faults = (fault for title, values in inputs.items() for fault in _differences(kernel, graph, title, values))
    if found := next(_boundary_faults(kernel, graph), None) or next(faults, None) or first_hazard(kernel):
        return Finding(layers.get(found[0], found[0]), found[1])
    return None


def _boundary_faults(kernel: Kernel, graph: Graph) -> Iterator[tuple[str, str]]:
    for index, (name, layer) in enumerate(zip(end_nodes(graph), (graph.input.name, *graph.outputs), strict=True)):
        if (node := kernel.node(name)) is None:
            yield name, "the ELF has no node of that name"
            return
        tensor, side = kernel.tensors[(node.outputs if index else node.inputs)[0]], "output" if index else "input"
        if (tensor.shape, tensor.role) != (graph.shapes[layer], Role.OUTPUT if index else Role.INPUT):
            yield name, f"the ELF has a tensor of {tensor.shape} there, and the model's {side} is {graph.shapes[layer]}"
        elif tensor.position != graph.position(layer):
            yield (
                name,
                f"its {side} has position {tensor.position} in the ELF, and {graph.position(layer)} in the model",
            )


def _differences(kernel: Kernel, graph: Graph, title: str, values: np.ndarray) -> Iterator[tuple[str, str]]:
    expected, emulator = every_tensor(graph, values), Emulator(kernel)
    layers = {node: graph[name] for name, node in node_names(graph).items()}
    first, *last = (kernel.node(name) for name in end_nodes(graph))
    assert first
    emulator.tensor(first.inputs[0])[:] = values

    def difference(node: Node, index: int, names: list[str]) -> Iterator[tuple[str, str]]:
        counts = {name: np.count_nonzero(emulator.tensor(index) != expected[name]) for name in names}
        if names and (wrong := min(counts.values())):
            text = f"on {title}, {wrong:,} of its {expected[names[0]].size:,} values are not the simulator's"
            fused = [
                name for name in names if isinstance(graph[name], Weighted) and graph[name] is not layers.get(node.name)
            ]
            yield node.name, text + (f". Its node may also hold {fused[0]}" if fused else "")

    for node in track(kernel.nodes, f"emulating {title}", [len(node.code) for node in kernel.nodes]):
        try:
            emulator.run_node(node)
        except Fault as fault:
            yield node.name, str(fault)
        for index in node.outputs if node.name in layers else ():
            yield from difference(node, index, _stands_for(graph, layers[node.name], kernel.tensors[index]))
    for output, name in zip(last, graph.outputs, strict=True):  # once more, in case they were overwritten since
        assert output
        yield from difference(output, output.outputs[0], [name])


def _stands_for(graph: Graph, first: Layer, tensor: Tensor) -> list[str]:
    """The layers that a node's output may be. A node is named after its first layer, and may hold a few more."""
    held = {} if isinstance(first, Pad) else {first.name: 0}  # a rescaled Pad is stored without its zeros
    for layer in graph.layers:
        depths = [held[name] for name in layer.inputs if name in held]
        if depths and min(depths) < 4 and (not isinstance(layer, Conv) or layer.per_channel):
            held[layer.name] = min(depths) + 1
    return [name for name in held if graph.shapes[name] == tensor.shape]
