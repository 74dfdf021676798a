"""`status` says what is current, and why the rest is not."""

import re
import shutil
from pathlib import Path

import pytest

import yolo2dpu


@pytest.fixture
def status(capsys):
    """Runs `status`, and returns what it printed, with single spaces between the columns."""

    def status(**settings):
        capsys.readouterr()
        yolo2dpu.build("status", **settings)
        return re.sub(" +", " ", capsys.readouterr().out)

    return status


@pytest.fixture
def quantized(small):
    settings = small | {"size": "48x32"}
    yolo2dpu.build("quantize", **settings)
    return settings


def test_it_makes_no_folder(status):
    assert "Nothing has been made" in status()
    assert not Path("out").exists()


def test_a_new_folder_is_current_and_its_settings_are_named(quantized, status):
    printed = status()
    assert printed.count(" current") == 5
    assert "Made with model=model.cfg size=48x32 calib=photos refine=no" in printed


def test_another_setting_makes_its_task_and_the_later_ones_stale(quantized, status):
    printed = status(**quantized, method="non-overflow")
    assert "freeze current" in printed
    assert "calibrate stale method= was min-diffs, and is now non-overflow" in printed
    assert "quantize stale calibrate is stale" in printed


def test_a_changed_photo_is_named_as_the_reason(small, status):
    yolo2dpu.build("dataset", **small)
    shutil.copy("photos/0.png", "photos/1.png")
    assert "dataset stale a file that it picked has changed" in status()


def test_a_changed_cfg_is_named_as_the_reason(small, status):
    yolo2dpu.build("freeze", **small)
    with open("model.cfg", "a") as file:
        file.write("\n")
    assert "cfg is not the same (model.cfg)" in status()
