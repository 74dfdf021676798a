"""dodo.py is the one list of tasks, and importing it does nothing."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import yolo2dpu
from support import ROOT, command, run
from yolo2dpu import UserError, dodo
from yolo2dpu.dodo import TASKS
from yolo2dpu.pipeline.settings import Settings

# Prints each effect that importing dodo.py has. The arguments would be refused, and the settings file is damaged.
IMPORT_WATCHED = """
import gc, os, runpy, signal, sys

def state():
    return gc.get_threshold(), [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE)]

def watch(event, arguments):
    if event == "open" and os.path.abspath(str(arguments[0])).startswith(here):
        print("opened", arguments[0])
    if event == "ctypes.dlsym" and arguments[1] == "mallopt":
        print("tuned malloc")

here = os.getcwd()
before = state()
sys.addaudithook(watch)
runpy.run_path(sys.argv[1])
if state() != before:
    print("changed the signal handlers or the garbage collector")
"""


def test_importing_it_has_no_side_effects():
    Path("yolo2dpu.toml").write_text("not TOML")
    result = run([sys.executable, "-P", "-c", IMPORT_WATCHED, ROOT / "dodo.py", "list", "size=big", "-P", "process"])
    assert result.stdout + result.stderr == ""


def test_the_package_has_the_checkouts_own_file():
    assert Path(dodo.__file__).samefile(ROOT / "dodo.py")


def test_the_command_line_has_its_tasks_and_their_summaries():
    listed = [line.split(maxsplit=1) for line in run(command("yolo2dpu", "list")).stdout.splitlines()]
    assert listed == [[task.name, task.summary] for task in TASKS.values()]


def test_build_has_its_tasks():
    with pytest.raises(UserError, match=re.escape(f"Did you mean quantize? There are {', '.join(TASKS)}.")):
        yolo2dpu.build("quantise")


def test_each_file_of_the_tasks_folder_is_listed():
    assert {path.stem for path in (ROOT / "pipeline/tasks").glob("*.py")} == {"__init__", *TASKS}


@pytest.mark.parametrize("given", [{}, {"data": "set", "prune": 0.1, "finetune": 1}, {"model": "my.cfg"}])
def test_a_task_is_listed_after_those_that_it_needs(given):
    listed = set()
    for task in TASKS.values():
        assert set(task.earlier_tasks(Settings(**given))) <= listed, task.name
        listed.add(task.name)


def test_ctrl_c_stops_a_plain_doit_with_one_line(tmp_path):
    words = command("doit", "-f", ROOT / "dodo.py", "--dir", tmp_path, "quantize")
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == ".  freeze\n"
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert errors == "\nStopped. The same command carries on from here.\n"
    assert process.returncode == 128 + signal.SIGINT
