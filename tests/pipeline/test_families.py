"""Every kind of head and activation, through all the tasks."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import yolo2dpu
from support import exports, run
from support.board import ON_THE_EMULATOR, PYTHON
from support.models import write_photos
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs, load_quantized
from yolo2dpu.pipeline.settings import Settings

FAMILIES = {"yolov5": {"finetune": 2, "refine": "no"}, "yolox": {"refine": "no"}, "yolov8": {"prune": 0.1}}


@pytest.fixture(scope="module", params=FAMILIES)
def out(request, tmp_path_factory, quick_pruning):
    """The output folder of one family's export, with the folder of its pictures beside it."""
    folder = tmp_path_factory.mktemp(request.param)
    with chdir(folder):
        write_photos("photos", 10, (36, 48, 3))
        model = getattr(exports, request.param)("model.onnx")
        settings = {"model": model, "calib": "photos", "images": "photos/0.png"} | FAMILIES[request.param]
        yolo2dpu.build("rehearse", "detect", "evaluate", "export", **settings)
    return folder / "out"


def stored(path):
    return json.loads(path.read_text())


def rehearsed_boxes(out):
    (image,) = stored(out / "rehearsal/detections.json")["images"]
    return image["detections"]


def test_the_package_finds_the_simulators_boxes(out):
    (ours,) = stored(out / "detect/detections.json")["images"]
    assert rehearsed_boxes(out) == ours["int8"] != []


def test_the_boards_own_python_finds_the_same_boxes(out):
    arguments = "detect", out.parent / "photos/0.png", "--json=found.jsonl"
    run([PYTHON, "-B", out / "package/run.py", *arguments], env=ON_THE_EMULATOR)
    assert stored(Path("found.jsonl"))["detections"] == rehearsed_boxes(out)


def test_each_form_agrees_with_the_float_model(out):
    evaluation = stored(out / "evaluation.json")
    assert evaluation["curves"]["agreement"] > 0.3
    assert evaluation["curves"]["top_score"] != evaluation["float"]["top_score"]
    assert evaluation["int8"]["agreement"] > 0.2


def test_the_description_has_the_newest_version(out):
    assert stored(out / "model.json")["version"] == 3


def test_the_exported_int8_model_finds_the_simulators_boxes(out):
    model = load_quantized(out)
    image = calibration_inputs(Settings(out=out), model, 1)

    def corners(outputs):
        decoder = Decoder(model.description, 0.1)
        return decoder.decode([output[0] for output in outputs], [1] * len(outputs), (64, 32)).corners

    session = onnxruntime.InferenceSession(out / "export/yolo_64x32_int8.onnx")
    exported = corners(session.run(None, {"input_1": as_float(image)}))
    assert len(exported) > 0
    assert np.array_equal(exported, corners(runner(model.graph)(image)))
