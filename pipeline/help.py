"""What `help` and `help TASK` print."""

import textwrap
from collections.abc import Collection, Iterator

from yolo2dpu.dodo import TASKS
from yolo2dpu.pipeline.settings import Settings, as_text

DOIT_COMMANDS = {
    "list": "the tasks; with -s, whether each is up to date",
    "info": "TASK: its files, and why it would run",
    "clean": "[TASK...]: remove the files that they wrote, and none of yours",
    "forget": "[TASK...]: have them run again next time",
}
# Every setting, under the headings that docs/usage.md has too.
GROUPS = {
    "The model": "model weights cfg names anchors masks family size tiles classes input_nodes output_nodes",
    "Preprocessing": "resize padding channel_order input_range mean std",
    "Training": "data minutes epochs mirror recolour run_size draft_count",
    "Quantizing": "calib calib_count seed refine method batch prune widen finetune",
    "Evaluating": "val labels rename val_count detections photographs scheduler",
    "Trying it": "images score nms",
    "Counting": "lines zones track trigger webhook snapshots",
    "Frame rates": "camera bench",
    "Other sizes and formats": "fps fit_minutes models sizes prunes format",
    "Compiling": "name dcf clock compiler dnnc elf",
    "The board": "host ssh remote boot app bitstream",
    "Everything": "force out",
}
_WIDTH = 100
_NAME_WIDTH = 14


def _entry(name: str, text: str) -> str:
    """A name and its description in two columns, wrapped to the page's width."""
    start = f"  {name:{_NAME_WIDTH}}"
    return textwrap.fill(
        text, _WIDTH, initial_indent=start, subsequent_indent=" " * (2 + _NAME_WIDTH), break_on_hyphens=False
    )


def _settings(names: Collection[str]) -> Iterator[str]:
    """Yield the lines that describe the named settings, under their headings."""
    for title, members in GROUPS.items():
        chosen = [name for name in members.split() if name in names]
        if chosen:
            yield f"\n{title}:"
        for name in chosen:
            field = Settings.model_fields[name]
            default = "" if field.default in (None, ()) else f" (default {as_text(field.default)})"
            yield _entry(name, f"{field.description}{default}")


def general_help() -> str:
    """The page that lists every task, command and setting."""
    lines = [
        "usage: yolo2dpu [-a] [-n 2] TASK... [name=value]...",
        "",
        "Tasks run what they need first. -a reruns even what is up to date, and -n 2 runs two at a time.",
        *(_entry(name, task.summary) for name, task in TASKS.items()),
        "",
        "doit's own commands:",
        *(_entry(name, text) for name, text in DOIT_COMMANDS.items()),
        "",
        "Settings come from yolo2dpu.toml in the working folder (or settings=FILE), then from name=value.",
        "A run with neither model= nor data= goes on with those that its output folder remembers.",
        *_settings(Settings.model_fields),
    ]
    return "\n".join([*lines, "", "`help TASK` shows one task's settings and an example. Also: --version."])


def task_help(name: str) -> str:
    """One task's page: its summary, an example, its settings, and the tasks that it runs first."""
    task = TASKS[name]
    lines = [f"{name}: {task.summary}", "", f"  yolo2dpu {name} {task.work.example}"]
    lines += _settings([*task.work.settings, *task.work.also_takes])
    if earlier := task.earlier_tasks(Settings()):
        lines += ["", f"It first runs {', '.join(earlier)}, and takes their settings too."]
    return "\n".join(lines)
