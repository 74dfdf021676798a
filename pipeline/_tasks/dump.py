"""Every layer's integers, in the vendor's files."""

from yolo2dpu.common._console import say
from yolo2dpu.common._files import read_json
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._tasks.shared import chosen_photos, image_inputs


def _run(job: Job) -> None:
    from yolo2dpu.datasets._images import letterboxed
    from yolo2dpu.network._float import as_float
    from yolo2dpu.network._formats.tensorflow.dump import dump_tensors
    from yolo2dpu.pipeline._built import EVAL_MODEL

    model = read_json(job.out / "model.json")
    batch = letterboxed(chosen_photos(job, job.settings.batch, 1), (model["height"], model["width"], model["channels"]))
    dump_tensors(job.out / EVAL_MODEL, [{model["input"]: as_float(batch)}], job.target / "dump", False, lambda _: None)


STAGE = Stage(
    "dump",
    "write each layer's int8 values for one batch of images=, as decent_q dump does",
    _run,
    needs=lambda _: ["freeze", "dataset", "quantize"],
    settings=("batch",),
    inputs=image_inputs,
    check=image_inputs,
    show=lambda settings: say(f"The layers' values are in {settings.out / 'dump'}."),
)
