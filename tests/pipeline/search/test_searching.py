"""`fit` with data=. Building and scoring are real. Training is a stand-in, whose time passes on a simulated clock."""

import shutil
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import yolo2dpu
from support import sets
from yolo2dpu.common import deadline
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.common.console import track_each
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets import scenes
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.speed import compiled_cycles
from yolo2dpu.network.model_archive import write_archive
from yolo2dpu.pipeline.artifacts.loaders import load_quantized
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.fit import Fit
from yolo2dpu.pipeline.evaluation.detecting import detect_with
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.reading import given_model
from yolo2dpu.pipeline.report.fit_page import fit_section
from yolo2dpu.pipeline.search import survey
from yolo2dpu.pipeline.search.building import Worker
from yolo2dpu.pipeline.settings import Settings, load_settings
from yolo2dpu.training import transfer

CLOCK = 6  # MHz. At the real one, the CPU would limit every size of the demo
SETTINGS = {"data": "set", "fps": 40, "clock": CLOCK, "calib_count": 4, "refine": "no", "prunes": "0"}
ONE_START = SETTINGS | {"model": "good.npz"}
ONE_PLAN = ONE_START | {"sizes": "128x96"}
TWO_PLANS = ONE_START | {"sizes": "128x96,96x96"}
BUILD_SECONDS = 150


class Killed(BaseException):
    pass


def simulate(monkeypatch):
    """Replace training and the clock. A longer training leaves less error in the heads, and building takes its time."""
    state = SimpleNamespace(seconds=0, trainings=[], slowness=1, dies_after=None, build_seconds=BUILD_SECONDS)

    def transfer_learn(model, training_set, seconds, epochs, seed, checkpoints, tell):
        seconds = 60 * epochs if epochs else seconds
        is_resumed = checkpoints.load("begun") is not None
        checkpoints.save("begun", {})
        state.trainings.append(SimpleNamespace(seconds=seconds, is_resumed=is_resumed))
        if state.dies_after and seconds > state.dies_after:
            raise Killed
        for _ in track_each(range(100), "training"):
            state.seconds += state.slowness * seconds / 100
        heads = [model.graph[name] for name in model.graph.outputs]
        heads = [replace(head, bias=head.bias + np.float32(0.02 + 5 / (seconds + 20))) for head in heads]
        progress = transfer.Progress(4, seconds, 1, 1 - 1 / (seconds + 2), 1)
        return transfer.TrainResult(model.with_graph(model.graph.replacing(heads)), [progress], progress, 1)

    run = Worker.run

    def slow_run(worker, shard):
        for _ in track_each(range(100), "building"):
            state.seconds += state.build_seconds / 100
        return run(worker, shard) | {"seconds": np.array(state.build_seconds)}

    monkeypatch.setattr(transfer, "transfer_learn", transfer_learn)
    monkeypatch.setattr(Worker, "run", slow_run)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: state.seconds))
    monkeypatch.setenv("YOLO2DPU_MIRROR", "unset://no-server")
    return state


def write_starts(folder):
    """The demo's model, which knows the set's classes already, and the same with two of them swapped."""
    model = given_model(Settings())
    write_archive(folder / "good.npz", model, with_names=True)
    write_archive(folder / "poor.npz", replace(model, classes=("disc", "triangle", "box")), with_names=True)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for split, numbers in ("train", range(6)), ("valid", range(6, 12)), ("test", range(12, 14)):
        part = []
        for number in numbers:
            pixels, objects = scenes.scene(scenes.VALIDATION, number)
            boxes = [(scenes.CLASSES[int(kind)], x, y, r - x, b - y) for x, y, r, b, kind in objects.tolist()]
            part.append((f"p{number}", pixels, boxes))
        sets.save(folder / split, part)
        sets.voc(folder / split, part)
    return folder


@pytest.fixture
def machine(pictures, monkeypatch):
    shutil.copytree(pictures, "set")
    write_starts(Path())
    monkeypatch.setattr("yolo2dpu.pipeline.report.fit_page._plot", lambda _: "")  # which is slow
    return simulate(monkeypatch)


@pytest.fixture(scope="module")
def search(pictures, tmp_path_factory):
    """One search from a list of two files and a model that cannot be downloaded, and then its compiled choice."""
    folder = tmp_path_factory.mktemp("search")
    shutil.copytree(pictures, folder / "set")
    write_starts(folder)
    with pytest.MonkeyPatch.context() as monkeypatch, chdir(folder), redirect_stdout(StringIO()) as printed:
        state = simulate(monkeypatch)
        monkeypatch.setenv("YOLO2DPU_CACHE", str(folder / "cache"))
        monkeypatch.setattr("yolo2dpu.datasets.downloads._ATTEMPTS", 1)
        models = "poor.npz,yolox-tiny,good.npz"
        yolo2dpu.build("fit", models=models, **SETTINGS)
        found = SimpleNamespace(seconds=state.seconds, trainings=list(state.trainings), printed=printed.getvalue())
        found.fit = Fit.read(Path("out"))
        yolo2dpu.build("compile", data="set")
        found.trainings_after = state.trainings
    found.folder = folder
    return found


def test_the_time_is_stated_and_kept(search):
    assert "at most 30 minutes" in search.printed
    assert 20 * 60 < search.seconds <= 30 * 60


def test_many_short_trials_lead_to_one_long_training_of_the_better_start(search):
    *trials, final = [training.seconds for training in search.trainings]
    assert len(trials) >= 4
    assert sum(trials) < final
    assert search.fit.best.training.start == "good.npz"
    assert search.fit.best.training.minutes == pytest.approx(final / 60)


def test_the_choice_is_the_best_int8_model_that_is_fast_enough(search):
    scores = [row.score for row in search.fit.candidates if row.fps >= 40]
    assert len(set(scores)) > 1
    assert search.fit.best.score == max(scores)


def test_a_start_that_cannot_be_downloaded_is_left_out_with_a_note(search):
    assert any(note.startswith("yolox-tiny is left out") for note in search.fit.notes)


def test_later_tasks_train_nothing(search):
    assert search.trainings_after == search.trainings


def test_later_tasks_build_the_model_that_was_scored_on_the_valid_part(search):
    with chdir(search.folder):
        model = load_quantized(Path("out"))
        valid = ImageSet.read(Path("out/data/valid.json"))
        found = detect_with(model, valid.photos, NO_CHECKPOINTS)
    assert CocoEvaluator.from_labels(valid, model.classes).score(found).ap == pytest.approx(search.fit.best.score)


def test_the_rate_is_that_of_the_compiled_program(search):
    cycles = Compilation.read(search.folder / "out").cycles
    assert search.fit.best.fps == pytest.approx(CLOCK * 1e6 / cycles, rel=1e-4)


def test_the_report_of_the_choice_would_show_the_search(search):
    with chdir(search.folder):
        assert fit_section(load_settings({"settings": "out/fit.toml"}))["fit"] == search.fit


def test_float_and_int8_scores_are_in_tables_of_their_own(search):
    headers = [line for line in search.printed.splitlines() if line.startswith("training, size")]
    assert [("float AP" in line, "int8 AP" in line) for line in headers] == [(True, False), (False, True)]


def test_an_interrupted_search_resumes_its_training_and_repeats_none(machine):
    machine.dies_after = 300
    with pytest.raises(Killed):
        yolo2dpu.build("fit", **TWO_PLANS)
    final = machine.trainings[-1]
    machine.trainings.clear()
    with pytest.raises(Killed):
        yolo2dpu.build("fit", **TWO_PLANS)
    assert machine.trainings == [SimpleNamespace(seconds=final.seconds, is_resumed=True)]


def test_a_training_that_would_overrun_is_stopped_and_a_trial_is_built(machine):
    machine.slowness = 2
    machine.build_seconds = 200
    out = yolo2dpu.build("fit", fit_minutes=20, **TWO_PLANS)
    assert machine.seconds <= 20 * 60
    assert Fit.read(out).best.training.minutes < 2
    assert "ran out in the training" in " ".join(Fit.read(out).notes)


def test_a_time_too_short_for_one_candidate_is_kept_and_said(machine):
    with pytest.raises(UserError, match="fit_minutes=2 is too short"):
        yolo2dpu.build("fit", fit_minutes=2, **ONE_PLAN)
    assert machine.seconds <= 2 * 60


def test_an_earlier_training_that_is_long_enough_is_chosen_and_not_repeated(machine):
    yolo2dpu.build("train", data="set", model="good.npz", size="128x96", minutes=60)
    out = yolo2dpu.build("fit", **ONE_PLAN)
    assert len(machine.trainings) == 1
    assert Fit.read(out).choice.settings["minutes"] == 60


def test_a_best_that_finds_nothing_in_int8_is_not_chosen(machine, monkeypatch):
    run = Worker.run

    def run_blind(worker, shard):
        model, variant = shard
        heads = [replace(model.graph[name], bias=model.graph[name].bias - 50) for name in model.graph.outputs]
        return run(worker, (model.with_graph(model.graph.replacing(heads)), variant))

    monkeypatch.setattr(Worker, "run", run_blind)
    with pytest.raises(UserError, match=r"nothing to choose from.*0\.00 in int8"):
        yolo2dpu.build("fit", **ONE_PLAN)
    assert not Path("out/fit.toml").exists()


def test_a_rate_out_of_reach_trains_nothing(machine):
    with pytest.raises(UserError, match="Nothing reaches 5000 frames a second"):
        yolo2dpu.build("fit", **ONE_START | {"fps": 5000})
    assert not machine.trainings


def test_tiles_that_the_data_calls_for_give_way_if_they_are_too_slow(machine, monkeypatch):
    training_start = survey.training_start

    def with_tiles(settings):
        return training_start(settings.model_copy(update={"tiles": (2, 2)}))

    monkeypatch.setattr(survey, "training_start", with_tiles)
    fit = Fit.read(yolo2dpu.build("fit", **ONE_PLAN))
    assert fit.best.fps >= 40
    assert fit.choice.settings["tiles"] == [1, 1]


def test_given_tiles_count_in_the_rate(machine):
    best = Fit.read(yolo2dpu.build("fit", tiles="2x1", epochs=4, **ONE_PLAN | {"fps": 10})).best
    model = load_quantized(yolo2dpu.build("quantize"))
    assert best.tiles == (2, 1)
    assert best.fps == pytest.approx(CLOCK * 1e6 / compiled_cycles(model.graph, Dpu()) / 2, rel=1e-4)
    assert [training.seconds for training in machine.trainings] == [4 * 60]
