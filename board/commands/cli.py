"""The board's command line."""

import argparse
import io
import re
import signal
import sys
from contextlib import suppress
from typing import List, Optional, Tuple

import cv2

from ..device.selftest import REPORT, selftest
from ..errors import BoardError, NeedsRoot
from ..model.decoder import EVALUATION_SCORE
from ..package import Package, own_folder
from .bench import bench
from .detect import detect
from .doctor import doctor
from .install import install
from .rollback import rollback


def _size(text: str) -> Tuple[int, int]:
    match = re.match(r"(\d{1,5})x(\d{1,5})$", text)
    if not match:
        raise argparse.ArgumentTypeError("give WIDTHxHEIGHT, such as 640x480")
    return int(match.group(1)), int(match.group(2))


def _address(text: str) -> Tuple[str, int]:
    match = re.match(r"(?:([\w.-]*):)?(\d{1,5})$", text, re.ASCII)
    if not match or int(match.group(2)) > 65535:
        raise argparse.ArgumentTypeError("give PORT or HOST:PORT, with a port of at most 65535")
    return match.group(1) or "127.0.0.1", int(match.group(2))


def _overlap(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError("give a number between 0 and 1, such as 0.3")


def _score(text: str) -> float:
    if _overlap(text) in (0, 1):
        raise argparse.ArgumentTypeError("give a number between 0 and 1, and neither of those")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 9 or not int(text):
        raise argparse.ArgumentTypeError("give a whole number above 0, of at most nine digits")
    return int(text)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="run.py", description="Run a YOLO model on the DPU.")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    commands.required = True

    def command(action: object, name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action, parser=top, serve=None)
        sub.add_argument("--package", metavar="DIR", default=own_folder(), help="another package than this one")
        sub.add_argument("--bitstream", metavar="FILE", help="on a PYNQ image, the DPU design to load first")
        return sub

    add = command(detect, "detect", "find objects").add_argument
    add("source", help="an image, a folder, a video, or camera (camera:1 for the second)")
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
        help="live view in a browser, on loopback; HOST:PORT serves others, with a token",
    )
    add("--score", type=_score, help="lowest score (default: the package's; {} in --coco)".format(EVALUATION_SCORE))
    add("--nms", type=_overlap, help="overlap that suppresses a box (default: the package's)")
    add("--frames", type=_count, metavar="N", help="stop after this many")
    add("--camera-size", type=_size, default=(640, 480), metavar="WxH", help="what to ask of the camera")
    add = command(selftest, "selftest", "compare the DPU's outputs with the simulator's").add_argument
    add("--report", metavar="FILE", default=REPORT, help="written on a failure (default %(default)s)")
    command(doctor, "doctor", "check the device, driver, library and memory")
    add = command(bench, "bench", "time each stage").add_argument
    add("image", nargs="?", help="default: the package's own picture, at 640x480")
    add("--frames", type=_count, default=50, metavar="N", help="runs per stage (default %(default)s)")
    add("--json", metavar="FILE", help="also write the times, for `fit bench=`")
    add = command(rollback, "rollback", "go back to the package that was deployed before this one").add_argument
    add("link", nargs="?", help="where `deploy` put it (default: where this one is)")
    add = command(install, "install", "used by deploy: test this package, then make it the current one").add_argument
    add("--report", metavar="FILE", default=REPORT, help="written if the self-test fails (default %(default)s)")
    add("link")
    add("--boot", help="arguments to start with at boot; empty for no start")
    return top


def main(arguments: Optional[List[str]] = None) -> int:
    for name in "stdout", "stderr":  # the board's locale is ASCII, and class names need not be
        setattr(
            sys, name, io.TextIOWrapper(getattr(sys, name).detach(), "utf-8", "surrogateescape", line_buffering=True)
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup, and the boot script, have it ignored
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    options = parser().parse_args(arguments)
    try:
        options.action(Package(options.package), options)
    except BoardError as error:
        print("error: {}".format(error), file=sys.stderr)
        return NeedsRoot.STATUS if isinstance(error, NeedsRoot) else 1
    except (MemoryError, cv2.error) as error:
        cause = "OpenCV failed ({})".format(str(error).strip()) if isinstance(error, cv2.error) else "Memory ran out"
        print("error: {}. Stop other programs, or use smaller images.".format(cause), file=sys.stderr)
        return 1
    except OSError as error:
        print("error: {}. Check the path, its permissions and the free space.".format(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
