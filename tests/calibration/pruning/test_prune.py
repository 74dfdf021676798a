from dataclasses import replace

import numpy as np
import pytest

from support.models import conv, head, net
from yolo2dpu import UserError
from yolo2dpu.calibration.pruning import prune
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Concat


@pytest.fixture(scope="module", params=[0.2, 0.7])
def share(request):
    return request.param


@pytest.fixture(scope="module")
def pruned(model, share, images):
    """A graph with adds, concats and depthwise layers, less `share` of its cycles."""
    return prune(model, share, images, Dpu()).graph


def test_at_least_the_share_of_the_cycles_goes(model, share, pruned):
    assert total_cycles(pruned, Dpu()) <= (1 - share) * total_cycles(model.graph, Dpu())


def test_channels_go_down_to_whole_words(model, pruned):
    for name, shape in pruned.shapes.items():
        if shape != model.graph.shapes.get(name) and not isinstance(pruned[name], Concat):
            assert shape.channels % 12 == 0, name


def test_the_outputs_keep_their_shapes(model, pruned):
    assert [pruned.shapes[name] for name in pruned.outputs] == list(model.description.shapes)


def test_the_pruned_model_still_sees_the_images(model, pruned, images):
    error = HoldoutError(model, images[:4])
    blind = pruned.replacing(replace(pruned[name], weights=pruned[name].weights * 0) for name in pruned.outputs)
    assert error(pruned) < error(blind) / 2


def test_a_share_that_cannot_be_reached_is_refused(model, images):
    with pytest.raises(UserError, match="cannot be reached"):
        prune(model, 0.99, images[:4], Dpu())


def test_copies_of_channels_are_what_goes_and_reconstruction_makes_up_for_them(model_of, images, other_images):
    model = model_of(net(conv(24, 3), head()))
    first = model.graph.convs[0]
    each_twice = np.random.default_rng(0).permutation(24) % 12
    model = model.with_graph(model.graph.replacing([first.take_outputs(each_twice)]))
    error = HoldoutError(model, other_images)
    silenced = model.graph.replacing([replace(first, weights=first.weights * 0)])
    assert error(prune(model, 0.4, images, Dpu()).graph) < 1e-3 * error(silenced)
