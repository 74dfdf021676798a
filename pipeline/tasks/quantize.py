"""Write the int8 model: in our own file, and in the two that Xilinx's quantizer would have written."""

import math

from yolo2dpu.board.model.tiling import tile_count
from yolo2dpu.common.console import say
from yolo2dpu.common.files import sha256_of
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.settings import Settings

_CHECK_OPERATIONS = 1e11  # that the closing check may spend on each of float and int8
_FEWEST_CHECK_IMAGES = 2
_MOST_CHECK_INPUTS = 64
_FLOAT_BYTES = 4


def _run(job: Job) -> None:
    """Write the model files, and quantize.json with a quick comparison to float on hold-out images."""
    from yolo2dpu.network.cost import parameter_count, total_operations
    from yolo2dpu.network.formats.tensorflow.deploy import why_no_deploy_model, write_deploy
    from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def
    from yolo2dpu.network.model_archive import write_archive
    from yolo2dpu.pipeline.artifacts import loaders
    from yolo2dpu.pipeline.artifacts.stages import load_last_stage
    from yolo2dpu.pipeline.evaluation.summary import quick_check

    settings = job.settings
    original = loaders.load_float(job.out)
    graph = load_last_stage(settings)
    write_archive(job.path(loaders.INT8_MODEL), original.with_graph(graph))
    no_deploy_model = why_no_deploy_model(graph)
    if not no_deploy_model:
        job.path(loaders.DEPLOY_MODEL).write_bytes(write_deploy(graph))
    job.path(loaders.EVAL_MODEL).write_bytes(write_graph_def(graph))
    affordable = min(int(_CHECK_OPERATIONS / max(total_operations(graph), 1)), _MOST_CHECK_INPUTS)
    inputs = max(_FEWEST_CHECK_IMAGES, affordable)
    photos = loaders.holdout_set(settings).photos[: math.ceil(inputs / tile_count(original.tiling))]
    Quantization(
        version=Quantization.NEWEST,
        float_bytes=_FLOAT_BYTES * parameter_count(original.graph),
        int8_bytes=parameter_count(graph),
        images=len(photos),
        **quick_check(original, graph, photos)._asdict(),
        model=original.describe(),
        float_sha256=sha256_of(job.out / loaders.FLOAT_MODEL),
        no_deploy_model=no_deploy_model,
    ).write(job.target)


def _show(settings: Settings) -> None:
    """Print the int8 model's size, its agreement with the float one, and where its files are."""
    found = Quantization.read(settings.out)
    say(f"\nQuantized {settings.subject}.")
    say(f"  size       {found.float_bytes / 1e6:.2f} MB of float parameters, {found.int8_bytes / 1e6:.2f} MB in int8")
    if found.agreement is not None:
        say(
            f"  agreement  {found.agreement:.1%} with the float model's {found.float_boxes} boxes on "
            f"{found.images} calibration images"
        )
    elif found.float_boxes == 0:
        say(
            f"  agreement  unknown: the float model finds nothing on {found.images} calibration images; "
            f"`report` says why"
        )
    else:
        say(f"  agreement  {found.snr_db:.1f} dB between float and int8 outputs; add cfg= or anchors= to compare boxes")
    folder = settings.out / "quantize_results"
    if found.no_deploy_model:
        say(f"  files      {settings.out / 'quantized.npz'} and {folder / 'quantize_eval_model.pb'}")
        say(f"  left out   deploy_model.pb, since {found.no_deploy_model}. `package` does not need it")
    else:
        say(f"  files      {folder}/deploy_model.pb and quantize_eval_model.pb")
    say("  next       `report` shows the accuracy, and `package` builds for the board")


WORK = Work(
    run=_run,
    makes=("quantized.npz", Quantization.FILE, "quantize_results/quantize_eval_model.pb"),
    settings=("seed",),
    example="model=my.cfg calib=photos",
    also_takes=("model", "size", "calib", "calib_count", "refine", "prune", "widen", "finetune"),
    show=_show,
)
