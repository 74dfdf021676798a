import numpy as np
import pytest

from support.attention_models import attention_model
from support.models import conv, head, net, pictures, read, write_model
from yolo2dpu import Detections
from yolo2dpu.training.training_set import Example, TrainingSet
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
    return TrainingSet(len(examples), examples.__getitem__, lambda _: (next(scores), 0.5))


def changed_convs(before, after):
    """For each convolution, whether training moved its bias."""
    return [not np.array_equal(conv.bias, after.graph[conv.name].bias) for conv in before.graph.convs]


def test_layers_at_a_stride_under_8_stay_frozen(model, training_set):
    result = transfer_learn(model, training_set, seconds=0, epochs=2)
    assert changed_convs(model, result.model) == [False, True, True, True]


def test_a_network_with_attention_learns_at_a_quarter_of_the_rate(training_set):
    model = attention_model().resized(32, 32)
    trained = transfer_learn(model, training_set, seconds=0, epochs=1).model
    values = model.graph.attentions[0].inputs[-1]
    moved = np.abs(trained.graph[values].bias - model.graph[values].bias).max()
    assert moved == pytest.approx(0.02 / 4, rel=0.01)  # the epoch is one step, and Adam's first is its rate


def test_with_no_time_left_only_the_heads_are_trained(model, training_set):
    result = transfer_learn(model, training_set, seconds=0, epochs=None)
    assert changed_convs(model, result.model) == [False, False, False, True]
    assert len(result.history) == 1
