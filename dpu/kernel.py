"""A compiled model: what its ELF file holds, whoever compiled it."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import Fault, Instruction, decode
from yolo2dpu.network.graph import Graph, Layer, Pad, Reshape, Shape


class TensorRole(IntEnum):
    """Whether the host writes a tensor, reads it, or does neither. The values are the ELF's."""

    INNER = 1
    INPUT = 2
    OUTPUT = 4


@dataclass(frozen=True)
class Tensor:
    """An int8 tensor in the kernel's IO region, as its record in the ELF describes it."""

    role: TensorRole
    shape: Shape
    position: int
    offset: int  # in the IO region
    stride: int  # from pixel to pixel: more than the channels, if it lies inside a concat

    @property
    def end(self) -> int:
        """The offset just past the tensor's last byte."""
        return self.offset + (self.shape.height * self.shape.width - 1) * self.stride + self.shape.channels

    def view(self, io: np.ndarray) -> np.ndarray:
        """The tensor as a [height, width, channels] array that shares the memory of `io`, the IO region."""
        return np.ndarray(self.shape, np.int8, io, self.offset, (self.shape.width * self.stride, self.stride, 1))


@dataclass(frozen=True)
class Parameter:
    """One named array, such as a layer's weights, among the bytes of a kernel's parameters."""

    name: str
    offset: int
    size: int
    position: int
    dimensions: tuple[int, ...]  # only for people to read


@dataclass(frozen=True)
class Node:
    """A part of a kernel that computes one layer or a few fused ones. It is named after the first."""

    name: str
    operations: int
    inputs: tuple[int, ...]  # indices of tensors
    outputs: tuple[int, ...]
    parameters: tuple[Parameter, ...]
    code: bytes  # none in a virtual node: a concat whose parts are saved straight into it

    @cached_property
    def instructions(self) -> list[Instruction]:
        """The node's code, decoded. Code that cannot be decoded is a `Fault` that names the node."""
        try:
            return decode(self.code)
        except Fault as fault:
            raise Fault(f"in node {self.name}, {fault}") from None


@dataclass(frozen=True, eq=False)
class Kernel:
    """A program for one DPU, with its parameters and its tensors. The nodes are in running order."""

    name: str
    compiler: str
    dpu: Dpu
    debug: bool  # each node ends in END and is run alone
    io_bytes: int
    tensors: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    parameters: bytes
    configured: bool = True  # DNNDK 3.0's files tell only the size of their DPU, and none of its options

    def node(self, name: str) -> Node | None:
        """The node of that name, or None."""
        return next((node for node in self.nodes if node.name == name), None)

    @property
    def code_bytes(self) -> int:
        """The size of all the nodes' code."""
        return sum(len(node.code) for node in self.nodes)

    @property
    def memory_bytes(self) -> int:
        """The contiguous memory that the board needs for one task: code, parameters and the IO region."""
        return self.code_bytes + len(self.parameters) + self.io_bytes


def node_names(graph: Graph) -> dict[str, str]:
    """Map each layer's name to dnnc's name for its node: letters, digits and underscores.

    The board's library ignores case, so a name that it would confuse with an earlier one gets more underscores.
    """
    names: dict[str, str] = {}
    taken = set()
    for layer in graph.layers:
        name = re.sub(r"[^A-Za-z0-9_]", "_", layer.name)
        while name.lower() in taken:
            name += "_"
        names[layer.name] = name
        taken.add(name.lower())
    return names


def is_alias(graph: Graph, layer: Layer) -> bool:
    """Whether a layer is only another way to read its source, and so has no node: a Pad or Reshape with no shift."""
    if not isinstance(layer, Pad | Reshape):
        return False
    return layer.position == graph[layer.inputs[0]].position and layer.name not in graph.outputs


def first_reader(graph: Graph) -> Layer:
    """The first layer that has a node. Board programs find the network's input through that node."""
    return next(layer for layer in graph.without_dead_layers().layers[1:] if not is_alias(graph, layer))


def boundary_nodes(graph: Graph) -> list[str]:
    """The names of the nodes that a board program asks for: the one that reads the input, and then the outputs'."""
    names = node_names(graph)
    for layer in graph.piecewise:  # it is part of its convolution's node
        names[layer.name] = names[layer.inputs[0]]
    return [names[name] for name in (first_reader(graph).name, *graph.outputs)]
