"""The tasks on a tiny model with attention and masks, which dnnc's files cannot express."""

import contextlib
import io
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import yolo2dpu
from support.attention_models import attention_model
from support.models import like_yolov5, write_model, write_photos
from yolo2dpu import UserError
from yolo2dpu.network.model_archive import write_archive
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.loaders import load_quantized
from yolo2dpu.pipeline.decent_q.cli import main as decent_q

TASKS = "inspect", "quantize", "export", "dump", "compile", "rehearse"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The model's settings and what its build printed, in a folder that held an ordinary model's results."""
    folder = tmp_path_factory.mktemp("attention")
    write_photos(folder / "photos", 4, (32, 48, 3))
    settings = {"calib": folder / "photos", "images": folder / "photos/0.png", "refine": "no", "out": folder / "out"}
    write_archive(folder / "attention.npz", attention_model(masks=True, one_to_one=True), with_names=True)
    with contextlib.chdir(folder):
        yolo2dpu.build("compile", model=write_model(folder, like_yolov5()), **settings)
        settings["model"] = folder / "attention.npz"
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            yolo2dpu.build(*TASKS, **settings)
    return SimpleNamespace(settings=settings, out=folder / "out", printed=printed.getvalue())


def test_inspect_shows_the_new_layers_the_task_and_the_head(built):
    kinds = [layer["kind"] for layer in json.loads((built.out / "inspect.json").read_text())["layers"]]
    assert (kinds.count("attention"), kinds.count("depth-to-space")) == (2, 1)
    assert "Its task is segment: boxes with masks, from 4 prototypes. Its heads are one-to-one" in built.printed
    assert "2 head(s) of attention, among 6x4 pixels" in built.printed


def test_the_deploy_model_is_left_out_with_the_reason_and_no_earlier_one_remains(built):
    assert "deploy_model.pb, since dnnc's format cannot express this model's attention" in built.printed
    assert not (built.out / "quantize_results/deploy_model.pb").exists()


def test_the_files_for_dnnc_are_left_out_too(built):
    assert "The files for Xilinx's compiler are left out" in built.printed
    assert {path.suffix for path in (built.out / "compile").iterdir()} == {".elf", ".json"}


def test_asking_for_dnnc_is_refused(built, monkeypatch):
    copy = shutil.copytree(built.out.parent, "copy")
    monkeypatch.chdir(copy)
    with pytest.raises(UserError, match=r"cannot express this model's attention.*compiler=builtin"):
        yolo2dpu.build("compile", compiler="dnnc")


@pytest.mark.parametrize("settings", [{}, {"prune": 0.25}])
def test_too_large_an_attention_is_refused_before_it_is_calibrated_or_pruned(built, settings):
    with pytest.raises(UserError, match=r"3136 pixels.*size=440 or less"):
        yolo2dpu.build("quantize", model=built.settings["model"], calib=built.settings["calib"], size=448, **settings)
    assert not {"calibration.json", "pruned"} & {path.name for path in Path("out").iterdir()}


def test_a_dnnc_that_is_only_on_the_path_is_passed_over(built, monkeypatch, tmp_path):
    (tmp_path / "dnnc").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "dnnc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.chdir(shutil.copytree(built.out.parent, "copy"))
    out = yolo2dpu.build("compile")
    assert json.loads((out / "compile/compile.json").read_text())["compiler"] == "builtin"


def test_the_package_finds_the_simulators_boxes(built):
    found = json.loads((built.out / "rehearsal/detections.json").read_text())["images"][0]["detections"]
    wanted = yolo2dpu.load(built.out).detect(built.settings["images"])
    assert found
    np.testing.assert_allclose([each["box"] for each in found], wanted.corners, atol=0.1)


def test_dump_has_the_simulators_values(built):
    model = load_quantized(built.out)
    image = model.preprocessor.preprocess(cv2.imread(str(built.settings["images"])))[None]
    name = model.graph.outputs[0]
    file = model.graph[name].output_node.replace("/", "_")
    dumped = np.fromfile(built.out / f"dump/dump_results_0/{file}_aquant.bin", np.int8)
    np.testing.assert_array_equal(dumped, np.ldexp(runner(model.graph)(image)[0].ravel(), model.graph.position(name)))


def test_a_second_run_is_up_to_date(built, capsys, monkeypatch):
    monkeypatch.chdir(built.out.parent)
    yolo2dpu.build(*TASKS, **built.settings)
    assert not [line for line in capsys.readouterr().out.splitlines() if line.startswith(".  ")]


def test_decent_q_refuses_it_before_calibrating(built, monkeypatch, capsys):
    outputs = ",".join(json.loads((built.out / "model.json").read_text())["outputs"])
    flags = f"--input_nodes input_1 --input_shapes ?,32,48,3 --output_nodes {outputs} --input_fn random".split()
    monkeypatch.setattr("sys.argv", ["decent_q", "quantize", f"--input_frozen_graph={built.out}/frozen.pb", *flags])
    assert decent_q() != 0
    printed = capsys.readouterr()
    assert "cannot become a deploy_model.pb" in printed.err
    assert "Calibrating" not in printed.out
