"""Quantized graphs of any shape, with seeded integers and with shifts that keep the values lively."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu import UserError
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.network.arithmetic import LEAKY_SLOPE
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    Add,
    Attention,
    Concat,
    DepthToSpace,
    Graph,
    Input,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Shape,
    Upsample,
    new_conv,
    output_shape,
)

_STEPS = (
    *("conv", "conv", "halve", "residual", "depthwise", "pool", "add", "concat", "upsample"),
    *("transposed", "attention", "rare"),
)
# Attention's time grows with its pixels. Only the long run has enough for a third band of probabilities.
_MOST_ATTENDING_PIXELS = 280 if os.environ.get("YOLO2DPU_FUZZ") == "long" else 72


class Builder:
    """Builds a quantized graph on an input called "image". Each method adds a layer and returns its name.

    A layer without parameters has the position of its coarsest input, plus `rescale`.
    """

    def __init__(self, shape, seed=0, position=4):
        self.random = np.random.default_rng(seed)
        self.layers = {"image": Input(name="image", shape=Shape(*shape), position=position)}
        self.shapes = {"image": Shape(*shape)}

    def graph(self, *outputs):
        """The graph of the layers that those outputs need."""
        return Graph(tuple(self.layers.values()), outputs).without_dead_layers()

    def put(self, layer):
        """Add a layer as it is."""
        self.shapes[layer.name] = output_shape(layer, [self.shapes[name] for name in layer.inputs])
        self.layers[layer.name] = layer
        return layer.name

    def _plain(self, kind, /, *sources, rescale=0, activation=None, **fields):
        """Add a layer of a class that has no parameters."""
        name = f"{kind.__name__}/{len(self.layers)}"
        position = min(self.layers[each].position for each in sources) + rescale
        activation = _activation(activation, name)
        return self.put(kind(name=name, inputs=sources, position=position, activation=activation, **fields))

    def conv(
        self, source, filters, size=(1, 1), stride=(1, 1), padding="SAME", activation=None, kind="conv", position=4
    ):
        """Add a convolution with random weights. One in ten has no bias. A per-channel kind ignores `filters`."""
        name = f"conv{len(self.layers)}"
        channels = self.shapes[source].channels
        shape = (*size, 1, channels) if kind in ("depthwise", "scale") else (*size, channels, filters)
        # A sum of n random products is about 2**6.5 * sqrt(n) times as large as an input.
        shift_cut = min(16, round(6.5 + math.log2(math.prod(shape[:3])) / 2))
        weights = self.random.integers(-128, 128, shape).astype("f")
        bias = self.random.integers(-128, 128, shape[3]).astype("f")
        return self.put(
            replace(
                new_conv(name, source, weights, bias if self.random.random() < 0.9 else None),
                kind=kind,
                stride=stride,
                padding=padding,
                activation=_activation(activation, name),
                position=position,
                weights_position=shift_cut + position - self.layers[source].position,
                bias_position=position + int(self.random.integers(1, shift_cut + 3)),  # the finest need a right shift
            )
        )

    def piecewise(self, source, with_offsets=False, pieces=4):
        """Add a random piecewise-linear activation to a convolution that has no activation and no other reader."""
        shape = pieces, self.shapes[source].channels
        source_position = self.layers[source].position
        steps = np.sort(self.random.integers(-64, 64, shape), axis=0).astype("f")
        offsets = (np.arange(shape[1], dtype="f") * 7 % 81 - 40) / 8  # whole steps of the sum's bias
        layer = PiecewiseLinear(
            name=f"piecewise{len(self.layers)}",
            inputs=(source,),
            breakpoints=steps * 2 ** (1 - source_position),
            slopes=self.random.integers(-40, 88, shape).astype("f"),
            offsets=offsets if with_offsets else None,
            position=4,
            weights_position=10 - source_position,
        )
        return self.put(layer)

    def attention(self, queries, keys, values, rescale=0):
        """Add one head of attention, at the position of its values plus `rescale`.

        Random queries and keys give scores of a few units if their positions add up to about 11.
        """
        name = f"Attention/{len(self.layers)}"
        position = self.layers[values].position + rescale
        return self.put(Attention(name=name, inputs=(queries, keys, values), position=position))

    def attention_head(self, source, key_channels=8, value_channels=16, positions=(7, 4, 4), rescale=0):
        """Add a convolution of `source` for each of the queries, the keys and the values, and then their attention."""
        widths = key_channels, key_channels, value_channels
        inputs = [self.conv(source, width, position=each) for width, each in zip(widths, positions, strict=True)]
        return self.attention(*inputs, rescale=rescale)

    def pool(self, source, size, stride, padding="SAME", kind="max", rescale=0):
        return self._plain(Pool, source, size=size, stride=stride, padding=padding, kind=kind, rescale=rescale)

    def add(self, *sources, **options):
        return self._plain(Add, *sources, **options)

    def concat(self, *sources, **options):
        return self._plain(Concat, *sources, **options)

    def upsample(self, source, factor=(2, 2), **options):
        return self._plain(Upsample, source, factor=factor, **options)

    def depth_to_space(self, *sources, **options):
        return self._plain(DepthToSpace, *sources, factor=math.isqrt(len(sources)), **options)

    def pad(self, source, rows, columns, **options):
        return self._plain(Pad, source, rows=rows, columns=columns, **options)

    def reshape(self, source, *shape, **options):
        return self._plain(Reshape, source, shape=shape, **options)

    def relu(self, source):
        return self._plain(Activate, source, activation="relu")


def _activation(kind, layer_name):
    """The activation of that kind for a layer, or None for no kind."""
    if kind is None:
        return None
    return Activation(kind, f"{layer_name}/act", LEAKY_SLOPE if kind == "leaky" else 0.0)


def small_detector():
    """A graph with two outputs, a fused pool, a fused add, a depthwise layer and an upsampling into a concat."""
    build = Builder((20, 28, 3), position=7)
    wide = build.conv("image", 30, (3, 3), activation="leaky")
    small = build.pool(wide, (2, 2), (2, 2))
    branch = build.conv(build.conv(small, 13), 30, (3, 3), activation="leaky", position=7)
    residual = build.add(small, branch, rescale=2)
    coarse = build.conv(build.pad(residual, (1, 0), (1, 0)), 0, (3, 3), (2, 2), "VALID", "relu6", "depthwise")
    fine = build.concat(build.upsample(build.conv(build.pool(coarse, (2, 2), (1, 1)), 5), (4, 4)), wide)
    return build.graph(build.conv(fine, 7), build.conv(coarse, 25))


def random_graph(seed, dpu, layers=7):
    """A seeded graph that a DPU can run, grown in `layers` steps of one layer or a few that are often fused.

    Sizes and channel counts lie just around the lanes', and every kind of layer may follow every other.
    """
    return _RandomNetwork(seed, dpu).grow(layers)


class _Draw(NamedTuple):
    """What is drawn for every step of a random network. Each kind of layer takes what it needs."""

    rescale: int
    padding: str
    filters: int
    activation: str | None
    piecewise: bool  # in place of the activation
    after_producer: bool  # a depthwise layer follows a convolution that it may be fused with


class _RandomNetwork:
    """Grows one random graph. A choice that is listed several times is that much likelier."""

    def __init__(self, seed, dpu):
        self._random = np.random.default_rng(seed)
        self._dpu = dpu
        height = self._pick(1, 2, 5, 8, 12, 13, 18)
        width = self._pick(1, 3, 6, 8, 14, 14, 90, 270)
        channels = self._pick(1, 3, 3, 4, 12, 13, 50)
        self._build = Builder((height, width, channels), seed, position=self._pick(4, 7))

    def grow(self, steps):
        """Take so many steps, mostly from the latest layer. The outputs are all that nothing reads, and a few more."""
        ends = []
        while len(ends) < steps:
            latest = ends[-1:] * 6
            if last := self._try_step(self._pick(*latest, *ends, "image")):
                ends.append(last)
        read = {name for layer in self._build.layers.values() for name in layer.inputs}
        return self._build.graph(*(name for name in ends if name not in read or self._one_in(6)))

    def _pick(self, *choices):
        return choices[self._random.integers(len(choices))]

    def _one_in(self, count):
        return self._random.integers(count) == count - 1

    def _pair(self, *choices):
        """Pick a vertical and a horizontal value, which are mostly the same."""
        vertical = self._pick(*choices)
        return vertical, self._pick(vertical, vertical, self._pick(*choices))

    def _try_step(self, source):
        """Take a step and return its last layer's name. If that is too large or cannot run, undo it and return None."""
        build = self._build
        layers = dict(build.layers)
        shapes = dict(build.shapes)
        with suppress(UserError):  # a window larger than its input
            last = self._step(source)
            if math.prod(build.shapes[last]) < 100_000 and not find_problems(build.graph(last), self._dpu):
                return last
        build.layers = layers
        build.shapes = shapes
        return None

    def _step(self, source):
        """Add a layer of a random kind after `source`, and perhaps a convolution or a Pad before it."""
        build = self._build
        pick = self._pick
        rescale = pick(0, 0, 0, 0, 1, -1)
        padding = pick("SAME", "SAME", "VALID")
        kind = pick(*_STEPS)
        after_producer = self._one_in(6)
        if after_producer:
            kind = "depthwise"
            activation = pick(None, "leaky")
            source = build.conv(source, pick(5, 25, 180), self._pair(1, 1, 3), self._pair(1, 1, 2), "SAME", activation)
        if kind in ("conv", "depthwise", "pool") and self._one_in(4):
            source = build.pad(source, (pick(0, 1), pick(0, 1)), (pick(0, 1, 2), pick(0, 1)), rescale=rescale)
        filters = pick(1, 5, 12, 13, 25, 37, 180)
        activation = pick(None, "relu", "relu6", "leaky")
        piecewise = kind in ("conv", "depthwise", "residual") and self._one_in(3)
        draw = _Draw(rescale, padding, filters, None if piecewise else activation, piecewise, after_producer)
        if kind in ("conv", "depthwise"):
            return self._conv(source, draw, kind)
        methods = {
            "halve": self._halve,
            "residual": self._residual,
            "pool": self._pool,
            "add": self._add,
            "concat": self._concat,
            "upsample": self._upsample,
            "transposed": self._transposed,
            "attention": self._attention,
            "rare": self._rare,
        }
        return methods[kind](source, draw)

    def _peers(self, source):
        """The layers as high and as wide as `source` that another layer may read."""
        build = self._build
        taken = {layer.inputs[0] for layer in build.layers.values() if isinstance(layer, PiecewiseLinear)}
        sides = build.shapes[source][:2]
        return [name for name in build.layers if build.shapes[name][:2] == sides and name not in taken]

    def _conv(self, source, draw, kind):
        size = self._pair(1, 1, 2, 3, 3, 3, 5, 7, 11, 16)
        stride = self._pair(1, 1, 1, 2, 2, 3, 4)
        if draw.after_producer:  # small enough to be fused
            size = self._pair(2, 3, 3, 5)
            stride = self._pair(1, 2)
        if kind == "depthwise":  # TensorFlow has none with two strides
            stride = stride[0], stride[0]
        position = self._pick(3, 4, 5, 8)
        conv = self._build.conv(source, draw.filters, size, stride, draw.padding, draw.activation, kind, position)
        pieces = 4 + len(self._build.layers) % 3 * 2
        return self._build.piecewise(conv, with_offsets=True, pieces=pieces) if draw.piecewise else conv

    def _halve(self, source, draw):
        conv = self._build.conv(source, draw.filters, self._pair(1, 3), activation=draw.activation)
        return self._build.pool(conv, (2, 2), (2, 2))

    def _residual(self, source, draw):
        channels = self._build.shapes[source].channels
        size = self._pair(1, 3)
        branch = self._build.conv(source, channels, size, activation=draw.activation, position=self._pick(1, 4, 5, 8))
        if draw.piecewise:
            branch = self._build.piecewise(branch)
        operands = self._pick((branch, source), (source, branch))
        return self._build.add(*operands, rescale=self._pick(-1, 0, 3))

    def _pool(self, source, draw):
        if self._one_in(3):
            side = self._pick(*range(2, 9))
            return self._build.pool(source, (side, side), self._pair(1, 2, 3), "VALID", "average", self._pick(0, 1, -1))
        size = self._pair(1, 2, 2, 3, 5, 8)
        return self._build.pool(source, size, self._pair(1, 1, 2, 3, 4), draw.padding, rescale=draw.rescale)

    def _add(self, source, draw):
        shapes = self._build.shapes
        other = self._pick(*(name for name in self._peers(source) if shapes[name] == shapes[source]))
        return self._build.add(source, other, rescale=draw.rescale, activation=self._pick(None, "relu"))

    def _concat(self, source, draw):
        others = self._random.choice(self._peers(source), self._pick(1, 2))
        return self._build.concat(*self._random.permutation([source, *others]).tolist(), rescale=draw.rescale)

    def _upsample(self, source, draw):
        return self._build.upsample(source, self._pair(2, 2, 3, 1), rescale=draw.rescale)

    def _transposed(self, source, draw):
        """Add a transposed convolution, or interleave any layers that have one shape."""
        build = self._build
        count = self._pick(4, 4, 9)
        if self._one_in(3):
            alike = [name for name in self._peers(source) if build.shapes[name] == build.shapes[source]]
            phases = [source, *self._random.choice(alike, count - 1).tolist()]
        else:
            phases = [build.conv(source, draw.filters, activation=draw.activation) for _ in range(count)]
        return build.depth_to_space(*phases, rescale=draw.rescale)

    def _attention(self, source, draw):
        """Add a head of attention: mostly with convolutions of its own, and else on any layers of the right shapes."""
        build = self._build
        height, width, _ = build.shapes[source]
        if height * width > _MOST_ATTENDING_PIXELS:
            return build.pool(source, (2, 4), (2, 4))
        rescale = self._pick(0, 0, 1, 2, -1, -6)
        if self._one_in(3):
            peers = self._peers(source)
            keys = self._pick(*(name for name in peers if build.shapes[name] == build.shapes[source]))
            return build.attention(source, keys, self._pick(*peers), rescale)
        positions = self._pick(7, 7, 6, 10, 1), self._pick(4, 4, 5, 7), 4
        return build.attention_head(source, self._pick(1, 5, 12, 32, 36), draw.filters, positions, rescale)

    def _rare(self, source, draw):
        """Add one of the layers that detectors seldom have."""
        build = self._build
        height, width, channels = build.shapes[source]
        match self._pick("relu", "scale", "reshape", "dense"):
            case "relu":
                return build.relu(source)
            case "scale":
                return build.conv(source, channels, kind="scale", activation=self._pick(None, "relu"))
            case "reshape":
                return build.reshape(source, width, height, channels, rescale=draw.rescale)
        flat = build.reshape(source, height * width * channels, rescale=draw.rescale)
        return build.conv(flat, draw.filters, kind="dense")
