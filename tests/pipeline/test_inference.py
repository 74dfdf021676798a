"""Results that can be shown: drawings, videos, and the Python interface in notebooks."""

import json
import os
import pickle
import shutil
from pathlib import Path

import cv2
import nbclient
import nbformat
import numpy as np
import pytest
from PIL import Image

import yolo2dpu
from support import ROOT, run
from support.board import ON_THE_EMULATOR, PYTHON
from yolo2dpu import Detection, UserError
from yolo2dpu.datasets.image_set import ImageSet


def test_from_python(demo):
    entry = ImageSet.read(demo["out"] / "validation.json").entries[0]
    for quantized in True, False:
        network = yolo2dpu.load(demo["out"], quantized=quantized)
        found = network.detect(entry.photo.path)
        assert any(box.label == found[0].label and abs(box.left - found[0].box[0]) < 8 for box in entry.boxes)
        assert found._repr_jpeg_().startswith(b"\xff\xd8") and pickle.loads(pickle.dumps(found)) == found
        assert network.detect(Image.open(entry.photo.path).convert("RGBA")) == found
        assert found._repr_jpeg_() is None  # old results hold no picture
    with pytest.raises(UserError, match=r"quantize\.json does not exist"):
        yolo2dpu.load("nowhere")


def test_labels_on_a_small_crowded_picture_are_whole_and_cover_no_other(monkeypatch):
    written, usual = [], cv2.putText

    def noted(canvas, text, origin, font, scale, *others):
        ink = usual(np.zeros((2 * len(canvas), 2 * canvas.shape[1]), np.uint8), text, origin, font, scale, 1)
        written.append(ink)
        assert ink[: len(canvas), : canvas.shape[1]].sum() == ink.sum() and np.ptp(ink.nonzero()[0]) >= 8
        return usual(canvas, text, origin, font, scale, *others)

    monkeypatch.setattr(cv2, "putText", noted)
    crowd = [Detection("person", 0, 0.9, (x, y, x + 9, y + 9)) for x in range(0, 60, 6) for y in (0, 3, 38)]
    drawn = yolo2dpu.draw(np.zeros((48, 64, 3), np.uint8), crowd)
    assert drawn.shape == (240, 320, 3) and len(written) > 12 and np.sum(written, axis=0).max() == 1


def frames_of(path):
    capture = cv2.VideoCapture(str(path))
    return capture.get(cv2.CAP_PROP_FPS), sum(1 for _ in iter(capture.grab, False))


def test_a_video_gets_its_boxes_here_and_on_the_board(demo):
    shutil.copytree(demo["out"], "out")
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 7, (256, 192))
    for photo in ImageSet.read(demo["out"] / "validation.json").photos[:5]:
        writer.write(photo.pixels())
    writer.release()
    yolo2dpu.build("detect", images="clip.avi", **demo | {"out": "out"})
    board = [PYTHON, "-B", "out/package/run.py", "detect", "clip.avi", "--video"]
    for _ in range(2):  # a second run must not leave it empty
        run([*board, "shown.avi"], env=ON_THE_EMULATOR)
    assert frames_of("shown.avi") == frames_of("out/detect/clip.avi.boxes.mp4") == (7, 5)
    ours, theirs = (
        [(line["image"], len(line["detections"])) for line in map(json.loads, Path(name).read_text().splitlines())]
        for name in ("out/detect/clip.avi.boxes.jsonl", "shown.jsonl")
    )
    assert ours == theirs and all(count for _, count in ours)
    assert (
        "being read" in run([*board, "clip.avi"], ok=False, env=ON_THE_EMULATOR).stderr
        and frames_of("clip.avi")[1] == 5
    )


@pytest.mark.parametrize(("name", "folder"), [("workstation", "."), ("board", "out/package")])
def test_the_example_notebooks(demo, name, folder, monkeypatch):
    shutil.copytree(demo["out"], "out")
    for variable, value in (ON_THE_EMULATOR | {"IPYTHONDIR": os.getcwd(), "JUPYTER_RUNTIME_DIR": os.getcwd()}).items():
        monkeypatch.setenv(variable, value)
    notebook = nbformat.read(ROOT / f"examples/{name}.ipynb", 4)
    nbclient.execute(notebook, cwd=folder)
    assert any("image/jpeg" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ()))
    assert cv2.imread(f"{folder}/boxes.jpg").shape == (384, 512, 3)
