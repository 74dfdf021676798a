import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import yolo2dpu
from support.reference import parse, run_deploy
from yolo2dpu.calibration import recipe
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import apply_rules, round_to_nearest
from yolo2dpu.calibration.reconstruction import students
from yolo2dpu.calibration.refinement import refine
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
from yolo2dpu.network.simulator import Simulator


@pytest.fixture(scope="module")
def plain(model, images):
    return calibrate(model.graph, [images])


@pytest.fixture(scope="module")
def refined(model, plain, images):
    return refine(model, plain, images)


def coarsen_weights(state):
    """A step that does harm."""
    weights = {name: position - 4 for name, position in state.positions.weights.items()}
    return replace(state, positions=apply_rules(state.graph, replace(state.positions, weights=weights)))


def stored(path):
    return json.loads(Path(path).read_text())


def test_refinement_beats_min_diffs(refined):
    assert refined.refined_error < 0.7 * refined.plain_error


def test_the_refined_deploy_model_has_the_nodes_of_the_plain_one(model, plain, refined):
    def outline(graph):
        return [(node.name, node.op, list(node.input), sorted(node.attr)) for node in parse(write_deploy(graph)).node]

    assert outline(refined.graph) == outline(round_to_nearest(model.graph, plain))


def test_an_identity_convolution_stays_one(refined):
    (identity,) = (conv for conv in refined.graph.convs if conv.is_identity)
    np.testing.assert_array_equal(identity.weights[0, 0] * 2.0**-identity.weights_position, np.eye(16))


def test_an_independent_reading_of_the_refined_deploy_model_gives_the_simulators_integers(refined, images):
    independent = run_deploy(write_deploy(refined.graph), images[0] / np.float32(255))  # it asserts the shift rules too
    for name, found in zip(refined.graph.outputs, Simulator(refined.graph)(images[:1]), strict=True):
        np.testing.assert_array_equal(found.integers[0], independent[name])


def test_a_step_that_does_harm_is_thrown_away(model, plain, images):
    result = refine(model, plain, images, steps=[coarsen_weights])
    assert not result.improved
    assert write_deploy(result.graph) == write_deploy(round_to_nearest(model.graph, plain))


def test_a_step_that_cannot_be_solved_is_reported(model, plain, images, capsys):
    def singular(_):
        raise np.linalg.LinAlgError

    assert not refine(model, plain, images, steps=[singular]).improved
    assert "refinement stopped early" in capsys.readouterr().err


def test_an_interrupted_refinement_resumes_to_the_same_result(model, plain, images, refined, tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path / "resume")
    solve = students.solve
    calls = []

    def interrupt_the_fifth(conv, *problem):
        calls.append(conv.name)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return solve(conv, *problem)

    monkeypatch.setattr(students, "solve", interrupt_the_fifth)
    with pytest.raises(KeyboardInterrupt):
        refine(model, plain, images, checkpoints=checkpoints)
    resumed = refine(model, plain, images, checkpoints=checkpoints)
    assert write_deploy(resumed.graph) == write_deploy(refined.graph)
    assert len(calls) == 10 + 1  # ten convolutions, and the one that was cut short


def test_a_single_image_is_enough_to_quantize_with_a_warning(small, capsys):
    yolo2dpu.build("quantize", **small | {"refine": "yes", "calib_count": 1})
    assert "1 calibration images are few" in capsys.readouterr().err
    assert Path("out/quantize_results/deploy_model.pb").exists()


def test_a_few_images_are_enough_to_refine_with_a_warning(small, capsys):
    yolo2dpu.build("quantize", **small | {"refine": "yes", "calib_count": 10})
    assert "10 calibration images are few" in capsys.readouterr().err
    assert stored("out/calibration.json")["refinement"]["kept"]
    assert Path("out/calibration.npz").exists()


def test_a_build_stores_no_weights_of_a_refinement_that_did_harm(small, monkeypatch):
    monkeypatch.setattr(recipe, "refine", partial(refine, steps=[coarsen_weights]))
    yolo2dpu.build("calibrate", **small | {"refine": "yes"})
    assert not stored("out/calibration.json")["refinement"]["kept"]
    assert not Path("out/calibration.npz").exists()


def test_the_demo_stays_accurate_in_int8(demo):
    evaluation = stored(demo["out"] / "evaluation.json")
    assert evaluation["float"]["ap50"] > 0.8
    assert evaluation["int8"]["ap50"] > 0.8
    assert evaluation["verdict"]["culprit"] == "nothing"


def test_the_refined_demo_agrees_with_the_float_one_better_than_the_plain_does(demo):
    evaluation = stored(demo["out"] / "evaluation.json")
    assert evaluation["int8"]["agreement"] > evaluation["plain"]["agreement"]


def test_the_demos_heads_get_position_4(demo):
    heads = stored(demo["out"] / "model.json")["heads"]
    positions = stored(demo["out"] / "calibration.json")["positions"]["outputs"]
    assert [positions[head["layer"]] for head in heads] == [4, 4, 4]
