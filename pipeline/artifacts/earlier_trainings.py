"""Moving into `trainings/` whatever is not there: the models and checkpoints that earlier releases left."""

import re
from contextlib import suppress
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.schemas.training import Data
from yolo2dpu.pipeline.artifacts.trainings import Origin, Record, ScratchName, Split, Trainings
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.settings import Settings, restored

_RUNS_BEFORE = {"train": "data", "finetune": "calibrate"}


def adopt(task: Task, out: Path, stamps: Stamps) -> None:
    """Give a folder in `trainings/` to the model and the checkpoints of a task that have none."""
    _adopt_finished(task, out, stamps)
    for scratch in sorted((stamps.folder / "resume" / task.name).glob("*")):
        if any(scratch.glob("*.npz")):
            _adopt_interrupted(task, out, stamps, scratch)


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
