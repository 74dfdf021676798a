"""Seeded graphs of slices and concats among other layers, which must give the same values once they are legalized."""

from dataclasses import replace

import numpy as np
import pytest

from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import (
    Activation,
    Add,
    ChannelSlice,
    Concat,
    Graph,
    Input,
    Pool,
    Shape,
    new_conv,
    output_shape,
)
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites import legalize
from yolo2dpu.network.runner import runner

SHAPE = Shape(3, 4, 3)
KINDS = "conv", "conv", "depthwise", "pool", "add", "concat", "concat", "shuffle", "shuffle", "gather", "span"


def random_layer(random, name, shapes):
    """A layer that reads one of the last few in `shapes`, and perhaps any other."""
    source = str(random.choice(list(shapes)[-3:]))
    count = shapes[source].channels
    match random.choice(KINDS):
        case "conv":
            weights = random.normal(0, count**-0.5, (1, 1, count, random.integers(2, 7))).astype("f")
            conv = new_conv(name, source, weights, random.normal(size=weights.shape[3]).astype("f"))
            return replace(conv, activation=Activation("relu", f"{name}/relu"))
        case "depthwise":
            conv = new_conv(name, source, random.normal(0, 0.3, (3, 3, 1, count)).astype("f"), None)
            return replace(conv, kind="depthwise", activation=Activation("leaky", f"{name}/leaky", 0.1))
        case "pool":
            return Pool(name=name, inputs=(source,), size=(3, 3), stride=(1, 1), padding="SAME")
        case "add":
            alike = [other for other in shapes if shapes[other].channels == count]
            return Add(name=name, inputs=(source, str(random.choice(alike))))
        case "concat":
            return Concat(name=name, inputs=(source, str(random.choice(list(shapes)))))
        case "shuffle":
            channels = random.permutation(count)[: random.choice([count, count // 2 + 1])]
        case "gather":
            channels = random.integers(0, count, 4)
        case "span":
            channels = np.arange(random.integers(count), count)
    return ChannelSlice(name=name, inputs=(source,), channels=tuple(channels.tolist()))


def random_graph(seed):
    random = np.random.default_rng(seed)
    layers = [Input(name="image", shape=SHAPE)]
    shapes = {"image": SHAPE}
    for index in range(14):
        layer = random_layer(random, f"layer{index}", shapes)
        shapes[layer.name] = output_shape(layer, [shapes[name] for name in layer.inputs])
        layers.append(layer)
    return Graph(tuple(layers), (layers[-1].name, layers[-4].name)).without_dead_layers()


@pytest.mark.parametrize("seed", range(40))
def test_folding_slices_changes_no_output(seed):
    graph = random_graph(seed)
    legal = legalize(Model(graph)).graph
    images = np.random.default_rng(0).random((1, *SHAPE), np.float32)
    assert find_problems(legal, Dpu()) == []
    assert len(legal.shapes) == len(legal.layers)
    for found, expected in zip(runner(legal)(images), runner(graph)(images), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
