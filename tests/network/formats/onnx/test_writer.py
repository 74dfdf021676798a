import json
import shutil

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import yolo2dpu
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.loaders import calibration_images, load_float, load_quantized


def ours(out, kind, width, height):
    model = (load_quantized if kind == "int8" else load_float)(out).resized(width, height)
    image = as_float(calibration_images(out, model.preprocessor, 1))
    return image, runner(model.graph)(image)


def test_onnx_runtime_gives_our_outputs_and_the_scales_are_ours(small):
    out = yolo2dpu.build("export", "quantize", sizes="32,64x48", **small)
    for kind, tolerance in ("float", 1e-4), ("int8", 0):
        for width, height in (32, 32), (64, 48):
            path = out / f"export/yolo_{width}x{height}_{kind}.onnx"
            onnx.checker.check_model(path, full_check=True)
            image, expected = ours(out, kind, width, height)
            for found, wanted in zip(
                onnxruntime.InferenceSession(path).run(None, {"input_1": image}), expected, strict=True
            ):
                np.testing.assert_allclose(found, wanted, atol=tolerance, rtol=0)
    sizes = json.loads((out / "export/export.json").read_text())["sizes"]
    assert [(size["files"][0], size["model"]["heads"][0]["shape"][:2]) for size in sizes] == [
        ("yolo_32x32_float.onnx", [4, 4]),
        ("yolo_64x48_float.onnx", [6, 8]),
    ]
    body = onnx.load(path).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in body.initializer}
    positions = [-np.log2(constants[node.input[1]]) for node in body.node if node.op_type == "QuantizeLinear"]
    assert positions == [layer.position for layer in load_quantized(out).graph.layers]


def test_tflite_gives_our_outputs_and_can_be_inspected(demo, capsys):
    shutil.copytree(demo["out"], "out")
    out = yolo2dpu.build("export", **demo | {"out": "out", "format": "tflite", "sizes": "160x128"})
    image, expected = ours(out, "float", 160, 128)
    for kind, tolerance in ("float", 1e-5), ("int8", 0.08):
        interpreter = Interpreter(f"out/export/yolo_160x128_{kind}.tflite")
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
        interpreter.invoke()
        for details, wanted in zip(interpreter.get_output_details(), expected, strict=True):
            assert np.linalg.norm(interpreter.get_tensor(details["index"]) - wanted) < tolerance * np.linalg.norm(
                wanted
            )
    capsys.readouterr()
    yolo2dpu.build("inspect", size="160x128", out="own")
    work = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Work")).split(" Param")[0]
    yolo2dpu.build("inspect", model="out/export/yolo_160x128_int8.tflite", out="other")
    assert work in capsys.readouterr().out
