"""Real exports, against the results that their own projects find, and on the emulator."""

import json
import shutil

import cv2
import numpy as np
import pytest

from support.onnx_reading import read
from support.real_models import fault_on_the_emulator, unpacked
from yolo2dpu import UserError
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import CLASSES
from yolo2dpu.network.runner import runner

COCO_ANCHORS = "10,13,16,30,33,23,30,61,62,45,59,119,116,90,156,198,373,326"
SMALL = 64, 32  # for the emulator
# Exports whose layers another test takes to the emulator: in another file, or with other weights.
EMULATED_ELSEWHERE = {
    "erik-yolov3-tiny-seeded/opset11.onnx",
    "yolov5-leaky-seeded/dynamic.onnx",
    "yolov5-leaky-seeded/simplify-opset12.onnx",
    "yolov7-tiny-seeded/grid.onnx",
    "yolov7-tiny-seeded/grid-end2end-simplify.onnx",
    "yolo11/default",
    "yolo26/default",
    "yolov10/default",
    "yolo11n-pose",
    "yolo11n-seg",
}


def outputs_for(model, picture):
    """The float model's outputs for a picture."""
    return [output[0] for output in runner(model.graph)(model.preprocessor.preprocess(picture)[None])]


def as_ultralytics_finds(model, picture):
    """What the model finds by Ultralytics' thresholds and its rule that a one-to-many cell has only its best class."""
    outputs = outputs_for(model, picture)
    for index, head in enumerate(model.heads):
        if not head.one_to_one:
            logits = outputs[model.description.fields(index)[CLASSES].output]
            logits[logits < logits.max(axis=-1, keepdims=True)] = -20
    return Decoder(model.description, 0.25, 0.45).decode(outputs, [1] * len(outputs), picture.shape[1::-1])


def assert_the_peers_boxes(model, picture, expected, pixels=0.1, score=0.002):
    """Check that each `expected` box is one of ours, to within so many pixels and so much score."""
    size = picture.shape[1::-1]
    # A few peers keep one class for a box, or suppress after clipping, so ours may be more.
    outputs = outputs_for(model, picture)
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
    if name not in EMULATED_ELSEWHERE:
        assert fault_on_the_emulator(model.resized(*SMALL), picture) is None
    if not name.startswith(("darknet", "erik", "yolov7")):  # which store no names
        assert model.classes == ("cat", "dog", "traffic light")


def assert_the_peers_results(model, picture, expected):
    """Check that the model finds the `expected` boxes in that order, with their keypoints or angles. Returns ours."""
    found = as_ultralytics_finds(model, picture)
    size = picture.shape[1::-1]
    assert found.class_indices.tolist() == [box["cls"] for box in expected]
    np.testing.assert_allclose(found.scores, [box["score"] for box in expected], atol=0.002)
    for ours, box in zip(found, expected, strict=True):
        if "xywhr" in box:
            np.testing.assert_allclose(ours.rotated, box["xywhr"], atol=0.01)
        else:
            np.testing.assert_allclose(ours.box, np.clip(box["xyxy"], 0, size * 2), atol=0.1)
        if "keypoints" in box:
            points, visibilities = np.hsplit(np.array(box["keypoints"]), [2])
            np.testing.assert_allclose(ours.keypoints[:, :2], points.clip(0, size), atol=0.1)
            np.testing.assert_allclose(ours.keypoints[:, 2:], visibilities, atol=0.002)
    return found


@pytest.mark.parametrize(
    ("name", "file"),
    [
        *((name, "default") for name in ("yolo11", "yolo11-pose", "yolo11-seg", "yolo11-obb", "yolo26", "yolov10")),
        ("yolo26", "end2end"),
        ("yolov10", "end2end"),
    ],
)
def test_seeded_exports_with_attention_give_ultralytics_results(data, name, file):
    folder = data / f"exports/ultralytics-{name}-seeded"
    arrays = np.load(folder / "expected.npz")
    picture = arrays["image"][..., ::-1]
    expected = json.loads((folder / "expected.json").read_text())["end2end_boxes" if file == "end2end" else "boxes"]
    model = read(folder / f"{file}.onnx")
    assert model.notes[0].startswith(f"Read as family={name.split('-')[0]}.")
    found = assert_the_peers_results(model, picture, expected)
    if "masks" in arrays:
        assert np.count_nonzero([each.mask for each in found] != arrays["masks"]) <= 2  # where the logit is about 0
    if f"{name}/{file}" not in EMULATED_ELSEWHERE:
        assert fault_on_the_emulator(model, picture) is None


@pytest.mark.parametrize(
    "name", ["yolov5n", "yolov8n", "yolo11n", "yolo11n-pose", "yolo11n-seg", "yolo26n", "yolov10n"]
)
def test_a_trained_model_gives_its_projects_results(data, name):
    folder = data / f"exports/{name}-coco"
    picture = cv2.imread(str(data / ("coco/val2017/000000084674.jpg" if "pose" in name else "dog.jpg")))
    expected = json.loads((folder / "expected.json").read_text())["boxes"]
    model = read(unpacked(folder))
    if name in ("yolov5n", "yolov8n"):
        assert_the_peers_boxes(model, picture, expected)
    else:
        assert_the_peers_results(model, picture, expected)
    if name not in EMULATED_ELSEWHERE:
        assert fault_on_the_emulator(model.resized(*SMALL), picture) is None


def test_the_trained_masks_are_ultralytics_masks(data):
    folder = data / "exports/yolo11n-seg-coco"
    model = read(unpacked(folder))
    # The peer's masks are of the letterboxed input.
    picture = model.preprocessor.preprocess(cv2.imread(str(data / "dog.jpg")))[..., ::-1]
    found = as_ultralytics_finds(model, picture)
    for expected in np.load(folder / "expected.npz")["masks"]:
        assert min(np.count_nonzero(each.mask != expected) for each in found) <= 2


def test_yolox_nano_is_exact_on_the_emulator(data):
    model = read(unpacked(data / "exports/yolox-nano-coco"), size=SMALL)
    assert model.notes[0].startswith("Read as family=yolox.")
    assert fault_on_the_emulator(model, cv2.imread(str(data / "dog.jpg"))) is None


def test_yolov4_tiny_finds_opencvs_boxes_on_the_dog(data):
    folder = data / "models/yolov4-tiny"
    model = read(folder / "yolov4-tiny.weights", cfg=folder / "yolov4-tiny.cfg")
    expected = json.loads((folder / "expected.json").read_text())["boxes_opencv"]
    assert_the_peers_boxes(model, cv2.imread(str(data / "dog.jpg")), expected, pixels=0.5, score=0.005)
    assert not any("split" in name for name in model.graph.shapes)


def test_paddle_needs_its_config(data):
    with pytest.raises(UserError, match=r"infer_cfg\.yml"):
        read(shutil.copy(data / "exports/paddle-yolov3-mobilenet-seeded/default.onnx", "paddle.onnx"))
