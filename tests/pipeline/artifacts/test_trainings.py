"""No command repeats or loses a training. A stand-in does the training, so that each takes a moment."""

import hashlib
import json
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest
from filelock import FileLock

import yolo2dpu
from support.models import everything, seeded_weights
from support.trainer import Killed, stand_in_trainer, write_project
from yolo2dpu import UserError
from yolo2dpu.board.sources.listing import find_files
from yolo2dpu.dodo import TASKS
from yolo2dpu.pipeline.engine import stamps
from yolo2dpu.pipeline.engine.remembered import request_for
from yolo2dpu.pipeline.engine.runner import Pipeline
from yolo2dpu.training import finetuning

START = {"data": "set", "model": "model.cfg", "size": 32, "calib_count": 4, "refine": "no"}


@pytest.fixture
def trainer(monkeypatch):
    """A stand-in for training, in a project of its own that can be moved."""
    Path("project").mkdir()
    monkeypatch.chdir("project")
    write_project()
    return stand_in_trainer(monkeypatch)


def doit(*words, **settings):
    pipeline = Pipeline(TASKS, request_for(settings), words, quiet=True)
    pipeline.main(list(words))
    if pipeline.session.error:
        raise pipeline.session.error


def checksums(pattern="*"):
    return {hashlib.sha256(path.read_bytes()).digest() for path in Path().rglob(pattern) if path.is_file()}


def trained():
    return Path("out/trained/model.npz").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epochs": None}, "epochs= was 1, and is now unset"),
        ({"seed": 1}, "seed= was 0, and is now 1"),
        ({"size": 64}, "size= was 32x32, and is now 64x64"),
    ],
)
def test_a_later_task_stops_and_names_the_setting(trainer, change, message):
    yolo2dpu.build("train", **START, epochs=1)
    before = checksums()
    with pytest.raises(UserError, match=message):
        yolo2dpu.build("quantize", **START | {"epochs": 1} | change)
    assert checksums() >= before
    assert len(trainer.begun) == 1


def test_a_later_task_stops_for_changed_labels(trainer):
    yolo2dpu.build("train", **START, epochs=1)
    for path in Path("set").glob("[0-9].txt"):
        path.write_text("0 0.5 0.5 0.3 0.3\n")
    with pytest.raises(UserError, match="the pictures or their labels have changed"):
        yolo2dpu.build("freeze")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("weights", "the weights of the float or the calibrated model have changed since"),
        ("photo", "the calibration images have changed since"),
    ],
)
def test_a_repeated_fine_tuning_says_what_differs(small, monkeypatch, capsys, change, reason):
    monkeypatch.setattr(finetuning, "finetune", lambda original, quantized, *_: (quantized, 1.0, 1.0))
    yolo2dpu.build("finetune", **small, finetune=1)
    if change == "weights":
        Path("model.weights").write_bytes(seeded_weights(everything(), seed=1))
    else:
        Path("photos/0.png").unlink()
    yolo2dpu.build("quantize")
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "out/trainings/1 cannot be used" in line)
    assert reason in line
    assert "labels" not in line


def test_a_training_whose_pictures_were_not_recorded_does_not_blame_them(trainer):
    yolo2dpu.build("train", **START, epochs=1)
    record = Path("out/trainings/1/origin.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"contents": {}}))
    doit("forget")
    with pytest.raises(UserError, match=r"did not record what it learnt from\. .* ask for `train`"):
        yolo2dpu.build("freeze")


def test_train_keeps_the_old_model_beside_the_new_and_returns_to_it(trainer):
    yolo2dpu.build("train", **START, epochs=1)
    first = trained()
    yolo2dpu.build("train", epochs=2)
    assert trained() != first == Path("out/trainings/1/model.npz").read_bytes()
    yolo2dpu.build("freeze", epochs=1)
    assert trained() == first
    assert len(trainer.begun) == 2


def test_an_upgrade_a_move_and_housekeeping_repeat_nothing(trainer, monkeypatch):
    yolo2dpu.build("train", **START, epochs=1)
    first = trained()
    monkeypatch.setattr(stamps, "code_digest", lambda: "another release")
    os.rename(Path.cwd(), Path.cwd().with_name("moved"))
    Path("set").rename("pictures")
    doit("forget")
    doit("clean")
    doit("run", "-a", "freeze", **START | {"data": "pictures", "epochs": 1})
    assert trained() == first
    assert len(trainer.begun) == 1


def test_a_mistaken_start_leaves_the_interrupted_training_to_resume(trainer):
    trainer.dies = True
    for length in {"epochs": 3}, {}:
        with pytest.raises(Killed):
            yolo2dpu.build("train", **START | length)
    trainer.dies = False
    yolo2dpu.build("train", **START, epochs=3)
    assert trainer.begun == [(3, 0), (900, 0)]


def test_training_on_from_the_result_is_sent_to_its_lasting_copy(trainer):
    yolo2dpu.build("train", **START, epochs=1)
    with pytest.raises(UserError, match=r"Its lasting copy is out/trainings/1/model\.weights"):
        yolo2dpu.build("train", data="set", model="out/trained/model.cfg", epochs=1)
    yolo2dpu.build("train", data="set", model="out/trainings/1/model.cfg", epochs=1)
    yolo2dpu.build("freeze")
    assert len(trainer.begun) == 2


def test_the_untrained_model_does_not_replace_the_trained_ones_results(trainer):
    yolo2dpu.build("freeze", **START, epochs=1)
    with pytest.raises(UserError, match="out was trained on data=set"):
        yolo2dpu.build("freeze", model="model.cfg")
    yolo2dpu.build("freeze", model="model.cfg", data="")


def test_a_search_for_pictures_passes_over_the_kept_trainings(trainer):
    yolo2dpu.build("train", **START, epochs=1)
    assert Path("out/trainings/1/augmented.jpg").exists()
    assert len(find_files(".")) == 12


@pytest.mark.parametrize("seed", range(6))
def test_no_sequence_of_commands_moves_and_kills_loses_a_model_or_a_users_file(trainer, monkeypatch, seed):
    chance = random.Random(seed)
    precious = checksums()
    real_replace = Path.replace

    def run_a_task():
        given = chance.choice([{}, START, START | {"epochs": 1}, {"model": "model.cfg"}, {"model": ""}])
        change = chance.choice([{}, {}, {"epochs": 2}, {"seed": 1}, {"calib_count": 3}])
        yolo2dpu.build(chance.choice(["train", "train", "freeze", "dataset", "data"]), **given | change)

    def kill_while_it_learns():
        trainer.dies = True
        yolo2dpu.build("train", **START, epochs=chance.randint(1, 3))

    def kill_at_a_rename():
        renames = iter(range(chance.randrange(25)))

        def dying(path, target):
            if next(renames, None) is None:
                raise Killed
            return real_replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dying)
            yolo2dpu.build("train", "freeze", **START, epochs=chance.randint(1, 3))

    def tidy():
        doit(*chance.choice([["clean"], ["forget"], ["clean", "train"], ["run", "-a", "freeze"]]))

    def move():
        os.rename(Path.cwd(), Path.cwd().with_name(f"moved{chance.random()}"))

    def upgrade():
        release = str(chance.random())
        monkeypatch.setattr(stamps, "code_digest", lambda: release)

    def save_a_file_of_the_users():
        path = Path("out", chance.choice(["model.json", "trained/model.cfg", "trained/notes.txt", "trainings/9/a.txt"]))
        if not path.exists() or path.stat().st_size > 30:  # not over an earlier one of theirs
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(chance.random()))
            precious.add(hashlib.sha256(path.read_bytes()).digest())

    def delete_the_published_copy():
        for path in Path("out/trained").glob("model.npz"):
            path.unlink()

    steps = [run_a_task] * 4 + [kill_while_it_learns, kill_at_a_rename, kill_at_a_rename, tidy, move, upgrade]
    yolo2dpu.build("train", **START, epochs=1)
    for _ in range(30):
        trainer.dies = False
        precious |= checksums("out/trained/model.npz")
        with suppress(UserError, Killed):
            chance.choice([*steps, save_a_file_of_the_users, delete_the_published_copy])()
        assert precious <= checksums()
        assert len(set(trainer.begun)) == len(trainer.begun)
    assert len(trainer.begun) > 1


def test_a_run_that_fails_as_it_ends_lets_the_next_one_in(small, monkeypatch):
    def full(_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed) as held:
        patch.setattr(stamps.Stamps, "save_checksums", full)
        yolo2dpu.build("dataset", **small)
    with FileLock("out/.yolo2dpu/lock", timeout=0):
        assert held.traceback
