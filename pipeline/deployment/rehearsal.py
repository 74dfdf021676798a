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


class Rehearsal:
    """A package's archive, unpacked into a folder, with a run.sh there that gives it the emulator for a DPU."""

    def __init__(self, archive: Path, folder: Path) -> None:
        self._folder = folder
        self._script = folder / "run.sh"
        with tarfile.open(archive) as unpacking:
            unpacking.extractall(folder, filter="data")
        launcher = shlex.join([sys.executable, "-P", "-m", library.__name__])
        values = {"variable": EMULATOR, "launcher": shlex.quote(launcher), "python": shlex.quote(sys.executable)}
        self._script.write_bytes(os.fsencode(render("rehearse.sh", **values)))
        self._script.chmod(0o755)

    def selftest(self, report: Path) -> None:
        """Run the package's self-test. If it fails, it writes `report`, and a `UserError` quotes its output."""
        done = subprocess.run(["sh", self._script, "selftest", f"--report={report}"], capture_output=True, check=False)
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
            options = [f"--out={drawn}", "--json=-"]
            done = subprocess.run(["sh", self._script, "detect", source, *options], stdout=subprocess.PIPE, check=False)
            if done.returncode:
                raise UserError("the package could not detect on the emulator. Its own message is above.")
            shutil.copytree(drawn, self._folder / "boxes", ignore=shutil.ignore_patterns("results.jsonl"))
        records = map(json.loads, done.stdout.splitlines())
        return [PictureBoxes.model_validate(record) for record in records if "error" not in record]
