import numpy as np
import pytest
import tensorflow as tf

from support import exports
from support.attention_models import attention_model
from support.models import everything, read, write_model
from yolo2dpu import Detections
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.training.adam import Parameter
from yolo2dpu.training.loop import Schedule, TrainSpec, train
from yolo2dpu.training.losses import detection_loss
from yolo2dpu.training.targets import assign_targets

BOXES = np.array([[3.0, 4, 12, 13], [11, 6, 30, 29]])


@pytest.fixture(params=["darknet", "yolov5", "yolox", "yolov8", "plain distances"])
def model(request, tmp_path):
    """A model of each way of coding a box."""
    if request.param == "darknet":
        return read(write_model(tmp_path, everything()))
    if request.param == "plain distances":  # at 0 they give boxes with no area
        return attention_model()
    return read_model(identify(getattr(exports, request.param)(tmp_path / "model.onnx")))


def test_the_logits_that_minimise_the_loss_decode_to_the_labels(model):
    outputs = [tf.Variable(np.zeros((1, *shape), "f")) for shape in model.description.shapes]
    targets = assign_targets(model, [Detections(BOXES, np.ones(2), np.array([1, 0]), "ab")])

    def loss(*grids):
        return detection_loss(model, outputs, grids)

    spec = TrainSpec([Parameter(output, 0.3) for output in outputs], lambda _: targets, loss)
    train(spec, lambda: [loss(*targets)], Schedule(250, evaluations=1))

    size = model.preprocessor.width, model.preprocessor.height
    found = Decoder(model.description).decode([output.numpy()[0] for output in outputs], [1] * len(outputs), size)
    np.testing.assert_allclose(found.corners[np.argsort(-found.class_indices)], BOXES, atol=0.5)
