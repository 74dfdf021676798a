"""Tiny float models with attention, built layer by layer: detectors, and one with masks."""

from dataclasses import replace

import numpy as np

from yolo2dpu.board.model.codings import DistanceCoding
from yolo2dpu.board.model.description import BOX, CLASSES, COEFFICIENTS, Head
from yolo2dpu.network.graph import Activation, Add, Attention, Concat, DepthToSpace, Graph, Input, Shape, new_conv
from yolo2dpu.network.model import Model

_PROTOTYPES = 4


class _Builder:
    """Collects float layers with seeded weights. Each method adds a layer and returns its name."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.layers = [Input(name="input_1", shape=Shape(32, 48, 3))]

    def put(self, layer):
        self.layers.append(layer)
        return layer.name

    def conv(self, scope, source, filters, size=1, stride=1, activation=None, gain=1.5):
        channels = Graph(tuple(self.layers), ()).shapes[source].channels
        weights = self.random.normal(0, gain / size / channels**0.5, (size, size, channels, filters)).astype("f")
        conv = new_conv(scope, source, weights, self.random.normal(0, 0.3, filters).astype("f"))
        activation = activation and Activation(activation, f"{scope}/activation")
        return self.put(replace(conv, stride=(stride, stride), activation=activation))

    def attention(self, scope, source):
        widths = {"queries": 4, "keys": 4, "values": 8}
        inputs = tuple(self.conv(f"{scope}_{role}", source, width) for role, width in widths.items())
        return self.put(Attention(name=f"{scope}/attention", inputs=inputs))


def attention_model(masks=False, one_to_one=False):
    """A model of 48x32 with a block of two heads of attention, and one head at stride 8 with plain distances.

    With `masks` it has prototypes too, which come through a transposed convolution.
    """
    build = _Builder()
    stem = build.conv("stem", "input_1", 8, 3, 4, "relu")
    features = build.conv("down", stem, 16, 3, 2, "silu")
    heads = tuple(build.attention(f"head{index}", features) for index in range(2))
    attended = build.put(Concat(name="heads/concat", inputs=heads))
    block = build.put(Add(name="block/add", inputs=(features, build.conv("projection", attended, 16))))
    outputs = {BOX: build.conv("box", block, 4, gain=0.5), CLASSES: build.conv("classes", block, 2, gain=0.5)}
    prototypes = []
    if masks:
        outputs[COEFFICIENTS] = build.conv("coefficients", block, _PROTOTYPES)
        phases = tuple(build.conv(f"phase{index}", block, 6) for index in range(4))
        enlarged = build.put(DepthToSpace(name="enlarged/DepthToSpace", inputs=phases, factor=2))
        prototypes.append(build.conv("prototypes", enlarged, _PROTOTYPES, activation="silu"))
    build.layers = [
        replace(layer, bias=layer.bias + 1.5) if layer.name == outputs[BOX] else layer for layer in build.layers
    ]  # so that the distances are positive
    head = Head(((8, 8),), 1, DistanceCoding, tuple(outputs), one_to_one)
    return Model(Graph(tuple(build.layers), (*outputs.values(), *prototypes)), (head,), ("cat", "dog"))
