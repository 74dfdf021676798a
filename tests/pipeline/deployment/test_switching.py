"""The board always has a package that works: through cuts, failed self-tests and `rollback`, over real ssh."""

import itertools
import json
import shutil
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest

import yolo2dpu
from support import ROOT, run
from support.board import ON_THE_EMULATOR, PYTHON, stand_in_board
from support.ssh import count_down_to_a_cut, dropbear, stop_services
from yolo2dpu import UserError
from yolo2dpu.board.package import Package
from yolo2dpu.common.files import sha256_of
from yolo2dpu.pipeline.deployment.archives import write_tarball
from yolo2dpu.pipeline.deployment.ssh import deploy


@pytest.fixture
def board(demo, tmp_path):
    """A stand-in board behind ssh. `send` deploys an archive to it, and `run` runs its current run.py."""
    with stand_in_board(demo["out"], tmp_path) as stand_in, dropbear(tmp_path, stand_in.env) as server:
        link = tmp_path / "home/yolo2dpu-yolo"
        yield SimpleNamespace(
            link=link,
            server=server,
            send=lambda archive, boot=None: deploy(archive, server["ssh"], server["host"], link.name, boot),
            run=lambda *arguments, **options: run([PYTHON, link / "run.py", *arguments], env=stand_in.env, **options),
        )


def variant(demo, score, wrong_answer=False):
    """A copy of the demo's archive that can be told by its score. With `wrong_answer`, its self-test fails."""
    folder = Path(f"variant{score}/package")
    shutil.copytree(demo["out"] / "package", folder)
    manifest = json.loads((folder / "manifest.json").read_text()) | {"score": score}
    if wrong_answer:
        answer = folder / "selftest/output1.bin"
        answer.write_bytes(answer.read_bytes()[::-1])
        manifest["files"]["selftest/output1.bin"] = sha256_of(answer)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    write_tarball(folder, folder.with_suffix(".tar.gz"))
    return folder.with_suffix(".tar.gz")


def test_a_deploy_that_is_cut_at_any_step_leaves_a_whole_package_and_the_users_files(demo, board, tmp_path):
    old = variant(demo, 0.4)
    new = variant(demo, 0.5)
    for _ in range(2):
        board.send(old, "detect camera")
    (board.link / "mine.txt").write_text("mine")
    (board.link / "state/counts").write_text("7")
    store = board.link.resolve().parent
    shutil.copytree(store, "store", symlinks=True)
    target = board.link.readlink()
    stop_services(tmp_path)
    counter = count_down_to_a_cut(tmp_path)
    scores = []
    for step in itertools.count():
        counter.write_text(f"{step}\n")
        try:
            board.send(new, "detect camera --frames 9")
        except UserError:
            assert int(counter.read_text()) < 0
        else:
            break
        package = Package(str(board.link))
        package.verify()
        Package(str(board.link / ".previous")).verify()
        scores.append(package.score)
        assert (board.link / "state/counts").read_text() == "7"
        assert "run.py detect camera" in Path("etc/init.d/yolo2dpu-yolo").read_text()
        assert [path.read_text() for path in store.glob("release.*/mine.txt")] == ["mine"]
        if package.score == 0.5 and not (board.link / "mine.txt").exists():  # the next deploy finishes the move
            board.send(new)
            assert (board.link / "mine.txt").read_text() == "mine"
            stop_services(tmp_path)
        shutil.rmtree(store)
        shutil.copytree("store", store, symlinks=True)
        board.link.unlink()
        board.link.symlink_to(target)
    assert len(scores) > 10
    assert scores == sorted(scores)
    assert set(scores) == {0.4, 0.5}
    assert "Self-test passed" in board.run("selftest").stdout


def test_a_package_that_fails_its_self_test_is_not_switched_to(demo, board):
    board.send(variant(demo, 0.4))
    with pytest.raises(UserError, match="Any that was there is kept"):
        board.send(variant(demo, 0.5, wrong_answer=True), "detect camera")
    assert Package(str(board.link)).score == 0.4
    assert not Path("etc/init.d").exists()
    assert set(board.link.resolve().parent.iterdir()) == {board.link.resolve(), (board.link / "state").resolve()}
    assert Path("home/selftest-report.json").exists()


@pytest.mark.parametrize("has_a_package", [False, True])
def test_rollback_needs_an_earlier_package(demo, board, has_a_package):
    if has_a_package:
        board.send(variant(demo, 0.4))
    with pytest.raises(UserError, match="no earlier package"):
        yolo2dpu.build("rollback", **board.server)


def test_rollback_goes_back_with_the_users_files_and_undoes_itself(demo, board):
    board.send(variant(demo, 0.4))
    board.send(variant(demo, 0.5))
    (board.link / "mine.txt").write_text("mine")
    yolo2dpu.build("rollback", **board.server)
    assert Package(str(board.link)).score == 0.4
    assert (board.link / "mine.txt").exists()
    board.run("rollback")
    assert Package(str(board.link)).score == 0.5
    assert (board.link / "mine.txt").exists()


@pytest.fixture(scope="module")
def orphaned(demo, tmp_path_factory):
    """An output folder with a package, whose model and pictures are gone."""
    with chdir(tmp_path_factory.mktemp("orphaned")):
        shutil.copytree(ROOT / "demo", "model")
        shutil.copytree(demo["out"] / "validation", "photos", ignore=shutil.ignore_patterns("*.json"))
        yolo2dpu.build("package", model="model/demo.cfg", calib="photos", calib_count=4, refine="no", score=0.6)
        for folder in "model", "photos":
            shutil.rmtree(folder)
        return Path("out").absolute()


@pytest.mark.parametrize("kept", ["the folder", "the archive"])
def test_a_ready_package_deploys_without_its_model_and_pictures(orphaned, board, kept):
    if kept == "the folder":
        shutil.copytree(orphaned, "theirs")
    else:
        Path("theirs").mkdir()
        shutil.copy(orphaned / "package.tar.gz", "theirs")
    login = Path("login").read_text()
    emulator = " ".join(f"{name}='{value}'" for name, value in ON_THE_EMULATOR.items())
    Path("login").write_text(login.replace("SESSION=", f"{emulator} SESSION="))
    yolo2dpu.build("deploy", out="theirs", **board.server)
    assert Package(str(board.link)).score == 0.6
