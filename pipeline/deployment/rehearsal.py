"""A package unpacked beside a script that runs it on the emulator. Nothing in the package is changed."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

from yolo2dpu.board.device.system import EMULATOR
from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu import library
from yolo2dpu.pipeline.artifacts.schemas import PictureBoxes
from yolo2dpu.pipeline.rendering import render

_BOARD_PYTHON = "YOLO2DPU_BOARD_PYTHON"
_PROGRAM_STARTER = "start_program.py"
# Where an interpreter finds its modules and its libraries. The board's has other values than the emulator's.
_SEARCH_PATHS = "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "LD_LIBRARY_PATH"


class Rehearsal:
    """A package's archive, unpacked into a folder, with a run.sh there that gives it the emulator for a DPU."""

    def __init__(self, archive: Path, folder: Path) -> None:
        self._folder = folder
        self._script = folder / "run.sh"
        with tarfile.open(archive) as unpacking:
            unpacking.extractall(folder, filter="data")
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
        done = self._run(["selftest", f"--report={report}"], stderr=subprocess.PIPE)
        if done.returncode:
            lines = os.fsdecode(done.stdout + done.stderr).strip().splitlines()
            raise UserError("\n  ".join(["the package failed its self-test on the emulator. It says:", *lines]))

    def detect(self, pictures: Mapping[str, Path]) -> list[PictureBoxes]:
        """Run the package's `detect` on pictures, given by name, and return its record of each that it could read.

        The pictures with their boxes drawn go into boxes/ in the folder.
        """
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "pictures")
            drawn = Path(scratch, "drawn")
            for name, path in pictures.items():
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).symlink_to(path.absolute())
            done = self._run(["detect", str(source), f"--out={drawn}", "--json=-"], stderr=None)
            if done.returncode:
                raise UserError("the package could not detect on the emulator. Its own message is above.")
            shutil.copytree(drawn, self._folder / "boxes", ignore=shutil.ignore_patterns("results.jsonl"))
        records = map(json.loads, done.stdout.splitlines())
        return [PictureBoxes.model_validate(record) for record in records if "error" not in record]

    def _run(self, arguments: list[str], stderr: int | None) -> subprocess.CompletedProcess[bytes]:
        """Run run.sh and capture its stdout. It uses this Python, so that the task's results depend on no other."""
        env = os.environ | {_BOARD_PYTHON: sys.executable}
        command = ["sh", str(self._script), *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, env=env, check=False)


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
