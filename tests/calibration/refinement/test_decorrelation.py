from dataclasses import replace

import numpy as np
import pytest

from support.models import conv, head, net
from yolo2dpu.calibration.refinement import STEPS
from yolo2dpu.calibration.refinement.decorrelation import decorrelate
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations


@pytest.fixture(scope="module", params=["leaky", "swish"])
def start(request, model_of, state_of):
    """The state of a model whose bottleneck has nearly equal channels, and whose reader needs their differences."""
    model = model_of(net(conv(12, 3, 1, request.param), conv(12, 1, 1, "linear"), conv(12, 3), head()))
    _, maker, reader, _ = model.graph.convs
    mixing = np.float32(0.05 * np.eye(12) + 1 / 12)
    mixed = replace(maker, weights=maker.weights @ mixing, bias=maker.bias @ mixing)
    unmixing = replace(reader, weights=np.linalg.solve(mixing, reader.weights))
    model = model.with_graph(model.graph.replacing([mixed, unmixing]))
    return state_of(with_piecewise_activations(model))


def test_decorrelation_lowers_the_error_of_a_bottleneck_on_other_images(start, other_images):
    def error(steps):
        state = start
        for step in steps:
            state = step(state)
        return HoldoutError(start.context.teacher, other_images)(state.quantized())

    assert error(STEPS) < 0.5 * error([step for step in STEPS if step is not decorrelate])
