from dataclasses import replace

import numpy as np
import pytest

from support.models import conv, head, net, pictures
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.calibration.sensitivity.hooks import observe
from yolo2dpu.calibration.sensitivity.tensors import read_sensitivities, sensitivity_observer


def test_the_sensitivities_predict_the_head_error_of_small_offsets(model_of):
    model = model_of(net(conv(6, 3, 2), head()))
    images = pictures(100, (32, 32, 3))
    layer = model.graph.convs[0]
    error = HoldoutError(model, images)
    offset = np.float32(0.01)
    one_channel_each = offset * np.eye(6, dtype=np.float32)
    found = sum(error(model.graph.replacing([replace(layer, bias=layer.bias + row)])) for row in one_channel_each)
    totals = observe(model, images, 0, sensitivity_observer(model.graph, len(images)))
    sensitivity = read_sensitivities(model.graph, totals)[layer.name]
    assert found == pytest.approx(offset**2 * sensitivity.offset.sum(), rel=0.3)
