"""Sending a package over one connection of the system's ssh, with nothing on the board but sh, tar and Python."""

import os
import posixpath
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.board._errors import NeedsRoot
from yolo2dpu.common._console import Meter, say, warn
from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._deployment.remote_settings import words_of

_NOT_UNPACKED, _NOT_INSTALLED, _SELFTEST_FAILED = 71, 72, 73

# Unpack beside the running package, let the new one check and install itself, and only then test it.
_SCRIPT = """link={link}; store={store}
mkdir -p "$store" && incoming=$(mktemp -d "$store/incoming.XXXXXX") || exit {not_unpacked}
trap 'rm -rf "$incoming"' EXIT; trap 'exit 1' HUP PIPE TERM
gzip -dc | tar -xf - -C "$incoming" || exit {not_unpacked}
release=$store/release.${{incoming##*.}}
mv "$incoming/package" "$release" || exit {not_unpacked}
python3 "$release/run.py" install "$link" {boot} </dev/null || {{
    [ $? = {needs_root} ] && exit {needs_root}
    [ "$link" -ef "$release" ] || rm -rf "$release"; exit {not_installed}
}}
python3 "$link/run.py" selftest </dev/null || {{ [ $? = {needs_root} ] && exit {needs_root}; exit {selftest_failed}; }}
"""
_ADVICE = [
    (
        "no matching host key type",
        "Its host key is of a type that was not offered. Take any HostKeyAlgorithms out of ssh=, "
        "or add the type that it names, as in ssh='ssh -oHostKeyAlgorithms=+ssh-rsa'.",
    ),
    (
        "error in libcrypto",
        "This system's policy may forbid the SHA-1 that the board's key signs with. Allow it, or deploy from another.",
    ),
    (
        "no matching key exchange",
        "The board's server is old. Add ssh='ssh -oKexAlgorithms=+diffie-hellman-group14-sha1'.",
    ),
    (
        "IDENTIFICATION HAS CHANGED",
        "Its host key is not the one on record. If you rewrote its SD card, remove the old one with `ssh-keygen -R`.",
    ),
    ("Permission denied", "Check the user and password; the tutorial's image has root and root."),
]


class Connection(NamedTuple):
    client: list[str]  # the user's own options come first, since ssh takes the first value of each
    port: list[str]
    target: str

    def command(self, script: str, *options: str) -> list[str]:
        patience = "-oConnectTimeout=15", "-oServerAliveInterval=15"
        settings = [*self.port, *patience, *_old_key_options(self.client), *options]
        return [*self.client, *settings, "--", self.target, f"sh -c {shlex.quote(script)}"]


def connection_to(ssh: str, host: str) -> Connection:
    match = re.fullmatch(r"((?:\w[\w.-]*@)?)(?:(\w[\w.-]*)|\[([\w:.%]+)\])(?::(\d{1,5}))?", host)
    if not match:
        raise UserError(f"host={host} is not an address. Write it as user@address, or user@address:port.")
    command = words_of("ssh", ssh)
    if not command or shutil.which(command[0]) is None:
        raise UserError(f"ssh={ssh} is not a program. Install OpenSSH's client, or correct ssh=.")
    user, name, numeric, port = match.groups()
    return Connection(command, ["-p", port] if port else [], user + (name or numeric))


def _old_key_options(client: list[str]) -> list[str]:
    """The board's Dropbear knows only ssh-rsa. It goes last in the lists, so a better key is still preferred.

    Clients before 8.2 accept it unasked, and given the option would fail or stop preferring the key on record.
    """
    with suppress(subprocess.TimeoutExpired):
        said = subprocess.run([*client, "-V"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=False)
        version = re.search(rb"OpenSSH\D*(\d+)\.(\d+)", said.stderr)
        if version and (int(version[1]), int(version[2])) < (8, 2):
            return []
    return ["-oHostKeyAlgorithms=+ssh-rsa", "-oPubkeyAcceptedKeyTypes=+ssh-rsa"]  # every client knows this older name


def deploy(archive: Path, ssh: str, host: str, remote: str, boot: str | None) -> None:
    link = posixpath.join(".", remote)  # so that a leading dash is no option
    boot_option = "" if boot is None else shlex.quote(f"--boot={boot}")
    script = _SCRIPT.format(
        link=shlex.quote(link),
        store=shlex.quote(posixpath.join(posixpath.dirname(link), ".yolo2dpu-packages")),
        boot=boot_option,
        needs_root=NeedsRoot.STATUS,
        not_unpacked=_NOT_UNPACKED,
        not_installed=_NOT_INSTALLED,
        selftest_failed=_SELFTEST_FAILED,
    )
    connection = connection_to(ssh, host)
    with tempfile.TemporaryFile("w+", errors="replace") as log:  # prompts go to the terminal, not here
        with subprocess.Popen(connection.command(script), bufsize=0, stdin=subprocess.PIPE, stderr=log) as process:
            assert process.stdin
            with (
                suppress(BrokenPipeError),
                archive.open("rb") as file,
                Meter("sending", archive.stat().st_size) as meter,
            ):
                while block := file.read(1 << 16):
                    process.stdin.write(block)
                    meter.update(len(block))
        log.seek(0)
        said = log.read().strip()
    if process.returncode == NeedsRoot.STATUS:
        for line in said.splitlines():
            if line.startswith("warning: "):
                warn(line.removeprefix("warning: "))
        _finish_with_sudo(connection, link, boot_option)
    elif process.returncode:
        raise UserError("\n  ".join([_explain(process.returncode, host, said), *said.splitlines()[-6:]]))
    elif said:
        warn(said)


def _finish_with_sudo(connection: Connection, link: str, boot_option: str) -> None:
    """PYNQ images let only `xilinx` log in. sudo asks on a terminal, which the archive's connection cannot have."""
    run = f"python3 -B {shlex.quote(f'{link}/run.py')}"
    steps = [f"sudo {run} install {shlex.quote(link)} {boot_option}"] if boot_option else []
    script = " && ".join([*steps, f"{run} selftest"])
    state = f"the package is installed on {connection.target}"
    if not os.isatty(0):
        raise UserError(
            f"{state}, but the rest needs root. Deploy from a terminal, where sudo can ask for the password, "
            f"or log in there and run:\n  {script}"
        )
    say("The rest needs root on the board. Connecting again, so that sudo can ask for the password.")
    if subprocess.run(connection.command(script, "-t"), check=False).returncode:
        raise UserError(f"{state}, but the steps that need root, or its self-test, failed. Their message is above.")


def _explain(status: int, host: str, said: str) -> str:
    if status == _NOT_UNPACKED:
        return f"the package could not be unpacked on {host}, and the one there is untouched. Check its free space."
    if status == _NOT_INSTALLED:
        return f"installing on {host} did not finish. The board says:"
    if status == _SELFTEST_FAILED:
        return f"the package is installed on {host}, but its self-test failed. The board says:"
    advice = next(
        (advice for sign, advice in _ADVICE if sign in said),
        "Check the cable, the address and that the board has booted.",
    )
    return f"ssh to {host} failed. {advice}"
