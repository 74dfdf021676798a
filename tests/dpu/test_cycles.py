"""The estimate of a network's time on the DPU."""

import pytest

from support.graphs import Builder
from yolo2dpu.dpu.cycles import estimated_ms
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.speed import compiled_ms
from yolo2dpu.network.formats.reading import read_architecture


def test_the_cycle_count_is_near_the_tutorials_reported_times():
    assert estimated_ms(read_architecture("yolov3").graph, Dpu(), 150) == pytest.approx(450, rel=0.04)
    assert estimated_ms(read_architecture("yolov3-tiny").graph, Dpu(), 150) == pytest.approx(45, rel=0.1)


def milliseconds(measure, height, width):
    """The time that `measure` gives for one 3x3 convolution of 96 channels on an input of that size."""
    build = Builder((height, width, 96))
    return measure(build.graph(build.conv("image", 96, (3, 3))), Dpu(), 150)


@pytest.mark.parametrize("side", [10, 20])
def test_the_estimate_of_attention_is_near_the_compiled_programs_time(side):
    build = Builder((side, side, 12))
    graph = build.graph(build.attention_head("image", 32, 64))
    assert estimated_ms(graph, Dpu(), 150) == pytest.approx(compiled_ms(graph, Dpu(), 150), rel=0.25)


@pytest.mark.parametrize(
    ("inputs", "size", "kind"), [(24, 1, "conv"), (144, 1, "conv"), (72, 3, "depthwise"), (72, 7, "depthwise")]
)
def test_the_estimate_of_an_activated_layer_is_near_the_compiled_programs_time(inputs, size, kind):
    build = Builder((104, 104, inputs))
    graph = build.graph(build.piecewise(build.conv("image", 72, (size, size), kind=kind)))
    assert estimated_ms(graph, Dpu(), 150) == pytest.approx(compiled_ms(graph, Dpu(), 150), rel=0.2)


def test_the_lanes_are_rows():
    assert milliseconds(estimated_ms, 5, 40) == milliseconds(estimated_ms, 8, 40) == 2 * 40 * 8 * 72 / 150e3
    assert milliseconds(estimated_ms, 40, 5) == 10 * 5 * 8 * 72 / 150e3


@pytest.mark.parametrize("size", [(5, 80), (80, 5)])
def test_the_estimate_is_near_the_compiled_programs_time(size):
    assert milliseconds(compiled_ms, *size) == pytest.approx(milliseconds(estimated_ms, *size), rel=0.2)
