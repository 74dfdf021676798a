"""`BankLayout`: what it says fits does, and the instructions keep to it."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

from support.graphs import Builder, random_graph
from support.kernels import B1152
from support.programs import DPUS
from yolo2dpu.dpu.addresses import bank_accesses, with_inits
from yolo2dpu.dpu.compiler.emit import emit
from yolo2dpu.dpu.compiler.group import group
from yolo2dpu.dpu.compiler.layout import BankLayout
from yolo2dpu.dpu.compiler.place import place
from yolo2dpu.dpu.compiler.tile import tile
from yolo2dpu.dpu.compiler.tiling import Strips, Tiling
from yolo2dpu.dpu.description import BANK_WORDS


@pytest.fixture(scope="module")
def chosen():
    """The layout that the compiler chooses for each job of some random networks, with the job's memory."""
    layouts = []
    for seed in range(20):
        dpu = DPUS[seed % len(DPUS)]
        plan = group(random_graph(seed, dpu), dpu)
        memory = place(plan)
        layouts += [(BankLayout(job, tile(job, dpu), dpu), memory) for job in plan.jobs]
    return layouts


@pytest.fixture(scope="module")
def fitting(chosen):
    """The same jobs' layouts for tiles and chunks from the smallest to far too large, if they are said to fit."""
    layouts = [
        BankLayout(layout.job, replace(layout.tiling, width=width, groups=groups), layout.dpu)
        for layout, _ in chosen
        for width, groups in product([2, 14, 64, 86, 128, 170, 256, 512, 1026], [1, 2, 3, 5, 8, 15])
    ]
    kept = [layout for layout in layouts if layout.fits]
    assert len(layouts) / 4 < len(kept) < len(layouts) * 3 / 4
    return kept


def test_each_region_holds_its_slots_inside_banks_that_exist(fitting):
    for layout in fitting:
        for region in layout.regions():
            assert 0 <= region.start < region.stop <= BANK_WORDS
            assert region.banks[-1] <= layout.dpu.bias_bank
            in_use_at_once = {region.address(turn) for turn in range(region.slots_needed)}
            assert len(in_use_at_once) == region.slots_needed
            assert region.address(region.slots - 1) + region.slot_words <= region.stop


def test_no_two_regions_overlap(fitting):
    for layout in fitting:
        for first, second in combinations(layout.regions(), 2):
            if set(first.banks) & set(second.banks):
                assert first.stop <= second.start or second.stop <= first.start


def test_the_instructions_write_only_inside_the_regions(chosen):
    for layout, memory in chosen:
        allowed = np.zeros((layout.dpu.bias_bank + 1, BANK_WORDS), bool)
        for region in layout.regions():
            allowed[region.banks, region.start : region.stop] = True
        for instruction, inits in with_inits(emit(layout.job, layout.tiling, memory, layout.dpu)):
            _, writes = bank_accesses(instruction, inits, layout.dpu)
            assert all(allowed.take(cells).all() for cells in writes), instruction


def layout_of_3x3(input_channels, width, groups):
    """The layout of a 3x3 convolution to 120 channels, on a picture that is 300 wide."""
    build = Builder((8, 300, input_channels))
    (job,) = group(build.graph(build.conv("image", 120, (3, 3))), B1152).jobs
    return BankLayout(job, Tiling(Strips(height=4, stride=1, sliding=True, laps=2), width, groups), B1152)


@pytest.mark.parametrize(
    ("region", "fits", "too_large"),
    [
        ("conv_input", (96, 126, 1), (96, 127, 1)),  # two laps of 128 pixels of 8 words
        ("conv_weights", (336, 4, 8), (336, 4, 9)),  # filters of 9 taps of 28 words
        ("results", (12, 128, 8), (12, 129, 8)),  # two rows of 1024 words
    ],
)
def test_a_convolution_fits_until_one_region_is_full(region, fits, too_large):
    assert layout_of_3x3(*fits).fits
    layout = layout_of_3x3(*too_large)
    assert not layout.fits
    assert [each for each in layout.regions() if not each.fits] == [getattr(layout, region)]
