"""A task's files replace only what we wrote, and a failure leaves none stale."""

import errno
import os
from pathlib import Path

import pytest

import yolo2dpu
from support import contents
from yolo2dpu import UserError


def test_a_file_of_the_users_that_is_in_the_way_is_kept(small):
    Path("out").mkdir()
    Path("out/model.json").write_text("mine")
    yolo2dpu.build("freeze", **small)
    assert Path("out/model.json.orig").read_text() == "mine"


def test_a_file_put_in_place_of_ours_is_kept(small, capsys):
    yolo2dpu.build("freeze", **small)
    Path("out/frozen.pb").write_text("mine")
    yolo2dpu.build("freeze", **small)
    assert Path("out/frozen.pb.orig").read_text() == "mine"
    assert "kept as frozen.pb.orig" in capsys.readouterr().err


def test_an_edited_file_is_kept(small):
    yolo2dpu.build("compile", **small)
    Path("out/compile/compile.sh").write_text("edited")
    yolo2dpu.build("compile", **small)
    assert Path("out/compile/compile.sh.orig").read_text() == "edited"


def test_damaged_files_and_stamps_are_made_again(small):
    clean = contents(yolo2dpu.build("detect", "compile", **small))
    Path("out/frozen.pb").write_bytes(clean["frozen.pb"][:99])
    Path("out/calibration.json").unlink()
    Path("out/.yolo2dpu/quantize.json").write_text("{")
    assert contents(yolo2dpu.build("detect", "compile", **small)) == clean


def test_our_outdated_files_go_and_the_users_beside_them_stay(small):
    yolo2dpu.build("detect", **small)
    Path("out/detect/notes.txt").write_text("mine")
    yolo2dpu.build("detect", images="photos/3.png", **small)
    assert sorted(os.listdir("out/detect")) == ["3.png.boxes.jpg", "detections.json", "notes.txt"]


@pytest.mark.parametrize(
    ("change", "message"), [({"size": 36}, "stride"), ({"model": "out/frozen.pb", "size": 64}, "is an input")]
)
def test_a_failed_run_loses_nothing(small, change, message):
    before = contents(yolo2dpu.build("quantize", **small))
    with pytest.raises(UserError, match=message):
        yolo2dpu.build("quantize", **small | change)
    assert contents(Path("out")) == before


def test_a_failure_at_every_single_rename_leaves_nothing_stale(small, monkeypatch):
    """Settings B are cut short at each step of publishing in turn, and then A must give exactly A's files."""
    tasks = ("freeze", "dataset")
    other = {"size": 64, "calib_count": 3}
    clean = contents(yolo2dpu.build(*tasks, **small))
    real = Path.replace
    for allowed in range(100):
        budget = iter(range(allowed))

        def failing(path, target, budget=budget):
            if next(budget, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            try:
                yolo2dpu.build(*tasks, **small | other)
                break
            except UserError as error:
                assert "disk is full" in str(error)
        assert contents(yolo2dpu.build(*tasks, **small)) == clean
    assert 5 < allowed < 99


def test_a_folder_of_ours_that_is_named_as_an_input_is_not_replaced():
    yolo2dpu.build("dataset", calib_count=3)
    with pytest.raises(UserError, match="is an input"):
        yolo2dpu.build("dataset", calib="out/dataset")
    assert len(os.listdir("out/dataset")) == 3


def test_a_model_of_ours_that_is_named_as_an_input_is_not_replaced(small):
    yolo2dpu.build("prune", prune=0.1, **small)
    before = contents(Path("out/pruned"))
    with pytest.raises(UserError, match="is an input"):
        yolo2dpu.build("prune", prune=0.1, **small | {"model": "out/pruned/pruned.cfg"})
    assert contents(Path("out/pruned")) == before
