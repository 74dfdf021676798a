"""The output folder: what in it is ours, what is current, and how new files arrive.

A task writes into a staging folder, and its files are moved into place when it has ended well. Beside them
is a stamp with the digest of everything that went in and the checksum of everything that came out. A task
is current only if both still hold, so no kill, edit or full disk can make a stale file count.
"""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from yolo2dpu.common._console import say, warn
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json, sha256_of, write_json
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._sources import given_paths
from yolo2dpu.pipeline._stage import Job, Stage

_STATE = ".yolo2dpu"  # also board's OUTPUT_MARKER, so a search for images passes over this output folder
_SETTLED_NS = 2_000_000_000  # a file younger than this could change again within its timestamp's resolution
_WORTH_REMEMBERING = 1 << 14  # bytes


@cache
def own_version() -> str:
    return version("yolo2dpu")


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.out = settings, settings.out
        self._state = self.out / _STATE
        self._lock = FileLock(self._state / "lock")
        self._checksums: dict[str, list[Any]] = {}

    def open(self) -> None:
        """Wait for any other run on this folder, and clear what a killed one left."""
        if self.out.exists() and not self.out.is_dir():
            raise UserError(f"{self.out} is a file. Give out= a folder.")
        self._state.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            say(f"Another run is using {self.out}. Waiting for it to end.")
            self._lock.acquire()
        shutil.rmtree(self._state / "staging", ignore_errors=True)
        for partial in self._state.glob(".*.partial"):
            partial.unlink()
        self._checksums = self._load("checksums").get("files", {})

    def close(self) -> None:
        if self._lock.is_locked:
            if self._checksums != self._load("checksums").get("files", {}):
                with suppress(OSError):  # only a cache
                    write_json(self._state / "checksums.json", {"files": self._checksums})
            self._lock.release()

    def is_current(self, stage: Stage) -> bool:
        stamp = self._load(stage.name)
        if stage.always or stamp.get("digest") != self._digest(stage):
            return False
        intact = all(self._checksum(self.out / name) == checksum for name, checksum in stamp["files"].items())
        return intact and stamp["chosen"] == self._chosen(stage)

    def build(self, stage: Stage, failure: str | None = None) -> None:
        digest = self._digest(stage)
        resumable = self._state / "resume" / stage.name
        for outdated in resumable.glob("*"):
            if outdated.name != digest:
                shutil.rmtree(outdated)
        job = Job(self.settings, self._state / "staging" / stage.name, resumable / digest, failure)
        if job.scratch.exists():
            say("  resuming the work of an interrupted run")
        job.target.mkdir(parents=True)
        try:
            stage.run(job)
            if self._digest(stage) != digest:
                shutil.rmtree(resumable, ignore_errors=True)
                raise UserError(f"an input of {stage.name} changed while it ran. Run the command again.")
            self._publish(stage, job.target, digest)
        finally:
            shutil.rmtree(job.target, ignore_errors=True)
        shutil.rmtree(resumable, ignore_errors=True)

    def _publish(self, stage: Stage, staged: Path, digest: str) -> None:
        names = sorted(path.relative_to(staged).as_posix() for path in staged.rglob("*") if path.is_file())
        new = {name: sha256_of(staged / name) for name in names}
        stamp = self._load(stage.name)
        ours: dict[str, list[str]] = stamp.get("ours", {})  # every content that we may have left at each name
        outgoing = [name for name in ours.keys() - new.keys() if self._checksum(self.out / name) in ours[name]]
        changing = [
            name for name in names if os.path.lexists(self.out / name) and self._checksum(self.out / name) != new[name]
        ]
        given = given_paths(self.settings)
        for path in ((self.out / name).resolve() for name in outgoing + changing):
            if given & {path, *path.parents} - {self.out.resolve(), *self.out.resolve().parents}:
                raise UserError(
                    f"{path} is an input, and {stage.name} would replace it. Copy it out, or choose another out=."
                )
        for name in changing:
            path = self.out / name
            edited = self._checksum(path) not in ours.get(name, ()) and (path.is_dir() or name.endswith(_EDITABLE))
            if name not in ours or edited:
                _set_aside(path)
        # A file that the user put here and named as an input stays theirs, even though we write the same.
        claimed = [name for name in names if name in ours or (self.out / name).resolve() not in given]
        either = {name: [*ours.get(name, ()), *([new[name]] if name in new else ())] for name in [*ours, *claimed]}
        write_json(self._state / f"{stage.name}.json", {"ours": either})
        for name in names:
            (self.out / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(self.out / name)
        for name in outgoing:
            (self.out / name).unlink()
            for folder in list(Path(name).parents)[:-1]:
                with suppress(OSError):  # not empty
                    (self.out / folder).rmdir()
        stamp = {"ours": {name: [new[name]] for name in claimed}, "files": new, "digest": digest}
        write_json(self._state / f"{stage.name}.json", stamp | {"chosen": self._chosen(stage)})

    def _digest(self, stage: Stage) -> str:
        facts = [
            own_version(),
            [getattr(self.settings, name) for name in stage.settings],
            [self._checksum(item) if isinstance(item, Path) else item for item in stage.inputs(self.settings)],
            [self._load(name).get("files") for name in stage.needs(self.settings)],
        ]
        return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()

    def _chosen(self, stage: Stage) -> str:
        checksums = [self._checksum(path) for path in stage.chosen(self.settings)]
        return hashlib.sha256(json.dumps(checksums).encode()).hexdigest()

    def _checksum(self, path: Path) -> str | None:
        """Remembered under the inode and change time too, which no copy or `touch` can preserve."""
        try:
            status = path.stat()
            identity = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
            known = self._checksums.get(str(path), [None])
            if known[1:] == identity:
                return str(known[0])
            checksum = sha256_of(path)
        except OSError:
            return None
        if time.time_ns() - status.st_ctime_ns > _SETTLED_NS and status.st_size >= _WORTH_REMEMBERING:
            self._checksums[str(path)] = [checksum, *identity]
        return checksum

    def _load(self, name: str) -> dict[str, Any]:
        try:
            return read_json(self._state / f"{name}.json")
        except UserError:
            return {}


# A changed file of these kinds is someone's edit, to be kept. Any other of ours is damaged.
_EDITABLE = (".sh", ".py", ".cfg", ".names", ".toml", ".txt", ".elf", ".weights", "Dockerfile")


def _set_aside(path: Path) -> None:
    spare = path
    while os.path.lexists(spare):
        spare = spare.with_name(spare.name + ".orig")
    path.rename(spare)
    warn(f"{path} was not as yolo2dpu wrote it, and is kept as {spare.name}.")
