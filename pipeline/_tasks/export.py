"""The float and int8 models as ONNX or TensorFlow Lite."""

from importlib.util import find_spec

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json, write_json
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._tasks.shared import float_stage, integers_stage

_TFLITE_IMAGES = 64


def _check(settings: Settings) -> None:
    if "onnx" in settings.format and find_spec("onnx") is None:
        raise UserError("format=onnx needs the onnx package. Run `pip install onnx`, or use format=tflite.")


def _run(job: Job) -> None:
    from yolo2dpu.network._formats.tensorflow.tflite import write_tflite
    from yolo2dpu.pipeline import _built as built

    settings, model = job.settings, built.load_to_quantize(job.settings)
    quantized = built.load_integers(settings, model.graph)
    shape = model.graph.input.shape
    files = []
    for width, height in settings.sizes or [(shape.width, shape.height)]:
        graph = model.resized(width, height).graph
        contents: dict[str, bytes] = {}
        if "onnx" in settings.format:
            from yolo2dpu.network._formats.onnx.writer import write_onnx

            contents |= {"float.onnx": write_onnx(graph), "int8.onnx": write_onnx(quantized.resized(width, height))}
        if "tflite" in settings.format:
            images = built.calibration_images(job.out, graph, _TFLITE_IMAGES)
            contents |= {"float.tflite": write_tflite(graph), "int8.tflite": write_tflite(graph, images)}
        for ending, content in contents.items():
            files.append(f"{settings.name}_{width}x{height}_{ending}")
            job.path(f"export/{files[-1]}").write_bytes(content)
    write_json(job.path("export/export.json"), {"files": files, "model": model.describe()})


def _show(settings: Settings) -> None:
    for name in read_json(settings.out / "export/export.json")["files"]:
        say(f"Wrote {settings.out / 'export' / name}.")


STAGE = Stage(
    "export",
    "write the float and int8 models as ONNX or TensorFlow Lite",
    _run,
    needs=lambda settings: [float_stage(settings), "dataset", integers_stage(settings)],
    settings=("format", "sizes", "name"),
    check=_check,
    show=_show,
)
