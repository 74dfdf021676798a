"""Compiling the C library where it runs, once."""

import glob
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from typing import Iterator, List

from ..errors import BoardError

FLAGS = ["-O2", "-std=c99", "-ffp-contract=off"]  # a fused multiply-add would round otherwise than numpy
NEON_FLAGS = ["-mcpu=cortex-a9", "-mfpu=neon", "-marm"]  # a 32-bit ARM compiler leaves NEON off unless it is told
_FOLDER = os.path.dirname(os.path.abspath(__file__))
SOURCES = sorted(glob.glob(os.path.join(glob.escape(_FOLDER), "*.c")))
_CACHE = os.path.join(_FOLDER, "__pycache__")  # which, like Python's own, belongs to this package and is no user's file
_ARM_32 = "armv7", "armv8l"
_DIGEST_DIGITS = 16
_QUIET_SECONDS = 3
_BUILD_SECONDS = 300


class NoLibrary(BoardError):
    """The C library cannot be used here. The message is a clause that says why, and the Python does the work."""


@contextmanager
def built_library() -> Iterator[str]:
    """The path of the compiled library, for the length of a block. It is kept if the package can be written to.

    The compiler is the command in CC, or else cc. If there is none, or it fails, this raises NoLibrary.
    """
    command = _compiler() + FLAGS + (NEON_FLAGS if platform.machine().startswith(_ARM_32) else [])
    kept = os.path.join(_CACHE, "native-{}-{}.so".format(platform.machine(), _digest(command)))
    if os.path.isfile(kept):
        yield kept
        return
    with tempfile.TemporaryDirectory(prefix="yolo2dpu-") as folder:
        built = os.path.join(folder, os.path.basename(kept))
        _compile(command, built)
        try:
            _keep(built, kept)
        except OSError:
            kept = built
        yield kept


def _compiler() -> List[str]:
    """The words of the compiler's command."""
    try:
        return shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError:
        raise NoLibrary("CC has a quotation mark that is not closed") from None


def _digest(command: List[str]) -> str:
    """A short digest of the sources and of the command that compiles them."""
    digest = hashlib.sha256(ascii(command).encode())
    for path in SOURCES:
        with open(path, "rb") as source:
            digest.update(source.read())
    return digest.hexdigest()[:_DIGEST_DIGITS]


def _compile(command: List[str], path: str) -> None:
    """Compile the sources into a shared library at `path`. If that takes long, as on a board, say so on stderr."""
    name = command[0]
    arguments = command + ["-shared", "-fPIC", "-o", path] + SOURCES + ["-lm"]
    with tempfile.TemporaryFile() as log:
        try:
            compiler = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except OSError:
            raise NoLibrary("there is no C compiler `{}`: install gcc, or name one in CC".format(name)) from None
        try:
            if not _has_ended(compiler, _QUIET_SECONDS):
                print("Building the C library with {}. That is done once.".format(name), file=sys.stderr, flush=True)
            if not _has_ended(compiler, _BUILD_SECONDS):
                raise NoLibrary("`{}` did not finish in {} s".format(name, _BUILD_SECONDS))
        finally:
            compiler.kill()
            compiler.wait()
        if compiler.returncode or not os.path.isfile(path):
            log.seek(0)
            raise NoLibrary("`{}` failed, saying: {}".format(name, _first_error(log.read())))


def _has_ended(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    """Wait up to `seconds` for a process, and return whether it has ended."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _first_error(log: bytes) -> str:
    """The first line of a compiler's output that tells of an error, or else its last line."""
    lines = log.decode("utf-8", "replace").strip().splitlines() or ["nothing"]
    return next((line for line in lines if "error" in line), lines[-1])


def _keep(built: str, kept: str) -> None:
    """Copy a file into the cache in one step, so that neither a power cut nor another process meets half of it."""
    os.makedirs(_CACHE, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
        incoming = shutil.copy(built, folder)
        with open(incoming, "rb") as file:
            os.fsync(file.fileno())
        os.replace(incoming, kept)
