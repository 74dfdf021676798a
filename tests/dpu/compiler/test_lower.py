"""The cautious program: the same integers and nodes as the fast one, with only the forms that real programs show."""

import os
from dataclasses import replace

import numpy as np
import pytest

from support.graphs import Builder, random_graph, small_detector
from support.kernels import compiled, outputs
from support.programs import DPUS, assert_compiles_correctly
from support.reference import run_deploy
from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import with_inits
from yolo2dpu.dpu.debug import debug_twin
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import unseen_forms
from yolo2dpu.dpu.kernel import boundary_nodes
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.dpu.verification import noise
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy


def unseen(kernel):
    """The names of a kernel's unseen forms."""
    return {f"{entry.quantity} {value}" for entry in unseen_forms(kernel) for value in entry.values}


def instructions(kernel, kind):
    return [each for node in kernel.nodes for each in node.instructions if isinstance(each, kind)]


def interface(kernel):
    """Each node's name, with the role, shape and position of each tensor that it reads and writes."""
    tensors = [(tensor.role, tensor.shape, tensor.position) for tensor in kernel.tensors]
    return [(node.name, [tensors[index] for index in node.inputs + node.outputs]) for node in kernel.nodes]


def assert_avoids(graph, form):
    """Assert that a graph's fast kernel has a form, and that its cautious one is right and has no unseen form."""
    assert form in unseen(compiled(graph))
    kernel = assert_compiles_correctly(graph, cautious=True)
    assert unseen(kernel) == set()
    return kernel


@pytest.mark.parametrize("seed", range(3000 if os.environ.get("YOLO2DPU_FUZZ") == "long" else 15))
def test_a_random_network_is_exact_and_keeps_to_real_depthwise_and_max_pool_instructions(seed):
    dpu = DPUS[seed % len(DPUS)]
    graph = random_graph(seed, dpu, layers=5)
    kernel = assert_compiles_correctly(graph, dpu, cautious=True)
    assert interface(kernel) == interface(compiled(graph, dpu))
    for node in kernel.nodes:
        for instruction, inits in with_inits(node.instructions):
            if isinstance(instruction, isa.Depthwise):
                init = inits.window(instruction)
                assert (init.kh, init.kw, instruction.act) == (3, 3, isa.RELU)
                assert instruction.in_bank != instruction.out_bank
            elif isinstance(instruction, isa.PoolInit) and instruction.type == isa.MAX_POOL:
                assert (instruction.kh, instruction.kw, instruction.sw) == (2, 2, 2)
            elif isinstance(instruction, isa.Save):
                assert instruction.length == 1 or instruction.ddr_step <= 960


def test_a_detector_gives_the_slow_references_values():
    graph = small_detector()
    expected = run_deploy(write_deploy(graph), noise(graph) / 128)
    found = outputs(compiled(graph, cautious=True), noise(graph))
    for node, layer in zip(boundary_nodes(graph)[1:], graph.outputs, strict=True):
        np.testing.assert_array_equal(found[node], expected[layer])


def test_the_debug_twin_has_no_hazard():
    assert first_hazard(debug_twin(compiled(small_detector(), cautious=True))) is None


@pytest.mark.parametrize("channels", [2, 12, 16, 24, 32, 80, 256])
def test_an_activation_becomes_plain_convolutions(channels):
    build = Builder((5, 6, 24))
    activated = build.piecewise(build.conv("image", channels), with_offsets=True)
    kernel = assert_avoids(build.graph(activated), "DPTWISE kernel 2x2")
    assert not instructions(kernel, isa.Depthwise)


def test_an_activation_keeps_its_fused_add_and_its_upsampling_into_a_concat():
    build = Builder((5, 6, 64))
    residual = build.add(build.piecewise(build.conv(build.conv("image", 64), 64)), "conv1/convolution")
    joined = build.concat(build.upsample(residual), build.upsample("image"))
    assert_avoids(build.graph(build.conv(joined, 8)), "strided DPTWISE 2x2/2")


@pytest.mark.parametrize("shift_cut", [2, 3])
def test_an_activation_with_a_small_shift_splits_its_doubled_weights_among_more_pieces(shift_cut):
    build = Builder((5, 6, 24))
    activation = build.layers[build.piecewise(build.conv("image", 40))]
    graph = build.graph(build.put(replace(activation, weights_position=shift_cut)))
    kernel = assert_avoids(graph, f"DPTWISE shift_cut {shift_cut}")
    assert all(save.channels % 2 == 0 for save in instructions(kernel, isa.Save))


@pytest.mark.parametrize(
    ("size", "activation", "padding", "form"),
    [
        (3, None, "SAME", "DPTWISE act 0"),
        (3, "relu6", "SAME", "DPTWISE act 4"),
        (5, "relu", "SAME", "DPTWISE kernel 5x5"),
        (2, "relu", "SAME", "DPTWISE kernel 2x2"),
        (3, "relu", "VALID", "DPTWISE in_bank equal to out_bank"),
    ],
)
def test_a_depthwise_layer_unlike_dnncs_becomes_plain_convolutions(size, activation, padding, form):
    build = Builder((7, 6, 24))
    depthwise = build.conv(build.conv("image", 30), 0, (size, size), (1, 1), padding, activation, "depthwise")
    kernel = assert_avoids(build.graph(build.conv(depthwise, 8)), form)
    assert not instructions(kernel, isa.Depthwise)


def test_a_depthwise_layer_like_dnncs_stays_fused_with_a_producer_of_one_word():
    build = Builder((7, 6, 8))
    depthwise = build.conv(build.conv("image", 30), 0, (3, 3), activation="relu", kind="depthwise")
    kernel = assert_avoids(build.graph(build.conv(depthwise, 8)), "CONV words in a filter 1")
    assert instructions(kernel, isa.Depthwise)


def test_a_relu6_stays_on_the_depthwise_engine_if_only_that_has_one():
    build = Builder((7, 6, 24))
    graph = build.graph(build.conv("image", 0, (3, 3), activation="relu6", kind="depthwise"))
    kernel = assert_compiles_correctly(graph, Dpu(conv_relu6=0), cautious=True)
    assert not instructions(kernel, isa.Convolve)


@pytest.mark.parametrize(("size", "stride"), [(2, 1), (3, 1), (3, 2), (5, 1), (8, 1), (4, 4)])
def test_a_max_pool_becomes_a_chain_of_2x2_pools_of_stride_2(size, stride):
    build = Builder((9, 7, 26))
    assert_avoids(build.graph(build.pool("image", (size, size), (stride, stride))), f"POOL max {size}x{size}/{stride}")


def test_a_chain_of_pools_sees_the_zeros_of_a_pad():
    build = Builder((4, 5, 6))
    pool = build.pool(build.pad("image", (2, 1), (0, 2)), (3, 3), (1, 1), "VALID")
    kernel = assert_compiles_correctly(build.graph(pool), cautious=True)
    assert unseen(kernel) == {"LOAD of an image from the parameters"}  # which the zeros are


def test_a_6x6_first_layer_becomes_a_3x3_over_patches():
    build = Builder((12, 16, 3))
    kernel = assert_avoids(build.graph(build.conv("image", 16, (6, 6), (2, 2))), "CONV kernel 6x1")
    assert {(init.kh, init.kw, init.sh) for init in instructions(kernel, isa.ConvInit)} == {(3, 3, 1)}


def test_a_first_layer_of_stride_1_is_not_augmented():
    build = Builder((8, 8, 3))
    graph = build.graph(build.pool(build.conv("image", 16, (3, 3)), (2, 2), (2, 2)))
    assert_avoids(graph, "augmented LOAD (ddr_step, channels, head_zeros, tail_zeros) (3, 9, 3, 6)")


def test_a_first_layer_that_is_augmented_as_dnncs_stays_as_it_is():
    build = Builder((8, 8, 3))
    graph = build.graph(build.conv(build.pad("image", (1, 0), (1, 0)), 16, (3, 3), (2, 2), "VALID"))
    kernel = compiled(graph, cautious=True)
    assert instructions(kernel, isa.Load) == instructions(compiled(graph), isa.Load)
    assert any(load.head_zeros for load in instructions(kernel, isa.Load))


def test_an_unseen_kernel_size_grows_and_its_pool_stands_alone():
    build = Builder((8, 6, 14))
    assert_avoids(
        build.graph(build.conv(build.pool(build.conv("image", 14, (4, 2)), (2, 2), (2, 2)), 4)), "CONV kernel 4x2"
    )


@pytest.mark.parametrize(("sides", "channels"), [((3, 3), 255), ((2, 4), 85), ((1, 3), 1), ((3, 1), 501)])
def test_an_odd_number_of_channels_is_saved_in_bursts_of_even_start_and_length(sides, channels):
    build = Builder((*sides, 24))
    kernel = assert_avoids(build.graph(build.conv("image", channels, activation="leaky")), "SAVE address odd")
    assert all(save.channels % 2 == 0 for save in instructions(kernel, isa.Save))


def test_pixels_that_lie_far_apart_are_saved_and_loaded_one_by_one():
    build = Builder((2, 3, 24))
    narrow = build.conv("image", 24)
    joined = build.concat(narrow, build.conv("image", 1260))
    graph = build.graph(build.conv(narrow, 4), build.pool(joined, (2, 2), (2, 2)))
    assert "SAVE ddr_step 1284" in unseen(compiled(graph))
    assert_avoids(graph, "LOAD ddr_step 1284")


def small_integers(build, name, **fields):
    """The graph of one convolution whose weights and bias need only 5 bits, with those fields."""
    conv = build.layers[name]
    return build.graph(build.put(replace(conv, weights=conv.weights // 8, bias=conv.bias_or_zeros // 8, **fields)))


def test_a_small_shift_cut_is_avoided_by_doubling_the_weights():
    build = Builder((3, 4, 24))
    graph = small_integers(build, build.conv("image", 8, activation="leaky"), weights_position=3, bias_position=4)
    assert_avoids(graph, "CONV shift_cut 3")


def test_a_large_shift_bias_is_avoided_by_doubling_the_bias():
    build = Builder((3, 4, 24))
    assert_avoids(small_integers(build, build.conv("image", 8), weights_position=9, bias_position=2), "shift_bias 11")


def faint_input(build):
    """A layer whose values lie within a few steps of 0, so that large weights after it do not saturate."""
    conv = build.layers[build.conv("image", 26)]
    return build.put(replace(conv, weights_position=conv.weights_position + 3, bias=None, bias_position=None))


@pytest.mark.parametrize(
    ("kind", "size", "activation", "form"),
    [("conv", 1, "leaky", "CONV shift_cut 3"), ("depthwise", 3, "relu", "DPTWISE shift_cut 3")],
)
def test_doubled_weights_that_int8_cannot_hold_are_shared_among_repeated_inputs(kind, size, activation, form):
    build = Builder((4, 5, 24))
    conv = build.layers[build.conv(faint_input(build), 8, (size, size), activation=activation, kind=kind)]
    weights = conv.weights // 64
    weights[0, 0, 0, 0] = -128
    weights[0, 0, -1, 1] = 127
    graph = build.graph(build.conv(build.put(replace(conv, weights=weights, weights_position=3, bias_position=5)), 4))
    assert_avoids(graph, form)


def test_a_doubled_bias_that_int8_cannot_hold_is_made_up_by_constant_inputs():
    build = Builder((8, 6, 3))
    conv = build.layers[build.conv("image", 8, (6, 6), (2, 2))]
    bias = np.array([-128, -70, -3, 0, 1, 40, 90, 127], np.float32)
    assert_avoids(
        build.graph(build.put(replace(conv, bias=bias, weights_position=11, bias_position=4))), "shift_bias 11"
    )


@pytest.mark.parametrize(
    ("position", "options", "form"),
    [
        (7, {}, "ELEW shift_read 3"),
        (14, {}, "ELEW shift_read 10"),
        (5, {"rescale": -2}, "ELEW shift_write 10"),
        (5, {"rescale": 3}, "ELEW shift_write 3"),
        (4, {"activation": "relu"}, "ELEW act 1"),
    ],
)
def test_an_add_unlike_dnncs_becomes_plain_convolutions(position, options, form):
    build = Builder((3, 4, 40))
    shortcut = build.conv("image", 40)
    total = build.add(build.conv(shortcut, 40, position=position), shortcut, **options)
    kernel = assert_avoids(build.graph(build.conv(total, 4)), form)
    assert not instructions(kernel, isa.Elementwise)


def test_a_large_shift_cut_remains_and_is_listed():
    build = Builder((3, 4, 24))
    conv = build.layers[build.conv("image", 8)]
    graph = build.graph(build.put(replace(conv, weights_position=13, bias_position=9)))
    assert unseen(assert_compiles_correctly(graph, cautious=True)) == {"CONV shift_cut 13"}
