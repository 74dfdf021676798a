"""The graph: a few kinds of layer in running order, each making one NHWC tensor that bears its name.

A quantized network is the same graph with a position on every tensor, and integers for parameters:
a real value is `integer * 2**-position`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple, TypeVar, assert_never

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.spelling import setting

T = TypeVar("T")
Pair = tuple[int, int]  # vertical, horizontal
Padding = Literal["SAME", "VALID"]


class Shape(NamedTuple):
    """The sides of one image's tensor."""

    height: int
    width: int
    channels: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


Smooth = Literal["silu", "mish", "hardswish"]  # the DPU has none of these, so each becomes a `PiecewiseLinear`


@dataclass(frozen=True)
class Activation:
    """A function that a layer applies to each of its results."""

    kind: Literal["relu", "relu6", "leaky"] | Smooth
    node: str  # its name in TensorFlow's files
    slope: float = 0.0  # of the negative side


@dataclass(frozen=True, eq=False, kw_only=True)
class _Layer:
    """The fields of every kind of layer. `position` is that of its result, in a quantized graph."""

    name: str
    inputs: tuple[str, ...] = ()
    activation: Activation | None = None  # only on Conv, Add and Activate
    position: int | None = None

    @property
    def output_node(self) -> str:
        """The name of the last of the TensorFlow nodes that this layer stands for."""
        return self.activation.node if self.activation else self.name

    @property
    def parameter_count(self) -> int:
        """How many weights and biases the layer has."""
        return 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Input(_Layer):
    """The image that the network takes. It is the first layer of every graph."""

    shape: Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(_Layer):
    """A linear layer with an optional bias. Its weights are [height, width, inputs per output, outputs]."""

    # "dense" is a MatMul on a flat tensor, and "scale" a batch norm that follows no convolution.
    kind: Literal["conv", "depthwise", "dense", "scale"] = "conv"
    weights: np.ndarray
    bias: np.ndarray | None
    stride: Pair = (1, 1)
    padding: Padding = "SAME"
    # A 1x1 identity that is there only because the DPU applies a leaky ReLU nowhere else. It is never trained.
    is_identity: bool = False
    weights_position: int | None = None
    bias_position: int | None = None
    # Names in TensorFlow's files.
    weights_node: str
    bias_node: str
    bias_add_node: str

    @property
    def size(self) -> Pair:
        """The kernel's height and width."""
        return self.weights.shape[0], self.weights.shape[1]

    @property
    def per_channel(self) -> bool:
        """Whether each output channel reads only the input channel of the same index."""
        return self.kind in ("depthwise", "scale")

    @property
    def bias_or_zeros(self) -> np.ndarray:
        """The bias, or a zero for each output channel if the layer has none."""
        return np.zeros(self.weights.shape[3], np.float32) if self.bias is None else self.bias

    @property
    def parameter_count(self) -> int:
        """How many weights and biases the layer has."""
        return self.weights.size + (0 if self.bias is None else self.bias.size)

    @property
    def output_node(self) -> str:
        """The name of the last of the TensorFlow nodes that this layer stands for."""
        if self.activation:
            return self.activation.node
        return self.name if self.bias is None else self.bias_add_node

    def scope_with(self, suffix: str) -> str:
        """A scope for `new_conv` that shows people which layer a new one was made from."""
        return self.name.removesuffix("/convolution") + suffix

    def take_inputs(self, channels: np.ndarray) -> "Conv":
        """The layer reading only those input channels. In a per-channel layer they follow the outputs."""
        if self.per_channel:
            return self
        return replace(self, weights=self.weights[:, :, channels])

    def take_outputs(self, channels: np.ndarray) -> "Conv":
        """The layer making only those output channels, in that order. A channel may be named more than once."""
        bias = None if self.bias is None else self.bias[channels]
        return replace(self, weights=np.ascontiguousarray(self.weights[..., channels]), bias=bias)

    def rescaled(self, input_scales: np.ndarray, output_scales: np.ndarray) -> "Conv":
        """The layer for inputs that were multiplied by `input_scales`, with its sums multiplied by `output_scales`."""
        factors = output_scales / (input_scales if self.per_channel else input_scales[:, None])
        bias = None if self.bias is None else (self.bias * output_scales).astype(np.float32)
        return replace(self, weights=self.weights * factors.astype(np.float32), bias=bias)


@dataclass(frozen=True, eq=False, kw_only=True)
class PiecewiseLinear(_Layer):
    """An activation of straight pieces, with its own for each channel. It is flat up to its first breakpoint.

    It follows a convolution that has no activation and no other reader, so that the DPU can apply it in the banks.
    """

    breakpoints: np.ndarray  # [pieces, channels], as real values even when the layer is quantized
    slopes: np.ndarray  # [pieces, channels]: the slope from each breakpoint on
    offsets: np.ndarray | None = None  # [channels]: the value up to the first breakpoint if it is not 0; always real
    weights_position: int | None = None  # of the slopes, which the DPU holds as weights
    approximates: Smooth | None = None  # the activation that it stands in for, if that is known

    @property
    def slope_deltas(self) -> np.ndarray:
        """[pieces, channels]: how much the slope changes at each breakpoint."""
        return np.asarray(np.diff(self.slopes, axis=0, prepend=np.float32(0)))

    @property
    def offsets_or_zeros(self) -> np.ndarray:
        """The offsets, or a zero for each channel if the layer has none."""
        return np.zeros(self.slopes.shape[1], np.float32) if self.offsets is None else self.offsets

    @property
    def parameter_count(self) -> int:
        """How many slopes the layer has."""
        return self.slopes.size

    def take_outputs(self, channels: np.ndarray) -> "PiecewiseLinear":
        """The layer for only those channels, in that order. A channel may be named more than once."""
        breakpoints = np.ascontiguousarray(self.breakpoints[:, channels])
        slopes = np.ascontiguousarray(self.slopes[:, channels])
        offsets = None if self.offsets is None else self.offsets[channels]
        return replace(self, breakpoints=breakpoints, slopes=slopes, offsets=offsets)

    def rescaled(self, input_scales: np.ndarray, output_scales: np.ndarray) -> "PiecewiseLinear":
        """The layer for inputs multiplied by `input_scales`, with its results multiplied by `output_scales`."""
        factors = (output_scales / input_scales).astype(np.float32)
        breakpoints = (self.breakpoints * input_scales).astype(np.float32)
        offsets = None if self.offsets is None else (self.offsets * output_scales).astype(np.float32)
        return replace(self, breakpoints=breakpoints, slopes=self.slopes * factors, offsets=offsets)


@dataclass(frozen=True, eq=False, kw_only=True)
class Lowered(_Layer):
    """The base of the kinds of layer that only a reader makes. `legalize` lowers each into kinds that the DPU has.

    So the quantizer, the simulator and the compiler never meet one, and have a single case for them all.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class ChannelSlice(Lowered):
    """Some of a tensor's channels, in any order."""

    channels: tuple[int, ...]  # of the input, in the order of the output

    @property
    def span(self) -> range | None:
        """The input's channels that are taken, as a range, if there are any and they are consecutive and ascending."""
        if not self.channels:
            return None
        span = range(self.channels[0], self.channels[0] + len(self.channels))
        return span if tuple(span) == self.channels else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Add(_Layer):
    """The sum of two tensors of one shape, as at the end of a residual block."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Activate(_Layer):
    """An activation with no convolution or addition to carry it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Concat(_Layer):
    """Tensors joined along their channels."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Upsample(_Layer):
    """Nearest-neighbour upsampling by a whole factor."""

    factor: Pair


@dataclass(frozen=True, eq=False, kw_only=True)
class DepthToSpace(_Layer):
    """Tensors of one shape, interleaved into one that is `factor` times as high and as wide.

    Input `row * factor + column` gives the pixel at that row and column of each block. After a 1x1 convolution for
    each input, this is a transposed convolution whose size is its stride.
    """

    factor: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Attention(_Layer):
    """One head of self-attention among all pixels. Its inputs are the queries, the keys and the values.

    Pixel i of the result is the sum over pixels j of `softmax_j(query[i] . key[j]) * value[j]`. The usual factor
    1 / sqrt(channels) is in the queries already, and a block of several heads is a concat of these layers.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(_Layer):
    """The maximum or the mean of each window, channel by channel."""

    kind: Literal["max", "average"] = "max"
    size: Pair
    stride: Pair
    padding: Padding


@dataclass(frozen=True, eq=False, kw_only=True)
class Pad(_Layer):
    """Zeros around a tensor, so many rows and columns before and after it."""

    rows: Pair
    columns: Pair
    # It spells out an average pool's own padding, which TensorFlow leaves out of the mean and the DPU counts.
    is_of_average: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshape(_Layer):
    """The same values as (height, width, channels), or as a flat (length,), which is held as 1x1xlength."""

    shape: tuple[int, ...]

    @property
    def held_as(self) -> Shape:
        """The shape with all three sides."""
        sides = (1, 1, *self.shape)
        return Shape(*sides[-3:])


# A closed union: mypy lists each `match` that a new class must reach.
Layer = (
    Input
    | Conv
    | PiecewiseLinear
    | ChannelSlice
    | Add
    | Activate
    | Concat
    | Upsample
    | DepthToSpace
    | Attention
    | Pool
    | Pad
    | Reshape
)
Weighted = Conv | PiecewiseLinear  # the layers that have parameters, and so a `weights_position`


def only_moves_values(layer: Layer) -> bool:
    """Whether the layer copies values and computes none, so that it has nothing to round."""
    match layer:
        case ChannelSlice() | Concat() | Upsample() | DepthToSpace() | Pad() | Reshape():
            return True
        case Pool():
            return layer.kind == "max"
        case Input() | Conv() | PiecewiseLinear() | Add() | Activate() | Attention():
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


def rewired(layer: Layer, renamed: Mapping[str, str]) -> Layer:
    """The layer reading `renamed[name]` in place of each input `name` that is listed there."""
    return replace(layer, inputs=tuple(renamed.get(name, name) for name in layer.inputs))


def window_padding(layer: Conv | Pool, source: Shape) -> tuple[Pair, Pair]:
    """The rows and columns that the layer adds before and after its input, by TensorFlow's rule."""

    def sides(length: int, size: int, stride: int) -> Pair:
        """The padding before and after one axis. An odd one out goes after."""
        total = max((math.ceil(length / stride) - 1) * stride + size - length, 0)
        return total // 2, total - total // 2

    if layer.padding == "VALID":
        return (0, 0), (0, 0)
    rows = sides(source.height, layer.size[0], layer.stride[0])
    columns = sides(source.width, layer.size[1], layer.stride[1])
    return rows, columns


def output_shape(layer: Layer, sources: Sequence[Shape]) -> Shape:
    """The shape of a layer's result for inputs of those shapes. An empty or a huge one is refused."""
    shape = _unchecked_shape(layer, sources)
    if min(shape) < 1:
        raise UserError(f"layer {layer.name} has an empty output ({shape}). Use a larger {setting('size')}.")
    advice = f"Use a smaller {setting('size')}."
    limits.enforce(math.prod(shape), limits.TENSOR_VALUES, f"values in {layer.name}", advice)
    return shape


def _require_inputs(layer: Layer, sources: Sequence[Shape], compatible: bool) -> None:
    """Refuse a layer's inputs unless they are `compatible`."""
    if not compatible:
        raise UserError(
            f"layer {layer.name} cannot take inputs of {' and '.join(map(str, sources))}. "
            f"Check the model, and that its strides divide {setting('size')}."
        )


def _unchecked_shape(layer: Layer, sources: Sequence[Shape]) -> Shape:
    """The shape of a layer's result, whatever its size. Inputs that the layer cannot take are refused."""
    require = partial(_require_inputs, layer, sources)
    if isinstance(layer, Input):
        return layer.shape
    source = sources[0]
    height, width, channels = source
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
        case DepthToSpace():
            require(len(sources) == layer.factor**2 and set(sources) == {source})
            return Shape(height * layer.factor, width * layer.factor, channels)
        case Attention():
            _, keys, values = sources
            require(keys == source and values[:2] == source[:2])
            return values
        case Pad():
            return Shape(height + sum(layer.rows), width + sum(layer.columns), channels)
        case Reshape():
            require(math.prod(layer.shape) == math.prod(source))
            return layer.held_as
        case PiecewiseLinear():
            require(channels == layer.slopes.shape[1])
            return source
        case ChannelSlice():
            if not layer.channels:
                raise UserError(f"layer {layer.name} takes no channels. Check the model.")
            require(all(0 <= channel < channels for channel in layer.channels))
            return Shape(height, width, len(layer.channels))
        case Add() | Activate():
            require(all(other == source for other in sources))
            return source
        case _:
            assert_never(layer)


@dataclass(frozen=True, eq=False)
class Graph:
    """Layers in an order in which they can run, and the names of those that are outputs. It never changes."""

    layers: tuple[Layer, ...]
    outputs: tuple[str, ...]

    def __getitem__(self, name: str) -> Layer:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self.layers}

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The shape of each layer's result, by the layer's name."""
        shapes: dict[str, Shape] = {}
        for layer in self.layers:
            shapes[layer.name] = output_shape(layer, [shapes[name] for name in layer.inputs])
        return shapes

    @cached_property
    def consumers(self) -> dict[str, list[Layer]]:
        """The layers that read each layer's result, in running order."""
        consumers: dict[str, list[Layer]] = {layer.name: [] for layer in self.layers}
        for layer in self.layers:
            for name in dict.fromkeys(layer.inputs):
                consumers[name].append(layer)
        return consumers

    @property
    def input(self) -> Input:
        """The layer that takes the image."""
        first = self.layers[0]
        assert isinstance(first, Input)
        return first

    @property
    def convs(self) -> list[Conv]:
        """The convolutions of every kind, in running order."""
        return [layer for layer in self.layers if isinstance(layer, Conv)]

    @property
    def piecewise(self) -> list[PiecewiseLinear]:
        """The piecewise-linear activations, in running order."""
        return [layer for layer in self.layers if isinstance(layer, PiecewiseLinear)]

    @property
    def attentions(self) -> list[Attention]:
        """The heads of attention, in running order."""
        return [layer for layer in self.layers if isinstance(layer, Attention)]

    @property
    def weighted(self) -> list[Weighted]:
        """The layers that have parameters, in running order."""
        return [layer for layer in self.layers if isinstance(layer, Weighted)]

    @property
    def quantized(self) -> bool:
        """Whether the tensors have positions and the parameters are integers."""
        return self.input.position is not None

    def position(self, name: str) -> int:
        """The position of a layer's result, in a quantized graph."""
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
        """The graph with each of `changed` in place of the layer of the same name."""
        by_name = {layer.name: layer for layer in changed}
        return Graph(tuple(by_name.get(layer.name, layer) for layer in self.layers), self.outputs)

    def resized(self, width: int, height: int) -> "Graph":
        """The same layers on an input of another size."""
        return self.replacing([replace(self.input, shape=Shape(height, width, self.input.shape.channels))])

    def without_dead_layers(self) -> "Graph":
        """The graph with only the layers that an output depends on."""
        needed = set(self.outputs)
        for layer in reversed(self.layers):
            if layer.name in needed:
                needed.update(layer.inputs)
        return Graph(tuple(layer for layer in self.layers if layer.name in needed), self.outputs)
