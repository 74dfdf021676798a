"""yolo2dpu.toml, and how the command line changes it."""

from pathlib import Path

import pytest

from yolo2dpu import UserError
from yolo2dpu.pipeline.settings import load_settings


def test_the_settings_file_comes_first_and_the_command_line_second():
    Path("yolo2dpu.toml").write_text(
        "# mine\r\nsize = 320\r\nrefine = false\r\nseed = 3\r\nclasses = ['a', 'b']\r\n", "utf-16"
    )
    settings = load_settings({"seed": "4", "classes": ""})
    assert (settings.size, settings.refine, settings.seed, settings.classes) == ((320, 320), False, 4, ())


@pytest.mark.parametrize(
    ("text", "message"),
    [("sise = 1", "toml: there is no setting sise"), ("model = a.cfg", "not valid TOML"), ("version = 9", "newer")],
)
def test_a_mistake_in_the_file_is_named(text, message):
    Path("yolo2dpu.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_settings({})
