"""Downloads, from a server on loopback that stands in for every address."""

import hashlib
import io
import json
import zipfile
from pathlib import Path

import cv2
import pytest

import yolo2dpu
from support import exports
from support.models import pictures, seeded_weights, serve_named_model
from yolo2dpu import UserError
from yolo2dpu.datasets import coco
from yolo2dpu.datasets.downloads import fetch
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.network.formats.darknet.official import OFFICIAL_CFGS

CHECKSUM = hashlib.sha256(b"weights").hexdigest()


def fetch_weights():
    return fetch("file", ["http://mirrored/a", "http://mirrored/b"], CHECKSUM)


def test_every_address_is_retried_until_one_gives_the_right_file(server):
    server.answers = {"/a": [b"<html>"], "/b": [503, None, b"weights"]}
    assert fetch_weights().read_bytes() == b"weights"
    assert server.asked == ["/a", "/b"] * 3


def test_a_cached_file_is_not_downloaded_again(server):
    server.answers = {"/a": [b"weights"]}
    assert fetch_weights() == fetch_weights()
    assert server.asked == ["/a"]


def test_a_damaged_cached_file_is_downloaded_again(server):
    server.answers = {"/a": [b"weights"]}
    fetch_weights().write_bytes(b"rot")
    assert fetch_weights().read_bytes() == b"weights"


def test_a_download_that_fails_says_why_and_leaves_no_file(server):
    server.answers = {"/a": [b"<html>"]}
    with pytest.raises(UserError, match=r"file could not be downloaded.*wrong checksum.*put a copy at"):
        fetch("file", ["http://mirrored/a"], CHECKSUM)
    assert list(Path("cache").iterdir()) == []


def test_a_users_copy_that_is_not_the_published_file_is_named_and_kept(server):
    server.answers = {"/a": [503], "/b": [b"<html>"]}
    copy = Path("cache/file")
    copy.parent.mkdir(exist_ok=True)
    copy.write_bytes(b"another export")
    with pytest.raises(UserError, match=r"put a copy at .*there now is damaged, or is not the published one"):
        fetch_weights()
    assert copy.read_bytes() == b"another export"


@pytest.fixture
def tutorial(server, monkeypatch):
    """Settings like the tutorial's, with seeded weights and a COCO of 30 images on the server."""
    weights = seeded_weights(OFFICIAL_CFGS["yolov3-tiny"])
    serve_named_model(server, monkeypatch, "yolov3-tiny", weights)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for split in "train2017", "val2017":
            images = [{"id": number, "file_name": f"{number:012}.jpg"} for number in range(30)]
            boxes = [{"image_id": number, "category_id": 4, "bbox": [2, 2, 20, 20]} for number in range(30)]
            content = {"images": images, "annotations": boxes, "categories": [{"id": 4, "name": "motorcycle"}]}
            files.writestr(f"annotations/instances_{split}.json", json.dumps(content))
            poses = [box | {"keypoints": [split.count("val"), 9, 2], "area": 300} for box in boxes]
            people = content | {"annotations": poses, "categories": [{"id": 4, "name": "person"}]}
            files.writestr(f"annotations/person_keypoints_{split}.json", json.dumps(people))
            for image, picture in zip(images, pictures(30, (32, 48, 3)), strict=True):
                server.answers[f"/{split}/{image['file_name']}"] = [
                    b"<html>",
                    cv2.imencode(".jpg", picture)[1].tobytes(),
                ]
    server.answers["/annotations/annotations_trainval2017.zip"] = [archive.getvalue()]
    monkeypatch.setattr(coco, "_ARCHIVE_SHA256", hashlib.sha256(archive.getvalue()).hexdigest())
    return {
        "model": "yolov3-tiny",
        "size": 64,
        "calib": "coco",
        "calib_count": 5,
        "val": "coco",
        "val_count": 3,
        "refine": "no",
    }


def test_the_tutorials_command_downloads_only_what_it_samples(server, tutorial):
    out = yolo2dpu.build("evaluate", **tutorial)
    assert list(json.loads((out / "evaluation.json").read_text())["float"]["per_class"]) == ["motorcycle"]
    assert len({path.removeprefix("/images.cocodataset.org") for path in server.asked if path.endswith(".jpg")}) == 8


def test_a_pose_model_is_validated_on_cocos_keypoints(tutorial):
    exports.ultralytics("pose.onnx", task="pose")
    out = yolo2dpu.build("validation", model="pose.onnx", val="coco", val_count=3)
    sample = ImageSet.read(out / "validation.json")
    assert list(sample.categories.values()) == ["person"]
    assert [shape.keypoints for entry in sample.entries for shape in entry.shapes] == [[1, 9, 2]] * 3


def test_a_second_output_folder_downloads_nothing(server, tutorial):
    yolo2dpu.build("freeze", "dataset", "validation", **tutorial)
    server.asked.clear()
    yolo2dpu.build("freeze", "dataset", "validation", **tutorial, out="elsewhere")
    assert server.asked == []
