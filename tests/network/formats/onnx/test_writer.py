"""Our ONNX exports, in ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import yolo2dpu
from support.models import everything, write_model, write_photos
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs, load_float, load_quantized
from yolo2dpu.pipeline.settings import Settings


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """The folder of a tiny model with every kind of layer, exported at two sizes."""
    folder = tmp_path_factory.mktemp("onnx")
    write_photos(folder / "photos", 10, (36, 48, 3))
    settings = {"model": write_model(folder, everything()), "calib": folder / "photos", "refine": "no"}
    with pytest.MonkeyPatch.context() as patch:  # as each test is isolated
        patch.chdir(folder)
        patch.setenv("YOLO2DPU_CACHE", str(folder / "cache"))
        patch.setenv("YOLO2DPU_MIRROR", "unset://no-server")
        return yolo2dpu.build("export", "quantize", sizes="32,64x48", out=folder / "out", **settings)


@pytest.mark.parametrize(("width", "height"), [(32, 32), (64, 48)])
@pytest.mark.parametrize(("kind", "load", "tolerance"), [("float", load_float, 1e-4), ("int8", load_quantized, 0)])
def test_onnx_runtime_gives_our_outputs(out, kind, load, tolerance, width, height):
    path = out / f"export/yolo_{width}x{height}_{kind}.onnx"
    onnx.checker.check_model(path, full_check=True)
    model = load(out).resized(width, height)
    image = as_float(calibration_inputs(Settings(out=out), model, 1))
    outputs = onnxruntime.InferenceSession(path).run(None, {"input_1": image})
    for found, wanted in zip(outputs, runner(model.graph)(image), strict=True):
        np.testing.assert_allclose(found, wanted, atol=tolerance, rtol=0)


def test_export_json_describes_each_size(out):
    sizes = json.loads((out / "export/export.json").read_text())["sizes"]
    assert [(size["files"][0], size["model"]["heads"][0]["shape"][:2]) for size in sizes] == [
        ("yolo_32x32_float.onnx", [4, 4]),
        ("yolo_64x48_float.onnx", [6, 8]),
    ]


def test_the_scales_are_our_positions(out):
    body = onnx.load(out / "export/yolo_64x48_int8.onnx").graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in body.initializer}
    positions = [-np.log2(constants[node.input[1]]) for node in body.node if node.op_type == "QuantizeLinear"]
    assert positions == [layer.position for layer in load_quantized(out).graph.layers]
