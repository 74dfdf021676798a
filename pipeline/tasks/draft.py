"""Draft labels for unlabelled pictures or a video with the float model, for a person to correct."""

from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import require_file, sha256_of
from yolo2dpu.datasets.drafts.batch import DRAFTS, RECORD, batches_in
from yolo2dpu.pipeline.artifacts.schemas.drafting import Drafting
from yolo2dpu.pipeline.engine.stamps import digest_of
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import require_anchors
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import labelled_inputs

_VIDEO_FRAMES = 300  # that are looked at, unless draft_count= is higher


def _source(settings: Settings) -> Path:
    """Where the pictures to draft are: images=, or else data=."""
    return Path(str(settings.images or settings.data))


def _labels(settings: Settings) -> Path | None:
    """The source's labels, if labels= gives them. That setting is first the set's of data=, and then of val=."""
    owner = settings.data or settings.val or settings.images
    return settings.labels if Path(str(owner)).resolve() == _source(settings).resolve() else None


def _chooses_score(settings: Settings) -> bool:
    """Whether the threshold is chosen on the valid part of data=, for lack of score=."""
    return bool(settings.data) and "score" not in settings.model_fields_set


def _check(settings: Settings) -> None:
    """Refuse a source that is missing or does not exist, and a model whose boxes cannot be decoded."""
    if not settings.images and not settings.data:
        raise UserError("there is nothing to draft. Add images= with a folder or a video, or data= to train first.")
    if not _source(settings).is_dir():
        require_file(_source(settings))
    require_anchors(settings)


def _facts(settings: Settings) -> list[Path | str]:
    """What a stamp records of the source: its pictures, and their labels unless it is a video."""
    from yolo2dpu.datasets.labels.layout import find_layout
    from yolo2dpu.datasets.listing import videos_among

    source = _source(settings)
    pictures = find_layout(source, "all").pictures
    facts: list[Path | str] = [str(_chooses_score(settings)), *pictures, *map(Path, pictures)]
    if not videos_among(pictures):
        for purpose in "train", "valid", "test":
            facts += labelled_inputs(str(source), _labels(settings), purpose)
    return facts


def _run(job: Job) -> None:
    """Write a new batch into drafts/, and draft.json. The batch is the user's at once: no stamp owns or cleans it."""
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
    score = best_threshold(model, parts["valid"]) if _chooses_score(settings) else settings.score
    digest = digest_of([sha256_of(job.out / FLOAT_MODEL), model.describe(), score, settings.nms])
    known = [photo for part in parts.values() for photo in part.photos]
    most_frames = max(_VIDEO_FRAMES, settings.draft_count or 0)
    batches = batches_in(job.out / DRAFTS)
    found = find_candidates(source, _labels(settings), batches, known, digest, most_frames, job.scratch / "frames")
    drafted = draft_pictures(model, found.pictures, score, settings.nms)[: settings.draft_count]
    batch = None
    if drafted:
        sets = [Path(each) for each in (settings.data, settings.images) if each]
        drafter = Drafter(settings.subject, digest, score, model.classes)
        batch = write_batch(job.out / DRAFTS, job.scratch / "batch", drafted, drafter, sets)
    Drafting(
        source=str(source),
        batch=batch.folder.name if batch else None,
        drafted=len(drafted),
        boxes=sum(len(draft.boxes) for draft in batch.record.drafts) if batch else 0,
        score=score,
        labelled=found.labelled,
        waiting=found.waiting,
        left=len(found.pictures) - len(drafted),
        notes=found.notes,
    ).write(job.target)


def _last_record(settings: Settings) -> dict[Path, str | None]:
    """The record of the batch that the last run wrote, if any, so that deleting that batch has it drafted again."""
    batch = Drafting.read(settings.out).batch
    return {settings.out / DRAFTS / batch / RECORD: None} if batch else {}


def _show(settings: Settings) -> None:
    """Print what became of the pictures, and what to do next."""
    result = Drafting.read(settings.out)
    if result.labelled:
        say(f"{result.labelled} picture(s) of {result.source} have labels already.")
    if result.waiting:
        say(f"{result.waiting} picture(s) were drafted by this model before, and wait in {settings.out / DRAFTS}.")
    if not result.batch:
        say(f"Nothing in {result.source} is left to draft.")
        return
    folder = settings.out / DRAFTS / result.batch
    say(f"{result.drafted} picture(s) are in {folder}, the least certain first.")
    chosen = ", which suits this model best on the valid part" if _chooses_score(settings) else ""
    say(f"Their {result.boxes} boxes are model-labelled, with a score of {result.score:g} or more{chosen}.")
    if result.left:
        say(f"{result.left} more certain picture(s) are left for later, by draft_count=.")
    say(f"Correct them in CVAT or Label Studio, as {folder / 'README.txt'} says, and save the export in that folder.")
    data = settings.data or settings.images
    say(f"`train data={data}` then learns from those that you have checked.")


WORK = Work(
    run=_run,
    makes=(Drafting.FILE,),
    settings=("images", "labels", "score", "nms", "draft_count"),
    facts=_facts,
    chosen=_last_record,
    example="data=my-photos images=clip.mp4",
    also_takes=("data", "model"),
    check=_check,
    show=_show,
    notes=lambda settings: Drafting.read(settings.out).notes,
)
