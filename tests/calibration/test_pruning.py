import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import yolo2dpu
from support import run
from support.board import stand_in_board
from support.models import conv, everything, head, net, pictures, read, write_model
from yolo2dpu import UserError
from yolo2dpu.calibration.diagnostics import sum_moments
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.calibration.pruning import prune
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.formats.darknet.writer import write_darknet
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
from yolo2dpu.pipeline.artifacts.loaders import load_float
from yolo2dpu.pipeline.evaluation import size_search
from yolo2dpu.pipeline.settings import load_settings
from yolo2dpu.training import loop
from yolo2dpu.training.finetuning import finetune

IMAGES = pictures(24, (32, 32, 3))


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_cycles_go_in_whole_blocks_across_adds_concat_and_depthwise(tmp_path, share):
    model = read(write_model(tmp_path, everything()))
    pruned = prune(model, share, IMAGES, Dpu()).graph
    assert total_cycles(pruned, Dpu()) <= (1 - share) * total_cycles(model.graph, Dpu())
    for name, shape in pruned.shapes.items():
        assert shape == model.graph.shapes.get(name) or shape.channels % 12 == 0 or "concat" in name
    assert [pruned.shapes[name] for name in pruned.outputs] == [model.graph.shapes[name] for name in pruned.outputs]
    judge, last = HoldoutError(model, IMAGES[:4]), [pruned[name] for name in pruned.outputs]
    blind = pruned.replacing(replace(head, weights=head.weights * 0) for head in last)
    assert judge(pruned) < judge(blind) / 2
    with pytest.raises(UserError, match="cannot be reached"):
        prune(model, 0.99, IMAGES[:4], Dpu())


def test_copies_of_channels_are_what_goes_and_the_refit_makes_up_for_them(tmp_path):
    model = read(write_model(tmp_path, net(conv(24, 3), head())))
    first = model.graph.convs[0]
    twice = np.random.default_rng(0).permutation(24) % 12
    model = model.with_graph(
        model.graph.replacing([replace(first, weights=first.weights[..., twice], bias=first.bias[twice])])
    )
    judge = HoldoutError(model, pictures(4, (32, 32, 3), seed=1))
    silenced = model.graph.replacing([replace(first, weights=first.weights * 0)])
    assert judge(prune(model, 0.4, IMAGES, Dpu()).graph) < 1e-3 * judge(silenced)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_layer_of_low_rank_is_factored_at_no_cost(tmp_path, stride):
    """All 96 channels differ after the activation, so none of them could go."""
    model = read(write_model(tmp_path, net(conv(48, 3), conv(96, 3, stride), head())))
    wide, random = model.graph.convs[1], np.random.default_rng(0)
    weights = wide.weights[..., :12] @ random.normal(0, 0.3, (12, 96)).astype("f")
    model = model.with_graph(model.graph.replacing([replace(wide, weights=weights)]))
    judge, pruned = HoldoutError(model, pictures(4, (32, 32, 3), seed=1)), prune(model, 0.55, IMAGES, Dpu())
    assert [layer.weights.shape for layer in pruned.graph.convs[1:3]] in (
        [(3, 3, 48, rank), (1, 1, rank, 96)] for rank in (12, 24)
    )
    assert judge(pruned.graph) < 1e-3 * judge(prune(model, 0.55, IMAGES, Dpu(), factor=False).graph)
    assert not find_problems(round_to_nearest(pruned.graph, calibrate(pruned.graph, [IMAGES])), Dpu())

    cfg, weights = write_darknet(pruned, sum_moments(pruned.graph, IMAGES))
    (tmp_path / "pruned.cfg").write_text(cfg)
    (tmp_path / "pruned.weights").write_bytes(weights)
    assert judge(read(tmp_path / "pruned.cfg").graph) == pytest.approx(judge(pruned.graph), abs=1e-5)
    again = prune(pruned, 0.3, IMAGES, Dpu()).graph
    assert len(again.shapes) == len(again.layers)


def test_finetuning_helps_and_resumes_to_the_same_result(tmp_path, monkeypatch):
    model = read(write_model(tmp_path, net(conv(16, 3, 2), conv(16, 3, groups=16), head())))
    exact = round_to_nearest(model.graph, calibrate(model.graph, [IMAGES]))
    last = exact.convs[-1]
    damaged = exact.replacing([replace(last, weights=(last.weights + 2).clip(-128, 127))])
    clean, before, after = finetune(model, damaged, IMAGES, 120)
    assert after < before / 2
    checkpoints, steps = Checkpoints(tmp_path / "resume"), []

    def cut_short(run, step, *others):
        steps.append(step)
        if len(steps) == 70:
            raise KeyboardInterrupt
        return usual(run, step, *others)

    usual = loop._Run.step
    monkeypatch.setattr(loop._Run, "step", cut_short)
    with pytest.raises(KeyboardInterrupt):
        finetune(model, damaged, IMAGES, 120, checkpoints=checkpoints)
    assert write_deploy(finetune(model, damaged, IMAGES, 120, checkpoints=checkpoints)[0]) == write_deploy(clean)
    assert steps[70] == 51


def test_a_pruned_trimmed_and_tuned_model_runs_on_the_board(tmp_path):
    settings = {
        "prune": 0.2,
        "classes": "triangle,disc",
        "finetune": 4,
        "size": "160x128",
        "calib_count": 32,
        "val_count": 30,
    }
    out = yolo2dpu.build("package", "report", **settings)
    result = json.loads((out / "evaluation.json").read_text())
    assert set(result["int8"]["per_class"]) == {"disc", "triangle"}
    assert result["int8"]["ap50"] > result["float"]["ap50"] - 0.15
    assert all(words in (out / "report.html").read_text() for words in ("int8, fine-tuned", "4 steps of fine-tuning"))
    as_darknet = read(out / "pruned/pruned.cfg", names=out / "pruned/pruned.names")
    assert HoldoutError(load_float(out / "pruned"), pictures(2, (128, 160, 3)))(as_darknet.graph) < 1e-6
    with stand_in_board(out.absolute(), tmp_path) as board:
        assert "bit for bit" in run(board.command("selftest"), env=board.env).stdout
        assert "triangle" in run(board.command("detect", out / "validation"), env=board.env).stdout


def test_fit_writes_settings_that_build_the_model_it_scored(demo, capsys, monkeypatch):
    shutil.copytree(demo["out"], "mine")
    settings = demo | {"out": "mine", "refine": "no", "prunes": "0,0.3"}
    yolo2dpu.build("fit", fps=2000, **settings)
    assert "upper bound" in capsys.readouterr().out
    result = json.loads(Path("mine/fit.json").read_text())
    fast_enough = [row for row in result["candidates"] if row["fps"] >= 2000]
    assert 0 < len(fast_enough) < len(result["candidates"]) and result["best"] == max(
        fast_enough, key=lambda row: row["score"]
    )
    assert [160, 128] in [row["size"] for row in result["candidates"]]  # the scenes are 4:3
    yolo2dpu.build("report", **settings)
    assert "Accuracy against time" in Path("mine/report.html").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(size_search.Trial, "run", lambda *_: pytest.fail("a candidate was built again"))
        yolo2dpu.build("fit", fps=2001, **settings)
    yolo2dpu.build("report", **settings | {"method": "non-overflow", "fps": ""})
    assert "Accuracy against time" not in Path("mine/report.html").read_text()
    assert load_settings({"settings": "mine/fit.toml"}).out == Path("mine")
    yolo2dpu.build("evaluate", settings="mine/fit.toml", out="best")
    assert json.loads(Path("best/evaluation.json").read_text())["int8"]["ap"] == pytest.approx(
        result["best"]["score"], abs=2e-3
    )

    times = {"version": 1, "width": 96, "height": 96, "preprocess_ms": 8, "postprocess_ms": 2, "transfer_ms": 1}
    Path("bench.json").write_text(json.dumps(times))
    yolo2dpu.build("fit", fps=2000, bench="bench.json", **settings | {"prunes": "0", "sizes": "96"})
    assert (
        "Nothing reaches 2000 frames a second. The closest is size=96x96 prune=0, at an estimated 100.0"
        in capsys.readouterr().out
    )
    assert not Path("mine/fit.toml").exists()
