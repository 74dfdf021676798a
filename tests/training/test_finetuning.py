from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from support.attention_models import attention_model
from support.models import conv, head, net, pictures, read, write_model
from yolo2dpu import Detections
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.network.runner import runner
from yolo2dpu.training import loop
from yolo2dpu.training.augment import Example
from yolo2dpu.training.finetuning import _FakeQuantized, finetune
from yolo2dpu.training.losses import DetectionLoss
from yolo2dpu.training.training_set import TrainingSet


@pytest.fixture(scope="module")
def finetune_damaged(tmp_path_factory):
    """Fine-tunes, for 120 steps, a quantized model whose last weights are all two steps off."""
    cfg = net(conv(16, 3, 2), conv(16, 3, groups=16), head())
    model = read(write_model(tmp_path_factory.mktemp("model"), cfg))
    images = pictures(24, (32, 32, 3))
    quantized = round_to_nearest(model.graph, calibrate(model.graph, [images]))
    last = quantized.convs[-1]
    damaged = quantized.replacing([replace(last, weights=(last.weights + 2).clip(-128, 127))])
    return partial(finetune, model, damaged, images, 120)


@pytest.fixture(scope="module")
def uninterrupted(finetune_damaged):
    return finetune_damaged()


def test_distillation_repairs_damaged_weights(uninterrupted):
    assert uninterrupted.error_after < uninterrupted.error_before / 2


def test_an_interrupted_fine_tuning_resumes_to_the_same_result(finetune_damaged, uninterrupted, tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path / "resume")
    take_step = loop._Run.step
    steps = []

    def interrupt_the_70th(run, step, *others):
        steps.append(step)
        if len(steps) == 70:
            raise KeyboardInterrupt
        return take_step(run, step, *others)

    monkeypatch.setattr(loop._Run, "step", interrupt_the_70th)
    with pytest.raises(KeyboardInterrupt):
        finetune_damaged(checkpoints=checkpoints)
    resumed = finetune_damaged(checkpoints=checkpoints)
    assert write_deploy(resumed.graph) == write_deploy(uninterrupted.graph)
    assert steps[70] == 51  # the first after the checkpoint at 50


def test_with_labels_it_lowers_the_detection_loss(finetune_damaged):
    model, _, images, _ = finetune_damaged.args
    truths = [
        Detections(np.array([[6.0, 8, 20, 26]] * count), np.ones(count), np.ones(count, int), "ab") for count in (1, 2)
    ]
    examples = list(map(Example, images, truths))
    loss_of = DetectionLoss(model.description)

    def minus_the_loss(graph):
        loss, _ = loss_of([output[0] for output in runner(graph)(images[:1])], truths[0])
        return -loss, -loss

    result = finetune_damaged(training_set=TrainingSet(2, examples.__getitem__, minus_the_loss, scored_objects=2))
    assert result.error_after < 0.95 * result.error_before


@pytest.fixture(scope="module")
def with_attention():
    """A quantized graph with attention, and some float images for it."""
    graph = with_piecewise_activations(attention_model(masks=True)).graph
    images = as_float(pictures(2, graph.input.shape))
    return round_to_nearest(graph, calibrate(graph, [images])), images


def test_the_forward_pass_has_the_dpus_own_attention(with_attention):
    quantized, images = with_attention
    block = Graph(quantized.layers, ("heads/concat",)).without_dead_layers()
    np.testing.assert_array_equal(_FakeQuantized(block, 0).outputs(images)[0], runner(block)(images)[0])


def test_gradients_reach_the_queries_the_keys_and_the_values(with_attention):
    quantized, images = with_attention
    student = _FakeQuantized(Graph(quantized.layers, ("heads/concat",)).without_dead_layers(), 0)
    with tf.GradientTape() as tape:
        loss = tf.nn.l2_loss(student.outputs(images)[0])
    weights = [parameter.variable for parameter in student.parameters(1) if parameter.variable.shape.rank == 4]
    assert all(np.any(gradient) for gradient in tape.gradient(loss, weights))
