"""What boot= and remote= ask of the board, checked before anything is sent."""

import posixpath
import shlex
from argparse import Namespace
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from yolo2dpu.common.errors import UserError

_DEFAULT_BOOT = "detect camera --serve 8080"


def words_of(setting: str, text: str) -> list[str]:
    if "\0" in text:
        raise UserError(f"{setting}= has a NUL character in it. Type it again.")
    try:
        return shlex.split(text)
    except ValueError:
        raise UserError(f"{setting}={text} is not a whole command. Check its quotes.") from None


def remote_folder(remote: str) -> str:
    """Absolute, or relative to the home folder. It becomes a link, so it needs a name of its own."""
    folder = (remote[2:].lstrip("/") if remote.startswith("~/") else remote).rstrip("/")
    if folder.startswith("~") or posixpath.basename(folder) in ("", ".", "..") or "\0" in folder:
        raise UserError(
            f"remote={remote} is not a folder that the package can have to itself. "
            "Name one in the board's home, as in remote=detector, or give its full path."
        )
    return folder


def remote_of(remote: str | None, kernel: str) -> str:
    return remote_folder(remote or f"yolo2dpu-{kernel}")


def boot_arguments(boot: str | None) -> str | None:
    """None leaves the start at boot as it is, and an empty text removes it."""
    if boot in (None, "yes", "no"):
        return {None: None, "yes": _DEFAULT_BOOT, "no": ""}[boot]
    from yolo2dpu.board.commands.cli import parser

    try:
        with redirect_stderr(StringIO()) as complaint, redirect_stdout(StringIO()):
            cause = _obstacle_at_boot(parser().parse_args(words_of("boot", str(boot))))
    except SystemExit:
        cause = complaint.getvalue().strip().rpartition("error: ")[2] or "it only prints the help"
    if cause:
        raise UserError(f"boot={boot} would not run: {cause}. Write yes, no, or something like '{_DEFAULT_BOOT}'.")
    return boot


def _obstacle_at_boot(options: Namespace) -> str | None:
    if options.command in ("install", "rollback"):
        return f"{options.command} would change the package at every boot"
    if options.command != "detect":
        return None
    if options.window:
        return "--window needs a display, and there is none at boot"
    if options.out and posixpath.normpath(options.out) == posixpath.normpath(options.source):
        return "--out is the source itself"
    return None
