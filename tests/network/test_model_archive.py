"""Writing a model as an archive and reading it back. tests/released/ holds the format to stored files."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from support.graphs import random_graph
from yolo2dpu import UserError
from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import ChannelSlice, DepthToSpace, Graph, Input, Layer, Shape
from yolo2dpu.network.model import Model
from yolo2dpu.network.model_archive import as_arrays, read_archive, write_archive


@pytest.mark.parametrize("quantized", [False, True])
def test_an_archive_gives_back_every_kind_of_layer_that_the_dpu_runs(tmp_path, quantized):
    graphs = [random_graph(seed, Dpu()) for seed in range(20)]
    assert {type(layer) for graph in graphs for layer in graph.layers} == set(get_args(Layer)) - {ChannelSlice}
    for graph in graphs:
        graph = graph if quantized else graph.replacing([replace(graph.input, position=None)])
        write_archive(tmp_path / "m.npz", Model(graph))
        found = read_archive(tmp_path / "m.npz").graph
        np.testing.assert_equal(list(map(vars, found.layers)), list(map(vars, graph.layers)))
        assert found.outputs == graph.outputs
        assert found.shapes == graph.shapes


@pytest.mark.parametrize("tiling", [None, Tiling(3, 2, 0.1)])
def test_an_archive_gives_back_the_tiling(tmp_path, tiling):
    write_archive(tmp_path / "m.npz", Model(random_graph(0, Dpu()), tiling=tiling))
    assert read_archive(tmp_path / "m.npz").description.tiling == tiling


def test_a_depth_to_space_with_a_huge_factor_is_refused(tmp_path):
    image = Input(name="image", shape=Shape(2, 2, 3))
    enlarged = DepthToSpace(name="enlarged", inputs=("image",) * 4, factor=2)
    arrays = as_arrays(Model(Graph((image, enlarged), ("enlarged",))))
    header = arrays["header"].tobytes().replace(b'"factor": 2', b'"factor": 1000000000')
    np.savez(tmp_path / "m.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(UserError, match="enlarged cannot take inputs"):
        read_archive(tmp_path / "m.npz").describe()
