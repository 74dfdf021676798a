"""A compiled model: what its ELF file holds, whoever compiled it."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import Fault, Instruction, decode
from yolo2dpu.network.graph import Graph, Layer, Pad, Reshape, Shape


class Role(IntEnum):
    INNER = 1
    INPUT = 2
    OUTPUT = 4


@dataclass(frozen=True)
class Tensor:
    role: Role
    shape: Shape
    position: int
    offset: int  # in the IO region
    stride: int  # from pixel to pixel: more than the channels, if it lies inside a concat

    @property
    def end(self) -> int:
        return self.offset + (self.shape.height * self.shape.width - 1) * self.stride + self.shape.channels

    def view(self, io: np.ndarray) -> np.ndarray:
        return np.ndarray(self.shape, np.int8, io, self.offset, (self.shape.width * self.stride, self.stride, 1))


@dataclass(frozen=True)
class Parameter:
    name: str
    offset: int
    size: int
    position: int
    dimensions: tuple[int, ...]  # only for people to read


@dataclass(frozen=True)
class Node:
    name: str
    operations: int
    inputs: tuple[int, ...]  # indices of tensors
    outputs: tuple[int, ...]
    parameters: tuple[Parameter, ...]
    code: bytes  # none in a virtual node: a concat whose parts are saved straight into it

    @cached_property
    def instructions(self) -> list[Instruction]:
        try:
            return decode(self.code)
        except Fault as fault:
            raise Fault(f"in node {self.name}, {fault}") from None


@dataclass(frozen=True, eq=False)
class Kernel:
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
        return next((node for node in self.nodes if node.name == name), None)

    @property
    def code_bytes(self) -> int:
        return sum(len(node.code) for node in self.nodes)

    @property
    def memory_bytes(self) -> int:
        return self.code_bytes + len(self.parameters) + self.io_bytes


def node_names(graph: Graph) -> dict[str, str]:
    """dnnc's name for each layer, made unique where the board's library, which ignores case, would confuse two."""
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
    """Whether the layer is only another way to read its source, and so has no node."""
    same = isinstance(layer, Pad | Reshape) and layer.position == graph[layer.inputs[0]].position
    return same and layer.name not in graph.outputs


def first_reader(graph: Graph) -> Layer:
    return next(layer for layer in graph.without_dead_layers().layers[1:] if not is_alias(graph, layer))


def end_nodes(graph: Graph) -> list[str]:
    """The nodes that a board program asks for: the one that reads the input, and then the outputs."""
    names = node_names(graph)
    names |= {layer.name: names[layer.inputs[0]] for layer in graph.piecewise}
    return [names[name] for name in (first_reader(graph).name, *graph.outputs)]
