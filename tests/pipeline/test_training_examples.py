"""The tiles that training draws, and their boxes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from yolo2dpu.board.model.tiling import Tile, Tiling
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.datasets.boxes import true_boxes
from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.datasets.images import Photo, examine, save_png
from yolo2dpu.network.formats.reading import read_architecture
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.training_examples import Examples, boxes_in_tile


@pytest.fixture(scope="module")
def model():
    plan = read_architecture("yolov3-tiny")
    return Model(plan.graph, tuple(plan.heads), ("dot",), tiling=Tiling(4, 3, 0.1)).resized(96, 96)


def boxes(*xywh):
    return true_boxes(np.array(xywh, float), np.zeros(len(xywh), int), ("dot",))


@pytest.fixture
def entries():
    """Black pictures with one red square each. The first ones lie across a seam."""
    made = []
    for index, (left, top) in enumerate([(180, 40), (330, 176), *((20 + 9 * step, 30) for step in range(8))]):
        pixels = np.zeros((540, 720, 3), np.uint8)
        pixels[top : top + 24, left : left + 24, 2] = 255
        made.append(Entry(examine(save_png(Path(f"{index}.png"), pixels)).photo, index, boxes((left, top, 24, 24))))
    return made


@pytest.mark.parametrize("tiling", [Tiling(4, 3, 0.1), None])
def test_each_box_lies_on_its_object_and_no_object_is_without_one(model, entries, tiling):
    examples = list(Examples(entries, replace(model, tiling=tiling), NO_CHECKPOINTS))
    assert sum(len(truth) for _, truth in examples) >= len(entries)
    for pixels, truth in examples:
        rows, columns = np.nonzero(pixels[..., 2] > 100)
        drawn = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]] if len(rows) else np.zeros((0, 4))
        np.testing.assert_allclose(truth.corners, drawn, atol=1)


def test_a_quarter_of_the_tiles_are_empty_although_nearly_all_are(model, entries):
    empty = [truth.ignored.all() for _, truth in Examples(entries, model, NO_CHECKPOINTS)]
    assert np.mean(empty) == pytest.approx(0.25, abs=0.04)


def test_each_picture_is_decoded_once_however_often_it_is_drawn(model, entries, monkeypatch):
    decoded = []
    usual = Photo.pixels
    monkeypatch.setattr(Photo, "pixels", lambda photo: decoded.append(photo) or usual(photo))
    examples = Examples(entries, model, NO_CHECKPOINTS)
    assert len([*examples, *examples]) > 2 * len(entries)
    assert len(decoded) == len(entries)


def test_models_of_two_sizes_can_share_a_cache(model, entries):
    cache = Checkpoints(Path("cache"))
    assert Examples(entries, model.resized(32, 32), cache)[0].pixels.shape[1] == 45
    assert Examples(entries, model, cache)[0].pixels.shape[1] == 136


@pytest.mark.parametrize(
    ("xywh", "corners", "ignored"),
    [
        ((120, 60, 20, 20), [[20, 10, 40, 30]], [False]),
        ((190, 60, 20, 20), [[90, 10, 100, 30]], [False]),
        ((197, 60, 20, 20), [[97, 10, 100, 30]], [True]),
        ((200, 60, 20, 20), [], []),
        ((0, 0, 900, 900), [[0, 0, 100, 100]], [False]),
    ],
    ids=["inside", "half", "a sliver", "outside", "larger than the tile"],
)
def test_a_box_is_cut_to_its_tile(xywh, corners, ignored):
    cut = boxes_in_tile(boxes(xywh), Tile(100, 50, 200, 150))
    assert (cut.corners.tolist(), cut.ignored.tolist()) == (corners, ignored)
