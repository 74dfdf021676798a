"""Whether a kernel computes a graph: the emulator against the simulator, node by node, by the ELF's records alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from yolo2dpu.common.console import track
from yolo2dpu.dpu.emulator import Emulator, random_bytes
from yolo2dpu.dpu.isa import Fault
from yolo2dpu.dpu.kernel import Kernel, Tensor, TensorRole, boundary_nodes, node_names
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.network.graph import Attention, Conv, DepthToSpace, Graph, Layer, Pad, Shape, Weighted
from yolo2dpu.network.simulator import every_tensor

_MOST_FUSED_LAYERS = 4  # that may follow a node's first
_NodeFault = tuple[str, str]  # a node's name, and what is wrong there


class Finding(NamedTuple):
    """The first layer at which a kernel does not compute its graph, and what is wrong there."""

    layer: str
    text: str

    def __str__(self) -> str:
        return f"the first wrong layer is {self.layer}: {self.text}"


def noise(graph: Graph) -> np.ndarray:
    """A seeded random input for a graph. It reaches the ends of int8, which no picture does."""
    return random_bytes(graph.input.shape, seed=0)


def first_fault(kernel: Kernel, graph: Graph, inputs: dict[str, np.ndarray]) -> Finding | None:
    """Find the first way in which a kernel differs from a quantized graph, or return None if it does not.

    `inputs` has the int8 tensors to run both on, each under the words by which a message calls it.
    """
    layer_names = {node: layer for layer, node in node_names(graph).items()}
    for node, text in _faults(kernel, graph, inputs):
        return Finding(layer_names.get(node, node), text)
    return None


def _faults(kernel: Kernel, graph: Graph, inputs: dict[str, np.ndarray]) -> Iterator[_NodeFault]:
    """Check a kernel's input and outputs, then its values, then its tokens. Each assumes that those before passed."""
    yield from _boundary_faults(kernel, graph)
    for title, values in inputs.items():
        yield from _value_faults(kernel, graph, title, values)
    if hazard := first_hazard(kernel):
        yield hazard


def _boundary_faults(kernel: Kernel, graph: Graph) -> Iterator[_NodeFault]:
    """Yield each input or output of the graph that the kernel lacks, or has with another shape or position."""
    boundaries = [(TensorRole.INPUT, graph.input.name), *((TensorRole.OUTPUT, name) for name in graph.outputs)]
    for name, (role, layer) in zip(boundary_nodes(graph), boundaries, strict=True):
        node = kernel.node(name)
        if node is None:
            yield name, "the ELF has no node of that name"
            return
        tensor = kernel.tensors[node.inputs[0] if role == TensorRole.INPUT else node.outputs[0]]
        side = role.name.lower()
        shape = graph.shapes[layer]
        position = graph.position(layer)
        if tensor.shape != shape or tensor.role != role:
            yield name, f"the ELF has a tensor of {tensor.shape} there, and the model's {side} is {shape}"
        elif tensor.position != position:
            yield name, f"its {side} has position {tensor.position} in the ELF, and {position} in the model"


def _value_faults(kernel: Kernel, graph: Graph, title: str, values: np.ndarray) -> Iterator[_NodeFault]:
    """Run a kernel on one input, and yield each node that cannot run or whose results are not the simulator's."""
    expected = every_tensor(graph, values)
    first_layers = {node: graph[layer] for layer, node in node_names(graph).items()}
    emulator = Emulator(kernel)
    input_node, *output_nodes = (kernel.node(name) for name in boundary_nodes(graph))
    assert input_node
    emulator.tensor(input_node.inputs[0])[:] = values

    def compare(node: str, index: int, candidates: list[str]) -> Iterator[_NodeFault]:
        """Yield a fault of the node unless tensor `index` equals the simulator's result for one of those layers."""
        found = emulator.tensor(index)
        wrong = min((np.count_nonzero(found != expected[name][: len(found)]) for name in candidates), default=0)
        if not wrong:
            return
        text = f"on {title}, {wrong:,} of its {found.size:,} values are not the simulator's"
        weighted = [graph[name] for name in candidates if isinstance(graph[name], Weighted)]
        fused = [layer for layer in weighted if layer is not first_layers.get(node)]
        if fused:
            text += f". Its node may also hold {fused[0].name}"
        yield node, text

    for node in track(kernel.nodes, f"emulating {title}", [len(node.code) for node in kernel.nodes]):
        try:
            emulator.run_node(node)
        except Fault as fault:
            yield node.name, str(fault)
        if first := first_layers.get(node.name):
            for index in node.outputs:
                yield from compare(node.name, index, _layers_it_may_be(graph, first, kernel.tensors[index]))
    for output, name in zip(output_nodes, graph.outputs, strict=True):  # once more, in case they were overwritten since
        assert output
        yield from compare(output.name, output.outputs[0], [name])


def _layers_it_may_be(graph: Graph, first: Layer, tensor: Tensor) -> list[str]:
    """The names of the layers that an output tensor of the node named after `first` may be the result of.

    The ELF does not say what was fused, so they are all that have the tensor's shape among the node's first layer and
    the few after it, up to the next ordinary convolution or attention.
    """
    if isinstance(first, Pad):  # a rescaled Pad is stored without its zeros
        return []
    distances = {first.name: 0}
    for layer in graph.layers:
        if isinstance(layer, Attention) or (isinstance(layer, Conv) and not layer.per_channel):
            continue
        nearest = min((distances[name] for name in layer.inputs if name in distances), default=_MOST_FUSED_LAYERS)
        if nearest < _MOST_FUSED_LAYERS:
            distances[layer.name] = nearest + 1
    return [name for name in distances if tensor.shape in _recorded_shapes(graph, name)]


def _recorded_shapes(graph: Graph, name: str) -> list[Shape]:
    """The shapes that a layer's record may have. One that is saved into a depth-to-space has its first row alone."""
    shape = graph.shapes[name]
    if any(isinstance(reader, DepthToSpace) for reader in graph.consumers[name]):
        return [shape, shape._replace(height=1)]
    return [shape]
