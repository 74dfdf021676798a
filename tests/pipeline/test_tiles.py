"""tiles= through the tasks: on a model as it is, and chosen by `data` for a set of small objects."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import sets
from yolo2dpu.datasets import scenes
from yolo2dpu.pipeline.artifacts.loaders import load_float, save_float
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import DEMO
from yolo2dpu.pipeline.training_data import training_set_for
from yolo2dpu.pipeline.training_start import training_start


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Wide pictures with shapes of 22 pixels, which the demo finds at about that size, and not in one view."""
    folder = tmp_path_factory.mktemp("small objects")
    random = np.random.default_rng(0)
    part = []
    for index in range(8):
        pixels = cv2.resize(random.integers(40, 90, (6, 20, 3), np.uint8), (1280, 320))
        boxes = []
        for left in range(30 + 17 * index, 1250, 150):
            top = int(random.integers(10, 280))
            kind = int(random.integers(3))
            cv2.fillPoly(pixels, [scenes.outline(kind, left, top, left + 21, top + 21)], (230, 200, 250))
            boxes.append((scenes.CLASSES[kind], left, top, 22, 22))
        part.append((f"{chr(97 + index)}", pixels, boxes))
    sets.save(folder, part)
    sets.voc(folder, part)
    return folder


@pytest.fixture(scope="module")
def tiled(photos, tmp_path_factory):
    settings = {"size": "256x192", "tiles": "6x2", "calib": photos, "calib_count": 8, "refine": "no"}
    return yolo2dpu.build("evaluate", "detect", **settings, val=photos, val_count=3, out=tmp_path_factory.mktemp("out"))


def stored(out, name):
    return json.loads(Path(out, name).read_text())


def test_data_chooses_tiles_and_tells_their_cost(photos, capsys):
    out = yolo2dpu.build("data", data=photos, model=DEMO)
    tiles = stored(out, "data/data.json")["tiles"]
    said = capsys.readouterr().err
    assert tiles["whole"]["object_size"] < 8
    assert 16 <= tiles["tiled"]["object_size"] <= 22
    assert f"too small for one view. Each picture is cut into {tiles['columns']}x{tiles['rows']} tiles" in said
    assert "frames a second in place of" in said
    assert "will mostly be missed" not in said


def test_data_warns_if_tiles_are_turned_off(photos, capsys):
    out = yolo2dpu.build("data", data=photos, tiles="no")
    assert stored(out, "data/data.json")["tiles"] is None
    assert "100% of the boxes are under 8 pixels in one view" in capsys.readouterr().err


def test_data_goes_on_if_its_model_cannot_be_read(photos, capsys):
    Path("bad.onnx").write_bytes(b"\x08\x07 not a model")
    yolo2dpu.build("data", data=photos, model="bad.onnx")
    assert "`train` will choose tiles" in capsys.readouterr().err


@pytest.mark.parametrize(("tiles", "lowest", "highest"), [(None, 0.8, 1), ("no", 0, 0.1)])
def test_training_is_scored_on_the_joined_tiles(photos, tiles, lowest, highest):
    yolo2dpu.build("data", data=photos, tiles="no")
    settings = Settings(data=photos, model=DEMO, names=DEMO.with_suffix(".names"), tiles=tiles)
    model = training_start(settings).model
    _, ap50 = training_set_for(model, settings).score(model.graph)
    assert lowest <= ap50 <= highest


def test_any_model_finds_small_objects_through_tiles(tiled):
    assert stored(tiled, "evaluation.json")["int8"]["ap50"] > 0.8


def test_load_gives_the_boxes_of_detect(tiled, photos):
    first = stored(tiled, "detect/detections.json")["images"][0]
    assert len(first["int8"]) >= 7
    assert yolo2dpu.load(tiled).detect(photos / first["image"]).as_json() == first["int8"]


@pytest.mark.parametrize(("tiles", "grid"), [("", "6x2"), ("3x2", "3x2"), ("no", "None")])
def test_a_models_file_carries_its_tiles_unless_others_are_given(tiled, tiles, grid):
    save_float(load_float(tiled), Path("kept"), stands_alone=True)
    assert str(load_float(yolo2dpu.build("freeze", model="kept/model.npz", tiles=tiles)).tiling) == grid
