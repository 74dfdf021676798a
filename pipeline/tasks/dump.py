"""Every layer's integers, in the vendor's files."""

from yolo2dpu.common.console import say
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.tasks.shared import chosen_photos, image_inputs


def _run(job: Job) -> None:
    from yolo2dpu.datasets.images import preprocessed
    from yolo2dpu.network.arithmetic import as_float
    from yolo2dpu.network.formats.tensorflow.dump import dump_tensors
    from yolo2dpu.pipeline.artifacts.loaders import EVAL_MODEL, load_quantized

    model = load_quantized(job.out)
    batch = preprocessed(chosen_photos(job, job.settings.batch, 1), model.preprocessor)
    dump_tensors(
        job.out / EVAL_MODEL, [{model.graph.input.name: as_float(batch)}], job.target / "dump", False, lambda _: None
    )


TASK = Task(
    "dump",
    "write each layer's int8 values for one batch of images=, as decent_q dump does",
    _run,
    makes=("dump/",),
    needs=lambda _: ["freeze", "dataset", "quantize"],
    settings=("batch",),
    facts=image_inputs,
    check=image_inputs,
    show=lambda settings: say(f"The layers' values are in {settings.out / 'dump'}."),
)
