"""Settings that are refused before any task starts."""

import pytest

from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.settings import load_settings


@pytest.mark.parametrize("name", ["images", "calib", "val"])
def test_a_cameras_address_in_place_of_pictures_is_refused_without_its_password(name):
    with pytest.raises(UserError, match=r"me:\*\*\*@127.0.0.1/video: tasks read only files"):
        load_settings({name: "http://me:secret@127.0.0.1/video"})


def test_a_bad_webhook_is_refused_without_its_address():
    with pytest.raises(UserError, match="must start with http") as refusal:
        load_settings({"webhook": "htp://127.0.0.1/secret"})
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(("given", "tiles"), [("3x2", (3, 2)), ("2", (2, 2)), ("no", (1, 1)), (False, (1, 1))])
def test_tiles_are_columns_and_rows(given, tiles):
    assert load_settings({"tiles": given}).tiles == tiles


@pytest.mark.parametrize("given", ["yes", True, "0x2", "3x", "9x8"])
def test_tiles_that_are_no_small_grid_are_refused(given):
    with pytest.raises(UserError, match=r"tiles=.*3x2"):
        load_settings({"tiles": given})
