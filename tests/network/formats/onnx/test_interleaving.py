"""Transposed convolutions and pixel shuffles, against ONNX Runtime."""

import pytest

from support.exports import Export
from support.onnx_reading import IMAGE, assert_same_output, read_raw
from yolo2dpu import UserError
from yolo2dpu.network.graph import Conv, DepthToSpace, Input, Pad


def transposed(net, x, size=2, stride=2, groups=1, has_bias=True, **attributes):
    """Add a ConvTranspose to 6 channels."""
    weights = net.random.normal(0, 0.5, (net.channels[x], 6 // groups, size, size))
    bias = [net.random.normal(size=6)] if has_bias else []
    return net("ConvTranspose", x, weights, *bias, strides=[stride] * 2, group=groups, channels=6, **attributes)


def batch_norm(net, x):
    return net("BatchNormalization", x, *net.random.uniform(0.5, 2, (4, 6)))


UPSAMPLINGS = {
    "plain": transposed,
    "with a batch norm and a SiLU": lambda net, x: net.silu(batch_norm(net, transposed(net, x, has_bias=False))),
    "with a leaky ReLU": lambda net, x: net("LeakyRelu", transposed(net, x), alpha=0.1),
    "of 4x4": lambda net, x: transposed(net, x, 4, 4),
    "in groups": lambda net, x: transposed(net, x, groups=2),
}


def read_around(upsample):
    net = Export()
    x = net.silu(net.conv("images", 8, 3, 4))
    return read_raw(net.save("a.onnx", net.conv(upsample(net, x), 6, 3)))


@pytest.mark.parametrize("kind", UPSAMPLINGS)
def test_a_transposed_convolution_is_small_convolutions_and_their_interleaving(kind):
    model = read_around(UPSAMPLINGS[kind])
    assert_same_output(model, "a.onnx", IMAGE / 255)
    (interleaving,) = [layer for layer in model.graph.layers if not isinstance(layer, Input | Pad | Conv)]
    assert isinstance(interleaving, DepthToSpace)
    assert len(model.graph.convs) == 2 + interleaving.factor**2


def test_a_transposed_convolution_may_be_read_both_before_and_after_its_activation():
    def upsample(net, x):
        x = transposed(net, x)
        return net.join(x, net("Relu", x))

    assert_same_output(read_around(upsample), "a.onnx", IMAGE / 255)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_a_pixel_shuffle_gives_the_files_output(mode):
    model = read_around(lambda net, x: net("DepthToSpace", x, blocksize=2, mode=mode, channels=2))
    assert_same_output(model, "a.onnx", IMAGE / 255)


@pytest.mark.parametrize(
    "options", [{"size": 4, "pads": [1] * 4}, {"size": 3}, {"output_padding": [1, 1]}, {"dilations": [2, 2]}]
)
def test_a_transposed_convolution_whose_windows_do_not_tile_is_refused(options):
    with pytest.raises(UserError, match=r"ConvTranspose.*a size equal to its stride.*Use one of 2x2"):
        read_around(lambda net, x: transposed(net, x, **options))
