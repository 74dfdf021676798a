"""The output folder, and the folders in which tasks work on its files.

Under `.yolo2dpu/`, a task has `staging/TASK` for the files that it is writing, `resume/TASK` for the checkpoints of an
unfinished run, and `kept/TASK` for work that its next runs use again.
"""

import os
import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import KeepsFiles, UserError
from yolo2dpu.pipeline.artifacts.earlier_defaults import with_earlier_defaults
from yolo2dpu.pipeline.artifacts.earlier_trainings import adopt
from yolo2dpu.pipeline.artifacts.trainings import KeptTraining, Trainings, nearest_training
from yolo2dpu.pipeline.engine.publishing import files_in, is_input, publish, remove_files
from yolo2dpu.pipeline.engine.remembered import Memory
from yolo2dpu.pipeline.engine.stamps import Sources, Stamps
from yolo2dpu.pipeline.engine.task import Job, Task, Tasks
from yolo2dpu.pipeline.settings import Settings


class Workspace:
    """An output folder, which one command at a time builds in, cleans or makes forget."""

    def __init__(self, tasks: Tasks, settings: Settings) -> None:
        self.tasks = tasks
        self.settings = settings
        self.out = settings.out
        self.stamps = Stamps(self.out)
        self.trainings = Trainings(self.out, self.stamps)
        self._state = self.stamps.folder
        self._lock = FileLock(self._state / "lock", thread_local=False)

    def open(self) -> None:
        """Lock the folder, after waiting for any other run on it, and clear what a killed one left."""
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
        for task in self.tasks.values():
            if task.work.learns_from:
                adopt(task, self.out, self.stamps)

    def close(self) -> None:
        """Store the cache of checksums and release the lock, if the folder was opened."""
        if self._lock.is_locked:
            try:
                self.stamps.save_checksums()
            finally:
                self._lock.release()

    def build(self, task: Task, failure: str | None = None, afresh: bool = False) -> None:
        """Run a task in its staging folder, and publish its files. With `afresh`, it uses no work that it kept.

        `failure` is the error of a task that it needs, which it has said that it tolerates.
        """
        work = task.work
        assert work.run
        say(f".  {task.name}")
        sources = self.stamps.sources(task, self.settings)
        if afresh:
            self._discard(task.name, "kept")
        scratch = self._folder_for(task, "resume", sources.digest())
        store = self._folder_for(task, "kept", sources.digest(without=work.keeps_across))
        job = Job(self.settings, self._state / "staging" / task.name, scratch, store, failure)
        if job.scratch.exists():
            say("  resuming the work of an interrupted run")
        job.target.mkdir(parents=True)
        try:
            work.run(job)
            if self.stamps.sources(task, self.settings) != sources:
                self._discard(task.name, "resume", "kept")
                raise _input_changed(task)
            publish(task, job.target, sources, self.settings, self.stamps)
        except KeepsFiles:
            publish(task, job.target, None, self.settings, self.stamps)
            raise
        finally:
            shutil.rmtree(job.target, ignore_errors=True)
        self._discard(task.name, "resume")

    def train(self, task: Task, may_begin: bool, again: bool) -> None:
        """Publish the training that the settings ask for, after running as much of it as is left to do.

        `Trainings.choose` says what `may_begin` and `again` allow.
        """
        sources = self.stamps.sources(task, self.settings)
        training = self.trainings.choose(task, self.settings, may_begin, again)
        staged = self._state / "staging" / task.name
        staged.mkdir(parents=True)
        try:
            if training.is_finished:
                say(f"-- {task.name} (done already, in {training.folder})")
                if training.record.has_earlier_defaults and task.name == "train":
                    say("  An earlier release trained it, when mirror= and recolour= were yes by default.")
                    say("  `-a train` trains another beside it, for which the data decides them.")
                for name in self.trainings.intact_files(training):
                    (staged / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(training.path(name), staged / name)
            else:
                self._run_training(task, training, sources, staged)
            publish(task, staged, sources, self.settings, self.stamps)
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def _run_training(self, task: Task, training: KeptTraining, sources: Sources, staged: Path) -> None:
        """Begin or resume a training, which writes into `staged`, and copy its result into its lasting folder."""
        assert task.work.run
        say(f".  {task.name}")
        others = [each for each in self.trainings.usable(task) if each != training]
        if others:
            nearest, differences = nearest_training(others, sources, training.record.contents)
            if differences:
                say(f"  {nearest.folder} cannot be used: {'; '.join(differences)}.")
            say(f"  The new one goes to {training.folder}, beside {', '.join(str(each.folder) for each in others)}.")
        if training.has_checkpoints:
            say("  resuming the work of an interrupted run")
        settings = self.settings
        if training.record.has_earlier_defaults:  # it ends as it began
            settings = with_earlier_defaults(settings)
        task.work.run(Job(settings, staged, training.checkpoints, training.checkpoints, None))
        training.finish(staged, files_in(staged))
        if self.stamps.sources(task, self.settings) != sources:
            raise _input_changed(task)

    def forget(self, task: str) -> None:
        """Make a task run again next time. Its files stay, and stay ours."""
        if not self._state.is_dir():
            return
        self.open()
        stamp = self.stamps.load(task)
        if stamp.sources:
            self.stamps.save(task, stamp.model_copy(update={"sources": None}))
        self._discard(task, "resume", "kept")

    def clean(self, task: Task, pretend: bool) -> None:
        """Remove a task's files, but for a trained model and those that the user changed or named as an input."""
        if not self._state.is_dir():
            return
        self.open()
        ours = self.stamps.load(task.name).ours
        if ours and task.work.learns_from:
            say(f"{task.name}: leaving its {len(ours)} file(s), which only you may delete")
            return
        present = [name for name in ours if os.path.lexists(self.out / name)]
        unchanged = [name for name in present if self.stamps.checksum(self.out / name) in ours[name]]
        going = [name for name in unchanged if not is_input(name, self.settings)]
        if present:
            stay = f", and leaving {len(present) - len(going)} that you changed or named" if going != present else ""
            say(f"{task.name}: {'would remove' if pretend else 'removing'} {len(going)} file(s){stay}")
        if pretend:
            return
        remove_files(self.out, going)
        (self._state / f"{task.name}.json").unlink(missing_ok=True)
        self._discard(task.name, "resume", "kept")
        if not self.trainings.all() and not any(self.stamps.load(name).ours for name in self.tasks):
            (self.out / Memory.FILE).unlink(missing_ok=True)

    def _folder_for(self, task: Task, kind: str, digest: str) -> Path:
        """A task's "resume" or "kept" folder for the sources of this digest. Those for other sources are deleted."""
        for outdated in (self._state / kind / task.name).glob("*"):
            if outdated.name != digest:
                shutil.rmtree(outdated)
        return self._state / kind / task.name / digest

    def _discard(self, task: str, *kinds: str) -> None:
        """Delete a task's folders of these kinds: "resume", "kept" or both."""
        for kind in kinds:
            shutil.rmtree(self._state / kind / task, ignore_errors=True)


def _input_changed(task: Task) -> UserError:
    """The error for a task whose sources are no longer those that it started with."""
    return UserError(f"an input of {task.name} changed while it ran. Run the command again.")
