"""The choice of tiles and input size, from the sizes of a set's boxes and pictures."""

import math

import numpy as np
import pytest

from yolo2dpu.network.formats.reading import read_architecture
from yolo2dpu.network.model import Model
from yolo2dpu.training.views import Objects, choose_view

FULL_HD = 1920, 1080


@pytest.fixture(scope="module")
def tiny():
    plan = read_architecture("yolov3-tiny")
    return Model(plan.graph, tuple(plan.heads))


def view_of(model, picture, sides, labels=None, size=None, grid=None):
    pictures = np.tile(picture, (len(sides), 1)).astype(float)
    objects = Objects(np.column_stack([sides, sides]), pictures, np.array(labels or ["thing"] * len(sides)))
    return choose_view(model, pictures, objects, size, grid)


def scale_of(model, view, picture):
    """By how much the board's own tiles and preprocessor shrink a picture."""
    tile = view.tiling.tiles(picture)[0]
    return model.resized(*view.size).preprocessor.placement(tile.size).width / tile.size[0]


@pytest.mark.parametrize("picture", [FULL_HD, (1080, 1920), (1280, 720)])
def test_small_objects_get_16_pixels_with_little_work_to_spare(tiny, picture):
    view = view_of(tiny, picture, [20] * 30)
    assert 0.795 < scale_of(tiny, view, picture) <= 1
    assert math.prod(view.size) * view.tiling.tile_count < 1.35 * 0.8**2 * math.prod(picture)


def test_objects_that_are_small_in_the_picture_itself_are_not_enlarged(tiny):
    assert 0.895 < scale_of(tiny, view_of(tiny, FULL_HD, [9] * 30), FULL_HD) <= 1


def test_the_number_of_tiles_is_bounded(tiny):
    assert 24 <= view_of(tiny, (8000, 6000), [20] * 30).tiling.tile_count <= 32


@pytest.mark.parametrize(
    ("picture", "sides"),
    [
        (FULL_HD, [200] * 30 + [4]),
        (FULL_HD, [200, 200, 4]),
        ((640, 480), [9] * 30),
        (FULL_HD, [20] * 15 + [1800] * 15),
    ],
    ids=["a stray box", "a stray box of three", "small pictures", "many objects that no tile would hold"],
)
def test_no_tiles_are_chosen_for(tiny, picture, sides):
    assert view_of(tiny, picture, sides).tiling is None


def test_a_rare_class_of_small_objects_gets_tiles(tiny):
    assert view_of(tiny, FULL_HD, [90] * 100 + [20] * 12, ["car"] * 100 + ["ball"] * 12).tiling


def test_a_given_size_is_kept_and_gets_its_grid(tiny):
    view = view_of(tiny, FULL_HD, [20] * 30, size=(320, 320))
    assert view.size == (320, 320)
    assert 0.795 < scale_of(tiny, view, FULL_HD) <= 1


def test_a_given_size_that_is_large_enough_needs_no_tiles(tiny):
    assert view_of(tiny, FULL_HD, [20] * 30, size=(1280, 736)) == ((1280, 736), None)


def test_a_given_grid_is_kept_with_an_overlap_that_holds_the_objects(tiny):
    tiling = view_of(tiny, FULL_HD, [70] * 30, grid=(3, 2)).tiling
    first, second, _, below, *_ = tiling.tiles(FULL_HD)
    assert (tiling.columns, tiling.rows) == (3, 2)
    assert 70 < min(first.right - second.left, first.bottom - below.top) < 140


def test_a_grid_of_one_is_no_tiles(tiny):
    assert view_of(tiny, FULL_HD, [20] * 30, grid=(1, 1)) == ((416, 256), None)
