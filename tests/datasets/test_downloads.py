import hashlib
import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import cv2
import pytest

import yolo2dpu
from support.models import pictures, seeded_weights
from yolo2dpu import UserError
from yolo2dpu.datasets import coco
from yolo2dpu.datasets.downloads import fetch
from yolo2dpu.network.formats.darknet.official import OFFICIAL


def test_retries_other_addresses_checksums_and_the_cache(server):
    server.answers = {"/a": [b"<html>"], "/b": [503, None, b"weights"]}
    arguments = "file", ["http://mirrored/a", "http://mirrored/b"], hashlib.sha256(b"weights").hexdigest()
    assert fetch(*arguments).read_bytes() == b"weights"
    assert fetch(*arguments) and len(server.asked) == 6
    fetch(*arguments).write_bytes(b"rot")
    assert fetch(*arguments).read_bytes() == b"weights"
    with pytest.raises(UserError, match=r"other could not be downloaded.*wrong checksum.*put a copy at"):
        fetch("other", ["http://mirrored/a"], "0" * 64)
    assert [path.name for path in Path("cache").iterdir()] == ["file"]


def test_the_tutorials_command_downloads_only_what_it_samples(server, monkeypatch):
    weights = seeded_weights(OFFICIAL["yolov3-tiny"].cfg)
    monkeypatch.setitem(
        OFFICIAL, "yolov3-tiny", replace(OFFICIAL["yolov3-tiny"], sha256=hashlib.sha256(weights).hexdigest())
    )
    server.answers["/media/files/yolov3-tiny.weights"] = [weights]
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        for split in "train2017", "val2017":
            images = [{"id": number, "file_name": f"{number:012}.jpg"} for number in range(30)]
            boxes = [{"image_id": number, "category_id": 4, "bbox": [2, 2, 20, 20]} for number in range(30)]
            content = {"images": images, "annotations": boxes, "categories": [{"id": 4, "name": "motorcycle"}]}
            files.writestr(f"annotations/instances_{split}.json", json.dumps(content))
            for image, picture in zip(images, pictures(30, (32, 48, 3)), strict=True):
                server.answers[f"/{split}/{image['file_name']}"] = [
                    b"<html>",
                    cv2.imencode(".jpg", picture)[1].tobytes(),
                ]
    server.answers["/annotations/annotations_trainval2017.zip"] = [archive.getvalue()]
    monkeypatch.setattr(coco, "_ARCHIVE_SHA256", hashlib.sha256(archive.getvalue()).hexdigest())
    settings = {
        "model": "yolov3-tiny",
        "size": 64,
        "calib": "coco",
        "calib_count": 5,
        "val": "coco",
        "val_count": 3,
        "refine": "no",
    }
    out = yolo2dpu.build("evaluate", **settings)
    assert list(json.loads((out / "evaluation.json").read_text())["float"]["per_class"]) == ["motorcycle"]
    assert len({path.removeprefix("/images.cocodataset.org") for path in server.asked if path.endswith(".jpg")}) == 8
    server.asked.clear()
    yolo2dpu.build("freeze", "dataset", "validation", **settings, out="elsewhere")
    assert server.asked == []


def test_the_real_tiny_weights_have_the_recorded_checksum(server, data):
    server.answers["/files/yolov3-tiny.weights"] = [(data / "models/yolov3-tiny/yolov3-tiny.weights").read_bytes()]
    assert (
        json.loads((yolo2dpu.build("freeze", model="yolov3-tiny") / "model.json").read_text())["classes"][16] == "dog"
    )
