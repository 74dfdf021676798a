"""Small float models with attention, and with a head for poses, masks or rotated boxes. Their weights are seeded."""

from dataclasses import replace

import numpy as np

from yolo2dpu.board.model.angles import PlainAngle
from yolo2dpu.board.model.codings import DistanceCoding
from yolo2dpu.board.model.description import ANGLE, BOX, CLASSES, COEFFICIENTS, KEYPOINTS, Head
from yolo2dpu.board.model.keypoints import KeypointCoding
from yolo2dpu.network.graph import (
    Activation,
    Add,
    Attention,
    Concat,
    DepthToSpace,
    Graph,
    Input,
    Shape,
    Upsample,
    new_conv,
    output_shape,
)
from yolo2dpu.network.model import Model

_EXTRA_CHANNELS = {KEYPOINTS: 6, COEFFICIENTS: 4, ANGLE: 1}


class _FloatBuilder:
    """Collects float layers on an input of 32x32 called "image". Each method adds one and returns its name."""

    def __init__(self):
        self.layers = []
        self._shapes = {}
        self._random = np.random.default_rng(0)
        self.put(Input(name="image", shape=Shape(32, 32, 3)))

    def put(self, layer):
        self._shapes[layer.name] = output_shape(layer, [self._shapes[name] for name in layer.inputs])
        self.layers.append(layer)
        return layer.name

    def conv(self, name, source, filters, size=1, stride=1, activation=None, gain=1.0, bias=0.0, kind="conv"):
        """Add a convolution that is called just `name`. Its channels differ in scale, as trained ones do."""
        inputs = 1 if kind == "depthwise" else self._shapes[source].channels
        scales = gain * 2 ** self._random.uniform(-1.5, 1.5, filters) / np.sqrt(size * size * inputs)
        weights = self._random.normal(size=(size, size, inputs, filters)) * scales
        biases = bias + 0.1 * self._random.normal(size=filters)
        layer = new_conv(name, source, weights.astype("f"), biases.astype("f"))
        activation = Activation(activation, f"{name}/act") if activation else None
        return self.put(replace(layer, name=name, kind=kind, stride=(stride, stride), activation=activation))

    def attention_block(self, source, channels):
        """Add two heads of attention, the depthwise term of their values, the projection and the shortcut."""
        heads = []
        values = []
        for head in range(2):
            queries = self.conv(f"queries{head}", source, 8, gain=0.5)
            keys = self.conv(f"keys{head}", source, 8)
            values.append(self.conv(f"values{head}", source, channels // 2))
            heads.append(self.put(Attention(name=f"attention{head}", inputs=(queries, keys, values[-1]))))
        attended = self.put(Concat(name="attended", inputs=tuple(heads)))
        joined = self.put(Concat(name="values", inputs=tuple(values)))
        local = self.conv("local", joined, channels, size=3, kind="depthwise", gain=0.5)
        projected = self.conv("projection", self.put(Add(name="mixed", inputs=(attended, local))), channels, gain=0.5)
        return self.put(Add(name="block", inputs=(source, projected)))

    def prototypes(self, source):
        """Add a transposed convolution, and after it the prototypes, which end in a SiLU."""
        source = self.put(Upsample(name="same", inputs=(source,), factor=(1, 1)))  # TensorFlow forgets its shape
        phases = tuple(self.conv(f"phase{index}", source, 16) for index in range(4))
        spread = self.put(DepthToSpace(name="spread", inputs=phases, factor=2))
        return self.conv("prototypes", spread, _EXTRA_CHANNELS[COEFFICIENTS], size=3, activation="silu")


def task_model(role):
    """A model with one head of 8x8 cells and plain distances, whose last output has `role` and is named after it."""
    build = _FloatBuilder()
    stem = build.conv("stem", "image", 32, size=4, stride=4, activation="relu", gain=2)
    block = build.attention_block(stem, 32)
    outputs = [
        build.conv(BOX, block, 4, gain=0.1, bias=2),
        build.conv(CLASSES, block, 2, gain=0.5, bias=-1),
        build.conv(role, block, _EXTRA_CHANNELS[role], gain=0.5),
    ]
    if role == COEFFICIENTS:
        outputs.append(build.prototypes(block))
    head = Head(
        ((4.0, 4.0),),
        1.0,
        DistanceCoding,
        (BOX, CLASSES, role),
        keypoint_coding=KeypointCoding(True, 2.0, 0.0) if role == KEYPOINTS else None,
        angle_coding=PlainAngle if role == ANGLE else None,
    )
    return Model(Graph(tuple(build.layers), tuple(outputs)), (head,), ("cat", "dog"))
