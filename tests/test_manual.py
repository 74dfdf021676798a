"""Every command of the README and the journeys, as written, with small stand-ins for downloads and for the board."""

import hashlib
import io
import json
import re
import shlex
import sys
import zipfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import cv2
import pytest

from support import ROOT, exports, sets
from support.board import stand_in_board
from support.models import everything, pictures, seeded_weights
from support.ssh import dropbear
from yolo2dpu.datasets import coco, scenes
from yolo2dpu.network.formats.darknet.official import OFFICIAL
from yolo2dpu.pipeline.cli import main

DEMO = Path(files("yolo2dpu.demo") / "demo.cfg")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
JOURNEYS = (ROOT / "docs/journeys.md").read_text().split("\n## ")[1:]


@pytest.fixture
def downloads(server, monkeypatch):
    stand_ins = {
        "yolov3": (cfg := everything(classes=80), seeded_weights(cfg)),
        "yolov3-tiny": (DEMO.read_text(), DEMO.with_suffix(".weights").read_bytes()),
    }
    for name, (cfg, weights) in stand_ins.items():
        monkeypatch.setitem(
            OFFICIAL, name, replace(OFFICIAL[name], cfg=cfg, sha256=hashlib.sha256(weights).hexdigest())
        )
        server.answers[f"/files/{name}.weights"] = [weights]
    images = [{"id": number, "file_name": f"{number:012}.jpg"} for number in range(8)]
    boxes = [{"image_id": number, "category_id": 1, "bbox": [2, 2, 20, 20]} for number in range(8)]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "person"}]}
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        for split in "train2017", "val2017":
            members.writestr(f"annotations/instances_{split}.json", json.dumps(content))
            for image, picture in zip(images, pictures(8, (32, 48, 3)), strict=True):
                server.answers[f"/{split}/{image['file_name']}"] = [cv2.imencode(".jpg", picture)[1].tobytes()]
    server.answers["/annotations/annotations_trainval2017.zip"] = [archive.getvalue()]
    monkeypatch.setattr(coco, "_ARCHIVE_SHA256", hashlib.sha256(archive.getvalue()).hexdigest())


@pytest.fixture
def own_files():
    part = []
    for index in range(40):
        pixels, objects = scenes.scene(scenes.VALIDATION, index)
        boxes = [(scenes.CLASSES[int(kind)], x, y, r - x, b - y) for x, y, r, b, kind in objects.tolist()]
        part.append((f"p{index}", pixels, boxes))
    sets.save("my-photos", part), sets.voc("my-photos", part), sets.save("photos", part[:8])
    exports.yolov8("yolov8n.onnx")
    clip = cv2.VideoWriter("clip.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 5, (scenes.WIDTH, scenes.HEIGHT))
    for _, pixels, _ in part[:3]:
        clip.write(pixels)
    clip.release()


@pytest.mark.usefixtures("downloads", "own_files")
@pytest.mark.parametrize("text", [PAGES[0].read_text(), *JOURNEYS], ids=lambda text: text.split("\n")[0])
def test_every_command_runs(text, tmp_path, monkeypatch, capfd):
    def doit(*words):
        monkeypatch.setattr(
            sys, "argv", ["yolo2dpu", *words, "calib_count=8", "refine=no", "force=yes"]
        )  # seeded weights find nothing
        assert main() == 0, capfd.readouterr().err

    lines = [line for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL) for line in block.splitlines()]
    assert lines
    for line in lines:
        program, *words = shlex.split(line, comments=True)
        assert program == "./doit"
        words += ["epochs=2"] * any(word.startswith("data=") for word in words)
        if words == ["test"]:  # it is what runs this very test
            assert "\n./doit test\n" in (ROOT / ".ci/run").read_text()
        elif "deploy" in words:
            words.remove("host=root@192.168.2.99")
            assert not any(word.startswith("host=") for word in words)
            doit("package", *words[1:])
            with stand_in_board(Path("out").absolute(), tmp_path) as board, dropbear(tmp_path, board.env) as reach:
                doit(*words, *(f"{name}={value}" for name, value in reach.items()))
            assert "Self-test passed" in capfd.readouterr().out
        else:
            doit(*words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
