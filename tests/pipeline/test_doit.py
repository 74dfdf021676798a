"""doit's own commands and options, through our command and through a plain `doit` alike."""

import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import yolo2dpu
from support import ROOT, command, contents, run
from yolo2dpu.dodo import TASKS

SETTINGS = "calib=photos", "val=photos"


@pytest.fixture(params=["yolo2dpu", "doit"])
def doit(request, small, tmp_path):
    start = (
        command("doit", "-f", ROOT / "dodo.py", "--dir", tmp_path) if request.param == "doit" else command("yolo2dpu")
    )

    def call(*words, ok=True):
        result = run([*start, *words], ok=ok)
        return result.stdout + result.stderr

    return call


def ran(printed):
    return sorted(re.findall(r"^\.  (\w+)", printed, re.MULTILINE))


def test_list_and_info(doit):
    assert re.findall(r"^\w+", doit("list"), re.MULTILINE) == list(TASKS) and not Path("out").exists()
    printed = doit("info", "calibrate", *SETTINGS, ok=False)
    assert all(words in printed for words in ("it has not run", "- out/model.npz", "- out/calibration.json"))
    doit("dataset", *SETTINGS)
    assert "up-to-date" in doit("info", "dataset", *SETTINGS)
    assert "seed= was 0, and is now 1" in doit("info", "dataset", *SETTINGS, "seed=1", ok=False)
    assert re.findall(r"^U (\w+)", doit("list", "-s", *SETTINGS), re.MULTILINE) == ["dataset"]
    assert "Did you mean calib" in doit("dataset", "calb=photos", ok=False)


def test_always_forget_and_clean(doit):
    both = "dataset", "validation", *SETTINGS
    assert ran(doit("-n", "2", *both)) == ["dataset", "validation"] and ran(doit(*both)) == []
    assert ran(doit("-a", *both)) == ["dataset", "validation"]
    doit("forget", "validation")
    assert ran(doit(*both)) == ["validation"]
    doit("forget")
    assert ran(doit(*both)) == ["dataset", "validation"]
    Path("out/validation.json").write_text("edited")
    assert sorted(doit("clean", "-n").splitlines()) == [
        "dataset: would remove 1 file(s)",
        "validation: would remove 0 file(s), and leaving 1 that you changed or named",
    ]
    assert Path("out/dataset.json").exists()
    doit("clean")
    assert contents(Path("out")) == {"validation.json": b"edited"}
    assert "Remove -P process" in doit("-n", "2", "-P", "process", *both, ok=False)


def test_two_at_a_time_gives_the_same_files(small):
    tasks = "package", "detect", "evaluate"
    alone = contents(yolo2dpu.build(*tasks, **small, out="alone"))
    run(command("yolo2dpu", *tasks, "-n", "2", *(f"{name}={value}" for name, value in small.items())))
    assert contents(Path("out")) == alone


def test_status(small, capsys):
    def status(**settings):
        capsys.readouterr()
        yolo2dpu.build("status", **settings)
        return re.sub(" +", " ", capsys.readouterr().out)

    assert "Nothing has been made" in status() and not Path("out").exists()
    yolo2dpu.build("quantize", size="48x32", **small)
    assert status().count(" current") == 5 and "Made with model=model.cfg size=48x32 calib=photos refine=no" in status()
    printed = status(size="48x32", method="non-overflow", **small)
    assert "calibrate stale method= was min-diffs, and is now non-overflow" in printed
    assert "quantize stale calibrate is stale" in printed and "freeze current" in printed
    shutil.copy("photos/0.png", "photos/1.png")
    with open("model.cfg", "a") as file:
        file.write("\n")
    assert (
        "dataset stale a file that it picked has changed" in status() and "cfg is not the same (model.cfg)" in status()
    )


@pytest.mark.parametrize("words", [["status"], ["help"], ["list"], ["dataset", "calib=photos"]])
def test_a_reader_that_leaves_early_is_no_error(small, words):
    yolo2dpu.build("inspect", **small)
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(command("yolo2dpu", *words), stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert result.stderr == ""
    assert result.returncode == (-signal.SIGPIPE if words == ["list"] else 0)


def test_a_library_that_runs_out_of_memory_gives_one_line(small):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))

    words = "quantize", "size=8192", "calib=photos", "calib_count=8", "refine=no"
    result = run(command("yolo2dpu", *words), ok=False, preexec_fn=limit_memory)
    assert result.stderr.endswith("error: out of memory. Use a smaller size=, or a smaller batch=.\n")
