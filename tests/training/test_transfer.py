from dataclasses import replace

import numpy as np
import pytest

from support.attention_models import attention_model
from support.models import conv, head, net, pictures, read, write_model
from yolo2dpu import Detections
from yolo2dpu.training import transfer
from yolo2dpu.training.augment import Example
from yolo2dpu.training.loop import EvalPoint
from yolo2dpu.training.training_set import TrainingSet
from yolo2dpu.training.transfer import transfer_learn


@pytest.fixture
def model(tmp_path):
    return read(write_model(tmp_path, net(conv(8, 3, 4), conv(8, 3, 2), conv(8, 3), head())))


@pytest.fixture
def training_set():
    """Four pictures, on which every evaluation is better than the one before, so that the last weights are kept."""
    truth = Detections(np.array([[6.0, 8, 20, 26]]), np.ones(1), np.array([1]), "ab")
    examples = [Example(picture, truth) for picture in pictures(4, (32, 32, 3))]
    scores = iter(np.linspace(0, 1, 100))
    return TrainingSet(len(examples), examples.__getitem__, lambda _: (next(scores), 0.5), scored_objects=4)


def changed_convs(before, after):
    """For each convolution, whether training moved its bias."""
    return [not np.array_equal(conv.bias, after.graph[conv.name].bias) for conv in before.graph.convs]


def test_all_layers_but_the_first_learn(model, training_set):
    result = transfer_learn(model, training_set, seconds=0, epochs=2)
    assert changed_convs(model, result.model) == [False, True, True, True]


def test_a_network_with_attention_learns_through_it(training_set):
    model = attention_model().resized(32, 32)
    trained = transfer_learn(model, training_set, seconds=0, epochs=1).model
    for name in model.graph.attentions[0].inputs:
        assert not np.array_equal(trained.graph[name].weights, model.graph[name].weights)


def test_what_a_backbone_lacked_learns_however_short_the_time(model):
    first = model.graph.convs[0].name
    assert first in transfer._layers_to_unfreeze(replace(model, untrained=(first,)), forward_passes=1)


@pytest.mark.parametrize(("latest", "is_full"), [(0.4, False), (0.52, False), (0.7, True)])
def test_the_rate_is_full_only_while_the_model_is_clearly_better_than_its_heads_made_it(latest, is_full):
    history = [EvalPoint(0, 0, 0, (-score,)) for score in (0.5, 0.9, latest)]
    assert (transfer._rate_factor(history) == 1) == is_full


@pytest.mark.parametrize("epochs", [1, 2, 3, 5])
def test_a_short_training_is_evaluated_early_enough_for_its_rate_to_rise(model, training_set, epochs):
    larger = replace(training_set, count=32, example=lambda _: training_set.example(0))
    _, first, *_, last = transfer_learn(model, larger, seconds=0, epochs=epochs).history
    assert first.examples <= last.examples / 3


@pytest.mark.parametrize(("scored_objects", "kept"), [(5, 4), (100, 3), (10_000, 1)])
def test_an_early_model_is_kept_only_if_the_hold_out_is_large_enough_to_show_it_better(
    model, training_set, scored_objects, kept
):
    scores = iter([0, 0.3, 0.3, 0.6, 0.5, 0.58, 0.5])  # two of the heads' stage, and the next starts with one
    graphs = []

    def score(graph):
        graphs.append(graph)
        return next(scores), 0.5

    scripted = replace(training_set, count=16, example=lambda _: training_set.example(0), score=score)
    result = transfer_learn(model, replace(scripted, scored_objects=scored_objects), seconds=0, epochs=4)
    assert result.best is result.history[kept]
    np.testing.assert_array_equal(result.model.graph.convs[1].weights, graphs[2 + kept].convs[1].weights)


def test_with_a_gpu_tensorflow_takes_the_same_step(model, training_set, monkeypatch):
    on_cpu = transfer_learn(model, training_set, seconds=0, epochs=1).model
    monkeypatch.setattr(transfer, "has_gpu", lambda: True)
    on_gpu = transfer_learn(model, training_set, seconds=0, epochs=1).model
    before, after, same = [each.graph.convs[1].weights for each in (model, on_cpu, on_gpu)]
    np.testing.assert_allclose(same, after, atol=np.abs(after - before).max() / 20)


def test_with_no_time_left_only_the_heads_are_trained(model, training_set, capsys):
    result = transfer_learn(model, training_set, seconds=0, epochs=None)
    assert changed_convs(model, result.model) == [False, False, False, True]
    assert len(result.history) == 1
    assert result.unfrozen == 0
    assert "more minutes=" in capsys.readouterr().err
