from dataclasses import replace

import numpy as np
import pytest

from yolo2dpu.network.graph import Graph, Input, Shape, new_conv
from yolo2dpu.network.rewrites.applying import apply_rewrite
from yolo2dpu.network.rewrites.focus import merge_focus
from yolo2dpu.network.runner import runner


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("sides", "merges"), [((6, 8), 1), ((7, 8), 0), ((6, 9), 0)])
def test_a_focus_is_merged_only_where_the_output_stays_the_same(sides, merges, padding):
    random = np.random.default_rng(0)
    focus = new_conv("focus", "image", random.normal(size=(2, 2, 3, 12)).astype("f"), None)
    conv = new_conv("conv", focus.name, random.normal(size=(3, 3, 12, 4)).astype("f"), None)
    layers = Input(name="image", shape=Shape(*sides, 3)), replace(focus, stride=(2, 2), padding=padding), conv
    graph = Graph(layers, (conv.name,))
    merged, count = apply_rewrite(graph, merge_focus)
    images = random.random((1, *sides, 3), np.float32)
    assert count == merges
    np.testing.assert_allclose(runner(merged)(images), runner(graph)(images), atol=1e-4)
