"""Train the demo model on generated scenes, and write demo.cfg, demo.weights and demo.names beside this file.

python -m yolo2dpu.demo.train
"""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from yolo2dpu.board.model.description import BOX_FIELDS
from yolo2dpu.common.machine import reuse_freed_memory
from yolo2dpu.datasets import scenes
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import Tensor, activate, convolve, run_layer
from yolo2dpu.network.formats.darknet.cfg import parse_cfg, section_text
from yolo2dpu.network.formats.darknet.official import head_sections, leaky_conv, rejoin_sections, residual_stage
from yolo2dpu.network.formats.darknet.reader import BATCH_NORM_EPSILON, Architecture
from yolo2dpu.network.formats.darknet.writer import write_darknet
from yolo2dpu.network.formats.folding import batch_norm_terms, fold_affine
from yolo2dpu.network.graph import Conv, Layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.training.loop import Budget, TrainSpec, train

SIDE = 160
STEPS, BATCH, SCENES = 2000, 16, 6000
FIELDS = BOX_FIELDS + len(scenes.CLASSES)


def architecture() -> Architecture:
    """YOLOv3 in small: residual stages behind stride-2 convolutions, and three heads joined by upsampling."""
    anchors = "13,13, 17,17, 23,23, 31,31, 42,42, 57,57"
    cfg = section_text("net", width=SIDE, height=SIDE, channels=3) + leaky_conv(12, 3, stride=2)
    cfg += "".join(residual_stage(filters, 1) for filters in (24, 36, 60, 96))
    for filters, mask, backbone_layer in (48, "4,5", 0), (24, "2,3", 12), (24, "0,1", 8):
        cfg += rejoin_sections(filters, backbone_layer) if backbone_layer else ""
        cfg += leaky_conv(filters, 1) + leaky_conv(2 * filters, 3) + head_sections(mask, anchors, len(scenes.CLASSES))
    return Architecture(parse_cfg(enumerate(cfg.splitlines(), 1), "the demo"))


class Student:
    def __init__(self, model: Model) -> None:
        self.model = model
        random = np.random.default_rng(0)
        self.parameters: dict[str, list[Tensor]] = {}
        for conv in model.graph.convs:
            channels = conv.weights.shape[3]
            weights = random.normal(0, (conv.weights.size / channels) ** -0.5, conv.weights.shape)
            zeros, ones = np.zeros(channels), np.ones(channels)
            background = -5.0 * (np.arange(channels) % FIELDS == 4)
            values = [weights, ones, zeros, zeros, ones] if conv.activation else [weights / 10, background]
            self.parameters[conv.name] = [tf.Variable(value.astype(np.float32)) for value in values]

    def heads(self, images: Tensor, training: bool) -> list[Tensor]:
        def step(layer: Layer, sources: list[Tensor]) -> Tensor:
            if not isinstance(layer, Conv):
                return run_layer(layer, sources)
            weights, *others = self.parameters[layer.name]
            sums = convolve(layer, sources[0], weights)
            if not layer.activation:
                return sums + others[0]
            normalized, mean, variance = tf.compat.v1.nn.fused_batch_norm(
                sums, *others, epsilon=BATCH_NORM_EPSILON, is_training=training, exponential_avg_factor=0.05
            )
            if training:
                others[2].assign(mean)
                others[3].assign(variance)
            return activate(layer.activation, normalized)

        return self.model.graph.walk(step, images)

    def loss(self, images: Tensor, *targets: Tensor, training: bool = True) -> Tensor:
        total = 0.0
        for head, target in zip(self.heads(images, training), targets, strict=True):
            logits, present = tf.reshape(head, target.shape), target[..., 4:5]
            entropy = tf.nn.sigmoid_cross_entropy_with_logits(target, logits)
            boxes = tf.concat([tf.sigmoid(logits[..., :2]), logits[..., 2:4]], axis=-1)
            total += tf.reduce_sum(entropy[..., 4]) + tf.reduce_sum(present * entropy[..., BOX_FIELDS:])
            total += 3 * tf.reduce_sum(present * tf.abs(boxes - target[..., :4]))
        return total / images.shape[0]

    def as_darknet(self) -> tuple[str, bytes]:
        folded, moments = [], {}
        for conv in self.model.graph.convs:
            weights, *others = (variable.numpy() for variable in self.parameters[conv.name])
            layer = replace(conv, weights=weights, bias=None)
            if conv.activation:
                gamma, beta, mean, variance = others
                layer = fold_affine(layer, *batch_norm_terms(gamma, beta, mean, variance, BATCH_NORM_EPSILON))
                moments[conv.name] = np.stack([beta, gamma**2])
            folded.append(layer if conv.activation else replace(layer, bias=others[0]))
        return write_darknet(self.model.with_graph(self.model.graph.replacing(folded)), moments)


@cache
def example(model: Model, index: int) -> list[np.ndarray]:
    """A letterboxed scene, and for each head what its cells should say. Each object goes to one anchor."""
    picture, objects = scenes.scene(scenes.TRAINING, index)
    left, top, width, _ = model.preprocessor.placement((scenes.WIDTH, scenes.HEIGHT))
    anchors = np.array([head.anchors for head in model.heads])
    shapes = [model.graph.shapes[name] for name in model.graph.outputs]
    targets = [np.zeros((*shape[:2], anchors.shape[1], FIELDS), np.float32) for shape in shapes]
    for *box, kind in objects:
        corners = np.reshape(box, (2, 2)) * width / scenes.WIDTH + (left, top)
        stretch = np.log((corners[1] - corners[0]) / anchors)
        head, anchor = np.unravel_index(np.square(stretch).sum(axis=-1).argmin(), anchors.shape[:2])
        cell, offset = np.divmod(corners.mean(axis=0) * shapes[head].width / SIDE, 1)
        classes = np.arange(len(scenes.CLASSES)) == kind
        targets[head][int(cell[1]), int(cell[0]), anchor] = [*offset, *stretch[head, anchor], 1, *classes]
    return [model.preprocessor.preprocess(picture), *targets]


def examples(model: Model, indices: np.ndarray) -> list[np.ndarray]:
    images, *targets = map(np.stack, zip(*(example(model, index) for index in indices), strict=True))
    return [as_float(images), *targets]


def main() -> None:
    reuse_freed_memory()
    plan = architecture()
    model = Model(plan.graph, tuple(plan.heads), scenes.CLASSES)
    student = Student(model)
    held_aside = examples(model, SCENES + np.arange(64))
    groups = student.parameters.values()
    lesson = TrainSpec(
        variables=[variable for group in groups for variable in group],
        rates=[4e-3 if index < 3 else 0 for group in groups for index in range(len(group))],
        batch=lambda step: examples(model, np.random.default_rng(step).integers(SCENES, size=BATCH)),
        loss=student.loss,
        judge=lambda: [student.loss(*held_aside, training=False)],
    )
    errors = [mark.figures[0] for mark in train(lesson, Budget(STEPS, judgements=40))]
    print(f"loss on scenes held aside: {errors[0]:.1f} at first, {min(errors):.1f} at best")
    cfg, weights = student.as_darknet()
    target = Path(__file__).with_name("demo.cfg")
    target.write_text(cfg)
    target.with_suffix(".weights").write_bytes(weights)
    target.with_suffix(".names").write_text("\n".join(scenes.CLASSES) + "\n")


if __name__ == "__main__":
    main()
