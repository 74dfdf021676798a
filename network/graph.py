"""The graph: a few kinds of layer in running order, each making one NHWC tensor that bears its name.

A quantized network is the same graph with a position on every tensor, and integers for parameters:
a real value is `integer * 2**-position`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar, assert_never

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError

T = TypeVar("T")
Pair = tuple[int, int]  # vertical, horizontal
Padding = Literal["SAME", "VALID"]


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


Smooth = Literal["silu", "mish", "hardswish"]  # the DPU has none of these, and `with_curves` replaces them


@dataclass(frozen=True)
class Activation:
    kind: Literal["relu", "relu6", "leaky"] | Smooth
    node: str
    slope: float = 0.0  # of the negative side


@dataclass(frozen=True, eq=False, kw_only=True)
class _Layer:
    name: str
    inputs: tuple[str, ...] = ()
    activation: Activation | None = None  # only on Conv, Add and Activate
    position: int | None = None

    @property
    def output_node(self) -> str:
        """The last of the TensorFlow nodes that this layer stands for."""
        return self.activation.node if self.activation else self.name


@dataclass(frozen=True, eq=False, kw_only=True)
class Input(_Layer):
    shape: Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(_Layer):
    """Anything with weights. They are [height, width, inputs per output, outputs] for every kind."""

    # "dense" is a MatMul on a flat tensor, and "scale" a batch norm that follows no convolution.
    # A "curve" is zero up to its first knee, and its "inputs per output" are its slopes from each knee on.
    # It has no bias, and follows a convolution that has no activation and no other reader.
    kind: Literal["conv", "depthwise", "dense", "scale", "curve"] = "conv"
    knees: np.ndarray | None = None  # of a curve: [knees, channels], as real values even when it is quantized
    weights: np.ndarray
    bias: np.ndarray | None
    stride: Pair = (1, 1)
    padding: Padding = "SAME"
    weights_node: str
    bias_node: str
    bias_add_node: str
    weights_position: int | None = None
    bias_position: int | None = None

    @property
    def size(self) -> Pair:
        return self.weights.shape[0], self.weights.shape[1]

    @property
    def per_channel(self) -> bool:
        """Whether each output channel reads only the input channel of the same index."""
        return self.kind in ("depthwise", "scale", "curve")

    @property
    def bias_or_zeros(self) -> np.ndarray:
        return np.zeros(self.weights.shape[3], np.float32) if self.bias is None else self.bias

    @property
    def parameter_count(self) -> int:
        return self.weights.size + (0 if self.bias is None else self.bias.size)

    @property
    def output_node(self) -> str:
        if self.activation:
            return self.activation.node
        return self.name if self.bias is None else self.bias_add_node


@dataclass(frozen=True, eq=False, kw_only=True)
class Add(_Layer):
    pass


@dataclass(frozen=True, eq=False, kw_only=True)
class Activate(_Layer):
    """An activation with no convolution or addition to carry it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Concat(_Layer):
    """Along the channels."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Upsample(_Layer):
    """Nearest neighbour."""

    factor: Pair


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(_Layer):
    kind: Literal["max", "average"] = "max"
    size: Pair
    stride: Pair
    padding: Padding


@dataclass(frozen=True, eq=False, kw_only=True)
class Pad(_Layer):
    rows: Pair  # of zeros, before and after
    columns: Pair


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshape(_Layer):
    """To (height, width, channels), or to a flat (length,), which is held as 1x1xlength."""

    shape: tuple[int, ...]


# A closed union. mypy lists each `match` that a new class must reach, but no `isinstance`, nor any test of a `kind`.
Layer = Input | Conv | Add | Activate | Concat | Upsample | Pool | Pad | Reshape


def only_moves_values(layer: Layer) -> bool:
    """Whether the layer copies values and computes none, so that it has nothing to round."""
    match layer:
        case Concat() | Upsample() | Pad() | Reshape():
            return True
        case Pool():
            return layer.kind == "max"
        case Input() | Conv() | Add() | Activate():
            return False
        case _:
            assert_never(layer)


def new_conv(scope: str, source: str, weights: np.ndarray, bias: np.ndarray | None) -> Conv:
    """A convolution whose nodes are named as Keras 2.2 names them, which the board programs expect."""
    return Conv(
        name=f"{scope}/convolution",
        inputs=(source,),
        weights=weights,
        bias=bias,
        weights_node=f"{scope}/kernel",
        bias_node=f"{scope}/bias",
        bias_add_node=f"{scope}/BiasAdd",
    )


def window_padding(layer: Conv | Pool, source: Shape) -> tuple[Pair, Pair]:
    """The rows and columns that the layer adds before and after its input, by TensorFlow's rule."""

    def sides(length: int, size: int, stride: int) -> Pair:
        total = max((math.ceil(length / stride) - 1) * stride + size - length, 0)
        return (total // 2, total - total // 2) if layer.padding == "SAME" else (0, 0)

    return (sides(source.height, layer.size[0], layer.stride[0]), sides(source.width, layer.size[1], layer.stride[1]))


def output_shape(layer: Layer, sources: Sequence[Shape]) -> Shape:
    shape = _unchecked_shape(layer, sources)
    if min(shape) < 1:
        raise UserError(f"layer {layer.name} has an empty output ({shape}). Use a larger size=.")
    limits.enforce(math.prod(shape), limits.TENSOR_VALUES, f"values in {layer.name}", "Use a smaller size=.")
    return shape


def _unchecked_shape(layer: Layer, sources: Sequence[Shape]) -> Shape:
    def require(compatible: bool) -> None:
        if not compatible:
            raise UserError(
                f"layer {layer.name} cannot take inputs of {' and '.join(map(str, sources))}. "
                "Check the model, and that its strides divide size=."
            )

    if isinstance(layer, Input):
        return layer.shape
    height, width, channels = source = sources[0]
    match layer:
        case Conv() | Pool():
            rows, columns = window_padding(layer, source)
            if isinstance(layer, Conv):
                require(channels == layer.weights.shape[3 if layer.per_channel else 2])
                channels = layer.weights.shape[3]
            return Shape(
                (height + sum(rows) - layer.size[0]) // layer.stride[0] + 1,
                (width + sum(columns) - layer.size[1]) // layer.stride[1] + 1,
                channels,
            )
        case Concat():
            require(all(other[:2] == source[:2] for other in sources))
            return Shape(height, width, sum(other.channels for other in sources))
        case Upsample():
            return Shape(height * layer.factor[0], width * layer.factor[1], channels)
        case Pad():
            return Shape(height + sum(layer.rows), width + sum(layer.columns), channels)
        case Reshape():
            require(math.prod(layer.shape) == math.prod(source))
            return Shape(*(1, 1, *layer.shape)[-3:])
        case Add() | Activate():
            require(all(other == source for other in sources))
            return source
        case _:
            assert_never(layer)


@dataclass(frozen=True, eq=False)
class Graph:
    layers: tuple[Layer, ...]
    outputs: tuple[str, ...]

    def __getitem__(self, name: str) -> Layer:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self.layers}

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {}
        for layer in self.layers:
            shapes[layer.name] = output_shape(layer, [shapes[name] for name in layer.inputs])
        return shapes

    @cached_property
    def consumers(self) -> dict[str, list[Layer]]:
        consumers: dict[str, list[Layer]] = {layer.name: [] for layer in self.layers}
        for layer in self.layers:
            for name in dict.fromkeys(layer.inputs):
                consumers[name].append(layer)
        return consumers

    @property
    def input(self) -> Input:
        first = self.layers[0]
        assert isinstance(first, Input)
        return first

    @property
    def convs(self) -> list[Conv]:
        return [layer for layer in self.layers if isinstance(layer, Conv)]

    @property
    def quantized(self) -> bool:
        return self.input.position is not None

    def position(self, name: str) -> int:
        position = self[name].position
        assert position is not None, "only a quantized graph has positions"
        return position

    def last_uses(self, layer: Layer) -> list[str]:
        """The inputs of `layer` that nothing needs after it."""
        return [
            name
            for name in dict.fromkeys(layer.inputs)
            if self.consumers[name][-1].name == layer.name and name not in self.outputs
        ]

    def walk(self, step: Callable[[Layer, list[T]], T], feed: T, order: Iterable[Layer] = ()) -> list[T]:
        """Run `step(layer, its inputs)` down the graph, dropping each value after its last use.

        The input layer receives `feed`. `order` may wrap the layers, to show progress.
        """
        values: dict[str, T] = {}
        for layer in order or self.layers:
            values[layer.name] = step(layer, [values[name] for name in layer.inputs] or [feed])
            for name in self.last_uses(layer):
                del values[name]
        return [values[name] for name in self.outputs]

    def linked_by(self, links: Callable[[Layer], bool]) -> list[list[str]]:
        """Group the tensors, joining each layer that `links` accepts with its inputs. Order is kept."""
        label = {layer.name: layer.name for layer in self.layers}
        for layer in filter(links, self.layers):
            joined = {label[name] for name in layer.inputs}
            label = {name: layer.name if old in joined else old for name, old in label.items()}
        groups: dict[str, list[str]] = {}
        for name, group in label.items():
            groups.setdefault(group, []).append(name)
        return list(groups.values())

    def replacing(self, changed: Iterable[Layer]) -> "Graph":
        by_name = {layer.name: layer for layer in changed}
        return Graph(tuple(by_name.get(layer.name, layer) for layer in self.layers), self.outputs)

    def resized(self, width: int, height: int) -> "Graph":
        return self.replacing([replace(self.input, shape=Shape(height, width, self.input.shape.channels))])

    def without_dead_layers(self) -> "Graph":
        needed = set(self.outputs)
        for layer in reversed(self.layers):
            if layer.name in needed:
                needed.update(layer.inputs)
        return Graph(tuple(layer for layer in self.layers if layer.name in needed), self.outputs)
