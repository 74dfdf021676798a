"""The board's command line."""

import io
import os
import re
import shlex
import signal
import sys
from argparse import REMAINDER, ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from typing import Any, Callable, List, Optional

import cv2

from ..addresses import without_secrets
from ..dashboard.access import Address, parse_address
from ..errors import BoardError, NeedsRoot
from ..model.decoder import EVALUATION_SCORE
from ..model.preprocessing import Size
from ..package import Package, own_folder
from .app import app
from .app_exit import ensure_exit
from .bench import bench
from .boot import APP, ARGUMENTS_VARIABLE
from .detect import detect
from .discreet_parser import DiscreetParser
from .doctor import doctor
from .install import install
from .rollback import rollback
from .selftest import selftest

_REPORT = "selftest-report.json"
_MOST_DIGITS = 9  # of a count, so that it fits the board's 32-bit integers
_FAILED = 1
_INTERRUPTED = 128 + signal.SIGINT  # as a shell reports it
_PIPE_CLOSED = 128 + signal.SIGPIPE


def main(arguments: Optional[List[str]] = None) -> int:
    """Run a command, by default that of sys.argv, and return the exit status. A failure prints one line on stderr."""
    # The board's locale is ASCII, and class names need not be.
    sys.stdout = _as_utf8(sys.stdout)
    sys.stderr = _as_utf8(sys.stderr)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup, and the boot script, have it ignored
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if arguments is None and ARGUMENTS_VARIABLE in os.environ:
        arguments = shlex.split(os.environ.pop(ARGUMENTS_VARIABLE))
    options = parser().parse_args(arguments)
    status = _run(options)
    if status and options.command == APP:
        ensure_exit(status)
    return status


def _run(options: Namespace) -> int:
    """Run the command of parsed arguments, report any failure, and return the exit status."""
    try:
        options.action(Package(options.package), options)
    except SystemExit as request:
        return _status_of(request)
    except NeedsRoot as error:
        return _fail(str(error), error.STATUS)
    except BoardError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("Memory ran out. Stop other programs, or use smaller images.")
    except cv2.error as error:
        return _fail("OpenCV failed ({}). Stop other programs, or use smaller images.".format(str(error).strip()))
    except BrokenPipeError:  # as after `| head`
        _abandon_stdout()
        return _PIPE_CLOSED
    except OSError as error:
        _abandon_stdout()
        return _fail("{}. Check the path, its permissions and the free space.".format(error))
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _status_of(request: SystemExit) -> int:
    """The status that a call of `sys.exit` asks for. A message in its place is printed, as Python prints it."""
    if request.code is None or isinstance(request.code, int):
        return request.code or 0
    print(without_secrets(str(request.code)), file=sys.stderr)
    return _FAILED


def _abandon_stdout() -> None:
    """Drop what stdout still holds if it cannot be written, so that Python does not complain of it as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _as_utf8(stream: Any) -> "io.TextIOWrapper":
    """A line-buffered UTF-8 stream that takes over the buffer of a standard one."""
    return io.TextIOWrapper(stream.detach(), "utf-8", "surrogateescape", line_buffering=True)


def _fail(message: str, status: int = _FAILED) -> int:
    """Print an error without the secrets of any address, and return the status to exit with."""
    print("error: " + without_secrets(message), file=sys.stderr)
    return status


def parser() -> ArgumentParser:
    """The parser of run.py's arguments. Its result has the command's function as `action`, and itself as `parser`."""
    top = DiscreetParser(prog="run.py", description="Run a YOLO model on the DPU.")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    commands.required = True

    def command(action: Callable[[Package, Namespace], None], name: str, summary: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action, parser=top, serve=None)
        sub.add_argument("--package", metavar="DIR", default=own_folder(), help="another package than this one")
        sub.add_argument("--bitstream", metavar="FILE", help="on a PYNQ image, the DPU design to load first")
        return sub

    _add_detect_options(command(detect, "detect", "find objects"))

    # No word starts with a NUL, so all that follows `app` is the app's own, even --help.
    sub = commands.add_parser(APP, help="run your own program, from app=", add_help=False, prefix_chars="\0")
    sub.set_defaults(action=app, parser=top, serve=None, package=own_folder())
    sub.add_argument("arguments", nargs=REMAINDER)

    add = command(selftest, "selftest", "compare the DPU's outputs with the simulator's").add_argument
    add("--report", metavar="FILE", default=_REPORT, help="written on a failure (default %(default)s)")

    command(doctor, "doctor", "check the device, driver, library and memory")

    add = command(bench, "bench", "time each stage, and say what limits the frame rate").add_argument
    add("image", nargs="?", help="default: the package's own picture")
    add("--camera-size", type=_size, metavar="WxH", help="the frames' size (default: the image's, or as `detect`)")
    add("--frames", type=_count, default=50, metavar="N", help="runs per stage (default %(default)s)")
    add("--json", metavar="FILE", help="also write the times, for bench= on your computer")

    add = command(rollback, "rollback", "go back to the package that was deployed before this one").add_argument
    add("link", nargs="?", help="where `deploy` put it (default: where this one is)")

    add = command(install, "install", "used by deploy: test this package, then make it the current one").add_argument
    add("--report", metavar="FILE", default=_REPORT, help="written if the self-test fails (default %(default)s)")
    add("link")
    add("--boot-file", metavar="FILE", help="holds the arguments to start with at boot; an empty one for no start")
    return top


def _add_detect_options(command: ArgumentParser) -> None:
    """Declare the arguments of `detect`: its source, an option for each sink, and its thresholds."""
    add = command.add_argument
    add(
        "source",
        help="an image, a folder, a video, camera (camera:2 for /dev/video2), or an http:// or rtsp:// address",
    )
    add("--out", metavar="DIR", help="write annotated images here")
    add(
        "--video", metavar="FILE", help="write an annotated .avi, .mp4 or .webm, with its boxes beside it as JSON lines"
    )
    add("--json", metavar="FILE", help="write JSON lines (- for stdout); a stopped run resumes from them")
    add("--coco", metavar="FILE", help="write COCO results")
    add("--window", action="store_true", help="show a window; q closes it")
    # Brackets in a metavar make Python 3.5's argparse fail as it wraps the usage.
    add(
        "--serve",
        type=_address,
        metavar="PORT",
        help="the dashboard in a browser, on loopback; HOST:PORT serves others, with a token",
    )
    add("--score", type=_score, help="lowest score (default: the package's; {} in --coco)".format(EVALUATION_SCORE))
    add("--nms", type=_fraction, help="overlap that suppresses a box (default: the package's)")
    add("--track", action="store_true", help="number each object, as a package with lines or zones always does")
    add("--events", metavar="DIR", help="keep the events, counts and snapshots here (default: in the package's state/)")
    add("--frames", type=_count, metavar="N", help="stop after this many")
    add(
        "--camera-size",
        type=_size,
        metavar="WxH",
        help="what to ask of the camera (default: 640x480, or more for tiles)",
    )


def _size(text: str) -> Size:
    """Parse WIDTHxHEIGHT."""
    match = re.match(r"(\d{1,5})x(\d{1,5})$", text)
    if not match:
        raise ArgumentTypeError("give WIDTHxHEIGHT, such as 640x480")
    return int(match.group(1)), int(match.group(2))


def _address(text: str) -> Address:
    """Parse PORT or HOST:PORT. With no host, the address is on loopback."""
    try:
        return parse_address(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _fraction(text: str) -> float:
    """Parse a number from 0 to 1, both included."""
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ArgumentTypeError("give a number between 0 and 1, such as 0.3")


def _score(text: str) -> float:
    """Parse a number strictly between 0 and 1."""
    score = _fraction(text)
    if score in (0, 1):
        raise ArgumentTypeError("give a number between 0 and 1, and neither of those")
    return score


def _count(text: str) -> int:
    """Parse a whole number above 0."""
    if not text.isdecimal() or len(text) > _MOST_DIGITS or int(text) == 0:
        raise ArgumentTypeError("give a whole number above 0, of at most nine digits")
    return int(text)
