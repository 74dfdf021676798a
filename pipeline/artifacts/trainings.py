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
from yolo2dpu.common.files import read_json, sha256_of
from yolo2dpu.pipeline.artifacts.earlier_defaults import as_stamped_earlier, without_earlier_defaults
from yolo2dpu.pipeline.artifacts.schemas.base import Part, Stored
from yolo2dpu.pipeline.engine.stamps import Sources, Stamps, differing_keys, digest_of
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.settings import DARKNET_START, NOT_ABOUT_RESULTS, USUAL_START, Settings, as_text

TRAININGS = "trainings"
_START_SETTINGS = "model", "weights", "cfg", "names", "anchors"
# What a difference means, for each stored key of `Record.contents`.
_CHANGED_CONTENTS = {
    "examples": "the pictures or their labels have changed since",
    "arrays": "the weights of the float or the calibrated model have changed since",
    "positions": "the calibrated model's positions have changed since",
    "fitting": "the input size, resize= or padding= has changed since",
    "pictures": "the calibration images have changed since",
}


class Origin(Part):
    """The part of a training's sources that identifies it: its settings, and the model that it started from."""

    settings: dict[str, str]  # those that are not at their defaults
    reads: dict[str, str | None]
    facts: str

    @classmethod
    def of(cls, sources: Sources) -> "Origin":
        """Take from a task's sources what bears on the trained model, leaving out the code and any unused setting."""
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

    def matches(self, sources: Sources) -> bool:
        """Whether the interrupted training had these settings and this model, whatever the code is now."""
        as_then = {"code": self.code, "needs": self.needs, "settings": as_stamped_earlier(sources.settings)}
        return sources.model_copy(update=as_then).digest() == self.digest


class Split(Part):
    """How a labelled set was divided for a training."""

    seed: int
    parts: dict[str, list[str]]  # the checksums of each part's pictures
    left_out: int


class Record(Stored):
    """What one training was made from, and the checksums of its result."""

    FILE = "origin.json"
    task: str
    origin: Origin | None  # none if an earlier release did not record it
    contents: dict[str, str]  # see `Work.learns_from`
    given: dict[str, Any] | None
    files: dict[str, str]  # checksums, by their names in the output folder. Empty until it is finished
    scratch_name: ScratchName | None = None
    split: Split | None = None  # where an earlier release drew it, so that it cannot be drawn again
    has_earlier_defaults: bool = True  # whether its unset settings mean what earlier_defaults.py says

    def comparable(self, origin: Origin) -> Origin:
        """An origin without the settings that say no more than this training's defaults did."""
        if not self.has_earlier_defaults:
            return origin
        return origin.model_copy(update={"settings": without_earlier_defaults(origin.settings)})


@dataclass(frozen=True)
class KeptTraining:
    """One folder under `trainings/`, with its record."""

    folder: Path
    record: Record

    @property
    def is_finished(self) -> bool:
        """Whether it ran to its end, and so has a result."""
        return bool(self.record.files)

    @property
    def checkpoints(self) -> Path:
        """The folder from which an interrupted training resumes."""
        return self.folder / "checkpoints"

    @property
    def has_checkpoints(self) -> bool:
        """Whether it was interrupted after it had saved some progress."""
        return any(self.checkpoints.glob("*.npz"))

    def path(self, name: str) -> Path:
        """Where the lasting copy is of the file that has this name in the output folder."""
        return self.folder / Path(name).name

    def is_from(self, sources: Sources) -> bool:
        """Whether it had the settings and the starting model of these sources."""
        if self.record.scratch_name:
            return self.record.scratch_name.matches(sources)
        origin = self.record.origin
        return origin is not None and self.record.comparable(origin) == self.record.comparable(Origin.of(sources))

    def finish(self, source: Path, names: list[str]) -> "KeptTraining":
        """Copy the named files of the result in from `source`. It counts as finished once the record lists them."""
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
    """The trainings of an output folder: finding the one that a command asks for, and adding another."""

    def __init__(self, out: Path, stamps: Stamps) -> None:
        self._folder = out / TRAININGS
        self._stamps = stamps

    def all(self) -> list[KeptTraining]:
        """Every training and fine-tuning, newest first."""
        return kept_trainings(self._folder.parent)

    def usable(self, task: Task) -> list[KeptTraining]:
        """The trainings of `task` that are whole, or that can be resumed."""
        return [
            each
            for each in self.all()
            if each.record.task == task.name and (self.is_whole(each, task) or each.has_checkpoints)
        ]

    def is_whole(self, training: KeptTraining, task: Task) -> bool:
        """Whether every file that `task` always makes is intact in the training's folder."""
        return set(task.work.makes) <= set(self.intact_files(training))

    def intact_files(self, training: KeptTraining) -> list[str]:
        """The names of the training's files that still have their recorded checksums."""
        files = training.record.files
        return [name for name in files if self._stamps.checksum(training.path(name)) == files[name]]

    def add(self, record: Record) -> KeptTraining:
        """Make the next numbered folder for a training, after removing those that hold nothing but a record."""
        for training in self.all():
            if not (training.is_finished or training.has_checkpoints):  # it ended before it had learnt anything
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
        assert task.work.learns_from
        sources = self._stamps.sources(task, settings)
        contents = task.work.learns_from(settings)
        others = self.usable(task)
        same = [each for each in others if each.is_from(sources) and each.record.contents == contents]
        finished = [each for each in same if self.is_whole(each, task) and not again]
        interrupted = [each for each in same if not each.is_finished]
        if finished:
            return finished[0]
        if interrupted:
            return interrupted[0]
        if others and not may_begin:
            raise _refusal(task, others, sources, contents)
        given = settings.as_plain(without=(*NOT_ABOUT_RESULTS, "webhook"))
        origin = Origin.of(sources)
        return self.add(
            Record(task=task.name, origin=origin, contents=contents, given=given, files={}, has_earlier_defaults=False)
        )

    def refuse_other_settings(self, task: Task, settings: Settings) -> None:
        """Refuse, as `choose` would, settings that no kept training had, before any needed task has run."""
        sources = self._stamps.sources(task, settings)
        others = self.usable(task)
        if others and not any(each.is_from(sources) for each in others):
            raise _refusal(task, others, sources, None)


def _default(name: str) -> str:
    """A setting's default, as it would be typed."""
    field = Settings.model_fields.get(name)
    return as_text(field.default if field else None)


def examples_digest(out: Path, counts_repeats: bool = False) -> str:
    """A digest of the pictures and boxes of the training and hold-out parts, wherever they lie and in any order.

    A box that repeats another is left out, as `data` leaves it out, unless `counts_repeats` asks for the earlier way.
    """

    def digest_of_image(image: dict[str, Any]) -> str:
        """The digest of one picture and its boxes."""
        boxes = image["boxes"] if counts_repeats else list(dict.fromkeys(map(tuple, image["boxes"])))
        return digest_of([image["sha256"], boxes])

    parts = [read_json(out / f"data/{name}.json") for name in ("train", "valid")]
    examples = [sorted(set(map(digest_of_image, part["images"]))) for part in parts]
    return digest_of([parts[0]["categories"], examples])


def nearest_training(
    trainings: list[KeptTraining], sources: Sources, contents: dict[str, str] | None
) -> tuple[KeptTraining, list[str]]:
    """The training that is most like the one asked for, and the differences in words.

    Differences of origin come first. Without any, those of `contents` are given, if they are known yet.
    """
    nearest = min(trainings, key=lambda training: len(_origin_differences(training, sources)))
    differences = _origin_differences(nearest, sources)
    if not differences and contents is not None:
        differences = _content_differences(nearest, contents)
    return nearest, differences


def _refusal(task: Task, others: list[KeptTraining], sources: Sources, contents: dict[str, str] | None) -> UserError:
    """The error for a run that would train unasked, which names the nearest kept training and what differs from it."""
    nearest, differences = nearest_training(others, sources, contents)
    state = "a trained model" if nearest.is_finished else "an interrupted training"
    return UserError(
        f"{nearest.folder} holds {state}, and this run would train again: {'; '.join(differences)}. "
        f"To go on with it, put that back. To train another beside it, ask for `{task.name}` with the new settings."
    )


def _content_differences(training: KeptTraining, contents: dict[str, str]) -> list[str]:
    """How what a training learnt from differs from `contents`, in words."""
    if not training.record.contents:
        return ["an earlier release did not record what it learnt from"]
    return [_CHANGED_CONTENTS[key] for key in differing_keys(training.record.contents, contents)]


def _origin_differences(training: KeptTraining, sources: Sources) -> list[str]:
    """How a training's settings and starting model differ from those of `sources`, in words."""
    if training.is_from(sources):
        return []
    record = training.record
    if record.origin is None:
        return ["an earlier release began it, with other settings or another model="]
    then = record.comparable(record.origin)
    now = record.comparable(Origin.of(sources))
    found = [
        f"{name}= was {then.settings.get(name, _default(name))}, and is now {now.settings.get(name, _default(name))}"
        for name in differing_keys(then.settings, now.settings)
    ]
    if then.reads != now.reads or then.facts != now.facts:
        given = record.given or {}
        start = " ".join(f"{name}={given[name]}" for name in _START_SETTINGS if name in given)
        default = DARKNET_START if record.has_earlier_defaults else USUAL_START
        found.append(f"it started from another model's files ({start or f'model={default}'})")
    return found
