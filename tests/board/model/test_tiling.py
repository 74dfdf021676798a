"""Where a picture's tiles lie."""

import numpy as np
import pytest

from yolo2dpu.board.model.tiling import Tile, Tiling, tiles_of


def test_full_hd_in_three_by_two():
    lefts = 0, 590, 1180
    expected = [Tile(left, top, left + 740, top + 600) for top in (0, 480) for left in lefts]
    assert Tiling(3, 2).tiles((1920, 1080)) == expected


def test_without_a_tiling_the_picture_is_the_only_tile():
    assert tiles_of(None, (641, 480)) == [Tile(0, 0, 641, 480)]


@pytest.mark.parametrize("tiling", [Tiling(3, 2), Tiling(2, 3)])
def test_the_larger_count_goes_along_the_longer_side(tiling):
    assert tiling.grid((1920, 1080)) == (3, 2)
    assert tiling.grid((1080, 1920)) == (2, 3)


def test_equal_tiles_cover_any_picture_and_never_split_a_yuyv_pair():
    random = np.random.default_rng(0)
    for _ in range(300):
        tiling = Tiling(*random.integers(1, 9, 2).tolist(), random.uniform(0.01, 0.5))
        width, height = random.integers(1, random.choice([6, 300]), 2).tolist()
        tiles = tiling.tiles((width, height))
        is_covered = np.zeros((height, width), bool)
        for tile in tiles:
            assert tile.cut(is_covered).shape[::-1] == tile.size == tiles[0].size
            assert min(tile.size) > 0
            assert width % 2 or tile.left % 2 == tile.right % 2 == 0
            tile.cut(is_covered)[:] = True
        assert len(tiles) == tiling.tile_count
        assert is_covered.all()


@pytest.mark.parametrize("values", [(0, 2), (-2, -2), (9, 8), (2.0, 2), (2, 2, 0), (2, 2, 0.6), (2, 2, float("nan"))])
def test_a_senseless_grid_is_refused(values):
    with pytest.raises(ValueError, match="and not"):
        Tiling(*values)
