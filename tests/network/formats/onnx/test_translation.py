"""The nodes of an export's body as our layers, against ONNX Runtime."""

import numpy as np
import pytest

from support import exports
from support.exports import Export
from support.onnx_reading import IMAGE, assert_same_output, read, read_raw, runtime
from yolo2dpu import UserError
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.runner import runner


@pytest.mark.parametrize("decodes", [False, True])
def test_a_focus_and_a_split_cost_no_layer(decodes):
    graph = read(exports.yolox("a.onnx", decodes)).graph
    assert graph.convs[0].size == (6, 6)
    assert not any("split" in name for name in graph.shapes)


SPELLINGS = [
    ("hardswish", lambda net, x: net("Div", net("Mul", x, net("Clip", net("Add", x, 3.0), 0.0, 6.0)), 6.0)),
    ("hardswish", lambda net, x: net("Mul", net("HardSigmoid", x, alpha=1 / 6), x)),
    ("mish", lambda net, x: net("Mul", x, net("Tanh", net("Log", net("Add", net("Exp", x), 1.0))))),
    ("leaky", lambda net, x: net("Max", x, net("Mul", x, 0.1))),
    ("relu6", lambda net, x: net("Clip", x, 0.0, 6.0)),
]


@pytest.mark.parametrize(("kind", "activate"), SPELLINGS)
def test_an_activation_is_recognised_in_any_spelling_among_other_layers(kind, activate):
    net = Export()
    x = net.conv(net("Div", net("Sub", "images", 120.0), 60.0), 12, 3, 2, groups=3)
    x = activate(net, net("BatchNormalization", x, *net.random.uniform(0.5, 2, (4, 12))))
    x = net("MaxPool", net("Slice", x, [2], [9], [1], channels=7), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = net("MaxPool", net("Pad", x, [0, 0, 0, 0, 0, 0, 1, 1]), kernel_shape=[2, 2])
    net.save("a.onnx", net("Add", net.conv(x, 6), net.random.normal(size=(6, 1, 1))))
    model = read("a.onnx", "30,40", family="yolov3")
    expected = runtime("a.onnx", IMAGE)[0].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(runner(model.graph)(IMAGE)[0], expected, atol=1e-3)
    assert [layer.activation.kind for layer in model.graph.layers if layer.activation] == [kind]


def channels(net, x, start, stop):
    return net("Slice", x, [start], [stop], [1], channels=stop - start)


def leaky(net, x):
    return net("LeakyRelu", x, alpha=0.1)


# Each leads from the input to an output of 6 channels.
SLICINGS = {
    "an output": lambda net: channels(net, net.conv("images", 12), 3, 9),
    "an output that is part of a concat": lambda net: channels(
        net, net.join(net.conv("images", 4), net.conv("images", 6)), 4, 10
    ),
    "of a slice": lambda net: net.conv(channels(net, channels(net, net.conv("images", 12), 2, 10), 1, 5), 6),
    "of the input": lambda net: net.conv(channels(net, "images", 1, 3), 6),
    "read by a leaky ReLU": lambda net: net.conv(leaky(net, channels(net, net.conv("images", 12), 4, 8)), 6),
    "of the input, read by a leaky ReLU": lambda net: net.conv(leaky(net, channels(net, "images", 0, 2)), 6),
    "with repeated channels": lambda net: net("Gather", net.conv("images", 4), [3, 3, 0, -1, 1, 1], axis=1),
}


@pytest.mark.parametrize("kind", SLICINGS)
def test_a_slice_gives_the_files_output_in_layers_that_the_dpu_can_run(kind):
    net = Export()
    output = SLICINGS[kind](net)
    model = read_raw(net.save("a.onnx", output), output_nodes=[output])
    assert_same_output(model, "a.onnx", IMAGE / 255)
    assert find_problems(model.graph, Dpu()) == []


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda net, x: net("Erf", net("LRN", x, size=3)), "2 obstacles"),
        (lambda net, x: net("Tanh", x), "follows an activation that is no"),
        (lambda net, x: net("Mul", x, net.conv(x, 8)), "is neither an activation"),
        (lambda net, x: net("Resize", x, "", [1.0, 1, 2, 2], mode="linear"), "nearest-neighbour"),
        (lambda net, x: net("Add", x, net("ConstantOfShape", [1 << 20, 1 << 20])), "over the limit"),
        (lambda net, x: net.join(x, channels(net, x, 2, 2)), r"Slice Slice\w+ takes no channels"),
    ],
)
def test_what_the_dpu_cannot_run_is_named(layers, message):
    net = Export()
    net.save("a.onnx", net.conv(layers(net, net.conv("images", 8)), 6))
    with pytest.raises(UserError, match=rf"a\.onnx.*{message}"):
        read("a.onnx")


def test_a_centred_pool_whose_last_window_overhangs_is_refused():
    net = Export()
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    output = net.conv(net("MaxPool", net.conv("images", 4), **window), 6)
    with pytest.raises(UserError, match="pads in a way that the DPU does not"):
        read_raw(net.save("a.onnx", output))
