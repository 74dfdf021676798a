"""What a DPU cannot run is found before compiling, and what it can is let through."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from support.models import conv, head, net, pool, read, write_model
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.dcf import read_dpu, write_dcf
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.kernel import boundary_nodes
from yolo2dpu.network.formats.reading import read_architecture
from yolo2dpu.network.formats.tensorflow.deploy import read_deploy
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations


def test_what_dnnc_really_compiled_passes(data):
    folder = data / "vendor/mnist_dnndk31_pynqz2"
    graph = read_deploy(folder / "deploy_model.pb")
    assert find_problems(graph, Dpu()) == []
    assert all(
        f"_dpu_mnist_{node}_code" in (folder / "dpu_mnist.readelf.txt").read_text() for node in boundary_nodes(graph)
    )


@pytest.mark.parametrize(
    ("layers", "dpu", "message"),
    [
        (conv(4, 17), {}, "17x17 kernel"),
        (conv(4, 3, 8), {}, "stride of 8"),
        (conv(3100), {}, "3100 channels"),
        (conv(1024) + conv(2, 5), {}, "weight bank"),
        (pool(16, 2) + pool(16, 16), {}, "16x16 kernel"),
        (conv(4, 1, 1, "relu6"), {"conv_relu6": 0}, "no ReLU6"),
        (conv(4), {"leaky_relu": 0}, "no leaky ReLU"),
        (conv(4), {"leaky_relu": 0, "depthwise_parallel": 0}, "with LeakyReLU and DepthWiseConv enabled"),
        (conv(4, 1, 1, "swish"), {"depthwise_parallel": 0}, "DepthWiseConv enabled.*train with leaky ReLU"),
        (conv(4, 1, 1, "swish"), {"depthwise_parallel": 0, "leaky_relu": 0}, "depthwise engine.*train with relu"),
    ],
)
def test_what_will_not_run_is_named(tmp_path, layers, dpu, message):
    Path("other.dcf").write_bytes(write_dcf(Dpu(**dpu)))
    model = with_piecewise_activations(read(write_model(tmp_path, net(layers, head()))))
    problems = find_problems(model.graph, read_dpu(Path("other.dcf")))
    assert any(re.match(rf"\w+_\d/\w+.*{message}", problem) for problem in problems), problems


def test_a_network_that_needs_too_much_memory_is_named():
    assert "contiguous memory" in find_problems(read_architecture("yolov3", (2048, 2048)).graph, Dpu())[0]


def test_a_shift_out_of_range_is_named(demo):
    graph = read_deploy(demo["out"] / "compile/deploy_model.pb")
    assert "output shift" in find_problems(graph.replacing([replace(graph.convs[0], weights_position=40)]), Dpu())[0]
