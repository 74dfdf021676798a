"""Layers that strain the banks or the instructions' fields, and tilings that the cost would not choose."""

import random
from importlib import import_module

import pytest

from support.graphs import Builder, random_graph
from support.programs import DPUS, assert_compiles_correctly
from yolo2dpu.dpu.compiler.balance import balance
from yolo2dpu.dpu.compiler.group import group
from yolo2dpu.dpu.compiler.lower import lower
from yolo2dpu.dpu.compiler.tile import Tiler, tile

# The shape of each input, and a function that puts layers on it.
AT_THE_LIMITS = {
    "augmented, in several tiles": ((5, 700, 3), lambda build: build.conv("image", 13, (7, 7), (2, 2))),
    "a filter that fills its bank": ((7, 9, 2700), lambda build: build.conv("image", 14, (3, 3), (4, 4))),
    "a window over four laps": ((20, 17, 96), lambda build: build.conv("image", 13, (16, 16))),
    "more biases than one LOAD takes": ((9, 5, 300), lambda build: build.conv("image", 1500)),
    "the deepest depthwise layer": ((9, 11, 3072), lambda build: build.conv("image", 0, (5, 5), kind="depthwise")),
    "the largest depthwise window": (
        (19, 19, 30),
        lambda build: build.conv("image", 0, (16, 16), (4, 4), kind="depthwise"),
    ),
    "a piecewise-linear activation after the largest depthwise layer": (
        (9, 11, 3072),
        lambda build: build.piecewise(build.conv("image", 0, (16, 16), (4, 4), kind="depthwise")),
    ),
    "a deep piecewise-linear activation": ((5, 3, 14), lambda build: build.piecewise(build.conv("image", 3000))),
    "the largest average pool": ((8, 8, 1300), lambda build: build.pool("image", (8, 8), (8, 8), "VALID", "average")),
    "a step beyond its field": ((1, 2, 3000), lambda build: build.upsample("image", (1, 22))),
    "a dense layer whose input needs another shape": (
        (17, 19, 45),
        lambda build: build.conv(build.reshape("image", 17 * 19 * 45), 26, kind="dense"),
    ),
    "an add beyond one ELEW": (
        (6, 190, 200),
        lambda build: build.relu(build.add("image", build.conv(build.relu("image"), 200))),
    ),
}


@pytest.mark.parametrize("case", AT_THE_LIMITS)
def test_a_layer_at_the_limits(case):
    shape, add_layers = AT_THE_LIMITS[case]
    build = Builder(shape)
    assert_compiles_correctly(build.graph(add_layers(build)))


def test_jobs_that_share_a_search_get_the_tilings_that_their_own_would_find():
    tilers = {dpu: Tiler(dpu) for dpu in DPUS}
    for seed in range(20):
        dpu = DPUS[seed % len(DPUS)]
        plan = group(random_graph(seed, dpu), dpu)
        for job in plan.jobs + balance(plan, tilers[dpu]).jobs + lower(plan, dpu).jobs:
            assert tilers[dpu].tiling(job) == tile(job, dpu)


@pytest.mark.parametrize("seed", range(4))
def test_any_tiling_that_fits_is_correct_whatever_it_costs(seed, monkeypatch):
    costs = random.Random(seed)
    monkeypatch.setattr(import_module("yolo2dpu.dpu.compiler.tile"), "estimated_cost", lambda _: costs.random())
    build = Builder((12, 20, 3))
    pooled = build.pool(build.conv("image", 30, (3, 3)), (2, 2), (2, 2))
    residual = build.add(pooled, build.piecewise(build.conv(pooled, 30, (3, 3))))
    fused = build.piecewise(build.conv(build.conv(residual, 40), 0, (3, 3), (2, 2), kind="depthwise"))
    assert_compiles_correctly(build.graph(build.pool(fused, (2, 2), (1, 1))))
