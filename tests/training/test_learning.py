from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support import exports
from support.models import everything, read, write_model
from yolo2dpu import Detections, UserError
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.preprocessing import Preprocessor
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_architecture, read_model
from yolo2dpu.network.model import Model
from yolo2dpu.training import start
from yolo2dpu.training.loop import Budget, TrainSpec, train
from yolo2dpu.training.losses import detection_loss, targets
from yolo2dpu.training.training_set import Example, TrainingSet

BOXES = np.array([[3.0, 4, 12, 13], [11, 6, 30, 29]])


@pytest.mark.parametrize("export", [None, exports.yolov5, exports.yolox, exports.yolov8])
def test_the_logits_that_minimise_the_loss_decode_to_the_labels(tmp_path, export):
    model = read_model(identify(Path(export("a.onnx")))) if export else read(write_model(tmp_path, everything()))
    heads = [tf.Variable(np.zeros((1, *shape), "f")) for shape in model.description.shapes]
    wanted = targets(model, [Example(None, Detections(BOXES, np.ones(2), np.array([1, 0]), "ab"))])
    lesson = TrainSpec(
        heads, [0.3] * len(heads), lambda _: wanted, lambda *grids: detection_loss(model, heads, grids), None
    )
    train(replace(lesson, judge=lambda: [detection_loss(model, heads, wanted)]), Budget(250, judgements=1))
    size = model.preprocessor.width, model.preprocessor.height
    found = Decoder(model.description).decode([head.numpy()[0] for head in heads], [1] * len(heads), size)
    np.testing.assert_allclose(found.corners[np.argsort(-found.class_indices)], BOXES, atol=0.5)


@pytest.mark.parametrize("varies", [True, False])
def test_boxes_follow_their_objects_through_every_view(varies):
    pixels = np.zeros((90, 120, 3), np.uint8)
    pixels[20:50, 5:45] = 0, 0, 200
    example = Example(pixels, Detections(np.array([[5.0, 20, 45, 50]]), np.ones(1), np.array([2]), "abc"))
    views = TrainingSet(1, lambda _: example, None, varies, varies).views(
        Preprocessor(64, 64, 3, "letterbox", 0), 0, 40, 0
    )
    for view in (view for view in views if view.truth and not view.truth.ignored[0]):
        rows, columns = np.nonzero(view.pixels[..., 0] > view.pixels.max() / 2)
        np.testing.assert_allclose(
            view.truth.corners[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=0.75
        )
    assert any(view.truth.corners[0, 0] > 32 for view in views if len(view.truth.corners)) == varies
    assert (len({view.pixels.max() for view in views if len(view.truth.corners)} - {200}) > 9) == varies


def test_a_loss_that_is_not_finite_is_survived_unless_it_stays_so(capsys):
    value = tf.Variable([5.0])

    def lesson(is_bad):
        batch = lambda step: [np.float32([np.nan if is_bad(step) else 1])]  # noqa: E731
        return TrainSpec(
            [value], [0.5], batch, lambda aim: tf.reduce_sum((value - aim) ** 2), lambda: [abs(value[0] - 1)], True
        )

    marks = train(lesson(lambda step: step == 70), Budget(300))
    assert marks[-1].step == 300 and abs(value[0] - 1) < 0.01 and capsys.readouterr().err.count("not finite") == 1
    with pytest.raises(UserError, match="not finite"):
        train(lesson(lambda _: True), Budget(300))


def test_the_shape_follows_the_pictures_and_the_anchors_the_boxes():
    plan = read_architecture("yolov3-tiny")
    model, random = Model(plan.graph, tuple(plan.heads)), np.random.default_rng(0)
    for pictures, size in (
        ([(640, 480)], (416, 320)),
        ([(1080, 1920)], (256, 416)),
        ([(640, 480), (480, 640)], (416, 416)),
    ):
        assert start.suited_size(model, np.array(pictures), Dpu()) == size
    assert start.with_suited_anchors(model, random.uniform(30, 150, (200, 1)) * (1, 1.1))[0].heads == model.heads
    coarse, fine = start.with_suited_anchors(model, random.uniform(1, 3, (200, 1)) * (100, 8))[0].heads
    assert all(10 < width / height < 15 for width, height in coarse.anchors + fine.anchors)
    assert min(coarse.anchors) >= max(fine.anchors)
