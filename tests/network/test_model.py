"""Keeping some of a model's classes."""

import numpy as np
import pytest

from support import exports, onnx_reading
from support.models import (
    conv,
    head,
    net,
    pictures,
    read,
    route,
    write_model,
)
from support.onnx_reading import IMAGE, assert_same_boxes, runtime
from yolo2dpu import UserError
from yolo2dpu.network.model import keep_classes
from yolo2dpu.network.runner import runner


@pytest.fixture
def darknet(tmp_path):
    return read(write_model(tmp_path, net(conv(4, 3), route(-1), head(classes=4))))


def test_a_merged_head_keeps_the_logits_of_the_kept_classes(darknet):
    images = pictures(1, (32, 32, 3))
    (whole,) = runner(darknet.graph)(images)
    (cut,) = runner(keep_classes(darknet, ["class_3", "class_1"]).graph)(images)
    np.testing.assert_allclose(cut.reshape(-1, 7), whole.reshape(-1, 9)[:, [0, 1, 2, 3, 4, 8, 6]], atol=1e-6)


def test_yolov8_keeps_the_boxes_and_scores_of_the_kept_classes():
    model = keep_classes(onnx_reading.read(exports.yolov8("a.onnx")), ["owl", "cat"])
    rows = runtime("a.onnx", IMAGE / 255)[0][0].T
    assert model.classes == ("owl", "cat")
    assert_same_boxes(model, rows[:, [0, 1, 2, 3, 6, 4]], has_objectness=False)


def test_yolox_keeps_the_boxes_and_scores_of_the_kept_classes():
    model = keep_classes(onnx_reading.read(exports.yolox("a.onnx", decodes=True)), ["class_2", "class_0"])
    rows = runtime("a.onnx", IMAGE[..., ::-1])[0][0]
    assert model.classes == ("class_2", "class_0")
    assert_same_boxes(model, rows[:, [0, 1, 2, 3, 4, 7, 5]])


def test_a_class_that_the_model_lacks_is_refused(darknet):
    with pytest.raises(UserError, match="no class 'clas_1'"):
        keep_classes(darknet, ["clas_1"])
