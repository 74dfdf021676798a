"""The manual: its pages' form and links, and every command of the README and the journeys, run as written.

Small stand-ins take the place of the downloads, of the user's own files and of the board.
"""

import hashlib
import io
import json
import re
import shlex
import subprocess
import sys
import zipfile
from importlib.resources import files
from pathlib import Path

import cv2
import pytest

from support import ROOT, exports, sets
from support.board import stand_in_board
from support.models import everything, pictures, seeded_weights, serve_named_model
from support.ssh import dropbear
from yolo2dpu.datasets import coco, scenes
from yolo2dpu.network.formats.darknet.official import OFFICIAL_CFGS
from yolo2dpu.network.formats.onnx.writer import write_onnx
from yolo2dpu.network.model_archive import as_metadata
from yolo2dpu.pipeline.cli import main
from yolo2dpu.pipeline.reading import given_model
from yolo2dpu.pipeline.settings import Settings

DEMO = Path(files("yolo2dpu.demo") / "demo.cfg")
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))
JOURNEYS = (ROOT / "docs/journeys.md").read_text().split("\n## ")[1:]
MANUALS_HOST = "host=root@192.168.2.99"
QUICK = "calib_count=8", "refine=no", "force=yes"  # forced, because seeded weights find nothing


@pytest.fixture
def official_models(server, monkeypatch):
    """Serves small models in place of YOLOv3, YOLOv3-tiny, YOLOv8n and YOLOX-Nano."""
    every_layer = everything(classes=80)
    stand_ins = {
        "yolov3": (every_layer, seeded_weights(every_layer)),
        "yolov3-tiny": (DEMO.read_text(), DEMO.with_suffix(".weights").read_bytes()),
    }
    for name, (cfg, weights) in stand_ins.items():
        monkeypatch.setitem(OFFICIAL_CFGS, name, cfg)
        serve_named_model(server, monkeypatch, name, weights)
    serve_named_model(server, monkeypatch, "yolov8n", exports.yolov8(Path("served.onnx")).read_bytes())
    demo = given_model(Settings())  # which, unlike seeded weights, learns in two epochs
    serve_named_model(server, monkeypatch, "yolox-nano", write_onnx(demo.graph, as_metadata(demo)))


@pytest.fixture
def small_coco(server, monkeypatch):
    """Serves eight labelled pictures in place of each of COCO's splits."""
    images = [{"id": number, "file_name": f"{number:012}.jpg"} for number in range(8)]
    boxes = [{"image_id": number, "category_id": 1, "bbox": [2, 2, 20, 20]} for number in range(8)]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "person"}]}
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for split in "train2017", "val2017":
            members.writestr(f"annotations/instances_{split}.json", json.dumps(content))
            for image, picture in zip(images, pictures(8, (32, 48, 3)), strict=True):
                server.answers[f"/{split}/{image['file_name']}"] = [cv2.imencode(".jpg", picture)[1].tobytes()]
    server.answers["/annotations/annotations_trainval2017.zip"] = [archive.getvalue()]
    monkeypatch.setattr(coco, "_ARCHIVE_SHA256", hashlib.sha256(archive.getvalue()).hexdigest())


@pytest.fixture
def own_files():
    """Writes what the journeys have the reader bring: a partly labelled set, photographs, an ONNX model and a video."""
    part = []
    for index in range(40):
        pixels, objects = scenes.scene(scenes.VALIDATION, index)
        boxes = [
            (scenes.CLASSES[int(kind)], left, top, right - left, bottom - top)
            for left, top, right, bottom, kind in objects.tolist()
        ]
        part.append((f"p{index}", pixels, boxes))
    sets.save("my-photos", part)
    sets.voc("my-photos", part[:30])
    sets.save("photos", part[:8])
    exports.yolov8("yolov8n.onnx")
    clip = cv2.VideoWriter("clip.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 5, (scenes.WIDTH, scenes.HEIGHT))
    for _, pixels, _ in part[:3]:
        clip.write(pixels)
    clip.release()


@pytest.fixture
def doit(monkeypatch, capfd):
    """A function that runs `./doit` with some arguments, as quickly as it can go, and requires it to succeed."""

    def run(*arguments):
        trains = any(argument.startswith("data=") for argument in arguments)
        short_training = ["epochs=2"] if trains else []
        arguments = [argument for argument in arguments if not argument.startswith("minutes=")]
        monkeypatch.setattr(sys, "argv", ["yolo2dpu", *arguments, *short_training, *QUICK])
        assert main() == 0, capfd.readouterr().err

    return run


def commands_in(text):
    """The words of each line in the `sh` blocks of some Markdown."""
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


def deploy_to_stand_in(doit, settings, folder):
    """Run `deploy` against a stand-in board on loopback, in place of the address that the manual gives."""
    settings = [setting for setting in settings if setting != MANUALS_HOST]
    assert not any(setting.startswith("host=") for setting in settings)
    doit("package", *settings)
    with stand_in_board(Path("out").absolute(), folder) as board, dropbear(folder, board.env) as connection:
        doit("deploy", *settings, *(f"{name}={value}" for name, value in connection.items()))


def shorten(video):
    """Keep only a few frames of a video, since the emulator would take long over them all."""
    capture = cv2.VideoCapture(str(video))
    frames = [capture.read()[1] for _ in range(8)]
    capture.release()
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter_fourcc(*"MJPG"), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()


def anchors_in(page):
    """The names by which links reach a page's headings, as GitHub makes them."""
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.usefixtures("official_models", "small_coco", "own_files")
@pytest.mark.parametrize("text", [README.read_text(), *JOURNEYS], ids=lambda text: text.split("\n")[0])
def test_every_command_runs(text, doit, tmp_path, capfd):
    commands = commands_in(text)
    assert commands
    for program, task, *settings in commands:
        assert program in ("./doit", ".venv/bin/python")
        if program != "./doit":
            subprocess.run([sys.executable, task, *settings], check=True)
            for video in Path().glob("*.avi"):
                shorten(video)
        elif task == "deploy":
            deploy_to_stand_in(doit, settings, tmp_path)
            assert "Self-test passed" in capfd.readouterr().out
        elif task != "test":  # which would run this very test again
            doit(task, *settings)


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *DOCS], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            assert anchor in anchors_in(path)


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_every_page_has_prose_before_its_first_table_list_or_code_block(page):
    lines = [line for line in page.read_text().splitlines() if line.strip()]
    first = next(line for line in lines if not line.startswith("#"))
    assert not re.match(r"\s*(\||```|[-*+] |\d+\. |!\[)", first)
