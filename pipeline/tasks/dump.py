"""Write every layer's integers, in the vendor's files."""

from yolo2dpu.common.console import say
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.image_inputs import chosen_photos, image_facts, image_paths


def _run(job: Job) -> None:
    """Run one batch through quantize_eval_model.pb, and write its tensors into dump/.

    A tiled model's batch has all the tiles of as many pictures as batch= has room for, and of one at least.
    """
    from yolo2dpu.board.model.tiling import tile_count
    from yolo2dpu.datasets.images import preprocessed
    from yolo2dpu.network.arithmetic import as_float
    from yolo2dpu.network.formats.tensorflow.dump import dump_tensors
    from yolo2dpu.pipeline.artifacts.loaders import EVAL_MODEL, load_quantized

    model = load_quantized(job.out)
    photos = chosen_photos(job, most=max(job.settings.batch // tile_count(model.tiling), 1), default=1)
    batch = preprocessed(photos, model.preprocessor, model.tiling)
    feed = {model.graph.input.name: as_float(batch)}
    dump_tensors(job.out / EVAL_MODEL, [feed], job.target / "dump", False, lambda _: None)


WORK = Work(
    run=_run,
    makes=("dump/",),
    settings=("batch",),
    facts=image_facts,
    example="model=my.cfg calib=photos images=dog.jpg",
    also_takes=("images",),
    check=image_paths,
    show=lambda settings: say(f"The layers' values are in {settings.out / 'dump'}."),
)
