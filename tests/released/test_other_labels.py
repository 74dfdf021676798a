"""Folders that release 1.1 trained on labels which are now read otherwise keep their model and their parts."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import yolo2dpu
from support import contents
from support.trainer import stand_in_trainer


def parts_of(out):
    parts = [json.loads((out / f"data/{name}.json").read_text()) for name in ("train", "valid", "test")]
    return [sorted(image["sha256"] for image in part["images"]) for part in parts]


@pytest.mark.parametrize("name", ["missing_files", "mostly_empty", "automatic", "unopened"])
def test_it_goes_on_with_its_model_and_its_parts(name, release_1_1, monkeypatch):
    with tarfile.open(Path(__file__).with_name("1.1_other_labels.tar.xz")) as files:
        files.extractall(filter="data")
    shutil.copytree("photos", f"{name}/set", dirs_exist_ok=True)
    trainer = stand_in_trainer(monkeypatch)
    out = Path(name, "out")
    models = contents(out / "trained")
    parts = parts_of(out)
    yolo2dpu.build("freeze", out=out)
    shutil.rmtree(out / "data")  # the record alone must be enough
    yolo2dpu.build("train", out=out)
    assert trainer.runs == []
    assert contents(out / "trained") == models
    assert parts_of(out) == parts
