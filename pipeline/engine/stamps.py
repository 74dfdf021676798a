"""What each task's files were made from, and so whether they are current. doit asks here, and so does `status`.

doit's own record is written only at a clean exit, and covers neither settings nor what a task wrote. A stamp is
written with the task's files, and holds the checksum of everything that went in and of everything that came out.
"""

import hashlib
import json
import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, sha256_of, write_json
from yolo2dpu.pipeline.artifacts.schemas.base import Part, Stored
from yolo2dpu.pipeline.engine.task import Need, Task
from yolo2dpu.pipeline.settings import Settings, as_text

STATE = ".yolo2dpu"  # a search for images looks here too, to pass over the ones that we wrote
_PACKAGES = "board", "calibration", "common", "datasets", "dpu", "network", "pipeline", "training"
_SOURCE_SUFFIXES = ".py", ".c", ".j2", ".html", ".css", ".js", ".svg"
_SETTLED_NS = 2_000_000_000  # a file younger than this could change again within its timestamp's resolution
_WORTH_CACHING = 1 << 14  # bytes


def digest_of(value: Any) -> str:
    """The SHA-256 digest of a value as JSON, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, default=str, sort_keys=True).encode()).hexdigest()


def digest_of_source(root: Path) -> str:
    """One digest of dodo.py and of every module, C file, template and web file, in a checkout or as installed."""
    paths = [str(path) for path in (root / "dodo.py", root / "api/dodo.py") if path.exists()]  # an sdist has the second
    for package in _PACKAGES:
        for folder, _, names in os.walk(root / package):  # every command does this, and pathlib takes twice as long
            paths += (os.path.join(folder, name) for name in names if name.endswith(_SOURCE_SUFFIXES))
    digest = hashlib.sha256()
    for path in sorted(paths):
        with open(path, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.hexdigest()


@cache
def code_digest() -> str:
    """The digest of the source that is running."""
    return digest_of_source(Path(__file__).parents[2])


class Sources(Part):
    """All that one run of a task was made from. `Work` says what the settings, reads and facts are."""

    code: str
    settings: dict[str, str]  # as they would be typed
    reads: dict[str, str | None]  # checksums
    facts: str  # one digest
    needs: dict[str, str]  # a digest for each

    def digest(self, without: Collection[str] = ()) -> str:
        """One digest of it all, but for the settings, reads and needs that `without` names, and for any "facts"."""
        tables = [
            {name: value for name, value in table.items() if name not in without}
            for table in (self.settings, self.reads, self.needs)
        ]
        return digest_of([self.code, "" if "facts" in without else self.facts, *tables])


class Stamp(Stored):
    """The record of one task in one output folder. Files go by their names in that folder."""

    ours: dict[str, list[str]] = {}  # the checksum of every content that we may have left at each name
    files: dict[str, str] = {}  # the checksums of what its last good run wrote
    sources: Sources | None = None  # none if it was forgotten or cut short, or is an earlier release's
    chosen: str = ""  # a digest of the files that it picked from many
    given: dict[str, Any] | None = None  # the settings of that run


class Stamps:
    """The stamps of an output folder, with a cache of the checksums of large files."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self.folder = out / STATE
        self._checksums: dict[str, list[Any]] = {}  # by path: the checksum, then the file's size, times and inode
        with suppress(UserError, KeyError):
            self._checksums = read_json(self.folder / "checksums.json")["files"]
        self._stored_checksums = dict(self._checksums)

    def load(self, task: str) -> Stamp:
        """Read a task's stamp. One that is missing or damaged reads as empty."""
        try:
            return Stamp.read(self.folder, f"{task}.json")
        except UserError:
            return Stamp()

    def save(self, task: str, stamp: Stamp) -> None:
        """Replace a task's stamp, in one step."""
        stamp.write(self.folder, f"{task}.json")

    def checksum(self, path: Path) -> str | None:
        """A file's SHA-256 digest, or None if it cannot be read.

        It is cached under the inode and the change time too, which no copy or `touch` can preserve.
        """
        try:
            status = path.stat()
            identity = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
            cached = self._checksums.get(str(path))
            if cached and cached[1:] == identity:
                return str(cached[0])
            checksum = sha256_of(path)
        except OSError:
            return None
        if time.time_ns() - status.st_ctime_ns > _SETTLED_NS and status.st_size >= _WORTH_CACHING:
            self._checksums[str(path)] = [checksum, *identity]
        return checksum

    def save_checksums(self) -> None:
        """Store the cache of checksums for the next command, if it has changed."""
        if self._checksums != self._stored_checksums:
            with suppress(OSError):  # only a cache
                write_json(self.folder / "checksums.json", {"files": self._checksums})

    def checksums_read(self, task: str) -> list[str | None] | None:
        """The checksums of the user's files that a task read, and of its needs' files. None if it has no sources."""
        sources = self.load(task).sources
        if sources is None:
            return None
        checksums = list(sources.reads.values())
        for need in sources.needs:
            checksums += self.load(Need.parse(need).task).files.values()
        return checksums

    def needs(self, task: Task, settings: Settings) -> dict[str, str]:
        """For each of a task's needs, a digest of what the folder now holds for it."""
        return {need: self._digest_of_need(need) for need in task.needs(settings)}

    def _digest_of_need(self, need: str) -> str:
        """A digest of the files that a need names, by the checksums in their task's stamp."""
        task, file = Need.parse(need)
        files = self.load(task).files
        return digest_of(files.get(file) if file else files)

    def follows_from_earlier_tasks(self, task: str) -> bool:
        """Whether a task was made from what all those before it now hold, whatever has become of the user's files."""
        sources = self.load(task).sources
        return sources is not None and all(
            digest == self._digest_of_need(need) and self.follows_from_earlier_tasks(Need.parse(need).task)
            for need, digest in sources.needs.items()
        )

    def sources(self, task: Task, settings: Settings) -> Sources:
        """What a task would be made from, if it ran now."""
        work = task.work
        return Sources(
            code=code_digest(),
            settings={name: as_text(getattr(settings, name)) for name in work.settings},
            reads={title: self.checksum(path) for title, path in work.reads(settings).items() if path},
            facts=digest_of([self.checksum(fact) if isinstance(fact, Path) else fact for fact in work.facts(settings)]),
            needs=self.needs(task, settings),
        )

    def was_made_from(self, task: str, needed: str) -> bool:
        """Whether `task` last ran on the very files that the task `needed` now has."""
        sources = self.load(task).sources
        return sources is not None and sources.needs.get(needed) == self._digest_of_need(needed)

    def digest_of_chosen(self, task: Task, settings: Settings, as_read: bool = False) -> str:
        """A digest of the files that a task picked from many: as they are now, or with `as_read` as it read them."""
        files = task.work.chosen(settings)
        return digest_of([known if as_read and known else self.checksum(path) for path, known in files.items()])

    def why_stale(self, task: Task, settings: Settings) -> str | None:
        """The first reason for a task to run, in words, or None if it is current."""
        return next(self._reasons(task, settings), None)

    def _reasons(self, task: Task, settings: Settings) -> Iterator[str]:
        """Yield each reason for a task to run: its inputs first, and then its own files."""
        stamp = self.load(task.name)
        if task.work.acts_elsewhere:
            yield "it always runs"
        if stamp.sources is None:
            yield "it was forgotten or cut short, or an earlier release made it" if stamp.ours else "it has not run"
            return
        yield from _changed_sources(task, settings, stamp.sources, self.sources(task, settings))
        for name, checksum in stamp.files.items():
            found = self.checksum(self._out / name)
            if found != checksum:
                yield f"{name} has changed" if found else f"{name} is missing"
        if stamp.chosen != self.digest_of_chosen(task, settings):
            yield "a file that it picked has changed"


def _changed_sources(task: Task, settings: Settings, then: Sources, now: Sources) -> Iterator[str]:
    """Yield, in words, each way in which a task's sources differ from those of its last run."""
    if then.settings.keys() != now.settings.keys():
        yield "another release made it"
    for name in differing_keys(then.settings, now.settings):
        yield f"{name}= was {then.settings.get(name)}, and is now {now.settings.get(name)}"
    for title in differing_keys(then.reads, now.reads):
        path = task.work.reads(settings).get(title)
        yield f"its {title} is not the same ({path})" if path else f"its {title} is not the same"
    if then.facts != now.facts:
        yield "what it reads has changed"
    for need in differing_keys(then.needs, now.needs):
        yield f"what it takes from {Need.parse(need).task} has changed"
    if then.code != now.code and not task.work.learns_from:  # an upgrade never repeats a training
        yield "yolo2dpu itself has changed"


def differing_keys(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The keys whose values differ between two dicts, where a missing one counts as None."""
    return [key for key in then | now if then.get(key) != now.get(key)]
