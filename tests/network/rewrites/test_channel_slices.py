import numpy as np
import pytest

from support.reference import run_tensorflow
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.differentiable import run_layer
from yolo2dpu.network.formats.tensorflow.stock_writer import write_stock
from yolo2dpu.network.graph import ChannelSlice, Graph, Input, Shape, new_conv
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
    "frozen.pb": lambda graph: run_tensorflow(write_stock(graph), {"image": IMAGES}, list(graph.outputs)),
    "legalized": lambda graph: runner(legalize(Model(graph)).graph)(IMAGES),
}


@pytest.mark.parametrize("channels", [(2, 3), (5, 0)])
@pytest.mark.parametrize("way", WAYS_TO_RUN)
def test_a_slice_gives_the_channels_that_it_names(way, channels):
    (found,) = WAYS_TO_RUN[way](sliced(channels))
    np.testing.assert_allclose(found, (IMAGES @ FIRST)[..., list(channels)] @ LAST, atol=1e-5)


def test_consecutive_channels_of_a_convolution_cost_no_layer():
    graph = legalize(Model(sliced((2, 3)))).graph
    assert [conv.weights.shape[2:] for conv in graph.convs] == [(3, 2), (2, 5)]


def test_other_channels_are_copied_by_a_convolution():
    graph = legalize(Model(sliced((5, 0)))).graph
    assert [conv.weights.shape[2:] for conv in graph.convs] == [(3, 6), (6, 2), (2, 5)]


def test_the_dpu_takes_a_slice_only_once_it_is_legalized():
    graph = sliced((2, 3))
    (problem,) = find_problems(graph, Dpu())
    assert problem.startswith("part: the DPU cannot slice channels")
    assert find_problems(legalize(Model(graph)).graph, Dpu()) == []
