import numpy as np
import pytest
import tensorflow as tf

from yolo2dpu import UserError
from yolo2dpu.training.adam import Adam, Parameter
from yolo2dpu.training.loop import EvalPoint, Schedule, TrainSpec, best_of, train


def train_toward_one(is_spoilt):
    """Train one number from 5 toward 1, with a NaN in each batch that `is_spoilt`. Gives it, and the evaluations."""
    value = tf.Variable([5.0])
    adam = Adam(
        parameters=[Parameter(value, 0.5)],
        batch=lambda step: [np.float32([np.nan if is_spoilt(step) else 1])],
        loss=lambda target: tf.reduce_sum((value - target) ** 2),
    )
    history = train(TrainSpec(adam, averaged=True), lambda: [abs(value[0] - 1)], Schedule(300))
    return float(value[0]), history


def test_one_loss_that_is_not_finite_is_survived_with_a_warning(capsys):
    value, history = train_toward_one(lambda step: step == 70)
    assert history[-1].step == 300
    assert value == pytest.approx(1, abs=0.01)
    assert capsys.readouterr().err.count("not finite") == 1


def test_a_loss_that_stays_not_finite_is_an_error():
    with pytest.raises(UserError, match="not finite"):
        train_toward_one(lambda _: True)


def test_no_tolerance_keeps_a_model_that_finds_nothing_over_one_that_finds_something():
    history = [EvalPoint(step, 0, 0, (-score,)) for step, score in enumerate([0, 0.11, 0.1, 0])]
    assert best_of(history, tolerance=0.5).step == 2
