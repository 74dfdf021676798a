"""The output folder: what in it is ours, and how new files arrive.

A task writes into a staging folder, and its files are moved into place when it has ended well. Nothing is ever
overwritten or removed unless it is exactly as we wrote it.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import KeepsFiles, UserError
from yolo2dpu.common.files import set_aside, sha256_of
from yolo2dpu.pipeline.artifacts.earlier_trainings import adopt
from yolo2dpu.pipeline.artifacts.trainings import Trainings
from yolo2dpu.pipeline.engine.remembered import Memory
from yolo2dpu.pipeline.engine.stamps import Sources, Stamp, Stamps
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings
from yolo2dpu.pipeline.sources import given_paths
from yolo2dpu.pipeline.tasks import TASKS


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.out, self.stamps = settings, settings.out, Stamps(settings.out)
        self.trainings = Trainings(self.out, self.stamps)
        self._state = self.stamps.folder
        self._lock = FileLock(self._state / "lock", thread_local=False)

    def open(self) -> None:
        """Wait for any other run on this folder, and clear what a killed one left."""
        if self._lock.is_locked:
            return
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
        for task in TASKS.values():
            if task.learns_from:
                adopt(task, self.out, self.stamps)

    def close(self) -> None:
        if self._lock.is_locked:
            try:
                self.stamps.save_checksums()
            finally:
                self._lock.release()

    def build(self, task: Task, failure: str | None = None, afresh: bool = False) -> None:
        assert task.run
        say(f".  {task.name}")
        sources = self.stamps.sources(task, self.settings)
        if afresh:
            self._discard(task.name, "kept")
        scratch = self._only(task, "resume", sources.digest())
        store = self._only(task, "kept", sources.digest(without=task.keeps_across))
        job = Job(self.settings, self._state / "staging" / task.name, scratch, store, failure)
        if job.scratch.exists():
            say("  resuming the work of an interrupted run")
        job.target.mkdir(parents=True)
        try:
            task.run(job)
            if self.stamps.sources(task, self.settings) != sources:
                self._discard(task.name, "resume", "kept")
                raise UserError(f"an input of {task.name} changed while it ran. Run the command again.")
            self._publish(task, job.target, sources)
        except KeepsFiles:
            self._publish(task, job.target, None)
            raise
        finally:
            shutil.rmtree(job.target, ignore_errors=True)
        self._discard(task.name, "resume")

    def train(self, task: Task, may_begin: bool, again: bool) -> None:
        """Publish the training that the settings ask for, after running as much of it as is left to do."""
        assert task.run
        sources = self.stamps.sources(task, self.settings)
        training = self.trainings.choose(task, self.settings, may_begin, again)
        staged = self._state / "staging" / task.name
        staged.mkdir(parents=True)
        try:
            if training.record.files:
                say(f"-- {task.name} (done already, in {training.folder})")
                for name in self.trainings.intact_files(training):
                    (staged / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(training.path(name), staged / name)
            else:
                say(f".  {task.name}")
                if others := [str(each.folder) for each in self.trainings.usable(task) if each != training]:
                    say(f"  It is kept in {training.folder}, beside {', '.join(others)}.")
                if training.has_checkpoints:
                    say("  resuming the work of an interrupted run")
                task.run(Job(self.settings, staged, training.checkpoints, training.checkpoints, None))
                training.finish(staged, _files_in(staged))
                if self.stamps.sources(task, self.settings) != sources:
                    raise UserError(f"an input of {task.name} changed while it ran. Run the command again.")
            self._publish(task, staged, sources)
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def forget(self, task: str) -> None:
        """Its files stay, and stay ours."""
        if self._state.is_dir():
            self.open()
            if (stamp := self.stamps.load(task)).sources:
                self.stamps.save(task, stamp.model_copy(update={"sources": None}))
            self._discard(task, "resume", "kept")

    def clean(self, task: str, pretend: bool) -> None:
        if not self._state.is_dir():
            return
        self.open()
        ours = self.stamps.load(task).ours
        if ours and TASKS[task].learns_from:
            say(f"{task}: leaving its {len(ours)} file(s), which only you may delete")
            return
        present = [name for name in ours if os.path.lexists(self.out / name)]
        going = [
            name for name in present if self.stamps.checksum(self.out / name) in ours[name] and not self._is_given(name)
        ]
        if present:
            stay = f", and leaving {len(present) - len(going)} that you changed or named" if going != present else ""
            say(f"{task}: {'would remove' if pretend else 'removing'} {len(going)} file(s){stay}")
        if not pretend:
            self._remove(going)
            (self._state / f"{task}.json").unlink(missing_ok=True)
            self._discard(task, "resume", "kept")
            if not self.trainings.all() and not any(self.stamps.load(name).ours for name in TASKS):
                (self.out / Memory.FILE).unlink(missing_ok=True)

    def _only(self, task: Task, kind: str, digest: str) -> Path:
        for outdated in (self._state / kind / task.name).glob("*"):
            if outdated.name != digest:
                shutil.rmtree(outdated)
        return self._state / kind / task.name / digest

    def _discard(self, task: str, *kinds: str) -> None:
        for kind in kinds:
            shutil.rmtree(self._state / kind / task, ignore_errors=True)

    def _is_given(self, name: str) -> bool:
        path, out = (self.out / name).resolve(), self.out.resolve()
        return bool(given_paths(self.settings) & {path, *path.parents} - {out, *out.parents})

    def _publish(self, task: Task, staged: Path, sources: Sources | None) -> None:
        """With no `sources` the task has failed. Its files go beside its earlier ones, and none is current."""
        names = _files_in(staged)
        new, before, checksum = (
            {name: sha256_of(staged / name) for name in names},
            self.stamps.load(task.name),
            self.stamps.checksum,
        )
        ours = before.ours
        outgoing = [name for name in ours.keys() - new.keys() if sources and checksum(self.out / name) in ours[name]]
        changing = [
            name for name in names if os.path.lexists(self.out / name) and checksum(self.out / name) != new[name]
        ]
        for name in filter(self._is_given, outgoing + changing):
            raise UserError(
                f"{(self.out / name).resolve()} is an input, and {task.name} would replace it. "
                "Copy it out, or choose another out=."
            )
        for name in changing:
            path = self.out / name
            is_ours = name in ours and (checksum(path) in ours[name] or _is_start_of(path, staged / name))
            if not is_ours:
                set_aside(path)
        # A file that the user put here and named as an input stays theirs, even though we write the same.
        given = given_paths(self.settings)
        claimed = [name for name in names if name in ours or (self.out / name).resolve() not in given]
        either = {name: [*ours.get(name, ()), *([new[name]] if name in new else ())] for name in [*ours, *claimed]}
        self.stamps.save(task.name, Stamp(ours=either, given=before.given))
        for name in names:
            (self.out / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(self.out / name)
        self._remove(outgoing)
        if sources:
            stamp = Stamp(
                ours={name: [new[name]] for name in claimed},
                files=new,
                sources=sources,
                chosen=self.stamps.chosen(task, self.settings, as_read=True),
                given=self.settings.as_plain(without=NOT_ABOUT_RESULTS),
            )
            self.stamps.save(task.name, stamp)

    def _remove(self, names: list[str]) -> None:
        for name in names:
            (self.out / name).unlink()
            for folder in list(Path(name).parents)[:-1]:
                with suppress(OSError):  # not empty
                    (self.out / folder).rmdir()


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _is_start_of(path: Path, whole: Path) -> bool:
    """A copy that was cut short holds nothing to keep."""
    if not path.is_file() or path.stat().st_size >= whole.stat().st_size:
        return False
    with whole.open("rb") as file:
        return path.read_bytes() == file.read(path.stat().st_size)
