"""The models that a search may start from, and their licences."""

import onnx
import pytest

import yolo2dpu
from support import exports
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.search.starts import licence_of, starting_settings
from yolo2dpu.pipeline.settings import Settings


def starts(**settings):
    return starting_settings(Settings(data="set", **settings))


def test_no_default_start_binds_a_product():
    assert len(starts()) > 1
    assert {licence_of(start) for start in starts()} == {"Apache-2.0", "public domain"}


def test_a_given_model_is_the_only_start():
    assert [start.model for start in starts(model="yolox-nano")] == ["yolox-nano"]


def test_a_list_replaces_the_defaults():
    assert [licence_of(start) for start in starts(models="yolov8n,yolov5n")] == ["AGPL-3.0", "GPL-3.0"]


@pytest.mark.parametrize(
    ("metadata", "licence"), [({"license": "AGPL-3.0 License (see the site)"}, "AGPL-3.0"), ({}, "not stated")]
)
def test_a_files_licence_is_what_it_says_of_itself(metadata, licence):
    content = onnx.load(exports.yolov8("mine.onnx"))
    onnx.helper.set_model_props(content, metadata)
    onnx.save(content, "mine.onnx")
    assert licence_of(Settings(model="mine.onnx")) == licence


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": "yolov8n"}, "Add data="),
        ({"data": ".", "model": "yolov8n", "models": "yolov5n"}, "Remove one"),
        ({"data": ".", "models": "yolov8n,absent.onnx"}, "absent.onnx"),
    ],
)
def test_a_list_that_cannot_be_used_is_refused_at_once(settings, message):
    with pytest.raises(UserError, match=message):
        yolo2dpu.build("fit", fps=30, **settings)
