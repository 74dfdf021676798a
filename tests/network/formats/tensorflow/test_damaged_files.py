"""A damaged model file is refused with its name and what is wrong."""

from pathlib import Path

import pytest

from support.tensorflow_models import read
from yolo2dpu import UserError

NAMES = ["model.pb", "model.h5", "model.keras"]


@pytest.mark.parametrize("name", NAMES)
def test_a_web_page_saved_in_place_of_the_model(name):
    Path(name).write_bytes(b"<html>")
    with pytest.raises(UserError, match=f"{name}.*HTML page"):
        read(name)


@pytest.mark.parametrize("name", NAMES)
def test_a_truncated_file(name):
    Path(name).write_bytes(b"\x0a\xff\xff\x01half")
    with pytest.raises(UserError, match=f"{name}.*truncated"):
        read(name)
