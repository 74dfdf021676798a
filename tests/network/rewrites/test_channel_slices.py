"""Channel slices, in every way of running a graph, and as `legalize` removes them."""

import numpy as np
import pytest

from support.reference import run_tensorflow
from yolo2dpu import UserError
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.differentiable import run_layer
from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def
from yolo2dpu.network.graph import Activate, Activation, ChannelSlice, Graph, Input, Shape, new_conv
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites import legalize
from yolo2dpu.network.runner import runner

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.random((2, 4, 4, 3), np.float32)
FIRST = RANDOM.normal(size=(3, 6)).astype("f")
LAST = RANDOM.normal(size=(2, 5)).astype("f")


def sliced(channels):
    """Two 1x1 convolutions with a slice between them."""
    first = new_conv("first", "image", FIRST[None, None], None)
    part = ChannelSlice(name="part", inputs=(first.name,), channels=channels)
    last = new_conv("last", part.name, LAST[None, None], None)
    return Graph((Input(name="image", shape=Shape(4, 4, 3)), first, part, last), (last.name,))


WAYS_TO_RUN = {
    "runner": lambda graph: runner(graph)(IMAGES),
    "differentiable": lambda graph: graph.walk(run_layer, IMAGES),
    "frozen.pb": lambda graph: run_tensorflow(write_graph_def(graph), {"image": IMAGES}, list(graph.outputs)),
    "legalized": lambda graph: runner(legalize(Model(graph)).graph)(IMAGES),
}


@pytest.mark.parametrize("channels", [(2, 3), (5, 0)])
@pytest.mark.parametrize("way", WAYS_TO_RUN)
def test_a_slice_gives_the_channels_that_it_names(way, channels):
    (found,) = WAYS_TO_RUN[way](sliced(channels))
    np.testing.assert_allclose(found, (IMAGES @ FIRST)[..., list(channels)] @ LAST, atol=1e-5)


def slice_of(source, *channels):
    return ChannelSlice(name=f"{source.name}_part", inputs=(source.name,), channels=channels)


def slice_that_is_an_output(image, first):
    return [first, slice_of(first, 1, 2)], (IMAGES @ FIRST)[..., 1:3]


def slice_of_a_slice(image, first):
    outer = slice_of(first, 1, 2, 3, 4)
    return [first, outer, slice_of(outer, 2, 3)], (IMAGES @ FIRST)[..., 3:5]


def slice_of_the_input(image, first):
    return [slice_of(image, 2, 0)], IMAGES[..., [2, 0]]


def slice_read_by_a_leaky_relu(image, first):
    part = slice_of(first, 4, 5)
    leaky = Activate(name="leaky", inputs=(part.name,), activation=Activation("leaky", "leaky", 0.1))
    values = (IMAGES @ FIRST)[..., 4:]
    return [first, part, leaky], np.maximum(values, 0.1 * values)


def built(case):
    """The graph whose last layer is its output, and that output's values, for one of the four cases above."""
    image = Input(name="image", shape=Shape(4, 4, 3))
    layers, expected = case(image, new_conv("first", image.name, FIRST[None, None], None))
    return Graph((image, *layers), (layers[-1].name,)), expected


EDGE_CASES = [slice_that_is_an_output, slice_of_a_slice, slice_of_the_input, slice_read_by_a_leaky_relu]


@pytest.mark.parametrize("case", EDGE_CASES)
@pytest.mark.parametrize("way", ["runner", "differentiable", "legalized"])
def test_a_slice_in_an_unusual_place_gives_the_right_values(way, case):
    graph, expected = built(case)
    (found,) = WAYS_TO_RUN[way](graph)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("case", EDGE_CASES)
def test_the_dpu_can_run_a_slice_in_an_unusual_place_once_it_is_legalized(case):
    graph, _ = built(case)
    assert find_problems(legalize(Model(graph)).graph, Dpu()) == []


@pytest.mark.parametrize(("channels", "message"), [((), "part takes no channels"), ((5, 6), "part cannot take inputs")])
def test_a_slice_of_no_channels_or_of_absent_ones_is_refused(channels, message):
    with pytest.raises(UserError, match=message):
        legalize(Model(sliced(channels)))


@pytest.mark.parametrize("channels", [(2, 3), (5, 0)])
def test_channels_of_a_convolution_cost_no_layer(channels):
    graph = legalize(Model(sliced(channels))).graph
    assert [conv.weights.shape[2:] for conv in graph.convs] == [(3, 2), (2, 5)]


def test_channels_that_no_convolution_makes_or_reads_are_copied_by_one():
    graph, _ = built(slice_of_the_input)
    assert [conv.weights.shape[2:] for conv in legalize(Model(graph)).graph.convs] == [(3, 2)]


def test_the_dpu_takes_a_slice_only_once_it_is_legalized():
    graph = sliced((2, 3))
    (problem,) = find_problems(graph, Dpu())
    assert problem.startswith("part: the DPU has no such layer")
    assert find_problems(legalize(Model(graph)).graph, Dpu()) == []
