"""ONNX files that are incomplete, in several parts, or for another task."""

from pathlib import Path

import onnx
import pytest

from support import exports
from support.onnx_reading import read
from yolo2dpu import UserError
from yolo2dpu.network.formats.model_files import identify


@pytest.fixture
def apart():
    """A file whose weights are in weights.bin."""
    onnx.save(onnx.load(exports.yolov8("a.onnx")), "apart.onnx", save_as_external_data=True, location="weights.bin")
    return Path("apart.onnx")


def test_weights_in_another_file_are_read(apart):
    assert read(apart).heads


def test_weights_in_another_file_are_a_part_of_the_model(apart):
    assert identify(apart).parts() == [apart, Path("weights.bin")]


def test_a_missing_file_of_weights_is_named(apart):
    Path("weights.bin").unlink()
    with pytest.raises(UserError, match=r"weights\.bin"):
        read(apart)


def test_a_file_that_is_cut_short_is_refused():
    Path("cut.onnx").write_bytes(Path(exports.yolov8("a.onnx")).read_bytes()[:5000])
    with pytest.raises(UserError, match="cut short"):
        read("cut.onnx")
