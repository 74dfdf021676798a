"""Compiling a C library where it runs, once, and loading it."""

import ctypes
import glob
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Callable, List, NamedTuple, Optional, TypeVar

from ..errors import BoardError

FLAGS = ["-O2", "-std=c99", "-ffp-contract=off"]  # a fused multiply-add would round otherwise than numpy
NEON_FLAGS = ["-mcpu=cortex-a9", "-mfpu=neon", "-marm"]  # a 32-bit ARM compiler leaves NEON off unless it is told
FOLDER = os.path.dirname(os.path.abspath(__file__))
_CACHE = os.path.join(FOLDER, "__pycache__")  # which, like Python's own, belongs to this package and is no user's file
_ARM_32 = "armv7", "armv8l"
_DIGEST_DIGITS = 16
_QUIET_SECONDS = 3
_BUILD_SECONDS = 300


# A shared library: its name, its C files in FOLDER, and the flags that link it.
BuildTarget = NamedTuple("BuildTarget", [("name", str), ("sources", List[str]), ("links", List[str])])
MAIN = BuildTarget("main", ["preprocessing.c", "decoding.c", "masks.c"], ["-lm"])
JPEG = BuildTarget("jpeg", ["jpeg.c"], ["-ljpeg"])
TRACKING = BuildTarget("tracking", ["tracking.c"], ["-lm"])

_Binding = TypeVar("_Binding")


class NoLibrary(BoardError):
    """A C library cannot be used here. The message is a clause that says why, and the Python does the work."""


def load_built(target: BuildTarget, bind: Callable[[ctypes.CDLL], _Binding]) -> _Binding:
    """Load a library, and return what `bind` makes of it. It is compiled first, unless the package has kept it.

    The compiler is the command in CC, or else cc. If there is none, or it fails, this raises NoLibrary.
    """
    sources = [os.path.join(FOLDER, name) for name in target.sources]
    command = _compiler() + FLAGS + (NEON_FLAGS if is_arm_32() else [])
    stem = os.path.join(_CACHE, "{}-{}-{}-".format(target.name, platform.machine(), _digest(command, sources)))
    with tempfile.TemporaryDirectory(prefix="yolo2dpu-") as folder:
        path = _kept_whole(stem)
        if path is None:
            path = os.path.join(folder, "built.so")
            _compile(command + ["-shared", "-fPIC", "-o", path] + sources + target.links, path)
            with suppress(OSError):  # a package that cannot be written to builds it at each start
                _keep(path, _kept_name(stem, path))
        try:
            return bind(ctypes.CDLL(path))
        except (OSError, AttributeError) as error:
            message = "the C library does not load ({}): check that CC is for this machine"
            raise NoLibrary(message.format(error)) from None


def is_arm_32() -> bool:
    """Whether this Python runs on a 32-bit ARM, as the board's does."""
    return platform.machine().startswith(_ARM_32)


def _kept_name(stem: str, path: str) -> str:
    """The name under which a built library is kept. It ends with a digest of the content."""
    return stem + _digest([], [path]) + ".so"


def _kept_whole(stem: str) -> Optional[str]:
    """The path of a kept library whose name starts with `stem`, or None. A damaged one would crash its loader."""
    for path in glob.glob(glob.escape(stem) + "*.so"):
        with suppress(OSError):
            if path == _kept_name(stem, path):
                return path
    return None


def _compiler() -> List[str]:
    """The words of the compiler's command."""
    try:
        return shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError:
        raise NoLibrary("CC has a quotation mark that is not closed") from None


def _digest(command: List[str], paths: List[str]) -> str:
    """A short digest of a command and of some files' content."""
    digest = hashlib.sha256(ascii(command).encode())
    for path in paths:
        with open(path, "rb") as source:
            digest.update(source.read())
    return digest.hexdigest()[:_DIGEST_DIGITS]


def _compile(command: List[str], path: str) -> None:
    """Run a compiler's command that writes `path`. If that takes long, as on a board, say so on stderr."""
    name = command[0]
    with tempfile.TemporaryFile() as log:
        try:
            compiler = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except OSError:
            raise NoLibrary("there is no C compiler `{}`: install gcc, or name one in CC".format(name)) from None
        try:
            if not _has_ended(compiler, _QUIET_SECONDS):
                print("Building the C library with {}.".format(name), file=sys.stderr, flush=True)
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
