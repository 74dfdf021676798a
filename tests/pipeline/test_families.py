"""Every kind of head and activation, through all the tasks."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import yolo2dpu
from support import exports, run
from support.board import ON_THE_EMULATOR, PYTHON
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.loaders import calibration_images, load_quantized


def stored(name):
    return json.loads(Path("out", name).read_text())


@pytest.mark.parametrize(
    ("family", "extra"),
    [(exports.yolov5, {"finetune": 2}), (exports.yolox, {"refine": "no"}), (exports.yolov8, {"prune": 0.1})],
)
def test_from_an_export_to_the_boards_boxes(small, family, extra):
    settings = {"model": family("model.onnx"), "calib": "photos", "images": "photos/0.png"} | extra
    yolo2dpu.build("rehearse", "detect", "evaluate", "export", **settings)
    (board,), (ours,) = (stored(f"{name}/detections.json")["images"] for name in ("rehearsal", "detect"))
    assert board["detections"] == ours["int8"] != []
    assert 0.3 < stored("evaluation.json")["curves"]["agreement"] < 1 and stored("model.json")["version"] == 3
    assert stored("evaluation.json")["int8"]["agreement"] > 0.2
    model = load_quantized(Path("out"))
    image = calibration_images(Path("out"), model.preprocessor, 1)
    heads = onnxruntime.InferenceSession("out/export/yolo_64x32_int8.onnx").run(None, {"input_1": as_float(image)})
    exported = Decoder(model.description, 0.1).decode([head[0] for head in heads], [1] * len(heads), (64, 32))
    simulated = Decoder(model.description, 0.1).decode(
        [head[0] for head in runner(model.graph)(image)], [1] * len(heads), (64, 32)
    )
    assert len(exported.scores) and np.array_equal(exported.corners, simulated.corners)
    # The board's own Python and numpy, with the emulator as its DPU.
    run([PYTHON, "-B", "out/package/run.py", "detect", "photos/0.png", "--json=old.jsonl"], env=ON_THE_EMULATOR)
    assert json.loads(Path("old.jsonl").read_text())["detections"] == board["detections"]
