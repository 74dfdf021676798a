from dataclasses import replace

import pytest

from support.models import conv, head, net, read, write_model
from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.dpu.cycles import estimated_ms
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.spare_time import default_widening
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations


@pytest.fixture
def model_with(tmp_path):
    def build(activation):
        cfg = net(conv(48, 3, 2, activation), conv(48, 3, activation=activation), head())
        return with_piecewise_activations(read(write_model(tmp_path, cfg)))

    return build


def test_a_model_with_pieces_gets_the_time_up_to_28_ms_and_at_most_a_quarter_more(model_with):
    quick, near, slow = (model_with("swish").resized(side, side) for side in (64, 544, 600))
    assert default_widening(quick, Dpu()) == 0.25
    assert 0 < default_widening(near, Dpu()) < 0.25
    assert estimated_ms(near.graph, Dpu(), 150) * (1 + default_widening(near, Dpu())) == pytest.approx(27.5)
    assert default_widening(slow, Dpu()) == 0


def test_a_model_without_pieces_or_with_tiles_gets_none(model_with):
    assert default_widening(model_with("leaky"), Dpu()) == 0
    assert default_widening(replace(model_with("swish"), tiling=Tiling(2, 2, 0.2)), Dpu()) == 0
