"""Batches that overlap: where they do, that it is reported, and that the checks see what could go wrong."""

from dataclasses import replace

import pytest

from support.graphs import Builder
from support.kernels import B1152, compiled, tokens, without_flags
from support.programs import assert_compiles_correctly
from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import bank_accesses, with_inits
from yolo2dpu.dpu.compiler import order, rotate
from yolo2dpu.dpu.compiler.tokens import TokenPlacer
from yolo2dpu.dpu.debug import debug_twin
from yolo2dpu.dpu.description import BANK_WORDS
from yolo2dpu.dpu.envelope import OVERLAPPING_NODES, unseen_forms
from yolo2dpu.dpu.kernel import Node
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.dpu.verification import first_fault, noise


def chain(with_piecewise=True):
    """Five convolutions in a row, whose tensors take turns in memory, and a sixth that does not read the fifth."""
    build = Builder((14, 26, 48))
    layers = ["image"]
    for side in 3, 1, 3, 3, 1:
        conv = build.conv(layers[-1], 48, (side, side))
        layers.append(build.piecewise(conv) if with_piecewise else conv)
    return build.graph(layers[-1], build.conv(layers[-2], 120))


@pytest.fixture(scope="module")
def kernel():
    return assert_compiles_correctly(chain())


def overlapping_nodes(kernel):
    """The names of the nodes that are reported to start before the one before them has ended."""
    entries = [entry for entry in unseen_forms(kernel) if entry.quantity == OVERLAPPING_NODES.quantity]
    return [name for entry in entries for name in entry.nodes]


def test_every_node_after_the_first_is_reported_to_overlap(kernel):
    assert overlapping_nodes(kernel) == [node.name for node in kernel.nodes[1:]]


def test_no_node_overlaps_in_a_cautious_program_or_in_one_that_leaves_the_depthwise_engine_idle():
    assert overlapping_nodes(compiled(chain(), cautious=True)) == []
    assert overlapping_nodes(compiled(chain(with_piecewise=False))) == []


def test_the_debug_twin_runs_one_node_at_a_time_and_so_has_more_modelled_cycles(kernel):
    twin = debug_twin(kernel)
    assert overlapping_nodes(twin) == []
    for node in twin.nodes:
        assert first_hazard(replace(twin, nodes=(node,))) is None
    assert min(time_kernel(kernel).nodes) > 0
    assert time_kernel(kernel).cycles < time_kernel(twin).cycles


def test_moving_the_data_along_the_banks_saves_modelled_cycles(kernel, monkeypatch):
    monkeypatch.setattr(order, "rotate", lambda *_: None)
    assert time_kernel(kernel).cycles < time_kernel(assert_compiles_correctly(chain())).cycles


def test_nothing_wraps_in_the_banks_of_biases_and_depthwise_weights():
    build = Builder((4, 4, 1500))
    layer = "image"
    for _ in range(8):
        layer = build.conv(layer, 0, (3, 3), kind="depthwise")
    program = [each for node in assert_compiles_correctly(build.graph(layer)).nodes for each in node.instructions]
    parameters = [
        cells.ravel()
        for instruction, inits in with_inits(program)
        if isinstance(instruction, isa.Depthwise)
        for cells in bank_accesses(instruction, inits, B1152)[0][1:]
    ]
    assert max(cells[-1] % BANK_WORDS for cells in parameters) > BANK_WORDS / 2
    assert all(cells[0] <= cells[-1] for cells in parameters)


def test_the_check_finds_a_missing_token_between_two_nodes(kernel):
    node_of = [node.name for node in kernel.nodes for _ in node.instructions]
    between = [(post, wait) for post, wait in tokens(kernel) if node_of[post.instruction] != node_of[wait.instruction]]
    assert len({(post.engine, wait.engine) for post, wait in between}) >= 2
    for post, wait in between:
        assert "may start before" in first_hazard(without_flags(kernel, post, wait)).text


def test_the_check_finds_a_load_of_rows_that_the_node_before_may_not_have_saved(monkeypatch):
    monkeypatch.setattr(order, "memory_accesses", lambda *_: ([], []))
    hazard = first_hazard(compiled(chain()))
    assert "(LOAD) may start before" in hazard.text
    assert "(SAVE) has finished" in hazard.text


def test_the_check_finds_an_address_that_has_not_moved_with_its_data(monkeypatch):
    graph = chain()
    monkeypatch.setattr(rotate, "window_laps", lambda *_: 1)
    assert "not the simulator's" in first_fault(compiled(graph), graph, {"noise": noise(graph)}).text


def transfer(kind, bank, ddr):
    """A LOAD or a SAVE of the first word of a bank."""
    return kind(bank=bank, channels=12, register=isa.IO, ddr=ddr)


def hazard_of(kernel, *batches):
    """Let some batches overlap, as the only nodes of a kernel, and return their first hazard."""
    program = order.OverlappingProgram(B1152, kernel.io_bytes)
    for batch in batches:
        program.append(batch)
    nodes = [Node(f"batch{index}", 0, (), (), (), isa.encode(code)) for index, code in enumerate(program.finish())]
    return first_hazard(replace(kernel, nodes=tuple(nodes)))


def test_a_save_to_reused_memory_waits_for_the_load_that_still_reads_it(kernel, monkeypatch):
    def batches():
        first = [transfer(isa.Load, 4, 0), transfer(isa.Save, 4, 100), transfer(isa.Load, 5, 200)]
        return first, [transfer(isa.Save, 4, 200)]

    monkeypatch.setattr(order, "rotate", lambda *_: None)
    assert hazard_of(kernel, *batches()) is None
    monkeypatch.setattr(order, "memory_accesses", lambda *_: ([], []))
    assert "(SAVE) may start before" in hazard_of(kernel, *batches()).text


def test_a_load_waits_for_an_earlier_one_whose_words_nothing_has_read(kernel, monkeypatch):
    def batches():
        first = [transfer(isa.Load, 5, 0), transfer(isa.Load, 4, 0), transfer(isa.Save, 4, 100)]
        return first, [transfer(isa.Load, 5, 0), transfer(isa.Save, 5, 200)]

    monkeypatch.setattr(order, "rotate", lambda *_: None)
    assert hazard_of(kernel, *batches()) is None
    monkeypatch.setattr(TokenPlacer, "_wait_for_load", lambda *_: None)
    assert "(LOAD) may start before" in hazard_of(kernel, *batches()).text
