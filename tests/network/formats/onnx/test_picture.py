"""Inputs that have their channels last, with the preprocessing that people put around the Transpose."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto

from support.exports import HEIGHT, WIDTH, Export
from support.onnx_reading import IMAGE, assert_exact_on_the_emulator, declare_input, read_raw
from yolo2dpu import UserError
from yolo2dpu.network.runner import runner

NHWC = [1, HEIGHT, WIDTH, 3]
RGB = IMAGE.astype("f")
BGR = RGB[..., ::-1]
MEAN = [0.485, 0.456, 0.406]
STD = [0.229, 0.224, 0.225]


def to_nchw(net, x):
    return net("Transpose", x, perm=[0, 3, 1, 2])


def scaled(net, x):
    return net("Div", net("Cast", x, to=TensorProto.FLOAT), 255.0)


def normalized(net, x):
    return net("Div", net("Sub", scaled(net, x), MEAN), STD)


def flipped(net, x):
    return net("Slice", x, [-1], [-99], [-1], [-1])


def stacked_in_reverse(net, x):
    return net("Concat", *(net("Unsqueeze", net("Gather", x, colour, axis=3), [1]) for colour in (2, 1, 0)), axis=1)


def gathered_by_dynamo(net, x):
    """As PyTorch's newer exporter spells `x[..., [2, 1, 0]]`."""
    colours = net("GatherND", net("Transpose", x, perm=[3, 0, 1, 2]), [[2], [1], [0]])
    return net("Transpose", colours, perm=[1, 0, 2, 3])


def focus(net, x):
    quarters = [net("Slice", x, [row, column], [99, 99], [1, 2], [2, 2]) for column in range(2) for row in range(2)]
    return net("Transpose", net("Concat", *quarters, axis=3), perm=[0, 3, 1, 2], channels=12)


# The nodes that a file starts with, and the pixels that it must then be fed.
BEGINNINGS = {
    "transposed": (to_nchw, RGB / 255),
    "transposed in two steps": (
        lambda net, x: net("Transpose", net("Transpose", x, perm=[0, 3, 2, 1]), perm=[0, 1, 3, 2]),
        RGB / 255,
    ),
    "bytes, scaled first": (lambda net, x: to_nchw(net, scaled(net, x)), IMAGE),
    "bytes, scaled last": (lambda net, x: scaled(net, to_nchw(net, x)), IMAGE),
    "bytes, with no batch": (lambda net, x: scaled(net, to_nchw(net, net("Unsqueeze", x, [0]))), IMAGE[0]),
    "normalized": (lambda net, x: to_nchw(net, normalized(net, x)), RGB),
    "flipped and normalized": (lambda net, x: to_nchw(net, normalized(net, flipped(net, x))), IMAGE[..., ::-1]),
    "a mean in BGR, then flipped": (lambda net, x: to_nchw(net, flipped(net, net("Sub", x, [104.0, 116, 124]))), BGR),
    "gathered": (lambda net, x: scaled(net, to_nchw(net, net("Gather", x, [2, 1, 0], axis=-1))), BGR),
    "gathered by dynamo": (lambda net, x: scaled(net, gathered_by_dynamo(net, x)), BGR),
    "split and joined": (
        lambda net, x: to_nchw(net, net("Concat", *net("Split", scaled(net, x), axis=3, outputs=3)[::-1], axis=3)),
        BGR,
    ),
    "stacked": (stacked_in_reverse, BGR / 255),
    "padded": (lambda net, x: to_nchw(net, net("Pad", scaled(net, x), [0, 1, 1, 0, 0, 0, 0, 0])), RGB),
    "a Focus": (focus, RGB / 255),
}


def written(begin, sides, taking=TensorProto.FLOAT):
    """Write a model that begins so, and whose output has its channels last too."""
    net = Export()
    x = begin(net, "images")
    first = net("Conv", x, net.random.normal(size=(8, net.channels[x], 3, 3)), strides=[2, 2], channels=8)
    output = net("Transpose", net.conv(net("Relu", first), 6), perm=[0, 2, 3, 1])
    return declare_input(net.save("a.onnx", output), sides, taking)


def assert_same_output(model, fed):
    (expected,) = onnxruntime.InferenceSession("a.onnx").run(None, {"images": fed})
    np.testing.assert_allclose(runner(model.graph)(IMAGE)[0], expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("kind", BEGINNINGS)
def test_an_input_with_its_channels_last_gives_the_files_output(kind):
    begin, fed = BEGINNINGS[kind]
    model = read_raw(written(begin, fed.shape, TensorProto.UINT8 if fed.dtype == np.uint8 else TensorProto.FLOAT))
    assert_same_output(model, fed)


@pytest.mark.parametrize("kind", ["flipped and normalized", "gathered", "padded"])
def test_an_input_with_its_channels_last_is_exact_on_the_emulator(kind):
    assert_exact_on_the_emulator(read_raw(written(BEGINNINGS[kind][0], NHWC)))


@pytest.mark.parametrize("sides", [["n", "h", "w", 3], ["n", "h", "w", "c"], [-1, -1, -1, 3], [4, 96, 96, 3]])
def test_an_input_with_its_channels_last_may_have_any_batch_and_size(sides):
    model = read_raw(written(to_nchw, sides), size=(WIDTH, HEIGHT))
    written(to_nchw, NHWC)
    assert_same_output(model, RGB / 255)


def test_layers_may_have_their_channels_last_between_convolutions():
    def begin(net, image):
        x = net("Transpose", net.conv(to_nchw(net, image), 4), perm=[0, 2, 3, 1])
        x = net("Add", x, net.random.normal(size=4))
        x = net("Concat", x, net("Add", net("Relu", x), net("Slice", x, [-1], [-99], [3], [-1])), axis=3, channels=8)
        return net("Mul", to_nchw(net, x), to_nchw(net, net("Sigmoid", x)))

    assert_same_output(read_raw(written(begin, NHWC)), RGB / 255)


def test_a_swap_of_colours_costs_no_layer():
    model = read_raw(written(BEGINNINGS["gathered"][0], NHWC))
    assert len(model.graph.convs) == 2


def test_an_input_whose_rows_become_columns_is_refused():
    with pytest.raises(UserError, match="pixels have been moved"):
        read_raw(written(lambda net, x: net("Transpose", x, perm=[0, 3, 2, 1]), [1, 32, 32, 3]))


def test_a_mean_for_each_pixel_is_refused():
    mean = np.random.default_rng(0).random(NHWC)
    with pytest.raises(UserError, match="differs from pixel to pixel"):
        read_raw(written(lambda net, x: to_nchw(net, net("Sub", x, mean)), NHWC))
