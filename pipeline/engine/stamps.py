"""What each task's files were made from, and so whether they are current. doit asks here, and so does `status`.

doit's own record is written only at a clean exit, and covers neither settings nor what a task wrote. A stamp is
written with the task's files, and holds the checksum of everything that went in and of everything that came out.
"""

import hashlib
import json
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, sha256_of, write_json
from yolo2dpu.pipeline.artifacts.schemas import Part, Stored
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.settings import Settings, as_text

STATE = ".yolo2dpu"  # a search for images looks here too, to pass over the ones that we wrote
_PACKAGES = "board", "calibration", "common", "datasets", "dpu", "network", "pipeline", "training"
_SETTLED_NS = 2_000_000_000  # a file younger than this could change again within its timestamp's resolution
_WORTH_REMEMBERING = 1 << 14  # bytes


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str, sort_keys=True).encode()).hexdigest()


@cache
def _code_digest() -> str:
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for path in sorted(path for room in _PACKAGES for kind in ("*.py", "*.j2") for path in (root / room).rglob(kind)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class Sources(Part):
    code: str
    settings: dict[str, str]
    reads: dict[str, str | None]
    facts: str
    needs: dict[str, str]

    def digest(self, without: Collection[str] = ()) -> str:
        parts = self.settings, self.reads, self.needs
        return digest_of(
            [self.code, self.facts, *({k: v for k, v in part.items() if k not in without} for part in parts)]
        )


class Stamp(Stored):
    ours: dict[str, list[str]] = {}  # every content that we may have left at each name
    files: dict[str, str] = {}  # what its last good run wrote
    sources: Sources | None = None  # none if it was forgotten or cut short, or is an earlier release's
    chosen: str = ""
    given: dict[str, Any] | None = None  # the settings of that run


class Stamps:
    def __init__(self, out: Path) -> None:
        self._out, self.folder = out, out / STATE
        self._checksums: dict[str, list[Any]] = {}
        with suppress(UserError, KeyError):
            self._checksums = read_json(self.folder / "checksums.json")["files"]
        self._stored_checksums = dict(self._checksums)

    def load(self, task: str) -> Stamp:
        try:
            return Stamp.read(self.folder, f"{task}.json")
        except UserError:
            return Stamp()

    def save(self, task: str, stamp: Stamp) -> None:
        stamp.write(self.folder, f"{task}.json")

    def checksum(self, path: Path) -> str | None:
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

    def save_checksums(self) -> None:
        if self._checksums != self._stored_checksums:
            with suppress(OSError):  # only a cache
                write_json(self.folder / "checksums.json", {"files": self._checksums})

    def needs(self, task: Task, settings: Settings) -> dict[str, str]:
        return {need: self._needed(need) for need in task.needs(settings)}

    def _needed(self, need: str) -> str:
        name, _, file = need.partition(":")
        files = self.load(name).files
        return digest_of(files.get(file) if file else files)

    def follows_from_the_others(self, task: str) -> bool:
        """Whether it was made from what the tasks before it now hold, whatever has become of the user's files."""
        sources = self.load(task).sources
        return sources is not None and all(
            digest == self._needed(need) and self.follows_from_the_others(need.partition(":")[0])
            for need, digest in sources.needs.items()
        )

    def sources(self, task: Task, settings: Settings) -> Sources:
        return Sources(
            code=_code_digest(),
            settings={name: as_text(getattr(settings, name)) for name in task.settings},
            reads={title: self.checksum(path) for title, path in task.reads(settings).items() if path},
            facts=digest_of([self.checksum(item) if isinstance(item, Path) else item for item in task.facts(settings)]),
            needs=self.needs(task, settings),
        )

    def was_made_from(self, task: str, needed: str) -> bool:
        sources = self.load(task).sources
        return sources is not None and sources.needs.get(needed) == digest_of(self.load(needed).files)

    def chosen(self, task: Task, settings: Settings, as_read: bool = False) -> str:
        files = task.chosen(settings).items()
        return digest_of([known if as_read and known else self.checksum(path) for path, known in files])

    def why_stale(self, task: Task, settings: Settings) -> str | None:
        return next(self._reasons(task, settings), None)

    def _reasons(self, task: Task, settings: Settings) -> Iterator[str]:
        stamp = self.load(task.name)
        if task.always:
            yield "it always runs"
        if (then := stamp.sources) is None:
            yield "it was forgotten or cut short, or an earlier release made it" if stamp.ours else "it has not run"
            return
        now, paths = self.sources(task, settings), task.reads(settings)
        for name in _differing(then.settings, now.settings):
            yield f"{name}= was {then.settings.get(name)}, and is now {now.settings.get(name)}"
        for title in _differing(then.reads, now.reads):
            yield f"its {title} is not the same{f' ({paths[title]})' if paths.get(title) else ''}"
        if then.facts != now.facts:
            yield "what it reads has changed"
        for need in _differing(then.needs, now.needs):
            yield f"what it takes from {need.partition(':')[0]} has changed"
        if then.code != now.code and not task.learns_from:
            yield "yolo2dpu itself has changed"
        for name, checksum in stamp.files.items():
            if (found := self.checksum(self._out / name)) != checksum:
                yield f"{name} {'has changed' if found else 'is missing'}"
        if stamp.chosen != self.chosen(task, settings):
            yield "a file that it picked has changed"


def _differing(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [key for key in then | now if then.get(key) != now.get(key)]
