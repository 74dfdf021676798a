import numpy as np
import pytest

from support.models import conv, everything, head, net
from yolo2dpu.calibration.refinement.cross_layer_equalization import equalize
from yolo2dpu.calibration.refinement.decorrelation import decorrelate
from yolo2dpu.calibration.refinement.gains import fill_ranges
from yolo2dpu.calibration.refinement.state import measure
from yolo2dpu.network.runner import runner

CFGS = {"everything": everything(), "relu6": net(conv(8, 3, 1, "relu6"), conv(8, 1, 1, "linear"), conv(8, 3), head())}


@pytest.fixture(scope="module", params=CFGS)
def measured(request, model_of, state_of):
    return measure(state_of(model_of(CFGS[request.param])))


@pytest.mark.parametrize("step", [decorrelate, equalize, fill_ranges])
def test_a_float_step_changes_weights_and_no_output(measured, images, step):
    before = measured.graph
    after = step(measured).graph
    assert any(not np.allclose(conv.weights, after[conv.name].weights) for conv in before.convs)
    bright = images[:2] / np.float32(20)  # enough to reach ReLU6's cap
    for found, wanted in zip(runner(after)(bright), runner(before)(bright), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())
