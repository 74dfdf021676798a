"""Finding and drawing boxes on the workstation: from Python, in notebooks, and as the package does."""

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
from support import ROOT, sets
from support.board import ON_THE_EMULATOR
from yolo2dpu import Detection, UserError
from yolo2dpu.datasets.image_set import ImageSet


@pytest.fixture(scope="module", params=[True, False], ids=["int8", "float"])
def network(demo, request):
    return yolo2dpu.load(demo["out"], quantized=request.param)


@pytest.fixture
def entry(demo):
    """The demo's first validation image, with its true boxes."""
    return ImageSet.read(demo["out"] / "validation.json").entries[0]


def test_the_best_box_is_on_an_object_of_its_class(network, entry):
    best = network.detect(entry.photo.path)[0]
    lefts = [true.box[0] for true in entry.boxes if true.label == best.label]
    assert any(abs(left - best.box[0]) < 8 for left in lefts)


def test_a_pil_image_gives_the_boxes_of_its_file(network, entry):
    assert network.detect(Image.open(entry.photo.path).convert("RGBA")) == network.detect(entry.photo.path)


def test_a_result_can_be_pickled(network, entry):
    found = network.detect(entry.photo.path)
    assert pickle.loads(pickle.dumps(found)) == found


def test_only_the_latest_result_holds_a_picture_for_a_notebook(network, entry):
    found = network.detect(entry.photo.path)
    assert found._repr_jpeg_().startswith(b"\xff\xd8")
    network.detect(entry.photo.path)
    assert found._repr_jpeg_() is None


def test_a_folder_without_a_model_is_refused():
    with pytest.raises(UserError, match=r"quantize\.json does not exist"):
        yolo2dpu.load("nowhere")


def test_a_stretched_model_is_stretched_by_its_package_too(demo):
    def boxes(path, key):
        return [image[key] for image in json.loads(Path(path).read_text())["images"]]

    sets.save("few", sets.examples_of(ImageSet.read(demo["out"] / "validation.json").entries[:2]))
    settings = {"images": "few", "calib_count": 8, "refine": "no"}
    yolo2dpu.build("detect", resize="letterbox", out="letterbox", **settings)
    yolo2dpu.build("rehearse", "detect", resize="stretch", out="stretch", **settings)
    stretched = boxes("stretch/detect/detections.json", "int8")
    assert all(stretched)
    assert boxes("stretch/rehearsal/detections.json", "detections") == stretched
    assert boxes("letterbox/detect/detections.json", "int8") != stretched


def test_labels_on_a_small_crowded_picture_are_whole_and_cover_no_other(monkeypatch):
    written = []
    usual = cv2.putText

    def noted(canvas, text, origin, font, scale, *others):
        ink = usual(np.zeros((2 * len(canvas), 2 * canvas.shape[1]), np.uint8), text, origin, font, scale, 1)
        written.append(ink)
        assert ink[: len(canvas), : canvas.shape[1]].sum() == ink.sum()
        assert np.ptp(ink.nonzero()[0]) >= 8
        return usual(canvas, text, origin, font, scale, *others)

    monkeypatch.setattr(cv2, "putText", noted)
    crowd = [Detection("person", 0, 0.9, (x, y, x + 9, y + 9)) for x in range(0, 60, 6) for y in (0, 3, 38)]
    drawn = yolo2dpu.draw(np.zeros((48, 64, 3), np.uint8), crowd)
    assert drawn.shape == (240, 320, 3)
    assert len(written) > 12
    assert np.sum(written, axis=0).max() == 1


@pytest.mark.parametrize(("name", "folder"), [("workstation", "."), ("board", "out/package")])
def test_the_example_notebooks(demo, name, folder, monkeypatch):
    shutil.copytree(demo["out"], "out")
    for variable, value in (ON_THE_EMULATOR | {"IPYTHONDIR": os.getcwd(), "JUPYTER_RUNTIME_DIR": os.getcwd()}).items():
        monkeypatch.setenv(variable, value)
    notebook = nbformat.read(ROOT / f"examples/{name}.ipynb", 4)
    nbclient.execute(notebook, cwd=folder)
    assert any("image/jpeg" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ()))
    assert cv2.imread(f"{folder}/boxes.jpg").shape == (384, 512, 3)
