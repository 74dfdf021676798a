"""The float models that we write are models that model= reads, whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import yolo2dpu
from support import exports
from support.models import pictures
from yolo2dpu import UserError
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.model_archive import write_archive
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.loaders import load_float

PIXELS = {"channel_order": "bgr", "mean": (104, 117, 123), "std": (58, 57, 56)}


def assert_same(model, other):
    """Assert that two float models have the same description, and nearly the same outputs."""
    images = pictures(2, model.graph.input.shape)
    assert (other.description, other.trained_on) == (model.description, model.trained_on)
    for ours, theirs in zip(runner(model.graph)(images), runner(other.graph)(images), strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-3)


@pytest.mark.parametrize("family", [None, exports.yolov5, exports.yolox, exports.yolov8])
def test_each_file_alone_has_the_heads_names_and_preprocessing(small, family):
    settings = small | ({"model": family("model.onnx")} if family else {}) | PIXELS
    model = load_float(yolo2dpu.build("export", **settings, resize="corner", padding=7))
    write_archive(Path("out/named.npz"), model, with_names=True)
    Path("elsewhere").mkdir()
    for path in Path("out/named.npz"), Path("out/frozen.pb"), *Path("out/export").glob("*_float.onnx"):
        copy = identify(Path(shutil.copy(path, "elsewhere")))
        assert_same(model, read_model(copy))
        assert_same(model, read_model(copy, pixels=PIXELS))
        with pytest.raises(UserError, match="allow for that already"):
            read_model(copy, pixels={"channel_order": "rgb"})
    assert_same(model, read_model(identify(Path("out/model.npz"))))
    task = "freeze" if family else "package"  # what follows `freeze` does not depend on the kind of file
    assert_same(
        model, load_float(yolo2dpu.build(task, model="elsewhere/named.npz", calib="photos", refine="no", out="b"))
    )


@pytest.mark.parametrize("kind", ["mish", "hardswish"])
def test_the_other_gated_activations_come_back_from_tensorflow(kind):
    net = exports.Export(opset=18)
    x = net({"mish": "Mish", "hardswish": "HardSwish"}[kind], net.conv("images", 8, 3, 2))
    model = load_float(
        yolo2dpu.build("freeze", model=net.save("a.onnx", net.conv(x, 6)), family="yolov3", anchors="40,50")
    )
    assert_same(model, read_model(identify(Path("out/frozen.pb"))))


@pytest.mark.parametrize(
    ("name", "message"), [("other.npz", "not a yolo2dpu"), ("cut.npz", "damaged"), ("quantized.npz", "quantized")]
)
def test_a_file_that_is_no_float_model_is_refused(demo, name, message):
    np.savez("other.npz", values=np.zeros(3))
    Path("cut.npz").write_bytes((demo["out"] / "model.npz").read_bytes()[:9000])
    shutil.copy(demo["out"] / "quantized.npz", ".")
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        yolo2dpu.build("freeze", model=name)
