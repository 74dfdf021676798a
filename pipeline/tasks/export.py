"""Write the float and int8 models as ONNX or TensorFlow Lite."""

from yolo2dpu.board.model.tiling import read_tiling
from yolo2dpu.common.console import say
from yolo2dpu.pipeline.artifacts.schemas.export import Export, ExportedSize
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.settings import Settings

_TFLITE_IMAGES = 64  # on which its converter calibrates


def _run(job: Job) -> None:
    """Write both models in each format= and at each of sizes=, and export.json, which lists the files."""
    from yolo2dpu.network.formats.tensorflow.tflite import write_tflite
    from yolo2dpu.network.model_archive import as_metadata
    from yolo2dpu.pipeline.artifacts import loaders
    from yolo2dpu.pipeline.artifacts.stages import load_last_stage

    settings = job.settings
    model = loaders.load_last_float(settings)
    quantized = load_last_stage(settings)
    shape = model.graph.input.shape
    sizes = []
    for width, height in settings.sizes or [(shape.width, shape.height)]:
        resized = model.resized(width, height)
        graph = resized.graph
        stem = f"{settings.name}_{width}x{height}"
        contents: dict[str, bytes] = {}
        if "onnx" in settings.format:
            from yolo2dpu.network.formats.onnx.writer import write_onnx

            contents["float.onnx"] = write_onnx(graph, as_metadata(resized))
            contents["int8.onnx"] = write_onnx(quantized.resized(width, height))
        if "tflite" in settings.format:
            images = loaders.calibration_inputs(settings, resized, _TFLITE_IMAGES)
            contents |= {"float.tflite": write_tflite(graph), "int8.tflite": write_tflite(graph, images)}
        for ending, content in contents.items():
            job.path(f"export/{stem}_{ending}").write_bytes(content)
        sizes.append(ExportedSize(files=[f"{stem}_{ending}" for ending in contents], model=resized.describe()))
    Export(files=[name for size in sizes for name in size.files], model=sizes[0].model, sizes=sizes).write(job.target)


def _show(settings: Settings) -> None:
    """Print the path of each file that was written, and what a tiled model's files leave to their user."""
    export = Export.read(settings.out)
    for name in export.files:
        say(f"Wrote {settings.out / 'export' / name}.")
    if tiling := read_tiling(export.model):
        say(
            f"Each takes one tile at a time. Cut a picture into {tiling} tiles that overlap by {tiling.overlap:.0%}, "
            "and join their boxes."
        )


WORK = Work(
    run=_run,
    makes=(Export.FILE,),
    settings=("format", "sizes", "name"),
    example="model=my.cfg calib=photos format=onnx,tflite",
    show=_show,
)
