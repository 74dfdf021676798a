"""Every training and fine-tuning of an output folder, finished or interrupted, each in a folder of its own.

A trained model is a result, not a cache. `trainings/N` never changes once it is finished, and nothing removes it.
The task's usual files are a copy of it. A training is known by its origin: the settings that bear on it, and the
content of the model and the pictures. No path and no version of this program is part of that.
"""

import itertools
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import sha256_of
from yolo2dpu.pipeline.artifacts.schemas import Part, Stored
from yolo2dpu.pipeline.engine.stamps import Sources, Stamps
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings, as_text

TRAININGS = "trainings"
_START_SETTINGS = "model", "weights", "cfg", "names", "anchors"


class Origin(Part):
    settings: dict[str, str]  # those that are not at their defaults
    reads: dict[str, str | None]
    facts: str

    @classmethod
    def of(cls, sources: Sources) -> "Origin":
        changed = {name: text for name, text in sources.settings.items() if text != _default(name)}
        if "epochs" in changed:
            changed.pop("minutes", None)
        if "anchors" in sources.reads:  # a file, which counts by its content
            changed.pop("anchors", None)
        return cls(settings=changed, reads=sources.reads, facts=sources.facts)


class ScratchName(Part):
    """All that release 1.1 recorded of an interrupted training: a digest of its sources, and two of its parts."""

    digest: str
    code: str
    needs: dict[str, str]

    def fits(self, sources: Sources) -> bool:
        return sources.model_copy(update={"code": self.code, "needs": self.needs}).digest() == self.digest


class Split(Part):
    seed: int
    parts: dict[str, list[str]]  # the checksums of each part's pictures
    left_out: int


class Record(Stored):
    FILE = "origin.json"
    task: str
    origin: Origin | None  # none if an earlier release did not record it
    contents: dict[str, str]  # see Task.learns_from
    given: dict[str, Any] | None
    files: dict[str, str]  # checksums, by their names in the output folder. Empty until it is finished
    scratch_name: ScratchName | None = None
    split: Split | None = None  # where an earlier release drew it, so that it cannot be drawn again


@dataclass(frozen=True)
class KeptTraining:
    folder: Path
    record: Record

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @property
    def has_checkpoints(self) -> bool:
        return any(self.checkpoints.glob("*.npz"))

    def path(self, name: str) -> Path:
        return self.folder / Path(name).name

    def is_from(self, sources: Sources) -> bool:
        if self.record.scratch_name:
            return self.record.scratch_name.fits(sources)
        return self.record.origin == Origin.of(sources)

    def finish(self, source: Path, names: list[str]) -> "KeptTraining":
        """Copy the result in. It counts as finished only once the record lists it."""
        for name in names:
            shutil.copyfile(source / name, self.path(name))
        record = self.record.model_copy(update={"files": {name: sha256_of(self.path(name)) for name in names}})
        record.write(self.folder)
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        return KeptTraining(self.folder, record)


def kept_trainings(out: Path) -> list[KeptTraining]:
    """The trainings of an output folder, newest first."""
    folders = [path.parent for path in (out / TRAININGS).glob(f"*/{Record.FILE}") if path.parent.name.isdecimal()]
    found = []
    for folder in sorted(folders, key=lambda folder: -int(folder.name)):
        try:
            found.append(KeptTraining(folder, Record.read(folder)))
        except UserError as error:
            raise UserError(f"{str(error).removesuffix(' Build it again.')} Or move {folder} elsewhere.") from None
    return found


class Trainings:
    def __init__(self, out: Path, stamps: Stamps) -> None:
        self._folder, self._stamps = out / TRAININGS, stamps

    def all(self) -> list[KeptTraining]:
        """Newest first."""
        return kept_trainings(self._folder.parent)

    def usable(self, task: Task) -> list[KeptTraining]:
        """Those of `task` that are whole, or that can be resumed."""
        return [
            each
            for each in self.all()
            if each.record.task == task.name and (self.is_whole(each, task) or each.has_checkpoints)
        ]

    def is_whole(self, training: KeptTraining, task: Task) -> bool:
        return set(task.makes) <= set(self.intact_files(training))

    def intact_files(self, training: KeptTraining) -> list[str]:
        files = training.record.files
        return [name for name in files if self._stamps.checksum(training.path(name)) == files[name]]

    def add(self, record: Record) -> KeptTraining:
        for training in self.all():
            if not (training.record.files or training.has_checkpoints):  # it ended before it had learnt anything
                shutil.rmtree(training.checkpoints, ignore_errors=True)
                if [path.name for path in training.folder.iterdir()] == [Record.FILE]:
                    shutil.rmtree(training.folder)
        newest = max((int(each.folder.name) for each in self.all()), default=0)
        folders = (self._folder / str(number) for number in itertools.count(newest + 1))
        folder = next(folder for folder in folders if not folder.exists())
        record.write(folder)
        return KeptTraining(folder, record)

    def choose(self, task: Task, settings: Settings, may_begin: bool, again: bool) -> KeptTraining:
        """The training that these settings ask for: a finished one, an interrupted one, or else a new one.

        With `again`, a finished one does not count. Without `may_begin`, a new one is refused if there are others.
        """
        assert task.learns_from
        sources = self._stamps.sources(task, settings)
        contents = task.learns_from(settings)
        others = self.usable(task)
        same = [each for each in others if each.is_from(sources) and each.record.contents == contents]
        finished = [each for each in same if self.is_whole(each, task) and not again]
        interrupted = [each for each in same if not each.record.files]
        if finished or interrupted:
            return (finished or interrupted)[0]
        if others and not may_begin:
            raise _refusal(others, sources)
        given = settings.as_plain(without=NOT_ABOUT_RESULTS)
        return self.add(Record(task=task.name, origin=Origin.of(sources), contents=contents, given=given, files={}))

    def refuse_other_settings(self, task: Task, settings: Settings) -> None:
        """The part of `choose`'s refusal that can be known before the tasks that it needs have run."""
        sources = self._stamps.sources(task, settings)
        others = self.usable(task)
        if others and not any(each.is_from(sources) for each in others):
            raise _refusal(others, sources)


def _default(name: str) -> str:
    field = Settings.model_fields.get(name)
    return as_text(field.default if field else None)


def _refusal(others: list[KeptTraining], sources: Sources) -> UserError:
    nearest = min(others, key=lambda training: len(_differences(training, sources)))
    state = "a trained model" if nearest.record.files else "an interrupted training"
    differences = _differences(nearest, sources) or ["the pictures or their labels have changed since"]
    return UserError(
        f"{nearest.folder} holds {state}, and this run would train again: {'; '.join(differences)}. "
        "To go on with it, put that back. To train another beside it, ask for `train` with the new settings."
    )


def _differences(training: KeptTraining, sources: Sources) -> list[str]:
    then, now = training.record.origin, Origin.of(sources)
    if training.is_from(sources):
        return []
    if then is None:
        return ["an earlier release began it, with other settings or another model="]
    found = [
        f"{name}= was {then.settings.get(name, _default(name))}, and is now {now.settings.get(name, _default(name))}"
        for name in then.settings | now.settings
        if then.settings.get(name) != now.settings.get(name)
    ]
    if then.reads != now.reads or then.facts != now.facts:
        given = training.record.given or {}
        start = " ".join(f"{name}={given[name]}" for name in _START_SETTINGS if name in given)
        found.append(f"it started from another model's files ({start or 'the default model='})")
    return found
