"""`deploy` against a real Dropbear on loopback, with BusyBox for the board's programs."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import yolo2dpu
from support import need, program, run
from support.board import PYTHON, stand_in_board
from yolo2dpu import UserError
from yolo2dpu.pipeline._deployment.ssh import deploy


@contextmanager
def dropbear(folder, env):
    """The server sees a home of its own, through nss_wrapper, so that the user's ~/.ssh is left alone."""
    wrapper = need(next(Path("/usr/lib").glob("*/libnss_wrapper.so"), None), "libnss-wrapper is not installed")
    home, tools, user = folder / "home", folder / "bin", getpass.getuser()
    (home / ".ssh").mkdir(0o700, parents=True)
    for made in tools, folder / "var/run", folder / "var/log":
        made.mkdir(parents=True)
    for name in "sh", "tar", "gzip", "mktemp", "mkdir", "mv", "rm", "cat", "grep", "sleep":
        (tools / name).symlink_to(program("busybox"))
    (tools / "python3").write_text(f'#!/bin/sh\nexec {PYTHON} "$@"\n')
    exports = " ".join(
        f"{name}={shlex.quote(value)}"
        for name, value in (env | {"PATH": str(tools), "YOLO2DPU_SYSTEM_ROOT": str(folder)}).items()
    )
    (folder / "login").write_text(
        f'#!/bin/sh\necho >>{folder}/connections\n{exports} exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
    )
    for script in tools / "python3", folder / "login":
        script.chmod(0o755)
    (folder / "passwd").write_text(f"{user}:x:{os.getuid()}:{os.getgid()}::{home}:/bin/sh\n")
    (folder / "group").write_text(f"{user}:x:{os.getgid()}:\n")
    run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"])
    shutil.copy(folder / "key.pub", home / ".ssh/authorized_keys")
    run([program("dropbearkey"), "-t", "ed25519", "-f", folder / "host_key"])
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    server = subprocess.Popen(
        [
            program("dropbear"),
            "-FEs",
            "-p",
            f"127.0.0.1:{port}",
            "-r",
            folder / "host_key",
            "-P",
            folder / "pid",
            "-c",
            folder / "login",
        ],
        env={
            "LD_PRELOAD": str(wrapper),
            "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(folder / "group"),
        },
    )
    try:
        while not (folder / "pid").exists():
            assert server.poll() is None
            time.sleep(0.02)
        options = (
            f"-F /dev/null -oUserKnownHostsFile={folder}/known -oStrictHostKeyChecking=accept-new "
            f"-oBatchMode=yes -oIdentityAgent=none"
        )
        yield {"host": f"{user}@127.0.0.1:{port}", "ssh": f"ssh {options} -i {folder}/key"}
    finally:
        server.kill()
        server.wait()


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
        assert list(first.parent.iterdir()) == [link.resolve()] != [first]
        assert (link / "a $b.png").exists() and not script.exists()

        Path("run/systemd/system").mkdir(parents=True)
        yolo2dpu.build("deploy", boot="yes", **settings)
        assert Path("etc/systemd/system/multi-user.target.wants/yolo2dpu-yolo.service").is_symlink()

        Path("home/mine").mkdir()
        with pytest.raises(UserError, match="did not make it"):
            yolo2dpu.build("deploy", **settings | {"remote": "mine"})
        with pytest.raises(UserError, match=r"HostKeyAlgorithms=\+ssh-rsa"):
            yolo2dpu.build("deploy", **settings | {"ssh": server["ssh"] + " -oHostKeyAlgorithms=rsa-sha2-512"})
