"""Our TensorFlow Lite exports, in its own interpreter and in `inspect`."""

import shutil

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import yolo2dpu
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs, load_float
from yolo2dpu.pipeline.settings import Settings


@pytest.fixture(scope="module")
def out(demo, tmp_path_factory):
    """A copy of the demo's folder, with its exports at 160x128."""
    copy = shutil.copytree(demo["out"], tmp_path_factory.mktemp("tflite") / "out")
    return yolo2dpu.build("export", **demo | {"out": copy, "format": "tflite", "sizes": "160x128"})


@pytest.mark.parametrize(("kind", "tolerance"), [("float", 1e-5), ("int8", 0.08)])
def test_tflite_gives_our_outputs(out, kind, tolerance):
    model = load_float(out).resized(160, 128)
    image = as_float(calibration_inputs(Settings(out=out), model, 1))
    interpreter = Interpreter(str(out / f"export/yolo_160x128_{kind}.tflite"))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    for details, wanted in zip(interpreter.get_output_details(), runner(model.graph)(image), strict=True):
        found = interpreter.get_tensor(details["index"])
        assert np.linalg.norm(found - wanted) < tolerance * np.linalg.norm(wanted)


def test_inspecting_the_export_gives_the_work_of_the_model(out, capsys):
    yolo2dpu.build("inspect", size="160x128", out="own")
    work = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Work")).split(" Param")[0]
    yolo2dpu.build("inspect", model=out / "export/yolo_160x128_int8.tflite", out="other")
    assert work in capsys.readouterr().out
