"""Channel shuffles as people export them, against ONNX Runtime and on the emulator."""

import numpy as np
import pytest

from support.exports import HEIGHT, WIDTH, Export
from support.onnx_reading import IMAGE, assert_exact_on_the_emulator, assert_same_output, read_raw
from yolo2dpu import UserError

ROWS = HEIGHT // 4
COLUMNS = WIDTH // 4
CHANNELS = 12


def transposing(net, x, groups):
    grouped = net("Reshape", x, [1, groups, -1, ROWS, COLUMNS])
    return net("Reshape", net("Transpose", grouped, perm=[0, 2, 1, 3, 4]), [1, -1, ROWS, COLUMNS])


def with_pixels_flat(net, x, groups):
    grouped = net("Reshape", x, [0, groups, CHANNELS // groups, -1])
    return net("Reshape", net("Transpose", grouped, perm=[0, 2, 1, 3]), net("Shape", x))


def gathering(net, x, groups):
    return net("Gather", x, np.arange(CHANNELS).reshape(groups, -1).T.ravel(), axis=1)


def striding(net, x, groups):
    step = CHANNELS // groups
    return net("Concat", *(net("Slice", x, [start], [CHANNELS], [1], [step]) for start in range(step)), axis=1)


def stacking(net, x, groups):
    parts = [net("Unsqueeze", part, [2]) for part in net("Split", x, axis=1, outputs=groups)]
    return net("Reshape", net("Concat", *parts, axis=2), [1, -1, ROWS, COLUMNS])


def halves_after(shuffle):
    return lambda net, x: net("Split", shuffle(net, x, 2), axis=1, outputs=2, channels=CHANNELS // 2)


def halves_by_megvii(net, x):
    """The even and the odd channels, as the authors of ShuffleNetV2 take them."""
    pairs = net("Transpose", net("Reshape", x, [CHANNELS // 2, 2, -1]), perm=[1, 0, 2])
    halves = net("Reshape", pairs, [2, -1, CHANNELS // 2, ROWS, COLUMNS], channels=CHANNELS // 2)
    return [net("Gather", halves, index, axis=0) for index in range(2)]


def relu(net, x):
    return net("Relu", x)


def stem(net):
    return relu(net, net.conv("images", CHANNELS, 5, 4))


def shufflenet_v2(halves):
    """Write three blocks that pass half their channels on, and the block that halves the grid."""
    net = Export()
    x = stem(net)
    for _ in range(3):
        passed, branch = halves(net, x)
        branch = net.conv(relu(net, net.conv(branch, CHANNELS // 2)), CHANNELS // 2, 3, groups=CHANNELS // 2)
        x = net.join(passed, relu(net, net.conv(branch, CHANNELS // 2)))
    x = transposing(net, x, 2)
    x = net.join(net.conv(x, CHANNELS, 3, 2, groups=CHANNELS), net.conv(x, 4, 1, 2))
    return net.save("a.onnx", net.conv(x, 6))


def copying_convs(model):
    """The names of the convolutions that only move channels."""
    return [conv.name for conv in model.graph.convs if np.isin(conv.weights, (0, 1)).all()]


SHUFFLES = [transposing, with_pixels_flat, gathering, striding, stacking]


@pytest.mark.parametrize("halves", [*map(halves_after, SHUFFLES), halves_by_megvii])
def test_the_shuffles_and_splits_of_shufflenet_v2_cost_no_weight(halves):
    model = read_raw(shufflenet_v2(halves))
    assert_same_output(model, "a.onnx", IMAGE / 255)
    assert copying_convs(model) == []
    assert all(conv.weights.all() for conv in model.graph.convs)


def test_shufflenet_v2_is_exact_on_the_emulator():
    assert_exact_on_the_emulator(read_raw(shufflenet_v2(halves_by_megvii)))


@pytest.mark.parametrize("groups", [2, 3, 4])
def test_the_shuffle_of_shufflenet_v1_costs_no_layer(groups):
    net = Export()
    x = stem(net)
    branch = transposing(net, relu(net, net.conv(x, CHANNELS, groups=groups)), groups)
    branch = net.conv(net.conv(branch, CHANNELS, 3, groups=CHANNELS), CHANNELS, groups=groups)
    model = read_raw(net.save("a.onnx", net.conv(relu(net, net("Add", x, branch)), 6)))
    assert_same_output(model, "a.onnx", IMAGE / 255)
    assert len(model.graph.convs) == 5
    assert_exact_on_the_emulator(model)


def upsampled(net, x):
    rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return net("Resize", x, "", [1.0, 1, 2, 2], **rule)


# What reads the shuffle of a sum, which has no weights of its own, and how many copying convolutions that takes.
READERS = {
    "a convolution": (lambda net, x: x, 0),
    "a pool and an upsampling": (lambda net, x: upsampled(net, net("MaxPool", x, kernel_shape=[2, 2])), 0),
    "a concat": (lambda net, x: net.join(x, net.conv(x, 5)), 0),
    "a padded depthwise convolution": (lambda net, x: net.conv(x, CHANNELS, 3, 2, groups=CHANNELS), 0),
    "a gather that repeats": (lambda net, x: net("Gather", x, [*range(CHANNELS), 3], axis=1, channels=13), 0),
    "an add": (lambda net, x: net("Add", x, net.conv(x, CHANNELS)), 1),
    "a pool of half": (lambda net, x: net("MaxPool", halves_by_megvii(net, x)[0], kernel_shape=[2, 2]), 1),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_shuffle_is_copied_only_where_no_weights_can_hold_it(reader):
    read_by, copies = READERS[reader]
    net = Export()
    x = stem(net)
    x = transposing(net, net("Add", x, net.conv(x, CHANNELS)), 3)
    model = read_raw(net.save("a.onnx", net.conv(read_by(net, x), 6)))
    assert_same_output(model, "a.onnx", IMAGE / 255)
    assert len(copying_convs(model)) == copies
    assert_exact_on_the_emulator(model)


@pytest.mark.parametrize(
    "move",
    [
        lambda net, x: net("Transpose", x, perm=[0, 1, 3, 2]),
        lambda net, x: net("Slice", x, [-1], [-99], [3], [-1]),
        lambda net, x: net("Slice", x, [0], [ROWS // 2], [2]),
        lambda net, x: net("Reshape", net("Transpose", x, perm=[0, 2, 3, 1]), [1, -1, ROWS, COLUMNS]),
    ],
)
def test_a_rearrangement_that_moves_pixels_is_refused(move):
    net = Export()
    with pytest.raises(UserError, match="pixels have been moved or left out"):
        read_raw(net.save("a.onnx", net.conv(move(net, stem(net)), 6)))
