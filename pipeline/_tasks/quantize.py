"""The two files that Xilinx's quantizer would have written."""

from yolo2dpu.common._console import say
from yolo2dpu.common._files import read_json, write_json
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._tasks.shared import float_stage, integers_stage

_CHECK_OPERATIONS = 1e11  # that the closing check may spend on each of float and int8


def _run(job: Job) -> None:
    from yolo2dpu.network._cost import parameter_count, total_operations
    from yolo2dpu.network._formats.tensorflow.deploy import write_deploy
    from yolo2dpu.network._formats.tensorflow.stock_writer import write_stock
    from yolo2dpu.pipeline import _built as built
    from yolo2dpu.pipeline._evaluation.summary import quick_check

    original = built.load_float(job.out)
    graph = built.load_integers(
        job.settings, (built.load_to_quantize(job.settings) if job.settings.prune else original).graph
    )
    job.path(built.DEPLOY_MODEL).write_bytes(write_deploy(graph))
    job.path(built.EVAL_MODEL).write_bytes(write_stock(graph))
    photos = built.held_aside(job.settings).photos[: max(2, int(_CHECK_OPERATIONS / max(total_operations(graph), 1)))]
    sizes = {"float_bytes": 4 * parameter_count(original.graph), "int8_bytes": parameter_count(graph)}
    write_json(job.path("quantize.json"), sizes | quick_check(original, graph, photos) | {"model": original.describe()})


def _show(settings: Settings) -> None:
    found = read_json(settings.out / "quantize.json")
    say(f"\nQuantized {settings.model or 'the built-in demo'}.")
    say(
        f"  size       {found['float_bytes'] / 1e6:.2f} MB of float parameters, "
        f"{found['int8_bytes'] / 1e6:.2f} MB in int8"
    )
    if found["agreement"] is not None:
        say(
            f"  agreement  {found['agreement']:.1%} with the float model's {found['float_boxes']} boxes on "
            f"{found['images']} calibration images"
        )
    elif found["float_boxes"] == 0:
        say(
            f"  agreement  unknown: the float model finds nothing on {found['images']} calibration images; "
            f"`report` says why"
        )
    else:
        say(f"  agreement  {found['snr_db']:.1f} dB between float and int8 outputs; add cfg= to compare boxes")
    say(f"  files      {settings.out / 'quantize_results'}/deploy_model.pb and quantize_eval_model.pb")
    say("  next       `report` shows the accuracy, and `package` builds for the board; give them the same settings")


STAGE = Stage(
    "quantize",
    "write deploy_model.pb and quantize_eval_model.pb",
    _run,
    needs=lambda settings: ["freeze", "dataset", float_stage(settings), integers_stage(settings)],
    settings=("seed",),
    show=_show,
)
