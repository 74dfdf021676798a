"""What `help` and `help TASK` print."""

import textwrap
from collections.abc import Collection, Iterator

from yolo2dpu.pipeline.settings import Settings, as_text
from yolo2dpu.pipeline.tasks import TASKS

DOIT_COMMANDS = {
    "list": "the tasks; with -s, whether each is up to date",
    "info": "TASK: its files, and why it would run",
    "clean": "[TASK...]: remove the files that they wrote, and none of yours",
    "forget": "[TASK...]: have them run again next time",
}
GROUPS = {
    "The model": "model weights cfg names anchors masks family size classes input_nodes output_nodes",
    "How it is fed": "resize padding channel_order input_range mean std",
    "Training": "data minutes epochs mirror recolour run_size",
    "Quantizing": "calib calib_count seed refine method batch prune widen finetune",
    "Judging it": "val labels rename val_count detections photographs scheduler",
    "Trying it": "images score nms",
    "Other sizes and formats": "fps camera sizes prunes bench format",
    "Compiling": "name dcf clock compiler dnnc elf",
    "The board": "host ssh remote boot bitstream",
    "Everything": "force out",
}
_MODEL = "model=my.cfg calib=photos"
# For each task: an example, and the settings that it takes besides those that its stamp lists by name.
_USES = {
    "data": ("data=my-photos", ""),
    "train": ("data=my-photos minutes=30", "data model weights"),
    "freeze": ("model=best.onnx size=416x320", "model weights cfg names"),
    "inspect": ("model=my.cfg", "model dcf"),
    "dataset": ("calib=photos calib_count=200", ""),
    "prune": (f"{_MODEL} prune=0.25", "dcf"),
    "calibrate": (f"{_MODEL} widen=0.1", "dcf"),
    "finetune": ("data=my-photos prune=0.5 finetune=300", "data"),
    "quantize": (_MODEL, "model size calib calib_count refine prune widen finetune"),
    "validation": ("val=my-set", ""),
    "evaluate": (f"{_MODEL} val=my-set", "val labels val_count detections scheduler"),
    "report": (f"{_MODEL} val=my-set", "val labels val_count dcf"),
    "detect": (f"{_MODEL} images=clip.mp4 score=0.4", "images"),
    "dump": (f"{_MODEL} images=dog.jpg", "images"),
    "export": (f"{_MODEL} format=onnx,tflite", ""),
    "fit": (f"{_MODEL} fps=30 camera=640x480", "bench"),
    "compile": (f"{_MODEL} dcf=design.hwh", "dcf dnnc elf"),
    "package": (_MODEL, "bitstream"),
    "rehearse": (f"{_MODEL} images=photos", "images"),
    "deploy": (f"{_MODEL} host=root@192.168.2.99", "host ssh remote boot force"),
    "rollback": ("host=root@192.168.2.99", "host ssh remote name"),
    "status": ("out=out", "out"),
}


def _column(name: str, text: str) -> str:
    return textwrap.fill(text, 100, initial_indent=f"  {name:14}", subsequent_indent=" " * 16)


def _settings(names: Collection[str]) -> Iterator[str]:
    for title, members in GROUPS.items():
        if chosen := [name for name in members.split() if name in names]:
            yield f"\n{title}:"
        for name in chosen:
            field = Settings.model_fields[name]
            default = "" if field.default in (None, ()) else f" (default {as_text(field.default)})"
            yield _column(name, f"{field.description}{default}")


def general_help() -> str:
    lines = [
        "usage: yolo2dpu [-a] [-n 2] TASK... [name=value]...",
        "",
        "Tasks run what they need first. -a reruns even what is up to date, and -n 2 runs two at a time.",
        *(_column(name, task.summary) for name, task in TASKS.items()),
        "",
        "doit's own commands:",
        *(_column(name, text) for name, text in DOIT_COMMANDS.items()),
        "",
        "Settings come from yolo2dpu.toml in the working folder (or settings=FILE), then from name=value.",
        "A run with neither model= nor data= goes on with those that its output folder remembers.",
        *_settings(Settings.model_fields),
    ]
    return "\n".join([*lines, "", "`help TASK` shows one task's settings and an example. Also: --version."])


def task_help(name: str) -> str:
    task, (example, also) = TASKS[name], _USES[name]
    lines = [f"{name}: {task.summary}", "", f"  yolo2dpu {name} {example}", *_settings([*task.settings, *also.split()])]
    if before := [*task.after, *task.needed_tasks(Settings())]:
        lines += ["", f"It first runs {', '.join(before)}, and takes their settings too."]
    return "\n".join(lines)
