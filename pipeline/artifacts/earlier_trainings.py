"""The models and checkpoints that earlier releases left: what they started from, and moving them into `trainings/`."""

import re
from contextlib import suppress
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.earlier_defaults import had_earlier_defaults
from yolo2dpu.pipeline.artifacts.schemas.training import Data
from yolo2dpu.pipeline.artifacts.trainings import (
    Origin,
    Record,
    ScratchName,
    Split,
    Trainings,
    examples_digest,
    kept_trainings,
)
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.settings import DARKNET_START, USUAL_START, Settings, restored

_RUNS_BEFORE = {"train": "data", "finetune": "calibrate"}


def adopt(task: Task, out: Path, stamps: Stamps) -> None:
    """Give a folder in `trainings/` to the model and the checkpoints of a task that have none."""
    if task.name == "train":
        _complete_records(out, stamps)
    _adopt_finished(task, out, stamps)
    for scratch in _scratch_folders(task.name, stamps):
        _adopt_interrupted(task, out, stamps, scratch)


def earlier_settings(out: Path) -> list[Settings]:
    """The settings of each training that an earlier release finished or began in the folder, where they were recorded.

    This only reads, and finds the same before `adopt` as after it.
    """
    stamps = Stamps(out)
    stamp = stamps.load("train")
    usable = [each.record for each in kept_trainings(out) if each.is_finished or each.has_checkpoints]
    found = [record.given for record in usable if record.task == "train" and record.has_earlier_defaults]
    if stamp.sources and had_earlier_defaults(stamp.sources.settings):
        found.append(stamp.given)
    if _scratch_folders("train", stamps):
        found.append(stamps.load(_RUNS_BEFORE["train"]).given)
    return [restored({"model": DARKNET_START} | given, out) for given in found if given]


def later_settings(out: Path) -> list[Settings]:
    """The settings of each training in the folder that is not an earlier release's, and is finished or can resume."""
    usable = [each.record for each in kept_trainings(out) if each.is_finished or each.has_checkpoints]
    return [restored(each.given, out) for each in usable if each.task == "train" and not each.has_earlier_defaults]


def has_changed_to_usual_start(out: Path) -> bool:
    """Whether the model in trained/ is from today's default model, and is not an earlier release's."""
    files = Stamps(out).load("train").files
    records = [each.record for each in kept_trainings(out) if files and each.record.files == files]
    return any(not each.has_earlier_defaults and restored(each.given, out).start == USUAL_START for each in records)


def _scratch_folders(task: str, stamps: Stamps) -> list[Path]:
    """The folders in which release 1.1 left checkpoints of a task's interrupted runs."""
    return [scratch for scratch in sorted((stamps.folder / "resume" / task).glob("*")) if any(scratch.glob("*.npz"))]


def _complete_records(out: Path, stamps: Stamps) -> None:
    """Record the division and today's digest of what earlier trainings learnt from, before `data` replaces the parts.

    Today's rules for reading and dividing a set could otherwise make the same files pass for other ones.
    """
    made_from = stamps.load("data").sources
    if made_from and not had_earlier_defaults(made_from.settings):
        return
    for training in kept_trainings(out):
        record = training.record
        if record.task == "train" and record.has_earlier_defaults:
            with suppress(UserError, OSError):  # the parts are gone
                if record.contents == {"examples": examples_digest(out, counts_repeats=True)}:
                    record.contents = {"examples": examples_digest(out)}
                    record.split = record.split or _split(restored(record.given, out))
                    record.write(training.folder)


def _adopt_finished(task: Task, out: Path, stamps: Stamps) -> None:
    """Copy a task's published model into `trainings/`, unless it is there already."""
    stamp = stamps.load(task.name)
    trainings = Trainings(out, stamps)
    intact = [name for name, checksums in stamp.ours.items() if stamps.checksum(out / name) in checksums]
    models = {stamps.checksum(out / name) for name in intact if name.endswith(".npz")}
    kept = {each.record.files[name] for each in trainings.all() for name in trainings.intact_files(each)}
    if models <= kept:
        return
    record = Record(task=task.name, origin=None, contents={}, given=stamp.given, files={})
    if stamp.sources:
        settings = restored(stamp.given, out)
        record.origin = Origin.of(stamp.sources)
        record.has_earlier_defaults = had_earlier_defaults(stamp.sources.settings)
        if stamp.sources.needs == stamps.needs(task, settings):
            _add_contents(record, task, settings)
    trainings.add(record).finish(out, intact)


def _adopt_interrupted(task: Task, out: Path, stamps: Stamps, scratch: Path) -> None:
    """Move the checkpoints that release 1.1 left in `scratch` into `trainings/`.

    That release recorded no settings for them, so those of the task that ran just before stand in.
    """
    before = stamps.load(_RUNS_BEFORE[task.name])
    record = Record(task=task.name, origin=None, contents={}, given=before.given, files={})
    if before.sources:
        settings = restored(before.given, out)
        record.scratch_name = ScratchName(
            digest=scratch.name, code=before.sources.code, needs=stamps.needs(task, settings)
        )
        _add_contents(record, task, settings)
    scratch.rename(Trainings(out, stamps).add(record).checkpoints)


def _add_contents(record: Record, task: Task, settings: Settings) -> None:
    """Record what a training learnt from, and how its pictures were divided, if the folder still tells."""
    assert task.work.learns_from
    with suppress(UserError, OSError):  # the model is kept all the same
        record.contents = task.work.learns_from(settings)
        if task.name == "train":
            record.split = _split(settings)


def _split(settings: Settings) -> Split:
    """The division of the labelled set that the output folder holds."""
    data = Data.read(settings.out)
    parts = {
        name: [image["sha256"] for image in read_json(settings.out / f"data/{name}.json")["images"]]
        for name in data.splits
    }
    # Release 1.1 stored the number of pictures that it left out only in the text of a note.
    counts = (re.match(r"(\d+) picture\(s\) have a copy", note) for note in data.notes)
    return Split(seed=settings.seed, parts=parts, left_out=sum(int(count[1]) for count in counts if count))
