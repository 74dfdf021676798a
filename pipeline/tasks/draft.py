"""Draft labels for unlabelled pictures or a video with the float model, for a person to correct.

A batch is the user's as soon as it is written, so no stamp owns it and `clean` leaves it. The task is therefore never
up to date. It passes over the pictures that the same model has drafted before.
"""

import shlex
from pathlib import Path

from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import require_file, sha256_of
from yolo2dpu.datasets.drafts.batch import DRAFTS, Batch, batches_in
from yolo2dpu.pipeline.engine.stamps import digest_of
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import require_anchors
from yolo2dpu.pipeline.settings import Settings

_VIDEO_FRAMES = 300  # that are looked at, unless draft_count= is higher


def _source(settings: Settings) -> Path:
    """Where the pictures to draft are: images=, or else data=."""
    return Path(str(settings.images or settings.data))


def _labels(settings: Settings) -> Path | None:
    """The source's labels, if labels= gives them. That setting is first the set's of data=, and then of val=."""
    owner = settings.data or settings.val or settings.images
    return settings.labels if Path(str(owner)).resolve() == _source(settings).resolve() else None


def _chooses_score(settings: Settings) -> bool:
    """Whether the threshold is chosen on the labels of data=, for lack of score=."""
    return bool(settings.data) and "score" not in settings.model_fields_set


def _check(settings: Settings) -> None:
    """Refuse a source that is missing or does not exist, and a model whose boxes cannot be decoded."""
    if not settings.images and not settings.data:
        raise UserError("there is nothing to draft. Add images= with a folder or a video, or data= to train first.")
    if not _source(settings).is_dir():
        require_file(_source(settings))
    require_anchors(settings)


def _run(job: Job) -> None:
    """Write a new batch into drafts/, if any picture is left to draft."""
    from yolo2dpu.datasets.drafts.candidates import find_candidates
    from yolo2dpu.datasets.drafts.writing import Drafter, write_batch
    from yolo2dpu.datasets.holdout import PART_NAMES
    from yolo2dpu.datasets.image_set import ImageSet
    from yolo2dpu.pipeline.artifacts.loaders import FLOAT_MODEL, load_float
    from yolo2dpu.pipeline.drafting import best_threshold, draft_pictures

    settings = job.settings
    source = _source(settings)
    model = load_float(job.out)
    parts = {name: ImageSet.read(job.out / f"data/{name}.json") for name in PART_NAMES if settings.data}
    score = best_threshold(model, parts["valid"], parts["train"]) if _chooses_score(settings) else settings.score
    digest = digest_of([sha256_of(job.out / FLOAT_MODEL), model.describe(), score, settings.nms])
    known = [photo for part in parts.values() for photo in part.photos]
    most_frames = max(_VIDEO_FRAMES, settings.draft_count or 0)
    batches = batches_in(job.out / DRAFTS)
    found = find_candidates(source, _labels(settings), batches, known, digest, most_frames, job.scratch / "frames")
    for note in found.notes:
        warn(note)
    if found.labelled:
        say(f"{found.labelled} picture(s) of {source} have labels already.")
    if found.waiting:
        say(f"{found.waiting} picture(s) were drafted by this model before, and wait in {job.out / DRAFTS}.")
    if not found.pictures:
        say(f"Nothing in {source} is left to draft.")
        return
    drafted = draft_pictures(model, found.pictures, score, settings.nms)[: settings.draft_count]
    sets = [Path(each) for each in (settings.data, settings.images) if each]
    drafter = Drafter(settings.subject, digest, score, model.classes)
    batch = write_batch(job.out / DRAFTS, job.scratch / "batch", drafted, drafter, sets)
    _describe(batch, settings, left=len(found.pictures) - len(drafted))


def _describe(batch: Batch, settings: Settings, left: int) -> None:
    """Print what a new batch holds, and what to do next. `left` pictures were beyond draft_count=."""
    record = batch.record
    boxes = sum(len(draft.boxes) for draft in record.drafts)
    chosen = ", which suits this model best on your labels" if _chooses_score(settings) else ""
    say(f"{len(record.drafts)} picture(s) are in {batch.folder}, the least certain first.")
    say(f"Their {boxes} boxes are model-labelled, with a score of {record.score:g} or more{chosen}.")
    if not boxes:
        warn("the model found nothing. Give it a lower score=, or label more pictures and train again.")
    if left:
        say(f"{left} more certain picture(s) are left for the next `draft`.")
    say(f"Correct them in CVAT or Label Studio, as {batch.folder / 'README.txt'} says, and save the export there.")
    # Giving data= again would drop the other settings that the folder remembers.
    command = "train" if settings.data else shlex.join(["train", f"data={settings.images}"])
    say(f"`{command}` then learns from those that you have checked.")


WORK = Work(
    run=_run,
    example="data=my-photos images=clip.mp4",
    also_takes=("data", "model", "images", "labels", "score", "nms", "draft_count"),
    check=_check,
)
