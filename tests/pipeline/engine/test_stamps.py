"""A change reruns the tasks that depend on it, and no others."""

import os
import shutil
from pathlib import Path

import pytest

import yolo2dpu
from support.models import everything, seeded_weights
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.pipeline.engine import stamps


@pytest.fixture
def compiled(small, ran):
    """The settings of a folder that is built as far as the ELF."""
    assert ran("compile", **small) == "freeze dataset inspect calibrate quantize compile"
    return small


@pytest.mark.parametrize(
    ("task", "change", "expected"),
    [
        ("compile", {}, ""),
        ("compile", {"method": "non-overflow"}, "calibrate quantize compile"),
        ("compile", {"clock": 100}, "inspect"),
        ("quantize", {"name": "other", "host": "x"}, ""),
    ],
)
def test_a_setting_reruns_only_what_depends_on_it(compiled, ran, task, change, expected):
    assert ran(task, **compiled | change) == expected


def test_a_new_date_on_the_same_content_reruns_nothing(small, ran):
    ran("freeze", **small)
    os.utime("model.weights")
    assert ran("freeze", **small) == ""


def test_new_content_under_the_same_date_is_noticed(compiled, ran):
    status = os.stat("model.weights")
    Path("model.weights").write_bytes(seeded_weights(everything(), seed=1))
    os.utime("model.weights", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert ran("quantize", **compiled) == "freeze inspect calibrate quantize"


def test_a_changed_photo_is_noticed(compiled, ran):
    shutil.copy("photos/0.png", "photos/1.png")
    assert ran("quantize", **compiled) == "dataset calibrate quantize"


def test_an_added_photo_is_noticed(small, ran):
    ran("dataset", **small)
    shutil.copy("photos/0.png", "photos/new.png")
    assert ran("dataset", **small) == "dataset"


def test_a_renamed_label_file_is_noticed(small, ran):
    Path("photos/0.txt").write_text("0 .5 .5 .2 .2")
    assert ran("validation", val="photos", **small) == "validation"
    Path("photos/0.txt").rename("photos/1.txt")
    assert ran("validation", val="photos", **small) == "validation"


def test_a_photo_that_changes_after_it_was_read_is_sampled_again(small, ran, monkeypatch):
    write = ImageSet.write

    def meanwhile(sample, path):
        write(sample, path)
        with open("photos/3.png", "ab") as file:
            file.write(b"\0")

    with monkeypatch.context() as patch:
        patch.setattr(ImageSet, "write", meanwhile)
        ran("dataset", **small)
    assert ran("quantize", **small) == "freeze dataset inspect calibrate quantize"


def test_new_names_rewrite_only_the_files_that_hold_them(small, ran, monkeypatch):
    Path("my.names").write_text("cat\ndog")
    small |= {"names": "my.names", "prune": 0.1}
    ran("quantize", **small)
    Path("my.names").write_text("cow\ndog")
    monkeypatch.setattr(Recipe, "pruned", lambda *_: pytest.fail("it pruned again"))
    assert ran("quantize", **small) == "freeze inspect prune quantize"
    assert yolo2dpu.load().classes == ("cow", "dog")
    assert "cow" in Path("out/pruned/pruned.names").read_text()


def test_a_change_of_our_own_code_reruns_the_tasks(small, ran, monkeypatch):
    ran("dataset", **small)
    monkeypatch.setattr(stamps, "code_digest", lambda: "another release")
    assert ran("dataset", **small) == "dataset"


@pytest.mark.parametrize("name", ["dodo.py", "board/model/decoder.py", "pipeline/report/page.html.j2"])
def test_the_digest_of_the_source_covers(name):
    Path("dodo.py").touch()
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("one")
    before = stamps.digest_of_source(Path())
    Path(name).write_text("two")
    assert stamps.digest_of_source(Path()) != before
