"""The `fit` task on the demo: its search over input sizes and levels of pruning."""

import json
import shutil
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest

import yolo2dpu
from yolo2dpu.pipeline.evaluation import size_search
from yolo2dpu.pipeline.settings import load_settings

FPS = 2000


@pytest.fixture(scope="module")
def search(demo, tmp_path_factory):
    """One finished search: its settings, its folder, what it printed and its fit.json."""
    folder = tmp_path_factory.mktemp("search")
    shutil.copytree(demo["out"], folder / "mine")
    settings = demo | {"out": "mine", "refine": "no", "prunes": "0,0.3"}
    with chdir(folder), redirect_stdout(StringIO()) as printed:
        yolo2dpu.build("fit", fps=FPS, **settings)
    result = json.loads((folder / "mine/fit.json").read_text())
    return SimpleNamespace(settings=settings, out=folder / "mine", printed=printed.getvalue(), result=result)


@pytest.fixture
def settings(search):
    """The search's settings, for a test's own copy of its folder."""
    shutil.copytree(search.out, "mine")
    return search.settings


def test_rates_without_a_boards_times_are_called_an_upper_bound(search):
    assert "upper bound" in search.printed


def test_the_best_is_the_most_accurate_of_those_that_are_fast_enough(search):
    candidates = search.result["candidates"]
    fast_enough = [row for row in candidates if row["fps"] >= FPS]
    assert 0 < len(fast_enough) < len(candidates)
    assert search.result["best"] == max(fast_enough, key=lambda row: row["score"])


def test_the_sizes_follow_the_shape_of_the_pictures(search):
    assert [160, 128] in [row["size"] for row in search.result["candidates"]]  # the scenes are 4:3


def test_the_report_shows_the_search(settings):
    yolo2dpu.build("report", **settings)
    assert "Accuracy against time" in Path("mine/report.html").read_text()


def test_the_report_leaves_out_a_search_with_other_settings(settings):
    yolo2dpu.build("report", **settings | {"method": "non-overflow", "fps": ""})
    assert "Accuracy against time" not in Path("mine/report.html").read_text()


def test_another_rate_builds_no_candidate_again(search, settings, monkeypatch):
    monkeypatch.setattr(size_search.Trial, "run", lambda *_: pytest.fail("a candidate was built again"))
    yolo2dpu.build("fit", fps=FPS + 1, **settings)
    assert json.loads(Path("mine/fit.json").read_text())["candidates"] == search.result["candidates"]


@pytest.mark.usefixtures("settings")
def test_the_written_settings_name_the_searchs_folder():
    assert load_settings({"settings": "mine/fit.toml"}).out == Path("mine")


@pytest.mark.usefixtures("settings")
def test_the_written_settings_build_the_model_that_was_scored(search):
    yolo2dpu.build("evaluate", settings="mine/fit.toml", out="best")
    ap = json.loads(Path("best/evaluation.json").read_text())["int8"]["ap"]
    assert ap == pytest.approx(search.result["best"]["score"], abs=2e-3)


def test_a_rate_that_the_boards_cpu_cannot_reach_leaves_no_settings(settings, capsys):
    times = {"version": 1, "width": 96, "height": 96, "preprocess_ms": 8, "postprocess_ms": 2, "transfer_ms": 1}
    Path("bench.json").write_text(json.dumps(times))
    yolo2dpu.build("fit", fps=FPS, bench="bench.json", **settings | {"prunes": "0", "sizes": "96"})
    closest = "Nothing reaches 2000 frames a second. The closest is size=96x96 prune=0, at an estimated 100.0"
    assert closest in capsys.readouterr().out
    assert not Path("mine/fit.toml").exists()
