"""The options that an ssh client is given, by its version."""

from pathlib import Path

import pytest

from yolo2dpu.pipeline.deployment.ssh import connection_to


@pytest.mark.parametrize(
    ("version", "is_widened"),
    [("OpenSSH_6.6.1p1", False), ("OpenSSH_for_Windows_8.1p1", False), ("OpenSSH_10.0", True)],
)
def test_only_clients_that_can_take_it_are_told_of_the_old_key(version, is_widened):
    Path("client").write_text(f"echo {version}, OpenSSL 3.0 >&2\n")
    command = connection_to("sh client -oMine", "root@127.0.0.1").command("true")
    assert command[2] == "-oMine"
    assert ("-oHostKeyAlgorithms=+ssh-rsa" in command) == is_widened


@pytest.mark.parametrize(("version", "is_quietened"), [("OpenSSH_10.0p2", False), ("OpenSSH_10.1p1", True)])
def test_only_clients_that_warn_of_weak_key_exchange_are_told_not_to(version, is_quietened):
    Path("client").write_text(f"echo {version}, OpenSSL 3.0 >&2\n")
    command = connection_to("sh client", "root@127.0.0.1").command("true")
    assert ("-oWarnWeakCrypto=no" in command) == is_quietened
