"""A package unpacked beside a script that runs it on the emulator. Nothing in the package is changed."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

from yolo2dpu.board.analytics.summary import summary
from yolo2dpu.board.commands.boot import ARGUMENTS_VARIABLE
from yolo2dpu.board.device.system import EMULATOR
from yolo2dpu.board.events.checkpoint import read_checkpoint
from yolo2dpu.board.events.folder import Folder
from yolo2dpu.board.model.tiling import tile_count
from yolo2dpu.board.package import MANIFEST, STATE_VARIABLE, Package
from yolo2dpu.board.sources.opening import STAND_IN_VARIABLE
from yolo2dpu.board.sources.video_reader import VideoReader
from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu import library
from yolo2dpu.dpu.run_cache import CACHE_VARIABLE, RunCache
from yolo2dpu.pipeline.artifacts.board_files import APP_LOG
from yolo2dpu.pipeline.artifacts.schemas.detections import PictureBoxes
from yolo2dpu.pipeline.deployment.watching import Progress, watch
from yolo2dpu.pipeline.rendering import render

PATIENCE_SECONDS = 20  # with an app that takes no new frame, besides the time that one may need

_APP_STATE = "app-state"
_SLOWEST_FRAME = 3  # in self-tests, each of which starts the emulator and runs a frame, or one of its tiles
_QUOTED = 12  # lines from the end of a failed command's output
_LOGGED_LINES = 10_000
_WARNING = "warning: "
_BOARD_PYTHON = "YOLO2DPU_BOARD_PYTHON"
_PROGRAM_STARTER = "start_program.py"
# Where an interpreter finds its modules and its libraries. The board's has other values than the emulator's.
_SEARCH_PATHS = "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "LD_LIBRARY_PATH"


class Rehearsal:
    """A package's archive, unpacked into a folder, with a run.sh there that gives it the emulator for a DPU.

    All but the self-test take the outputs for a frame from `cache`, if the emulator has run that frame before.
    """

    def __init__(self, archive: Path, folder: Path, cache: RunCache) -> None:
        self._cache = cache
        self._selftest_seconds = 0.0
        self._app_has_posted = False
        self._folder = folder
        self._script = folder / "run.sh"
        with tarfile.open(archive) as unpacking:
            unpacking.extractall(folder, filter="data")
        self._package = Package(str(folder / "package"))
        self._runs_each_frame = tile_count(self._package.model.tiling)
        script = render(
            "rehearse.sh",
            variable=EMULATOR,
            launcher=shlex.quote(emulator_command("-m", library.__name__)),
            python=shlex.quote(sys.executable),
            program_starter=_PROGRAM_STARTER,
        )
        self._script.write_bytes(os.fsencode(script))
        self._script.chmod(0o755)
        (folder / _PROGRAM_STARTER).write_text(render(_PROGRAM_STARTER))

    def selftest(self, report: Path) -> None:
        """Run the package's self-test. If it fails, it writes `report`, and a `UserError` quotes its output."""
        started = time.monotonic()
        command = self._command("selftest", f"--report={report}")
        done = subprocess.run(command, capture_output=True, env=_plain_environment(), check=False)
        self._selftest_seconds = time.monotonic() - started
        if done.returncode:
            lines = os.fsdecode(done.stdout + done.stderr).strip().splitlines()
            raise UserError("\n  ".join(["the package failed its self-test on the emulator. It says:", *lines]))

    def detect(self, pictures: Mapping[str, Path]) -> list[PictureBoxes]:
        """Run the package's `detect` on pictures, given by name, and return its record of each that it could read.

        The pictures with their boxes drawn go into boxes/ in the folder.
        """
        with tempfile.TemporaryDirectory() as scratch:
            source = link_pictures(pictures, Path(scratch, "pictures"))
            drawn = Path(scratch, "drawn")
            command = self._command("detect", str(source), f"--out={drawn}", "--json=-")
            done = subprocess.run(command, stdout=subprocess.PIPE, env=self._environment(Path(scratch)), check=False)
            if done.returncode:
                raise UserError("the package could not detect on the emulator. Its own message is above.")
            shutil.copytree(drawn, self._folder / "boxes", ignore=shutil.ignore_patterns("results.jsonl"))
        records = map(json.loads, done.stdout.splitlines())
        return [PictureBoxes.model_validate(record) for record in records if "error" not in record]

    def track(self, video: Path, name: str) -> list[str]:
        """Run the package's `detect` on every frame of a video, and return a sentence on each line's and zone's counts.

        It writes `name`.boxes.mp4, `name`.boxes.jsonl and any `name`.events/ into the folder.
        """
        rules = self._package.counting.rules
        drawn = self._folder / f"{name}.boxes.mp4"
        events = self._folder / f"{name}.events"
        drawn.parent.mkdir(parents=True, exist_ok=True)
        options = [f"--video={drawn}", f"--events={events}"] if rules.has_regions else [f"--video={drawn}"]
        progress = self._progress(f"tracking in {name}", frames_in(video), patience=None)
        said: list[str] = []
        with tempfile.TemporaryDirectory() as scratch:
            if self._app_has_posted:
                options.append(f"--package={self._without_webhook(Path(scratch, 'package'))}")
            command = self._command("detect", str(video.absolute()), *options)
            status = watch(command, self._environment(Path(scratch)), progress, said.append)
        for line in said:
            if line.startswith(_WARNING):
                warn(line.removeprefix(_WARNING))
        if status:
            raise UserError("\n  ".join([f"the package failed on {video} on the emulator. It says:", *said[-_QUOTED:]]))
        checkpoint = read_checkpoint(Folder(str(events), is_video=True))
        return summary(rules, checkpoint.counts.totals) if checkpoint else []

    def run_app(self, arguments: Sequence[str], camera: Path, frames: int, source: Path) -> str:
        """Run the app with a video or a folder of so many `frames` as its camera, and return a sentence on its end.

        Its output is shown, with the paths of its files as they are under app=, `source`. It is also kept in
        APP_LOG, and what it stores in app-state/. A failure is a `UserError` that quotes its last lines.
        """
        program = Path(str(self._package.app)).resolve()
        packed = program.parent if source.is_dir() else program
        said: deque[str] = deque(maxlen=_LOGGED_LINES)

        def show(line: str) -> None:
            """Print one of the app's lines, and keep it."""
            said.append(line.replace(str(packed), str(source)))
            say(f"  {said[-1]}")

        state = self._folder / _APP_STATE
        patience = PATIENCE_SECONDS + _SLOWEST_FRAME * self._runs_each_frame * self._selftest_seconds
        progress = self._progress("running the app", frames, patience)
        env = self._environment(state) | {STAND_IN_VARIABLE: str(camera.absolute())}
        env[ARGUMENTS_VARIABLE] = shlex.join(["app", *arguments])  # they may hold a password, which `ps` would show
        status = watch(self._command("app"), env, progress, show)
        if status:
            ending = f"signal {-status}" if status < 0 else f"status {status}"
            first = f"app={source} ended with {ending} on the emulator. Its last lines are:"
            raise UserError("\n  ".join([first, *list(said)[-_QUOTED:]]))
        (self._folder / APP_LOG).write_text("".join(f"{line}\n" for line in said), "utf-8")
        self._app_has_posted = bool(self._package.counting.webhook) and state.exists()
        done = f"{min(progress.done(), frames)} of {frames} frame(s)"
        if status is None:
            return f"The app did not end by itself, and was stopped after {done} and {patience:.0f} s with no new one."
        if not progress.done():
            return "The app ended before any frame. Only `Application.run` and `Detector.stream` get the clip."
        return f"The app ended well, after {done}."

    def _progress(self, description: str, frames: int, patience: float | None) -> Progress:
        """The progress of a command that is about to begin, in frames, from the count of the emulator's runs."""
        before = self._cache.runs()
        return Progress(description, frames, lambda: (self._cache.runs() - before) // self._runs_each_frame, patience)

    def _without_webhook(self, folder: Path) -> Path:
        """Make in `folder` the same package with no webhook, so that a clip's events are not posted a second time."""
        shutil.copytree(self._package.folder, folder, copy_function=os.symlink, ignore=shutil.ignore_patterns(MANIFEST))
        manifest = json.loads(Path(self._package.path(MANIFEST)).read_bytes())
        manifest["counting"]["webhook"] = None
        (folder / MANIFEST).write_text(json.dumps(manifest))
        return folder

    def _command(self, *arguments: str) -> list[str]:
        """The command line of run.sh with these arguments."""
        return ["sh", str(self._script), *arguments]

    def _environment(self, state: Path) -> dict[str, str]:
        """The environment for a run that uses the cache, and that starts from nothing in the folder `state`."""
        folders = {STATE_VARIABLE: state, CACHE_VARIABLE: self._cache.folder}
        return _plain_environment() | {name: str(folder.absolute()) for name, folder in folders.items()}


def _plain_environment() -> dict[str, str]:
    """This process's environment, with this Python as the board's, so that the task's results depend on no other."""
    inherited = {name: value for name, value in os.environ.items() if name not in (CACHE_VARIABLE, STAND_IN_VARIABLE)}
    return inherited | {_BOARD_PYTHON: sys.executable}


def frames_in(video: Path) -> int:
    """The number of a video's frames that can be read, which it may not declare, or declare wrongly."""
    return sum(1 for _ in VideoReader(str(video)).frame_numbers())


def link_pictures(pictures: Mapping[str, Path], folder: Path) -> Path:
    """Make a folder of links to pictures, under the names that they are given by, and return it."""
    for name, path in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(path.absolute())
    return folder


def emulator_command(*arguments: str) -> str:
    """A value for YOLO2DPU_EMULATOR that runs this Python with these arguments, and with this process's search paths.

    The command is started by the board's interpreter, which may be of another version or for another processor.
    """
    steps = [shlex.join(["unset", *_SEARCH_PATHS])]
    for name in _SEARCH_PATHS:
        if os.environ.get(name):
            folders = map(os.path.abspath, os.environ[name].split(os.pathsep))  # it starts in another folder
            steps.append(f"export {name}={shlex.quote(os.pathsep.join(folders))}")
    steps.append(shlex.join(["exec", sys.executable, "-P", *arguments]) + ' "$@"')
    return shlex.join(["/bin/sh", "-c", "; ".join(steps), "emulator"])
