"""Attention on the emulator, against the simulator."""

import pytest

from support.graphs import Builder
from support.kernels import B1152
from support.programs import DPUS, assert_compiles_correctly
from yolo2dpu import UserError
from yolo2dpu.dpu.checks import find_problems, memory_bytes, require_attention_fits
from yolo2dpu.dpu.debug import debug_twin
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.network.cost import total_operations


def one_head(height, width, key_channels=8, value_channels=16, **options):
    build = Builder((height, width, 12))
    return build.graph(build.attention_head("image", key_channels, value_channels, **options))


def test_a_block_of_two_heads_and_its_debug_twin():
    build = Builder((13, 10, 12))
    heads = [build.attention_head("image", 32, 64), build.attention_head("image", 36, 72)]
    kernel = assert_compiles_correctly(build.graph(build.conv(build.concat(*heads), 5)))
    assert first_hazard(debug_twin(kernel)) is None


@pytest.mark.parametrize("dpu", DPUS[2:])
def test_other_dpus(dpu):
    assert_compiles_correctly(one_head(5, 7), dpu)


@pytest.mark.parametrize("sides", [(1, 1), (1, 3), (5, 1), (3, 4), (19, 15)])
def test_any_number_of_pixels(sides):
    assert_compiles_correctly(one_head(*sides, key_channels=3, value_channels=5))


def test_many_pixels_in_the_cautious_program():
    assert_compiles_correctly(one_head(19, 15, key_channels=3, value_channels=5), cautious=True)


@pytest.mark.parametrize(
    ("positions", "rescale"), [((0, 1, 4), 0), ((4, 4, 4), 7), ((9, 8, 4), -7), ((30, 12, 30), -26)]
)
def test_any_positions(positions, rescale):
    assert_compiles_correctly(one_head(3, 4, 32, positions=positions, rescale=rescale))


def test_the_picture_may_be_all_three_inputs():
    build = Builder((3, 4, 13), position=6)
    assert_compiles_correctly(build.graph(build.attention("image", "image", "image")))


def test_its_operations_and_its_memory_grow_with_the_square_of_its_pixels():
    build = Builder((10, 10, 4))
    graph = build.graph(build.attention("image", "image", "image"))
    assert total_operations(graph) == 2 * 100 * 100 * (4 + 4)
    assert memory_bytes(graph) == 100 * 100 + 2 * 100 * 4


def test_too_many_pixels_are_refused_with_the_largest_size_that_fits():
    def problems(size):
        build = Builder((size, size, 3))
        coarse = build.pool(build.pool(build.pool("image", (4, 4), (4, 4)), (4, 4), (4, 4)), (2, 2), (2, 2))
        return find_problems(build.graph(build.attention_head(coarse)), B1152)

    (problem,) = problems(1792)
    assert "3136 pixels" in problem
    assert "size=1760 or less" in problem
    assert not problems(1760)


def test_the_largest_size_that_is_named_is_one_that_the_networks_stride_divides():
    build = Builder((1792, 1792, 3))
    coarse = build.pool(build.pool(build.pool("image", (4, 4), (4, 4)), (4, 4), (4, 4)), (2, 2), (2, 2))
    graph = build.graph(build.pool(build.attention_head(coarse), (2, 2), (2, 2)))
    with pytest.raises(UserError, match="size=1728 or less"):
        require_attention_fits(graph, B1152)
