"""Every step of calibration on a model with attention, a depth-to-space, and prototypes that end in an activation."""

from dataclasses import replace

import numpy as np
import pytest

from support.task_models import task_model
from yolo2dpu.board.model.description import COEFFICIENTS
from yolo2dpu.calibration.diagnostics import layer_statistics
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.calibration.pruning import prune
from yolo2dpu.calibration.refinement import STEPS
from yolo2dpu.calibration.refinement.cross_layer_equalization import equalize
from yolo2dpu.calibration.refinement.decorrelation import decorrelate
from yolo2dpu.calibration.refinement.gains import fill_ranges
from yolo2dpu.calibration.refinement.reconstruction import reconstruct
from yolo2dpu.calibration.refinement.state import RefinementContext, RefinementState
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations, with_smooth_activations
from yolo2dpu.network.runner import runner

SHARE = 0.03  # so small a model spends most of its cycles on the softmax, which pruning leaves


@pytest.fixture(scope="module")
def masks():
    return with_piecewise_activations(task_model(COEFFICIENTS))


@pytest.fixture(scope="module")
def error(other_images):
    return HoldoutError(task_model(COEFFICIENTS), other_images)


@pytest.fixture(scope="module")
def states(masks, images):
    """The state at the start of refinement, and then after each step."""
    plain = calibrate(masks.graph, [images])
    teacher = masks.with_graph(with_smooth_activations(masks.graph))
    found = [RefinementState.start(masks, plain, RefinementContext(teacher, images))]
    for step in STEPS:
        found.append(step(found[-1]))
    return found


@pytest.fixture(scope="module")
def pruned(masks, images):
    return prune(masks, SHARE, images[:8], Dpu()).graph


@pytest.mark.parametrize(
    ("step", "changes"), [(decorrelate, "phase3"), (equalize, "values0"), (fill_ranges, "values1")]
)
def test_a_float_step_goes_through_both_kinds_of_layer_and_changes_no_output(states, images, step, changes):
    before = states[STEPS.index(step)].graph
    after = states[STEPS.index(step) + 1].graph
    assert not np.allclose(before[changes].bias, after[changes].bias)
    for found, wanted in zip(runner(after)(images[:2]), runner(before)(images[:2]), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())


def test_refinement_beats_min_diffs(masks, states, error):
    assert error(states[-1].quantized()) < 0.6 * error(round_to_nearest(masks.graph, states[0].positions))


def test_a_one_to_one_heads_classes_stay_nearer_to_their_float_weights(states):
    placed = states[-2]
    heads = tuple(head._replace(one_to_one=True) for head in placed.model.heads)
    one_to_one = reconstruct(replace(placed, model=replace(placed.model, heads=heads)))
    nearest = placed.quantized()["classes"].weights
    held, free = (np.abs(state.quantized()["classes"].weights - nearest).mean() for state in (one_to_one, states[-1]))
    assert held < free / 2


def test_every_refined_layer_is_close_to_its_float_one(states, other_images):
    last = states[-1]
    statistics = layer_statistics(last.context.teacher.graph, last.quantized(), other_images[:2], last.maps)
    decibels = {each.layer: each.snr_db for each in statistics}
    assert {"attention0", "attention1", last.graph.outputs[-1]} <= set(decibels)
    assert min(decibels.values()) > 15


def test_pruning_narrows_the_values_and_the_depth_to_space(masks, pruned):
    assert total_cycles(pruned, Dpu()) <= (1 - SHARE) * total_cycles(masks.graph, Dpu())
    assert pruned.shapes["attended"].channels < masks.graph.shapes["attended"].channels
    assert pruned.shapes["spread"].channels < masks.graph.shapes["spread"].channels


def test_pruning_leaves_the_outputs_the_queries_and_the_keys_whole(masks, pruned):
    for name in *masks.graph.outputs, "queries0", "keys0", "queries1", "keys1":
        assert pruned.shapes[name] == masks.graph.shapes[name]


def test_the_pruned_model_still_sees_the_images(pruned, error):
    blind = pruned.replacing([replace(pruned["stem"], weights=pruned["stem"].weights * 0)])
    assert error(pruned) < error(blind) / 10
