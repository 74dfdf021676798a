import hashlib
import io
import json
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

import yolo2dpu
from support.models import pictures, seeded_weights
from yolo2dpu import UserError
from yolo2dpu.datasets._downloads import fetch
from yolo2dpu.network._formats.darknet.official import OFFICIAL


@pytest.fixture
def server(monkeypatch):
    """`answers` has, for each path, what to send in turn: bytes, a status, or None to break off."""
    state = SimpleNamespace(answers={}, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            queue = state.answers.get(self.path, [404])
            answer = queue.pop(0) if len(queue) > 1 else queue[0]
            if isinstance(answer, int):
                return self.send_error(answer)
            self.send_response(200)
            self.send_header("Content-Length", 1000 if answer is None else len(answer))
            self.end_headers()
            return self.wfile.write(answer or b"half")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        monkeypatch.setenv("YOLO2DPU_MIRROR", f"http://127.0.0.1:{http.server_port}")
        yield state
        http.shutdown()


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
    assert len({path for path in server.asked if path.endswith(".jpg")}) == 8
    server.asked.clear()
    yolo2dpu.build("freeze", "dataset", "validation", **settings, out="elsewhere")
    assert server.asked == []


def test_the_real_tiny_weights_have_the_recorded_checksum(server, data):
    server.answers["/files/yolov3-tiny.weights"] = [(data / "models/yolov3-tiny/yolov3-tiny.weights").read_bytes()]
    assert (
        json.loads((yolo2dpu.build("freeze", model="yolov3-tiny") / "model.json").read_text())["classes"][16] == "dog"
    )
