"""The ways in which the pieces of a piecewise-linear activation are computed."""

from collections import Counter
from dataclasses import replace

import pytest

from support.graphs import Builder, random_graph
from support.kernels import compiled
from support.programs import DPUS, assert_compiles_correctly
from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import with_inits
from yolo2dpu.dpu.compiler import jobs
from yolo2dpu.dpu.compiler.piecewise import PiecewiseEmitter
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import unseen_forms
from yolo2dpu.dpu.speed import compiled_cycles
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.dpu.verification import first_fault, noise


def with_lowest_first_breakpoints(graph, channels=slice(None)):
    """A graph in which those channels of every activation have their first breakpoint at -128 steps."""
    layers = []
    for layer in graph.piecewise:
        breakpoints = layer.breakpoints.copy()
        breakpoints[0, channels] = -128 / 2 ** graph.position(layer.inputs[0])
        layers.append(replace(layer, breakpoints=breakpoints))
    return graph.replacing(layers)


def activated(inputs, size=(1, 1), kind="conv", with_shortcut=False, pieces=4):
    """A convolution to 29 channels with a piecewise-linear activation, and perhaps with an add after it."""
    build = Builder((11, 70, inputs))
    source = build.relu("image")
    shortcut = build.conv(source, 29) if with_shortcut else None
    result = build.piecewise(build.conv(source, 29, size, kind=kind), pieces=pieces)
    return build.graph(build.relu(build.add(result, shortcut) if shortcut else result))


def pieces_on_misc(kernel):
    """How many 1x1 DPTWISEs a kernel has for each one that sums pieces."""
    steps = with_inits(each for node in kernel.nodes for each in node.instructions)
    sizes = Counter(inits.window(each).kh for each, inits in steps if isinstance(each, isa.Depthwise))
    return sizes[1] / sizes[2]


@pytest.mark.parametrize(
    "graph",
    [activated(30, (3, 3)), activated(30, (3, 3), with_shortcut=True), activated(29, (7, 7), "depthwise")],
    ids=["alone", "with an add", "depthwise"],
)
def test_a_first_piece_that_equals_its_input_takes_no_instruction(graph):
    assert pieces_on_misc(assert_compiles_correctly(graph)) == 4
    assert pieces_on_misc(assert_compiles_correctly(with_lowest_first_breakpoints(graph))) == 3


@pytest.mark.parametrize("pieces", [6, 8])
@pytest.mark.parametrize(
    ("inputs", "size", "kind", "with_shortcut"),
    [
        (70, (3, 3), "conv", False),
        (70, (3, 3), "conv", True),
        (20, (1, 1), "conv", False),
        (29, (7, 7), "depthwise", False),
    ],
)
def test_more_pieces_are_computed_in_every_way(pieces, inputs, size, kind, with_shortcut):
    graph = activated(inputs, size, kind, with_shortcut, pieces)
    on_misc = [
        pieces_on_misc(assert_compiles_correctly(each)) for each in (graph, with_lowest_first_breakpoints(graph))
    ]
    assert on_misc == ([0, 0] if size == (1, 1) else [pieces, pieces - 1])


@pytest.mark.parametrize("pieces", [6, 8])
def test_the_stride_that_sums_more_pieces_is_an_unseen_form_that_the_cautious_program_avoids(pieces):
    graph = activated(70, (3, 3), pieces=pieces)
    forms = {entry.quantity: entry.values for entry in unseen_forms(compiled(graph))}
    assert forms["strided DPTWISE"] == [f"2x{pieces // 2}/{pieces // 2}"]
    cautious = assert_compiles_correctly(graph, cautious=True)
    assert not {"stride", "strided DPTWISE"} & {entry.quantity for entry in unseen_forms(cautious)}


def test_one_channel_with_another_first_breakpoint_keeps_the_first_piece():
    graph = with_lowest_first_breakpoints(activated(30, (3, 3)), channels=slice(1, None))
    assert pieces_on_misc(assert_compiles_correctly(graph)) == 4


def test_the_check_finds_a_first_piece_that_is_wrongly_left_out(monkeypatch):
    graph = with_lowest_first_breakpoints(activated(30, (3, 3)), channels=slice(1, None))
    monkeypatch.setattr(jobs, "first_piece_is_input", lambda *_: True)
    assert "not the simulator's" in first_fault(compiled(graph), graph, {"noise": noise(graph)}).text


@pytest.mark.parametrize("cautious", [False, True])
@pytest.mark.parametrize("seed", [0, 1, 4, 7, 14, 17])
def test_a_random_network_whose_first_pieces_equal_their_inputs(seed, cautious):
    dpu = DPUS[seed % len(DPUS)]
    graph = random_graph(seed, dpu, layers=4)
    assert graph.piecewise
    assert_compiles_correctly(with_lowest_first_breakpoints(graph), dpu, cautious)


def test_the_time_of_a_quantized_graph_counts_the_pieces_that_it_needs():
    graph = activated(144)
    shortened = with_lowest_first_breakpoints(graph)
    assert compiled_cycles(graph, Dpu()) == time_kernel(compiled(graph)).cycles
    assert compiled_cycles(shortened, Dpu()) == time_kernel(compiled(shortened)).cycles
    assert compiled_cycles(shortened, Dpu()) != compiled_cycles(graph, Dpu())


@pytest.mark.parametrize("with_shortcut", [False, True])
@pytest.mark.parametrize("dpu", [dpu for dpu in DPUS[1:] if dpu.depthwise_parallel], ids=lambda dpu: dpu.name)
def test_a_shallow_convolution_computes_its_own_pieces(dpu, with_shortcut):
    kernel = assert_compiles_correctly(activated(20, with_shortcut=with_shortcut), dpu)
    assert pieces_on_misc(kernel) == 0


def test_the_check_finds_pieces_that_are_convolved_with_other_filters(monkeypatch):
    graph = activated(20)
    monkeypatch.setattr(PiecewiseEmitter, "_load_identity", lambda _: None)
    assert "not the simulator's" in first_fault(compiled(graph), graph, {"noise": noise(graph)}).text


def test_pieces_on_conv_are_an_unseen_form_that_the_cautious_program_avoids():
    graph = activated(20)
    forms = {entry.quantity: entry.values for entry in unseen_forms(compiled(graph))}
    assert forms["CONV out_bank"] == ["in the first group"]
    cautious = assert_compiles_correctly(graph, cautious=True)
    assert "CONV out_bank" not in {entry.quantity for entry in unseen_forms(cautious)}
