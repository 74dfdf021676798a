"""Models written as a cfg and weights."""

from dataclasses import replace

import pytest

from support.models import (
    assert_matches_opencv,
    conv,
    everything,
    head,
    net,
    pictures,
    read,
    write_model,
)
from yolo2dpu.calibration.diagnostics import sum_moments
from yolo2dpu.network.formats.darknet.writer import write_darknet
from yolo2dpu.network.formats.reading import read_architecture


def test_a_written_model_runs_in_opencv_as_it_does_here(tmp_path):
    model = read(write_model(tmp_path, everything()))
    cfg, weights = write_darknet(model, sum_moments(model.graph, pictures(4, (32, 32, 3))))
    (tmp_path / "again.cfg").write_text(cfg)
    (tmp_path / "again.weights").write_bytes(weights)
    assert_matches_opencv(tmp_path / "again.cfg", model)
    assert read(tmp_path / "again.cfg").heads == model.heads


@pytest.mark.parametrize(
    ("resize", "expected"), [(None, "letterbox"), ("letterbox", "letterbox"), ("stretch", "stretch")]
)
def test_a_written_cfg_tells_how_pictures_are_resized(tmp_path, resize, expected):
    model = read(write_model(tmp_path, net(conv(4, 3), head(extra="scale_x_y=1.05\n"))))
    cfg, _ = write_darknet(replace(model, resize=resize), {})
    (tmp_path / "again.cfg").write_text(cfg)
    assert read_architecture(tmp_path / "again.cfg").resize == expected
