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
from yolo2dpu.training import losses
from yolo2dpu.training.losses import DetectionLoss
from yolo2dpu.training.tensor_loss import batch_loss, box_rows

BOXES = np.array([[3.0, 4, 12, 13], [11, 6, 30, 29]])
TRUTH = Detections(BOXES, np.ones(2), np.array([1, 0]), "ab")


@pytest.fixture(params=["darknet", "yolov5", "yolox", "yolov8", "plain distances"])
def model(request, tmp_path):
    """A model of each way of coding a box."""
    if request.param == "darknet":
        return read(write_model(tmp_path, everything()))
    if request.param == "plain distances":  # at 0 they give boxes with no area
        return attention_model()
    return read_model(identify(getattr(exports, request.param)(tmp_path / "model.onnx")))


def random_outputs(model, seed=0):
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape, np.float32) for shape in model.description.shapes]


def test_the_logits_that_minimise_the_loss_decode_to_the_labels(model):
    loss_of = DetectionLoss(model.description)
    outputs = [np.zeros(shape, np.float32) for shape in model.description.shapes]
    for rate in np.geomspace(0.5, 0.002, 150):
        for output, gradient in zip(outputs, loss_of(outputs, TRUTH)[1], strict=True):
            output -= rate * np.sign(gradient)

    size = model.preprocessor.width, model.preprocessor.height
    found = Decoder(model.description).decode(outputs, [1] * len(outputs), size)
    np.testing.assert_allclose(found.corners[np.argsort(-found.class_indices)], BOXES, atol=0.5)


def test_the_gradient_is_the_slope_of_the_loss_for_the_same_targets(model, monkeypatch):
    first = []
    assign = losses.assign
    monkeypatch.setattr(losses, "assign", lambda *given: first.append(assign(*given)) or first[0])
    loss_of = DetectionLoss(model.description)
    outputs = [each.astype(float) for each in random_outputs(model)]
    _, gradients = loss_of(outputs, TRUTH)
    for output, gradient, direction in zip(outputs, gradients, random_outputs(model, seed=1), strict=True):
        output += 1e-5 * direction
        above, _ = loss_of(outputs, TRUTH)
        output -= 2e-5 * direction
        below, _ = loss_of(outputs, TRUTH)
        assert (above - below) / 2e-5 == pytest.approx((gradient * direction).sum(), rel=0.01, abs=0.01)


def test_a_picture_of_background_lowers_the_scores_and_moves_no_box(model):
    _, gradients = DetectionLoss(model.description)(random_outputs(model), TRUTH[:0])
    by_role = model.description.logits(0, gradients)
    assert (by_role[model.heads[0].confidence_role] > 0).all()
    assert not by_role["box"].any()


def test_scores_that_are_far_too_low_to_matter_are_not_lowered_further(model):
    outputs = [np.full(shape, -12, np.float32) for shape in model.description.shapes]
    _, gradients = DetectionLoss(model.description)(outputs, TRUTH[:0])
    assert all((gradient <= 0).all() for gradient in gradients)


def test_nothing_is_learnt_under_an_ignored_box(model):
    crowd = TRUTH[:1].replace(corners=np.array([[0.0, 0, 999, 999]]), ignored=np.array([True]))
    assert DetectionLoss(model.description)(random_outputs(model), crowd)[0] == 0


def test_a_box_smaller_than_a_cell_and_on_a_cells_corner_is_learnt(model):
    speck = TRUTH[:1].replace(corners=np.array([[15.0, 15, 17, 17]]))
    _, gradients = DetectionLoss(model.description)(random_outputs(model), speck)
    assert any(model.description.logits(head, gradients)["box"].any() for head in range(len(model.heads)))


def test_in_tensorflow_a_batch_has_the_mean_loss_of_its_pictures(model):
    pictures = [random_outputs(model, seed) for seed in (0, 1)]
    truths = [TRUTH[:0], TRUTH]
    outputs = [tf.Variable(np.stack(each)) for each in zip(*pictures, strict=True)]
    with tf.GradientTape() as tape:
        loss = batch_loss(model.description, outputs, box_rows(truths))
    (first, _), (second, gradients) = map(DetectionLoss(model.description), pictures, truths)
    assert float(loss) == pytest.approx((first + second) / 2)
    np.testing.assert_allclose(tape.gradient(loss, outputs)[0][1], gradients[0] / 2)
