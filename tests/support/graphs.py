"""Quantized graphs of any shape, with seeded integers and with shifts that keep the values lively."""

import math
from dataclasses import replace

import numpy as np

from yolo2dpu import UserError
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    Add,
    Concat,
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


class Builder:
    """Each method adds a layer and gives its name."""

    def __init__(self, shape, seed=0, position=4):
        self.random = np.random.default_rng(seed)
        self.layers = {"image": Input(name="image", shape=Shape(*shape), position=position)}
        self.shapes = {"image": Shape(*shape)}

    def graph(self, *outputs):
        return Graph(tuple(self.layers.values()), outputs).without_dead_layers()

    def put(self, layer):
        self.shapes[layer.name] = output_shape(layer, [self.shapes[name] for name in layer.inputs])
        self.layers[layer.name] = layer
        return layer.name

    def _plain(self, kind, /, *sources, rescale=0, activation=None, **fields):
        name, position = f"{kind.__name__}/{len(self.layers)}", min(self.layers[each].position for each in sources)
        activation = activation and Activation(activation, f"{name}/act")
        return self.put(kind(name=name, inputs=sources, position=position + rescale, activation=activation, **fields))

    def conv(
        self, source, filters, size=(1, 1), stride=(1, 1), padding="SAME", activation=None, kind="conv", position=4
    ):
        channels, before = self.shapes[source].channels, self.layers[source].position
        shape = (*size, 1, channels) if kind in ("depthwise", "scale") else (*size, channels, filters)
        cut = min(16, round(6.5 + math.log2(math.prod(shape[:3])) / 2))
        name = f"conv{len(self.layers)}"
        weights, bias = (self.random.integers(-128, 128, each).astype("f") for each in (shape, shape[3]))
        return self.put(
            replace(
                new_conv(name, source, weights, bias if self.random.random() < 0.9 else None),
                kind=kind,
                stride=stride,
                padding=padding,
                activation=activation and Activation(activation, f"{name}/act", 26 / 256 * (activation == "leaky")),
                position=position,
                weights_position=cut + position - before,
                bias_position=position + int(self.random.integers(1, cut + 3)),  # the finest need a right shift
            )
        )

    def piecewise(self, source):
        """`source` is a convolution with no activation, which nothing else may read."""
        channels, before = self.shapes[source].channels, self.layers[source].position
        breakpoints = np.sort(self.random.integers(-64, 64, (4, channels)), axis=0).astype("f") * 2 ** (1 - before)
        slopes = self.random.integers(-40, 88, (4, channels)).astype("f")
        layer = PiecewiseLinear(
            name=f"piecewise{len(self.layers)}", inputs=(source,), breakpoints=breakpoints, slopes=slopes
        )
        return self.put(replace(layer, position=4, weights_position=10 - before))

    def pool(self, source, size, stride, padding="SAME", kind="max", rescale=0):
        return self._plain(Pool, source, size=size, stride=stride, padding=padding, kind=kind, rescale=rescale)

    def add(self, *sources, **options):
        return self._plain(Add, *sources, **options)

    def concat(self, *sources, **options):
        return self._plain(Concat, *sources, **options)

    def upsample(self, source, factor=(2, 2), **options):
        return self._plain(Upsample, source, factor=factor, **options)

    def pad(self, source, rows, columns, **options):
        return self._plain(Pad, source, rows=rows, columns=columns, **options)

    def reshape(self, source, *shape, **options):
        return self._plain(Reshape, source, shape=shape, **options)

    def relu(self, source):
        return self._plain(Activate, source, activation="relu")


def random_graph(seed, dpu, layers=7):
    """Sizes and channel counts lie just around the lanes', and every kind of layer may follow every other."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def pair(*choices):
        return (side := pick(*choices)), pick(side, side, pick(*choices))

    shape = pick(1, 2, 5, 8, 12, 13, 18), pick(1, 3, 6, 8, 14, 14, 90, 270), pick(1, 3, 3, 4, 12, 13, 50)
    build = Builder(shape, seed, pick(4, 7))

    def add_layer(source):
        height, width, channels = shape = build.shapes[source]
        rescale, padding = pick(0, 0, 0, 0, 1, -1), pick("SAME", "SAME", "VALID")
        inner = {layer.inputs[0] for layer in build.layers.values() if isinstance(layer, PiecewiseLinear)}
        peers = [name for name in build.layers if build.shapes[name][:2] == shape[:2] and name not in inner]
        kind = pick("conv", "conv", "halve", "residual", "depthwise", "pool", "add", "concat", "upsample", "rare")
        if feeds := pick(0, 0, 0, 0, 0, 1):
            activation = pick(None, "leaky")
            kind, source = (
                "depthwise",
                build.conv(source, pick(5, 25, 180), pair(1, 1, 3), pair(1, 1, 2), activation=activation),
            )
        if kind in ("conv", "depthwise", "pool") and pick(0, 0, 0, 1):
            source = build.pad(source, (pick(0, 1), pick(0, 1)), (pick(0, 1, 2), pick(0, 1)), rescale=rescale)
        filters, activation = pick(1, 5, 12, 13, 25, 37, 180), pick(None, "relu", "relu6", "leaky")
        bent = kind in ("conv", "depthwise", "residual") and pick(0, 0, 1)
        activation, finish = (None, build.piecewise) if bent else (activation, str)
        match kind:
            case "conv" | "depthwise":
                size, stride = pair(1, 1, 2, 3, 3, 3, 5, 7, 11, 16), pair(1, 1, 1, 2, 2, 3, 4)
                size, stride = (pair(2, 3, 3, 5), pair(1, 2)) if feeds else (size, stride)
                stride = stride if kind == "conv" else stride[:1] * 2  # TensorFlow has no other depthwise ones
                return finish(build.conv(source, filters, size, stride, padding, activation, kind, pick(3, 4, 5, 8)))
            case "halve":
                return build.pool(build.conv(source, filters, pair(1, 3), activation=activation), (2, 2), (2, 2))
            case "residual":
                branch = build.conv(source, channels, pair(1, 3), activation=activation, position=pick(1, 4, 5, 8))
                branch = finish(branch)
                return build.add(*pick((branch, source), (source, branch)), rescale=pick(-1, 0, 3))
            case "pool" if pick(0, 0, 1):
                return build.pool(source, (pick(*range(2, 9)),) * 2, pair(1, 2, 3), "VALID", "average", pick(0, 1, -1))
            case "pool":
                return build.pool(source, pair(1, 2, 2, 3, 5, 8), pair(1, 1, 2, 3, 4), padding, rescale=rescale)
            case "add":
                other = pick(*(name for name in peers if build.shapes[name] == shape))
                return build.add(source, other, rescale=rescale, activation=pick(None, "relu"))
            case "concat":
                return build.concat(
                    *random.permutation([source, *random.choice(peers, pick(1, 2))]).tolist(), rescale=rescale
                )
            case "upsample":
                return build.upsample(source, pair(2, 2, 3, 1), rescale=rescale)
        return pick(
            lambda: build.relu(source),
            lambda: build.conv(source, channels, kind="scale", activation=pick(None, "relu")),
            lambda: build.reshape(source, width, height, channels, rescale=rescale),
            lambda: build.conv(build.reshape(source, math.prod(shape), rescale=rescale), filters, kind="dense"),
        )()

    ends = []
    while len(ends) < layers:
        before = dict(build.layers), dict(build.shapes)
        try:
            last = add_layer(pick(*ends[-1:] * 6, *ends, "image"))
            fits = math.prod(build.shapes[last]) < 100_000 and not find_problems(build.graph(last), dpu)
        except UserError:  # a window larger than its input
            fits = False
        if fits:
            ends.append(last)
        else:
            build.layers, build.shapes = before
    read = {name for layer in build.layers.values() for name in layer.inputs}
    return build.graph(*(name for name in ends if name not in read or pick(0, 0, 0, 0, 0, 1)))
