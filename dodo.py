"""The list of tasks, in the order of the flow, with what each needs. Asking for a task runs those, and nothing else.

    labelled photos ── data ── train ─┐
    model ────────────────────────────┴─ freeze ── inspect ─┐             ┌─ evaluate ── report
                                                            ├─ calibrate ── quantize ── compile ── package ─┬─ deploy
    images ──────────────────────────────────────── dataset ┘             └─ detect, dump, export           └─ rehearse

`prune` comes before `calibrate` and `finetune` after it, if their settings ask for them. `validation` gathers the
images for `evaluate`, and for `fit`, which tries the flow at several sizes. With data=, `fit` runs its own trainings.
`draft` labels more photographs with the model of `freeze`.

A task's work is in the file of its name in pipeline/tasks/. A need is "task" for all that task's files, or
"task:file" for one of them, so that a change to the others reruns nothing.

`./doit`, `yolo2dpu` and `yolo2dpu.build` read this file as `yolo2dpu.dodo`, through the link api/dodo.py.
"""

from collections.abc import Iterator

from yolo2dpu.pipeline.engine.plain_doit import PlainDoit
from yolo2dpu.pipeline.engine.runner import DoitTask
from yolo2dpu.pipeline.engine.task import Task, by_name
from yolo2dpu.pipeline.image_inputs import validates_on_holdout
from yolo2dpu.pipeline.model_inputs import scores_board_alone
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import deploy_model_path, is_elf

TASKS = by_name(
    # From labelled photographs to a model
    Task(
        "data",
        "read the labelled set, divide it, and say what about it will hurt (with data=)",
    ),
    Task(
        "train",
        "train the model on the classes of a labelled set (with data=)",
        needs=lambda _: ["data:data/train.json", "data:data/valid.json"],
    ),
    # From a model and images to int8
    Task(
        "freeze",
        "read the model, fold its batch norms and legalize it for the DPU",
        needs=lambda settings: _when(settings.data, "train:trained/model.npz", "train:trained/model.json"),
    ),
    Task(
        "inspect",
        "list the model's inputs, outputs, ops and layers, and check them against the DPU",
        needs=lambda settings: _when(not is_elf(settings), "freeze"),
    ),
    Task(
        "dataset",
        "sample the calibration images, downloading them if need be",
        needs=lambda settings: _when(settings.data and not settings.calib, "data"),
    ),
    Task(
        "prune",
        "remove the channels that matter least per DPU cycle, and reconstruct the rest (with prune=)",
        needs=lambda _: ["freeze:model.npz", "freeze:model.json", "dataset"],
        after=["inspect"],  # so that a layer the DPU cannot run is reported before the long work
    ),
    Task(
        "calibrate",
        "choose each tensor's position, and refine the weights",
        needs=lambda settings: [_float_weights(settings), "dataset"],
        after=["inspect"],
    ),
    Task(
        "finetune",
        "train the quantized network on the labels of data=, or else to match the float one (with finetune=)",
        needs=lambda settings: [
            "freeze:model.npz",
            _float_weights(settings),
            "dataset",
            "calibrate",
            *_when(settings.data, "data"),
        ],
    ),
    Task(
        "quantize",
        "write the int8 model, also as deploy_model.pb and quantize_eval_model.pb",
        needs=lambda settings: ["freeze", "dataset", _last_float_task(settings), _last_int8_task(settings)],
    ),
    # How good it is
    Task(
        "validation",
        "gather the validation images and their labels",
        needs=lambda settings: [*_when(settings.data, "data"), *_when(validates_on_holdout(settings), "dataset")],
    ),
    Task(
        "evaluate",
        "measure COCO AP in float and int8, and score a board's results",
        needs=lambda settings: [
            "validation",
            *_when(not scores_board_alone(settings), "freeze", _last_float_task(settings), "calibrate", "quantize"),
        ],
    ),
    Task(
        "report",
        "write report.html: the verdict, the best threshold, and where the model fails",
        needs=lambda settings: [
            "freeze",
            "dataset",
            _last_float_task(settings),
            "calibrate",
            _last_int8_task(settings),
            "quantize",
            "validation",
            "evaluate",
            *_when(settings.data, "data", "train"),
            *_when(settings.fps and not settings.data, "fit"),
        ],
    ),
    Task(
        "detect",
        "draw the boxes on images= or on a video, and write them as JSON",
        needs=lambda _: ["freeze", "dataset", "quantize"],
    ),
    Task(
        "draft",
        "draft labels for the unlabelled pictures of data= or images=, to correct in CVAT or Label Studio",
        needs=lambda settings: ["freeze", *_when(settings.data, "data")],
    ),
    Task(
        "dump",
        "write each layer's int8 values for one batch of images=, as decent_q dump does",
        needs=lambda _: ["freeze", "dataset", "quantize"],
    ),
    Task(
        "export",
        "write the float and int8 models as ONNX or TensorFlow Lite",
        needs=lambda settings: [_last_float_task(settings), "dataset", _last_int8_task(settings), "quantize"],
    ),
    Task(
        "fit",
        "find the most accurate size, pruning level and, with data=, starting model that reach fps=",
        needs=lambda settings: [
            *_when(settings.data, "data:data/train.json", "data:data/valid.json"),
            *_when(not settings.data, "freeze:model.npz", "freeze:model.json", "validation"),
            "dataset",
        ],
    ),
    # To the board
    Task(
        "compile",
        "compile the model for the DPU, and check the program on an emulator",
        needs=lambda settings: _model_to_compile(settings),
    ),
    Task(
        "package",
        "build the folder and the archive that run on the board",
        needs=lambda settings: [*_when(settings.data, "data"), *_model_to_compile(settings), "compile"],
    ),
    Task(
        "rehearse",
        "run the package here, on an emulated DPU: its self-test, any app=, then images=",
        needs=lambda settings: [*_model_to_compile(settings), "package"],
    ),
    Task(
        "deploy",
        "send the package to host= over ssh, run its self-test, and switch to it if it passes",
        needs=lambda _: ["package"],
    ),
    Task(
        "rollback",
        "put host= back on the package before the last deploy",
    ),
    Task(
        "status",
        "say what is current, what is stale and why, and how the folder was made",
    ),
)


def _when(condition: object, *needs: str) -> list[str]:
    """The needs if the condition holds, and otherwise none."""
    return list(needs) if condition else []


def _last_float_task(settings: Settings) -> str:
    """The task that makes the float model which is quantized."""
    return "prune" if settings.prune else "freeze"


def _float_weights(settings: Settings) -> str:
    """The archive of the float model which is quantized. It lacks the class names, so new ones rerun nothing."""
    return "prune:pruned/model.npz" if settings.prune else "freeze:model.npz"


def _last_int8_task(settings: Settings) -> str:
    """The task that gives the int8 model its final weights and positions."""
    return "finetune" if settings.finetune else "calibrate"


def _model_to_compile(settings: Settings) -> list[str]:
    """The tasks that make the int8 model and a picture to try it on. A deploy model as model= is int8 already."""
    if deploy_model_path(settings):
        return _when(settings.calib, "dataset")
    return ["freeze", "dataset", "quantize"]


# What a plain `doit` looks for. Its command line is read only when it asks.

DOIT_CONFIG = PlainDoit(TASKS)


def task_all() -> Iterator[DoitTask]:
    """Give doit each of the tasks above, under its own name."""
    yield from DOIT_CONFIG.pipeline.doit_tasks()
