"""`fit`'s choice holds for its data= in its folder. Stand-ins do the search and the training."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

import yolo2dpu
from support.trainer import stand_in_trainer, write_project
from yolo2dpu import UserError
from yolo2dpu.common.files import write_json
from yolo2dpu.dodo import TASKS
from yolo2dpu.pipeline.engine.fit_first import prepared_pipeline
from yolo2dpu.pipeline.engine.remembered import request_for
from yolo2dpu.pipeline.tasks import fit

ASKED = {"data": "set", "model": "model.cfg", "fps": 30, "size": 32, "seed": 3, "refine": "no", "calib_count": 4}
CHOSEN = {"size": (64, 64), "run_size": (96, 96), "epochs": 2, "prune": 0.25, "widen": 0.1}


@pytest.fixture
def searches(monkeypatch):
    """The settings of each search. It chooses `CHOSEN`, unless it is asked for over 100 frames a second."""
    write_project()
    seen = []

    def search(job):
        seen.append(job.settings)
        asked = job.settings.as_plain()
        carried = {name: value for name, value in asked.items() if name != "fps"}
        folders = {"working_folder": str(Path.cwd()), "working_folder_from_out": ".."}
        choice = {"asked": asked, "settings": carried | CHOSEN, **folders} if job.settings.fps <= 100 else None
        write_json(job.path("fit.json"), {"fps": job.settings.fps, "choice": choice})

    stand_in = replace(fit.WORK, run=search, makes=["fit.json"], show=lambda _: None, notes=lambda _: ())
    monkeypatch.setattr(fit, "WORK", stand_in)
    return seen


@pytest.fixture
def trainer(monkeypatch):
    return stand_in_trainer(monkeypatch)


@pytest.fixture
def searched(searches):
    """A folder in which a search has run."""
    yolo2dpu.build("fit", **ASKED)


@pytest.fixture
def fitted(searched, trainer):
    """The same, with the chosen model trained."""
    yolo2dpu.build("train")
    trainer.begun.clear()


def chosen(**given):
    settings = request_for(given).settings
    return {name: getattr(settings, name) for name in CHOSEN}


@pytest.mark.usefixtures("fitted")
@pytest.mark.parametrize("given", [{}, {"data": "./set/"}, {"data": "set", "model": "model.cfg"}])
def test_it_holds_and_the_command_says_so(given, trainer, capsys):
    out = yolo2dpu.build("freeze", **given)
    assert json.loads((out / "model.json").read_text())["width"] == 96
    assert trainer.begun == []
    assert "fit's choice for 30 frames a second: model=model.cfg size=64x64" in capsys.readouterr().out


@pytest.mark.usefixtures("searched")
def test_it_holds_against_the_settings_file_that_the_search_read():
    Path("yolo2dpu.toml").write_text("data = 'set'\nmodel = 'model.cfg'\nsize = 32\n")
    assert chosen() == CHOSEN


@pytest.mark.usefixtures("searched")
def test_it_holds_from_another_working_folder(monkeypatch):
    monkeypatch.chdir("set")
    assert request_for({"data": ".", "out": "../out"}).settings.model == "../model.cfg"


@pytest.mark.usefixtures("searched")
@pytest.mark.parametrize(
    "given", [{"data": "other"}, {"data": "set", "model": "yolov8n"}, {"size": 128}, {"size": ASKED["size"]}]
)
def test_other_data_another_model_or_a_size_sets_it_aside(given):
    settings = request_for(given).settings
    assert (settings.run_size, settings.epochs, settings.prune, settings.widen) == (None, None, 0, None)


@pytest.mark.usefixtures("searched", "trainer")
@pytest.mark.parametrize("way_back", [{"size": ""}, {"data": "set"}])
def test_a_size_overrules_it_until_that_is_dropped(way_back):
    yolo2dpu.build("train", size=ASKED["size"])
    assert chosen()["size"] == (32, 32)
    assert chosen(**way_back) == CHOSEN


@pytest.mark.usefixtures("fitted")
def test_no_pruning_is_remembered_and_keeps_the_trained_model(trainer):
    yolo2dpu.build("freeze", prune=0)
    assert chosen() == CHOSEN | {"prune": 0, "widen": None}
    assert trainer.begun == []


@pytest.mark.usefixtures("searched", "trainer")
def test_the_chosen_model_can_be_trained_for_longer(trainer):
    yolo2dpu.build("train", minutes=60)
    assert trainer.begun == [(3600, 3)]
    assert chosen() == CHOSEN | {"epochs": None}


@pytest.mark.usefixtures("fitted")
def test_after_new_labels_only_train_trains_the_chosen_model_again(trainer):
    for path in Path("set").glob("[0-9].txt"):
        path.write_text("0 0.5 0.5 0.3 0.3\n")
    with pytest.raises(UserError, match="the pictures or their labels have changed"):
        yolo2dpu.build("freeze")
    yolo2dpu.build("train")
    assert trainer.begun == [(2, 3)]


@pytest.mark.usefixtures("fitted")
def test_the_next_search_sees_neither_the_choice_nor_what_overruled_it(searches):
    yolo2dpu.build("freeze", prune=0.5)
    yolo2dpu.build("fit", fps=20)
    assert searches[1] == searches[0].model_copy(update={"fps": 20})


@pytest.mark.usefixtures("fitted")
def test_status_shows_it_and_finds_the_search_current(capsys):
    capsys.readouterr()
    yolo2dpu.build("status")
    printed = capsys.readouterr().out
    assert "fit's choice for 30 frames a second" in printed
    assert re.search("fit +current", printed)


@pytest.mark.usefixtures("searched")
def test_cleaning_fit_drops_it():
    prepared_pipeline(TASKS, {}, ["clean", "fit"]).main(["clean", "fit"])
    assert chosen()["run_size"] is None


@pytest.mark.usefixtures("trainer")
def test_tasks_in_the_same_command_take_the_new_choice(searches):
    out = yolo2dpu.build("freeze", "fit", **ASKED)
    assert json.loads((out / "model.json").read_text())["width"] == 96
    assert len(searches) == 1
    assert chosen() == CHOSEN


@pytest.mark.usefixtures("searches", "trainer")
def test_they_do_not_run_if_nothing_was_chosen():
    with pytest.raises(UserError, match="fit chose nothing, so freeze did not run"):
        yolo2dpu.build("fit", "freeze", **ASKED | {"fps": 1000})


@pytest.mark.usefixtures("searched")
def test_a_choice_names_no_command_and_no_board():
    stored = json.loads(Path("out/fit.json").read_text())
    stored["choice"]["settings"] |= {"dnnc": "my-dnnc", "host": "root@board", "force": True}
    Path("out/fit.json").write_text(json.dumps(stored))
    assert request_for({}).settings.as_plain().keys().isdisjoint({"dnnc", "host", "force"})


@pytest.mark.usefixtures("searched")
def test_a_damaged_choice_is_named_and_a_new_search_mends_it():
    Path("out/fit.json").write_text("{")
    with pytest.raises(UserError, match=r"fit\.json is damaged.*run `fit` again"):
        yolo2dpu.build("freeze")
    yolo2dpu.build("fit")
    assert chosen() == CHOSEN
