"""The pixels that an export takes, from its family, its own first nodes or the settings."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from support import exports
from support.exports import HEIGHT, WIDTH, Export
from support.onnx_reading import IMAGE, assert_same_boxes, assert_same_output, read, runtime


def test_yolox_has_its_pictures_in_the_corner():
    preprocessed = read(exports.yolox("a.onnx")).preprocessor.preprocess(np.zeros((10, 10, 3), np.uint8))
    assert not preprocessed[:, :HEIGHT].any()
    assert (preprocessed[:, HEIGHT:] == 114).all()


def test_an_early_yolox_is_known_by_the_size_of_its_first_weights():
    assert str(read(exports.yolox("a.onnx", gain=1)).trained_on).startswith("RGB in 0..1, less a mean of 0.485")


def test_settings_say_which_pixels_it_was_trained_on():
    pixels = {"channel_order": "bgr", "input_range": 255, "mean": (104, 117, 123), "std": (58, 57, 56)}
    model = read(exports.yolov5("a.onnx"), pixels=pixels)
    assert_same_boxes(model, runtime("a.onnx", (IMAGE[..., ::-1] - np.array(pixels["mean"])) / pixels["std"])[0][0])


def per_channel(*values):
    return np.reshape(values, (1, 3, 1, 1)) * 1.0


def swapped(net, x):
    return net("Concat", *net("Split", x, axis=1, outputs=3)[::-1], axis=1)


RGB = IMAGE
BGR = IMAGE[..., ::-1]
# The nodes that a file starts with, and the pixels that it must then be fed.
PREPROCESSINGS = {
    "normalized": (lambda net, x: net("Div", net("Sub", x, 0.45), 0.225), RGB / 255),
    "a mean in bytes": (lambda net, x: net("Sub", x, per_channel(115, 115, 115)), RGB),
    "caffe": (lambda net, x: net("Sub", x, per_channel(104, 117, 123)), BGR),
    "swapped for caffe": (lambda net, x: net("Sub", swapped(net, x), per_channel(104, 117, 123)), RGB),
    "swapped and scaled": (lambda net, x: net("Div", swapped(net, x), 255.0), BGR),
    "gathered": (lambda net, x: net("Gather", net("Div", x, per_channel(50, 60, 70)), [2, 1, 0], axis=1), BGR),
    "flipped": (lambda net, x: net("Slice", x, [-1], [-(1 << 40)], [1], [-1]), BGR / 255),
    "on one branch": (lambda net, x: net("Add", net.conv(net("Mul", x, 0.5), 3), net.conv(x, 3)), RGB / 255),
}


@pytest.mark.parametrize("family", ["yolov3", None])
@pytest.mark.parametrize("kind", PREPROCESSINGS)
def test_a_graphs_own_preprocessing_is_kept_and_tells_what_it_takes(kind, family):
    preprocess, fed = PREPROCESSINGS[kind]
    net = Export()
    net.save("a.onnx", net.conv(net("Relu", net.conv(preprocess(net, "images"), 8, 3, 2)), 6))
    Path("a.cfg").write_text(
        f"[net]\nwidth={WIDTH}\nheight={HEIGHT}\nchannels=3\n[convolutional]\nfilters=6\nsize=1\nstride=2\n"
        "activation=linear\n[yolo]\nmask=0\nanchors=30,40\nclasses=1\nnum=1\n"
    )
    model = read("a.onnx", "30,40", family=family) if family else read("a.onnx", cfg=Path("a.cfg"))
    assert_same_output(model, "a.onnx", fed)
    assert not any("split" in name for name in model.graph.shapes)


def test_an_input_of_bytes_takes_bytes():
    net = Export()
    net.save("a.onnx", net.conv(net("Cast", "images", to=1), 6, 3, 2), taking=onnx.TensorProto.UINT8)
    assert str(read("a.onnx", "30,40", family="yolov3").trained_on) == "RGB in 0..255"
