"""`deploy` against a real ssh server on loopback."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import yolo2dpu
from support import run
from support.board import fake_pynq_image, stand_in_board
from support.ssh import dropbear
from yolo2dpu import UserError
from yolo2dpu.pipeline.deployment.remote_settings import remote_folder
from yolo2dpu.pipeline.deployment.ssh import connection_to, deploy


def test_deploy(demo, tmp_path, capfd):
    shutil.copytree(demo["out"], "out")
    remote = "-my 'odd' $(place) <1>"
    link, script = tmp_path / "home" / remote, tmp_path / "etc/init.d/yolo2dpu-yolo"
    with stand_in_board(demo["out"], tmp_path) as board, dropbear(tmp_path, board.env) as server:
        settings = demo | server | {"out": "out", "remote": remote}
        yolo2dpu.build("deploy", boot="detect 'a $b.png' --json -", **settings)
        assert "Self-test passed" in capfd.readouterr().out and Path("connections").read_text() == "\n"
        shutil.copy(demo["out"] / "validation/0000.png", link / "a $b.png")
        assert '"image": "a $b.png"' in run([script, "run"], env=board.env).stdout
        assert os.readlink("etc/rc5.d/S99yolo2dpu-yolo") == "/etc/init.d/yolo2dpu-yolo"

        first = link.resolve()
        Path("half.tar.gz").write_bytes(Path("out/package.tar.gz").read_bytes()[:200_000])
        with pytest.raises(UserError, match="the one there is untouched"):
            deploy(Path("half.tar.gz"), server["ssh"], server["host"], remote, None)
        assert link.resolve() == first and list(first.parent.iterdir()) == [first]

        shutil.copytree(demo["out"] / "validation", link / "scenes")
        yolo2dpu.build("deploy", boot="detect scenes", **settings)
        with subprocess.Popen(
            [script, "run"], env=board.env | {"STANDIN_MILLISECONDS": "900"}, stdout=subprocess.PIPE
        ) as old:
            old.stdout.readline()
            yolo2dpu.build("deploy", **settings)
            assert old.wait(30) == 130
        deadline = time.monotonic() + 120
        while "0000.png" not in Path("var/log/yolo2dpu-yolo.log").read_text():  # the new package took over
            assert time.monotonic() < deadline
            time.sleep(0.05)

        with subprocess.Popen(
            [script, "run"], env=board.env | {"STANDIN_MILLISECONDS": "900"}, stdout=subprocess.PIPE
        ) as old:
            old.stdout.readline()
            Path("var/log/yolo2dpu-yolo.log").unlink()
            Path(f"{link}.incoming").mkdir()  # which makes the install fail once it has stopped the detector
            with pytest.raises(UserError, match="did not finish"):
                yolo2dpu.build("deploy", **settings)
            Path(f"{link}.incoming").rmdir()
        while not Path("var/log/yolo2dpu-yolo.log").exists():  # it was started again
            assert time.monotonic() < deadline
            time.sleep(0.05)

        with (link / "run.py").open("a") as file:
            file.write("# mine\n")
        yolo2dpu.build("deploy", boot="no", **settings)
        assert (link / "run.py.orig").read_text().endswith(
            "# mine\n"
        ) and "your run.py is kept" in capfd.readouterr().err
        kept = {link.resolve(), (link / ".previous").resolve()}
        assert set(first.parent.iterdir()) == kept and len(kept) == 2 and first not in kept
        assert (link / "a $b.png").exists() and not script.exists()

        Path("run/systemd/system").mkdir(parents=True)
        yolo2dpu.build("deploy", boot="yes", **settings)
        assert Path("etc/systemd/system/multi-user.target.wants/yolo2dpu-yolo.service").is_symlink()

        Path("home/mine").mkdir()
        with pytest.raises(UserError, match="did not make it"):
            yolo2dpu.build("deploy", **settings | {"remote": "mine"})
        with pytest.raises(UserError, match=r"HostKeyAlgorithms=\+ssh-rsa"):
            yolo2dpu.build("deploy", **settings | {"ssh": server["ssh"] + " -oHostKeyAlgorithms=rsa-sha2-512"})


def test_the_old_key_is_needed_and_a_user_who_is_not_root_is_asked_on_a_terminal(demo, tmp_path):
    shutil.copytree(demo["out"], "out")
    for name in "my.bit", "my.hwh":
        Path(name).touch()
    yolo2dpu.build("package", **demo | {"out": "out", "bitstream": "my.bit"})
    user = fake_pynq_image(tmp_path) | {"FAKE_USER": "xilinx", "FAKE_PASSWORD": "yes"}
    with stand_in_board(demo["out"], tmp_path) as board, dropbear(tmp_path, board.env | user) as server:
        client, port, target = connection_to(**server)
        assert "no matching host key type" in run([*client, *port, target, "true"], ok=False).stderr
        program = "import sys, pathlib, yolo2dpu.pipeline.deployment.ssh as s\n"
        program += "try: s.deploy(pathlib.Path('out/package.tar.gz'), *sys.argv[1:])\n"
        program += "except s.UserError as error: sys.exit(str(error))"
        command = [sys.executable, "-c", program, server["ssh"], server["host"], "it's mine", "detect camera"]
        said = run(command, ok=False, stdin=subprocess.DEVNULL).stderr
        assert "the rest needs root" in said and "run.py install" in said and not Path("steps").exists()
        ours, theirs = os.openpty()
        with open(ours), open(theirs) as terminal:
            assert "Self-test passed" in run(command, stdin=terminal).stdout
    assert Path("steps").read_text().split() == ["sudo", "overlay"]


@pytest.mark.parametrize(
    ("version", "is_widened"),
    [("OpenSSH_6.6.1p1", False), ("OpenSSH_for_Windows_8.1p1", False), ("OpenSSH_10.0", True)],
)
def test_only_clients_that_can_take_it_are_told_of_the_old_key(version, is_widened):
    Path("client").write_text(f"echo {version}, OpenSSL 3.0 >&2\n")
    command = connection_to("sh client -oMine", "root@127.0.0.1").command("true")
    assert command[2] == "-oMine" and ("-oHostKeyAlgorithms=+ssh-rsa" in command) == is_widened


@pytest.mark.parametrize(("version", "is_quietened"), [("OpenSSH_10.0p2", False), ("OpenSSH_10.1p1", True)])
def test_only_clients_that_warn_of_weak_key_exchange_are_told_not_to(version, is_quietened):
    Path("client").write_text(f"echo {version}, OpenSSL 3.0 >&2\n")
    command = connection_to("sh client", "root@127.0.0.1").command("true")
    assert ("-oWarnWeakCrypto=no" in command) == is_quietened


BAD_BOOTS = (
    "--serve 99999",
    "--serve a:b",
    "--score 30",
    "--score 0",
    "--nms nan",
    "--window",
    "--help",
    "--out camera/",
)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("boot", f"detect camera {option}") for option in BAD_BOOTS),
        ("boot", "install here"),
        *(("remote", folder) for folder in ("~", "~/", "~xilinx/yolo", ".", "a/..", "/")),
    ],
)
def test_what_could_not_work_on_the_board_is_refused_before_any_work(name, value):
    with pytest.raises(UserError, match=f"^{name}="):
        yolo2dpu.build("deploy", host="root@127.0.0.1", ssh="false", **{name: value})
    assert not Path("out").exists()


def test_a_remote_folder_is_in_the_home_or_absolute():
    assert list(map(remote_folder, ["~/a/", "~//a", "/opt/a", "a~"])) == ["a", "a", "/opt/a", "a~"]
