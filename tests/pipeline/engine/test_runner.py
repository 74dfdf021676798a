"""doit's own commands and options, through our command and through a plain `doit` alike."""

import re
from pathlib import Path

import pytest

import yolo2dpu
from support import ROOT, command, contents, run
from yolo2dpu.dodo import TASKS

SETTINGS = "calib=photos", "val=photos"
BOTH = "dataset", "validation", *SETTINGS


@pytest.fixture
def built(small):
    yolo2dpu.build("dataset", "validation", calib="photos", val="photos")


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


def test_list_names_every_task_and_makes_no_folder(doit):
    assert re.findall(r"^\w+", doit("list"), re.MULTILINE) == list(TASKS)
    assert not Path("out").exists()


def test_list_marks_what_is_up_to_date(doit):
    yolo2dpu.build("dataset", calib="photos", val="photos")
    assert re.findall(r"^U (\w+)", doit("list", "-s", *SETTINGS), re.MULTILINE) == ["dataset"]


def test_info_names_a_tasks_files(doit):
    printed = doit("info", "calibrate", *SETTINGS, ok=False)
    assert "it has not run" in printed
    assert "- out/model.npz" in printed
    assert "- out/calibration.json" in printed


@pytest.mark.usefixtures("built")
def test_info_says_whether_and_why_a_task_would_run(doit):
    assert "up-to-date" in doit("info", "dataset", *SETTINGS)
    assert "seed= was 0, and is now 1" in doit("info", "dataset", *SETTINGS, "seed=1", ok=False)


def test_a_misspelt_setting_is_refused(doit):
    assert "Did you mean calib" in doit("dataset", "calb=photos", ok=False)


def test_tasks_that_ran_side_by_side_are_up_to_date(doit):
    assert ran(doit("-n", "2", *BOTH)) == ["dataset", "validation"]
    assert ran(doit(*BOTH)) == []


def test_processes_are_refused(doit):
    assert "Remove -P process" in doit("-n", "2", "-P", "process", *BOTH, ok=False)


@pytest.mark.usefixtures("built")
def test_always_reruns_what_is_up_to_date(doit):
    assert ran(doit("-a", *BOTH)) == ["dataset", "validation"]


@pytest.mark.usefixtures("built")
@pytest.mark.parametrize(("named", "rerun"), [(["validation"], ["validation"]), ([], ["dataset", "validation"])])
def test_forget_reruns_the_named_tasks_or_else_all(doit, named, rerun):
    doit("forget", *named)
    assert ran(doit(*BOTH)) == rerun


@pytest.mark.usefixtures("built")
def test_a_dry_clean_only_says_what_it_would_remove(doit):
    Path("out/validation.json").write_text("edited")
    assert sorted(doit("clean", "-n").splitlines()) == [
        "dataset: would remove 1 file(s)",
        "validation: would remove 0 file(s), and leaving 1 that you changed or named",
    ]
    assert Path("out/dataset.json").exists()


@pytest.mark.usefixtures("built")
def test_clean_leaves_only_what_the_user_changed(doit):
    Path("out/validation.json").write_text("edited")
    doit("clean")
    assert contents(Path("out")) == {"validation.json": b"edited"}


def test_two_at_a_time_gives_the_same_files(small):
    tasks = "package", "detect", "evaluate"
    alone = contents(yolo2dpu.build(*tasks, **small, out="alone"))
    run(command("yolo2dpu", *tasks, "-n", "2", *(f"{name}={value}" for name, value in small.items())))
    assert contents(Path("out")) == alone
