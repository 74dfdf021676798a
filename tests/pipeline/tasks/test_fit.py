"""The `fit` task on the demo: its search over input sizes and levels of pruning."""

import json
import re
import shutil
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest

import yolo2dpu
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.search.building import Worker
from yolo2dpu.pipeline.settings import load_settings

FPS = 40
SLOW_CLOCK = 3  # at the real one, the CPU would limit every size of the demo


@pytest.fixture(scope="module")
def search(demo, tmp_path_factory):
    """One finished search: its settings, its folder, what it printed and its fit.json."""
    folder = tmp_path_factory.mktemp("search")
    shutil.copytree(demo["out"], folder / "mine")
    settings = demo | {"out": "mine", "refine": "no", "prunes": "0,0.3", "clock": SLOW_CLOCK}
    with chdir(folder), redirect_stdout(StringIO()) as printed:
        yolo2dpu.build("fit", fps=FPS, **settings)
    result = json.loads((folder / "mine/fit.json").read_text())
    return SimpleNamespace(settings=settings, out=folder / "mine", printed=printed.getvalue(), result=result)


@pytest.fixture
def settings(search):
    """The search's settings, for a test's own copy of its folder."""
    shutil.copytree(search.out, "mine")
    return search.settings


def test_the_rates_are_called_estimates_for_the_whole_board(search):
    assert "Rates are estimates for the whole board" in search.printed


def test_the_outcome_names_what_limits_the_best(search):
    assert f"at an estimated {search.result['best']['fps']:.1f}, limited by the DPU." in search.printed


def test_the_best_is_the_most_accurate_of_those_that_are_fast_enough(search):
    candidates = search.result["candidates"]
    fast_enough = [row for row in candidates if row["fps"] >= FPS]
    assert len({row["score"] for row in fast_enough}) > 1
    assert search.result["best"] == max(fast_enough, key=lambda row: row["score"])


def test_the_sizes_follow_the_shape_of_the_pictures(search):
    assert [128, 96] in [row["size"] for row in search.result["candidates"]]  # the scenes are 4:3


def test_the_models_own_size_and_a_larger_one_are_tried_if_they_are_fast_enough(settings):
    yolo2dpu.build("fit", fps=20, **settings | {"prunes": "0"})
    result = json.loads(Path("mine/fit.json").read_text())
    assert [160, 160] in [row["size"] for row in result["candidates"]]
    assert [192, 160] in [row["size"] for row in result["trials"]]


def test_the_page_names_its_command_and_the_next(search):
    page = (search.out / "fit.html").read_text()
    assert re.search(r"<code>yolo2dpu fit [^<]*fps=40 [^<]*prunes=0,0.3", page)
    assert "<code>yolo2dpu package settings=mine/fit.toml</code>" in page


def test_a_model_that_matches_no_label_stops_it_with_the_diagnosis(settings):
    Path("shifted.names").write_text("box\ntriangle\ndisc\n")
    before = Path("mine/fit.toml").read_text()
    with pytest.raises(UserError, match=r"nothing to choose from.*names="):
        yolo2dpu.build("fit", fps=FPS, names="shifted.names", **settings)
    assert Path("mine/fit.toml").read_text() == before


def test_the_report_shows_the_search(settings):
    yolo2dpu.build("report", **settings)
    assert "Accuracy against time" in Path("mine/report.html").read_text()


def test_the_report_leaves_out_a_search_with_other_settings(settings):
    yolo2dpu.build("report", **settings | {"method": "non-overflow", "fps": ""})
    assert "Accuracy against time" not in Path("mine/report.html").read_text()


def test_another_rate_builds_no_candidate_again(search, settings, monkeypatch):
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a candidate was built again"))
    yolo2dpu.build("fit", fps=FPS + 0.01, **settings)
    assert json.loads(Path("mine/fit.json").read_text())["candidates"] == search.result["candidates"]


def test_a_large_camera_slows_the_candidates_and_builds_none_again(search, settings, monkeypatch):
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a candidate was built again"))
    best = search.result["best"]
    only_the_best = {"sizes": "{}x{}".format(*best["size"]), "prunes": str(best["prune"])}
    yolo2dpu.build("fit", fps=1, camera="4000x3000", **settings | only_the_best)
    (candidate,) = json.loads(Path("mine/fit.json").read_text())["candidates"]
    assert candidate["fps"] < best["fps"]
    assert candidate["limit"] == "the CPU's two cores"
    assert load_settings({"settings": "mine/fit.toml"}).camera == (4000, 3000)


def test_the_report_leaves_out_an_earlier_releases_rates_of_the_dpu_alone(search, settings):
    original = {key: search.result["original"][key] for key in ("estimated_ms", "score")}
    Path("mine/fit.json").write_text(json.dumps(search.result | {"original": original}))
    yolo2dpu.build("report", **settings | {"fps": ""})
    assert "Accuracy against time" not in Path("mine/report.html").read_text()


@pytest.mark.usefixtures("settings")
def test_the_written_settings_name_the_searchs_folder():
    assert load_settings({"settings": "mine/fit.toml"}).out == Path("mine")


@pytest.mark.usefixtures("settings")
def test_the_written_settings_build_the_model_that_was_scored(search):
    yolo2dpu.build("evaluate", settings="mine/fit.toml", out="best")
    ap = json.loads(Path("best/evaluation.json").read_text())["int8"]["ap"]
    assert ap == pytest.approx(search.result["best"]["score"], abs=2e-3)


def test_a_rate_that_the_boards_cpu_cannot_reach_leaves_no_settings(settings, capsys):
    times = {"version": 1, "width": 96, "height": 96, "preprocess_ms": 8, "postprocess_ms": 50, "transfer_ms": 1}
    Path("bench.json").write_text(json.dumps(times))
    yolo2dpu.build("fit", fps=FPS, bench="bench.json", **settings | {"prunes": "0", "sizes": "96"})
    printed = capsys.readouterr().out
    assert (
        "Nothing reaches 40 frames a second. The closest is size=96x96 prune=0 widen=0, at an estimated 20.0" in printed
    )
    assert "limited by the CPU's decoding of boxes. Pruning does not help" in printed
    assert not Path("mine/fit.toml").exists()
