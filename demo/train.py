"""Train the demo model on generated scenes, and write demo.cfg, demo.weights and demo.names beside this file.

python -m yolo2dpu.demo.train
"""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.description import FIELDS_BEFORE_CLASSES
from yolo2dpu.common.machine import reuse_freed_memory
from yolo2dpu.datasets import scenes
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import Tensor, activate, convolve, run_layer
from yolo2dpu.network.formats.darknet.architecture import Architecture
from yolo2dpu.network.formats.darknet.cfg import parse_cfg, section_text
from yolo2dpu.network.formats.darknet.official import head_sections, leaky_conv, rejoin_sections, residual_stage
from yolo2dpu.network.formats.darknet.reader import BATCH_NORM_EPSILON
from yolo2dpu.network.formats.darknet.writer import write_darknet
from yolo2dpu.network.formats.folding import batch_norm_terms, fold_affine
from yolo2dpu.network.graph import Conv, Layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.training.adam import Adam, Parameter
from yolo2dpu.training.loop import Schedule, TrainSpec, train

SIDE = 160
STEPS = 2000
BATCH_SIZE = 16
SCENES = 6000
HOLDOUT_SCENES = 64
EVALUATIONS = 40
RATE = 4e-3
BOX_WEIGHT = 3
BATCH_NORM_UPDATE = 0.05  # the share of a batch in the running mean and variance

# Each anchor's channels: x, y, width, height, objectness, and the classes.
FIELDS = FIELDS_BEFORE_CLASSES + len(scenes.CLASSES)
OBJECTNESS = 4
BACKGROUND_LOGIT = -5.0  # that objectness starts at


def architecture() -> Architecture:
    """YOLOv3 in small: residual stages behind stride-2 convolutions, and three heads joined by upsampling."""
    anchors = "13,13, 17,17, 23,23, 31,31, 42,42, 57,57"

    def head(filters: int, mask: str) -> str:
        """The cfg of two convolutions and a head that has the anchors `mask`."""
        return leaky_conv(filters, 1) + leaky_conv(2 * filters, 3) + head_sections(mask, anchors, len(scenes.CLASSES))

    cfg = section_text("net", width=SIDE, height=SIDE, channels=3) + leaky_conv(12, 3, stride=2)
    cfg += "".join(residual_stage(filters, 1) for filters in (24, 36, 60, 96))
    cfg += head(48, "4,5")
    for mask, backbone_layer in ("2,3", 12), ("0,1", 8):
        cfg += rejoin_sections(24, backbone_layer) + head(24, mask)
    return Architecture(parse_cfg(enumerate(cfg.splitlines(), 1), "the demo"))


class BatchNorm(NamedTuple):
    """The variables of a batch norm. The first two learn, and the other two follow the batches."""

    gamma: Tensor
    beta: Tensor
    mean: Tensor
    variance: Tensor

    def apply(self, sums: Tensor, training: bool) -> Tensor:
        """Normalize a convolution's sums: in `training` by the batch's own moments, which update the running ones."""
        normalized, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            sums, *self, epsilon=BATCH_NORM_EPSILON, is_training=training, exponential_avg_factor=BATCH_NORM_UPDATE
        )
        if training:
            self.mean.assign(mean)
            self.variance.assign(variance)
        return normalized


class DemoNetwork:
    """A model's layers with random weights to train from nothing. Hidden layers have batch norms, and heads biases."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._weights: dict[str, Tensor] = {}
        self._batch_norms: dict[str, BatchNorm] = {}
        self._biases: dict[str, Tensor] = {}
        random = np.random.default_rng(0)
        for conv in model.graph.convs:
            channels = conv.weights.shape[3]
            fan_in = conv.weights.size / channels
            weights = random.normal(0, fan_in**-0.5, conv.weights.shape)
            if conv.activation:
                zeros = np.zeros(channels)
                ones = np.ones(channels)
                self._weights[conv.name] = _variable(weights)
                self._batch_norms[conv.name] = BatchNorm(*map(_variable, (ones, zeros, zeros, ones)))
            else:  # a head starts by finding nothing
                is_objectness = np.arange(channels) % FIELDS == OBJECTNESS
                self._weights[conv.name] = _variable(weights / 10)
                self._biases[conv.name] = _variable(np.where(is_objectness, BACKGROUND_LOGIT, 0))

    def parameters(self) -> list[Parameter]:
        """Every variable with its learning rate, which is 0 for the running moments."""
        learning = [*self._weights.values(), *self._biases.values()]
        running = []
        for norm in self._batch_norms.values():
            learning += [norm.gamma, norm.beta]
            running += [norm.mean, norm.variance]
        return [Parameter(variable, RATE) for variable in learning] + [Parameter(variable, 0) for variable in running]

    def outputs(self, images: Tensor, training: bool) -> list[Tensor]:
        """Each head's logits for a batch of float images."""

        def step(layer: Layer, sources: list[Tensor]) -> Tensor:
            """Run a layer with the variables in place of its own parameters."""
            if not isinstance(layer, Conv):
                return run_layer(layer, sources)
            sums = convolve(layer, sources[0], self._weights[layer.name])
            if layer.name in self._biases:
                return sums + self._biases[layer.name]
            return activate(layer.activation, self._batch_norms[layer.name].apply(sums, training))

        return self._model.graph.walk(step, images)

    def loss(self, images: Tensor, *targets: Tensor, training: bool = True) -> Tensor:
        """The mean loss for an image: cross-entropy for objectness and the classes, and L1 distance for the boxes."""
        total = 0.0
        for output, target in zip(self.outputs(images, training), targets, strict=True):
            logits = tf.reshape(output, target.shape)
            has_object = target[..., OBJECTNESS:FIELDS_BEFORE_CLASSES]
            entropy = tf.nn.sigmoid_cross_entropy_with_logits(target, logits)
            boxes = tf.concat([tf.sigmoid(logits[..., :2]), logits[..., 2:OBJECTNESS]], axis=-1)
            total += tf.reduce_sum(entropy[..., OBJECTNESS]) + tf.reduce_sum(
                has_object * entropy[..., FIELDS_BEFORE_CLASSES:]
            )
            total += BOX_WEIGHT * tf.reduce_sum(has_object * tf.abs(boxes - target[..., :OBJECTNESS]))
        return total / images.shape[0]

    def as_darknet(self) -> tuple[str, bytes]:
        """The network as the text of a Darknet cfg and the content of its weights file."""
        folded = []
        moments = {}
        for conv in self._model.graph.convs:
            layer = replace(conv, weights=self._weights[conv.name].numpy(), bias=None)
            if conv.name in self._biases:
                folded.append(replace(layer, bias=self._biases[conv.name].numpy()))
                continue
            norm = BatchNorm(*(variable.numpy() for variable in self._batch_norms[conv.name]))
            scale, offset = batch_norm_terms(norm.gamma, norm.beta, norm.mean, norm.variance, BATCH_NORM_EPSILON)
            folded.append(fold_affine(layer, scale, offset))
            moments[conv.name] = np.stack([norm.beta, norm.gamma**2])
        return write_darknet(self._model.with_graph(self._model.graph.replacing(folded)), moments)


def _variable(values: np.ndarray) -> Tensor:
    """A float32 TensorFlow variable that starts at `values`."""
    return tf.Variable(values.astype(np.float32))


@cache
def example(model: Model, index: int) -> list[np.ndarray]:
    """A letterboxed scene, followed by each head's targets. Each object goes to the one anchor nearest in size."""
    picture, objects = scenes.scene(scenes.TRAINING, index)
    left, top, width, _ = model.preprocessor.placement((scenes.WIDTH, scenes.HEIGHT))
    anchors = np.array([head.anchors for head in model.heads])  # [heads, anchors, width and height]
    shapes = [model.graph.shapes[name] for name in model.graph.outputs]
    targets = [np.zeros((shape.height, shape.width, anchors.shape[1], FIELDS), np.float32) for shape in shapes]
    for *box, class_index in objects:
        corners = np.reshape(box, (2, 2)) * width / scenes.WIDTH + (left, top)
        log_ratios = np.log((corners[1] - corners[0]) / anchors)
        head, anchor = np.unravel_index(np.square(log_ratios).sum(axis=-1).argmin(), anchors.shape[:2])
        (column, row), offset = np.divmod(corners.mean(axis=0) * shapes[head].width / SIDE, 1)
        one_hot = np.eye(len(scenes.CLASSES))[int(class_index)]
        targets[head][int(row), int(column), anchor] = [*offset, *log_ratios[head, anchor], 1, *one_hot]
    return [model.preprocessor.preprocess(picture), *targets]


def batch_of(model: Model, indices: np.ndarray) -> list[np.ndarray]:
    """The scenes `indices` as a batch of float images, followed by each head's targets."""
    examples = [example(model, index) for index in indices]
    images, *targets = [np.stack(arrays) for arrays in zip(*examples, strict=True)]
    return [as_float(images), *targets]


def main() -> None:
    """Train the network, print its loss on a hold-out, and write its three files."""
    reuse_freed_memory()
    plan = architecture()
    model = Model(plan.graph, tuple(plan.heads), scenes.CLASSES)
    network = DemoNetwork(model)
    holdout = batch_of(model, SCENES + np.arange(HOLDOUT_SCENES))

    def batch(step: int) -> list[np.ndarray]:
        return batch_of(model, np.random.default_rng(step).integers(SCENES, size=BATCH_SIZE))

    def evaluate() -> list[float]:
        return [network.loss(*holdout, training=False)]

    spec = TrainSpec(Adam(network.parameters(), batch, network.loss))
    errors = [point.error for point in train(spec, evaluate, Schedule(STEPS, evaluations=EVALUATIONS))]
    print(f"loss on the hold-out: {errors[0]:.1f} at first, {min(errors):.1f} at best")

    cfg, weights = network.as_darknet()
    target = Path(__file__).with_name("demo.cfg")
    target.write_text(cfg)
    target.with_suffix(".weights").write_bytes(weights)
    target.with_suffix(".names").write_text("\n".join(scenes.CLASSES) + "\n")


if __name__ == "__main__":
    main()
