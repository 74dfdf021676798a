import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import yolo2dpu
from support.models import conv, everything, head, net, pictures, read, write_model
from support.reference import parse, run_deploy
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.calibration.reconstruction import layerwise
from yolo2dpu.calibration.reconstruction.least_squares import Damping, Problem
from yolo2dpu.calibration.refinement import refine
from yolo2dpu.calibration.refinement.cross_layer_equalization import equalize
from yolo2dpu.calibration.refinement.decorrelation import decorrelate
from yolo2dpu.calibration.refinement.gains import fill_ranges
from yolo2dpu.calibration.refinement.lanes import use_idle_lanes
from yolo2dpu.calibration.refinement.placement import place_tensors
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.dpu.cycles import elapsed_cycles, total_cycles
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
from yolo2dpu.network.graph import new_conv
from yolo2dpu.network.runner import runner
from yolo2dpu.network.simulator import Simulator

IMAGES = pictures(24, (32, 32, 3))


@pytest.fixture
def model(tmp_path):
    return read(write_model(tmp_path, everything()))


@pytest.mark.parametrize(
    "cfg",
    [everything(), net(conv(8, 3, 1, "relu6"), conv(8, 1, 1, "linear"), conv(8, 3), head())],
    ids=["everything", "relu6"],
)
def test_the_float_steps_change_weights_and_no_output(tmp_path, cfg):
    model = read(write_model(tmp_path, cfg))
    bright = IMAGES[:2] / np.float32(20)  # enough to reach ReLU6's cap
    state, expected = RefinementState(model, None, {}, IMAGES, 0, NO_CHECKPOINTS), runner(model.graph)(bright)
    for step in decorrelate, lambda state: equalize(state.surveyed()), fill_ranges:
        before, state = state, step(state)
        assert any(
            not np.allclose(a.weights, b.weights) for a, b in zip(before.graph.convs, state.graph.convs, strict=True)
        )
        for found, wanted in zip(runner(state.graph)(bright), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())


def test_the_solver_is_least_squares_and_its_rounding_beats_nearest():
    random = np.random.default_rng(0)
    inputs = (
        random.normal(size=(6000, 900)) * 0.3 + random.normal(size=(6000, 20)) @ random.normal(size=(20, 900)) / 4
    ).astype("f")
    truth = random.normal(0, 0.2, (901, 5))
    design = np.column_stack([inputs, np.ones(6000)])
    problem = Problem(new_conv("c", "x", truth[None, None, :-1].astype("f") * 0.9, np.zeros(5, "f")))
    for rows in slice(0, 2500), slice(2500, None):
        problem.add(inputs[rows, None], (design[rows] @ truth).astype("f"), np.ones(len(inputs[rows])))
    solution, steps = problem.solve(Damping(1e-3, 0)), np.full(901, 1 / 16)
    np.testing.assert_allclose(solution.best[0], truth, atol=0.02)

    def error(weights):
        return np.square(design @ (weights - truth)).mean()

    assert error(solution.rounded(steps)[0] / 16) < error(np.rint(solution.best[0] * 16) / 16) / 4


def test_the_result_is_better_and_still_an_ordinary_deploy_model(model):
    plain = calibrate(model.graph, [IMAGES])
    result = refine(model, plain, IMAGES)
    assert result.refined_error < 0.7 * result.plain_error
    ordinary, refined = write_deploy(round_to_nearest(model.graph, plain)), write_deploy(result.graph)

    def outline(data):
        return [(node.name, node.op, list(node.input), sorted(node.attr)) for node in parse(data).node]

    assert outline(refined) == outline(ordinary)
    (carrier,) = (conv for conv in result.graph.convs if "carrier" in conv.name)
    np.testing.assert_array_equal(carrier.weights[0, 0] * 2.0**-carrier.weights_position, np.eye(16))
    independent = run_deploy(refined, IMAGES[0] / np.float32(255))  # which also asserts the shift rules
    for name, found in zip(model.graph.outputs, Simulator(result.graph)(IMAGES[:1]), strict=True):
        np.testing.assert_array_equal(found.integers[0], independent[name])


def test_idle_lanes_cost_no_arithmetic_and_widening_no_more_than_it_is_given(model):
    state = place_tensors(RefinementState(model, None, {}, IMAGES, 0, NO_CHECKPOINTS).surveyed())
    free, paid = use_idle_lanes(state), use_idle_lanes(replace(state, widen=0.5))
    assert total_cycles(free.graph, state.dpu) == total_cycles(state.graph, state.dpu)
    before, after = (
        sum(elapsed_cycles(layer, each.graph, state.dpu) for layer in each.graph.layers) for each in (free, paid)
    )
    assert before < after <= 1.5 * before


def test_two_copies_of_a_channel_are_one_more_bit(tmp_path):
    layers = conv(4, 3), conv(6, 3, activation="linear"), conv(18, 3), conv(60, 3), head()
    model = read(write_model(tmp_path, net(*layers)))
    judge = HoldoutError(model, pictures(8, (32, 32, 3), seed=1))
    state = place_tensors(RefinementState(model, None, {}, IMAGES, 0, NO_CHECKPOINTS).surveyed())
    narrow = model.graph.convs[1].name

    def coarser(bits):
        outputs = state.positions.outputs | {narrow: state.positions.outputs[narrow] - bits}
        return replace(state, positions=replace(state.positions, outputs=outputs))

    copied = use_idle_lanes(coarser(4))
    assert copied.graph.shapes[narrow].channels == 12
    # Each bit is four times the squared error, so this is within half a bit.
    assert 0.5 < judge(copied.quantized()) / judge(coarser(3).quantized()) < 1.5


def test_a_step_that_does_harm_is_thrown_away(model):
    def coarsen(state):
        return replace(
            state,
            positions=replace(state.positions, weights={name: p - 4 for name, p in state.positions.weights.items()}),
        )

    plain = calibrate(model.graph, [IMAGES])
    result = refine(model, plain, IMAGES, steps=[coarsen])
    assert not result.improved
    assert write_deploy(result.graph) == write_deploy(round_to_nearest(model.graph, plain))


def test_a_step_that_cannot_be_solved_is_reported(model, capsys):
    def singular(_):
        raise np.linalg.LinAlgError

    assert not refine(model, calibrate(model.graph, [IMAGES]), IMAGES, steps=[singular]).improved
    assert "refinement stopped early" in capsys.readouterr().err


def test_an_interrupted_refinement_resumes_to_the_same_result(model, tmp_path, monkeypatch):
    plain, checkpoints = calibrate(model.graph, [IMAGES]), Checkpoints(tmp_path / "resume")
    clean = write_deploy(refine(model, plain, IMAGES).graph)
    solved = []

    class Counted(Problem):
        def solve(self, damping):
            solved.append(damping)
            if len(solved) == 5:
                raise KeyboardInterrupt
            return super().solve(damping)

    monkeypatch.setattr(layerwise, "Problem", Counted)
    with pytest.raises(KeyboardInterrupt):
        refine(model, plain, IMAGES, checkpoints=checkpoints)
    assert write_deploy(refine(model, plain, IMAGES, checkpoints=checkpoints).graph) == clean
    assert len(solved) == 10 + 1  # ten convolutions, and the one that was cut short


@pytest.mark.parametrize("count", [1, 10])
def test_few_images_work_with_a_warning(small, count, capsys):
    yolo2dpu.build("quantize", **small | {"refine": "yes", "calib_count": count})
    assert f"{count} calibration images are few" in capsys.readouterr().err
    errors = json.loads(Path("out/calibration.json").read_text())["refinement"]
    assert errors["kept"] == (errors["refined_error"] < errors["plain_error"]) == Path("out/calibration.npz").exists()


def test_the_demo_is_accurate_and_stays_so(demo):
    result = json.loads((demo["out"] / "evaluation.json").read_text())
    assert result["float"]["ap50"] > 0.8 and result["int8"]["ap50"] > 0.8
    assert result["int8"]["agreement"] > result["plain"]["agreement"]
    assert result["verdict"]["culprit"] == "nothing"
    heads = json.loads((demo["out"] / "model.json").read_text())["heads"]
    positions = json.loads((demo["out"] / "calibration.json").read_text())["positions"]["outputs"]
    assert [positions[head["layer"]] for head in heads] == [4, 4, 4]


def test_the_solution_is_the_same_with_any_number_of_threads():
    def solved(threads):
        random = np.random.default_rng(0)
        problem = Problem(new_conv("c", "x", np.zeros((1, 1, 900, 8), "f"), np.zeros(8, "f")))
        problem.add(random.random((1200, 1, 900), "f"), random.random((1200, 8), "f"), np.ones(1200, "f"))
        with threadpool_limits(threads):
            return problem.solve(Damping(0.01, 5)).best

    np.testing.assert_array_equal(solved(1), solved(3))
