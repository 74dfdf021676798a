"""Sending a package over one connection of the system's ssh, with nothing on the board but sh and tar."""

import posixpath
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import redirect_stderr, suppress
from io import StringIO
from pathlib import Path

from yolo2dpu.common._console import Meter, warn
from yolo2dpu.common._errors import UserError

_DEFAULT_BOOT = "detect camera --serve 8080"
_NOT_UNPACKED, _NOT_INSTALLED, _SELFTEST_FAILED = 71, 72, 73

# Unpack beside the running package, let the new one check and install itself, and only then test it.
_SCRIPT = """link={link}; store={store}
mkdir -p "$store" && incoming=$(mktemp -d "$store/incoming.XXXXXX") || exit {not_unpacked}
trap 'rm -rf "$incoming"' EXIT; trap 'exit 1' HUP PIPE TERM
gzip -dc | tar -xf - -C "$incoming" || exit {not_unpacked}
release=$store/release.${{incoming##*.}}
mv "$incoming/package" "$release" || exit {not_unpacked}
python3 "$release/run.py" install "$link" {boot} </dev/null || {{
    [ "$link" -ef "$release" ] || rm -rf "$release"; exit {not_installed}
}}
python3 "$link/run.py" selftest </dev/null || exit {selftest_failed}
"""
_ADVICE = [
    (
        "no matching host key type",
        "The board has only an old RSA key. "
        "Add ssh='ssh -oHostKeyAlgorithms=+ssh-rsa -oPubkeyAcceptedKeyTypes=+ssh-rsa'.",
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


def ssh_command(ssh: str, host: str) -> list[str]:
    match = re.fullmatch(r"((?:\w[\w.-]*@)?)(?:(\w[\w.-]*)|\[([\w:.%]+)\])(?::(\d{1,5}))?", host)
    if not match:
        raise UserError(f"host={host} is not an address. Write it as user@address, or user@address:port.")
    command = _words("ssh", ssh)
    if not command or shutil.which(command[0]) is None:
        raise UserError(f"ssh={ssh} is not a program. Install OpenSSH's client, or correct ssh=.")
    user, name, numeric, port = match.groups()
    return [
        *command,
        *(["-p", port] if port else []),
        "-oConnectTimeout=15",
        "-oServerAliveInterval=15",
        "--",
        user + (name or numeric),
    ]


def boot_arguments(boot: str | None) -> str | None:
    """None leaves the start at boot as it is, and an empty text removes it."""
    if boot in (None, "yes", "no"):
        return {None: None, "yes": _DEFAULT_BOOT, "no": ""}[boot]
    from yolo2dpu.board._cli import parser

    try:
        with redirect_stderr(StringIO()) as complaint:
            parser().parse_args(_words("boot", str(boot)))
    except SystemExit:
        cause = complaint.getvalue().strip().rpartition("error: ")[2]
        raise UserError(
            f"boot={boot} would not run: {cause}. Write yes, no, or something like '{_DEFAULT_BOOT}'."
        ) from None
    return boot


def _words(setting: str, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise UserError(f"{setting}={text} is not a whole command. Check its quotes.") from None


def deploy(archive: Path, ssh: str, host: str, remote: str, boot: str | None) -> None:
    link = posixpath.join(".", remote)  # so that a leading dash is no option
    script = _SCRIPT.format(
        link=shlex.quote(link),
        store=shlex.quote(posixpath.join(posixpath.dirname(link), ".yolo2dpu-packages")),
        boot="" if boot is None else shlex.quote(f"--boot={boot}"),
        not_unpacked=_NOT_UNPACKED,
        not_installed=_NOT_INSTALLED,
        selftest_failed=_SELFTEST_FAILED,
    )
    command = [*ssh_command(ssh, host), f"sh -c {shlex.quote(script)}"]
    with tempfile.TemporaryFile("w+", errors="replace") as log:  # prompts go to the terminal, not here
        with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stderr=log) as process:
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
    if process.returncode:
        raise UserError("\n  ".join([_explain(process.returncode, host, said), *said.splitlines()[-6:]]))
    if said:
        warn(said)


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
