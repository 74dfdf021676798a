"""Our programs, on the emulator, against the simulator and against the slow reference."""

import os
from dataclasses import replace

import numpy as np
import pytest

from support.graphs import Builder, random_graph
from support.kernels import B1152, compiled, outputs, tokens, without_flags
from support.models import pictures, read, write_model
from support.reference import run_deploy
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import bank_accesses, with_inits
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.debug import debug_twin
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.envelope import unseen_forms
from yolo2dpu.dpu.kernel import end_nodes
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.dpu.verification import first_fault, noise
from yolo2dpu.network.formats.darknet.official import OFFICIAL
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy

DPUS = [
    B1152,
    B1152,
    Dpu(input_parallel=10, output_parallel=10, channel_augmentation=0),
    Dpu(depthwise_parallel=0),
    Dpu(pixel_parallel=8, input_parallel=16, output_parallel=16, depthwise_parallel=4),
]
# What the compiler chooses, and no model can force past the envelope.
CHOSEN = (
    "length",
    "bytes",
    "LOAD words",
    "tokens",
    "SAVE channels",
    "result words",
    "out_row",
    "ELEW groups",
    "DPTWISE groups",
)


def assert_right(graph, dpu=B1152):
    assert find_problems(graph, dpu) == []
    kernel = compiled(graph, dpu)
    assert first_fault(kernel, graph, {"noise": noise(graph)}) is None
    assert [form for form in unseen_forms(kernel) if any(word in form.quantity for word in CHOSEN)] == []
    assert_in_dnncs_patterns(kernel)
    return kernel


def assert_in_dnncs_patterns(kernel):
    program = [each for node in kernel.nodes for each in node.instructions]
    first_group = kernel.dpu.pixel_parallel * BANK_WORDS
    for index, (each, inits) in enumerate(with_inits(program)):
        own = 1 << each.engine
        if isinstance(each, isa.Load):
            assert not (each.wait | each.post) & own and not each.port and not each.post & 1 << isa.Engine.SAVE
        elif isinstance(each, isa.Init | isa.End):
            assert each.wait == each.post == own
        elif isinstance(each, isa.Save) and each.port:
            first = program[index - 1]
            assert (
                isinstance(first, isa.Save) and first.bank != each.bank and not (first.port or first.post or each.wait)
            )
        elif isinstance(each, isa.Convolve):
            assert each.in_bank == 0 and each.out_bank >= kernel.dpu.pixel_parallel
        if isinstance(each, isa.Pooling):  # what a POOL takes for padding is not known
            init = inits.window(each)
            assert not (each.top or each.left) and each.bottom >= init.kh - 1 and each.right >= init.kw - 1
        if isinstance(each, isa.Save | isa.Pooling | isa.Depthwise | isa.Elementwise):
            assert bank_accesses(each, inits, kernel.dpu)[0][0].min() >= first_group


@pytest.mark.parametrize("seed", range(3000 if os.environ.get("YOLO2DPU_FUZZ") == "long" else 60))
def test_random_networks(seed):
    graph = random_graph(seed, dpu := DPUS[seed % len(DPUS)])
    assert first_hazard(debug_twin(assert_right(graph, dpu))) is None


def stages():
    build = Builder((20, 28, 3), position=7)
    wide = build.conv("image", 30, (3, 3), activation="leaky")
    small = build.pool(wide, (2, 2), (2, 2))
    residual = build.add(
        small, build.conv(build.conv(small, 13), 30, (3, 3), activation="leaky", position=7), rescale=2
    )
    coarse = build.conv(build.pad(residual, (1, 0), (1, 0)), 0, (3, 3), (2, 2), "VALID", "relu6", "depthwise")
    fine = build.concat(build.upsample(build.conv(build.pool(coarse, (2, 2), (1, 1)), 5), (4, 4)), wide)
    return build.graph(build.conv(fine, 7), build.conv(coarse, 25))


def test_the_emulator_gives_the_slow_references_values_and_memory_is_reused():
    graph = stages()
    kernel, expected = assert_right(graph), run_deploy(write_deploy(graph), noise(graph) / 128)
    found = outputs(kernel, noise(graph))
    for node, layer in zip(end_nodes(graph)[1:], graph.outputs, strict=True):
        np.testing.assert_array_equal(found[node], expected[layer])
        assert len(np.unique(found[node])) > 50
    assert [bool(node.code) for node in kernel.nodes] == [True] * 6 + [False, True, True]  # of 14 layers
    assert kernel.io_bytes < sum(np.prod(tensor.shape) for tensor in kernel.tensors if tensor.stride == tensor.shape[2])


def test_the_checker_fails_when_a_flag_or_a_token_is_removed():
    kernel = compiled(stages())
    every = list(tokens(kernel))
    assert len({(post[2], wait[2]) for post, wait in every}) >= 7
    for post, wait in every[::5]:
        assert "has not been posted" in first_hazard(without_flags(kernel, post)).text
        assert first_hazard(without_flags(kernel, wait))
        assert "may start before" in first_hazard(without_flags(kernel, post, wait)).text


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((5, 700, 3), lambda b: b.conv("image", 13, (7, 7), (2, 2))),  # augmented, in several tiles
        ((7, 9, 2700), lambda b: b.conv("image", 14, (3, 3), (4, 4))),  # the filter fills its bank
        ((20, 17, 96), lambda b: b.conv("image", 13, (16, 16))),  # all four bases
        ((9, 5, 300), lambda b: b.conv("image", 1500, (1, 1))),  # more biases than one LOAD takes
        ((9, 11, 3072), lambda b: b.conv("image", 0, (5, 5), kind="depthwise")),
        ((19, 19, 30), lambda b: b.conv("image", 0, (16, 16), (4, 4), kind="depthwise")),
        ((9, 11, 3072), lambda b: b.piecewise(b.conv("image", 0, (16, 16), (4, 4), kind="depthwise"))),
        ((5, 3, 14), lambda b: b.piecewise(b.conv("image", 3000))),
        ((8, 8, 1300), lambda b: b.pool("image", (8, 8), (8, 8), "VALID", "average")),
        ((1, 2, 3000), lambda b: b.upsample("image", (1, 22))),  # a step beyond its field
        ((17, 19, 45), lambda b: b.conv(b.reshape("image", 17 * 19 * 45), 26, kind="dense")),
        ((6, 190, 200), lambda b: b.relu(b.add("image", b.conv(b.relu("image"), 200)))),
    ],
)
def test_layers_at_the_limits(shape, layers):
    build = Builder(shape)
    assert_right(build.graph(layers(build)))


def test_nodes_whose_names_the_board_would_confuse():
    build = Builder((4, 4, 3))
    layer = build.layers[build.relu("image")]
    graph = build.graph(*(build.put(replace(layer, name=name)) for name in ("a/b", "a_b", "A_B")))
    assert [node.name for node in assert_right(graph).nodes] == ["a_b", "a_b_", "A_B__"] == end_nodes(graph)[1:]


def quantized(graph):
    return round_to_nearest(graph, calibrate(graph, [pictures(1, graph.input.shape)]))


@pytest.mark.parametrize(
    "name", ["yolov3-tiny", "mobilenetv2-yolov3-nano-coco", "yolo-fastest-1.1-xl", "yolo-fastest-1.1-body"]
)
def test_real_models_at_a_small_oblong_size(data, name):
    (weights,) = (data / "models" / name).glob("*.weights")
    assert_right(quantized(read(weights.with_suffix(".cfg"), size=(96, 64)).graph))


def test_a_narrow_yolov3(tmp_path):
    cfg = OFFICIAL["yolov3"].cfg.replace(" ", "")
    for filters in 32, 64, 128, 256, 512, 1024:
        cfg = cfg.replace(f"filters={filters}\n", f"filters={filters // 8 + 1}\n")
    assert_right(quantized(read(write_model(tmp_path, cfg), size=(64, 96)).graph))
