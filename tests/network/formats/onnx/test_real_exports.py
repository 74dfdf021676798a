"""Real exports, against the boxes that their own projects find."""

import json
import lzma
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from support.onnx_reading import read
from yolo2dpu import UserError
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.network.runner import runner

COCO_ANCHORS = "10,13,16,30,33,23,30,61,62,45,59,119,116,90,156,198,373,326"


def assert_the_peers_boxes(model, picture, expected, pixels=0.1, score=0.002):
    """Check that each `expected` box is one of ours, to within so many pixels and so much score."""
    outputs = [output[0] for output in runner(model.graph)(model.preprocessor.preprocess(picture)[None])]
    size = picture.shape[1::-1]
    # A few peers keep one class for a box, or suppress after clipping, so ours may be more.
    found = Decoder(model.description, 0.24, nms=1).decode(outputs, [1] * len(outputs), size)
    last_pixels = np.subtract(size * 2, 1)
    for box in expected:
        apart = np.abs(found.corners.clip(0, last_pixels) - np.clip(box["xyxy"], 0, last_pixels))
        same = (apart.max(axis=1) < pixels) & (np.abs(found.scores - box["score"]) < score)
        assert (same & (found.class_indices == box["cls"])).any(), box
    assert found.scores[0] == pytest.approx(max(box["score"] for box in expected), abs=score)


@pytest.mark.parametrize(
    "name",
    [
        "darknet-yolov7-tiny-seeded/yolov7-tiny-narrow.weights",
        "erik-yolov3-tiny-seeded/dynamo.onnx",
        "erik-yolov3-tiny-seeded/opset11.onnx",
        "paddle-yolov3-mobilenet-seeded/default.onnx",
        "ultralytics-yolov3-tiny-leaky-seeded/default.onnx",
        "ultralytics-yolov3-tiny-silu-seeded/default.onnx",
        "ultralytics-yolov3-tinyu-leaky-seeded/default.onnx",
        "ultralytics-yolov8-leaky-seeded/nms-no-simplify.onnx",
        *(f"yolov5-leaky-seeded/{name}.onnx" for name in ("default", "dynamic", "simplify-opset12")),
        *(f"yolov7-tiny-seeded/{name}.onnx" for name in ("default", "grid", "grid-dynamo", "grid-end2end-simplify")),
    ],
)
def test_real_exports_give_their_projects_boxes(data, name):
    path = data / "exports" / name
    picture = np.load(path.with_name("expected.npz"))["image"][..., ::-1]
    options = {"cfg": path.with_suffix(".cfg")} if path.suffix == ".weights" else {"size": picture.shape[1::-1]}
    model = read(path, COCO_ANCHORS if name == "yolov7-tiny-seeded/default.onnx" else None, **options)
    assert_the_peers_boxes(model, picture, json.loads(path.with_name("expected.json").read_text())["boxes"])
    assert find_problems(with_piecewise_activations(model).graph, Dpu()) == []
    if not name.startswith(("darknet", "erik", "yolov7")):  # which store no names
        assert model.classes == ("cat", "dog", "traffic light")


@pytest.mark.parametrize("name", ["yolov5n", "yolov8n"])
def test_a_stock_model_finds_its_projects_boxes_on_the_dog(data, name):
    folder = data / f"exports/{name}-coco"
    (file,) = folder.glob("*.onnx*")
    Path("model.onnx").write_bytes(lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes())
    expected = json.loads((folder / "expected.json").read_text())["boxes"]
    assert_the_peers_boxes(read("model.onnx"), cv2.imread(str(data / "dog.jpg")), expected)


def test_yolov4_tiny_finds_opencvs_boxes_on_the_dog(data):
    folder = data / "models/yolov4-tiny"
    model = read(folder / "yolov4-tiny.weights", cfg=folder / "yolov4-tiny.cfg")
    expected = json.loads((folder / "expected.json").read_text())["boxes_opencv"]
    assert_the_peers_boxes(model, cv2.imread(str(data / "dog.jpg")), expected, pixels=0.5, score=0.005)
    assert not any("split" in name for name in model.graph.shapes)


def test_paddle_needs_its_config(data):
    with pytest.raises(UserError, match=r"infer_cfg\.yml"):
        read(shutil.copy(data / "exports/paddle-yolov3-mobilenet-seeded/default.onnx", "paddle.onnx"))
