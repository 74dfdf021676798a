"""Divide the labelled set into three parts, and say what about it will hurt training."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Final

from yolo2dpu.common.console import print_table, say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import require_file
from yolo2dpu.datasets.drafts.batch import DRAFTS
from yolo2dpu.pipeline.artifacts.schemas.training import ChosenTiles, Data, SplitFigures
from yolo2dpu.pipeline.artifacts.trainings import kept_trainings
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import READING_SETTINGS
from yolo2dpu.pipeline.rates import BoardRates
from yolo2dpu.pipeline.settings import Settings, as_text
from yolo2dpu.pipeline.sources import labelled_inputs, manifest_files, model_source

_PARTS: Final = "train", "valid", "test"
_USES = "to learn from", "to choose the best epoch by", "to report on"


def _check(settings: Settings) -> None:
    """Refuse a data= that is missing or does not exist."""
    if not settings.data:
        raise UserError("there is nothing to train on. Add data= with a labelled data set, folder or archive.")
    if not Path(settings.data).is_dir():
        require_file(Path(settings.data))


def _run(job: Job) -> None:
    """Write each part's pictures and boxes, and data.json. A division that a kept training recorded is used again."""
    from yolo2dpu.datasets.boxes import labels_of
    from yolo2dpu.datasets.splitting import RecordedSplit, split_for_training
    from yolo2dpu.pipeline.augmentations import confusion_notes, confusions_in
    from yolo2dpu.pipeline.small_objects import review_sizes

    settings = job.settings
    recorded = [
        RecordedSplit(training.folder, earlier.parts, earlier.left_out)
        for training in kept_trainings(job.out)
        if (earlier := training.record.split) and earlier.seed == settings.seed
    ]
    source = str(settings.data)
    drafts = job.out / DRAFTS
    splits = split_for_training(
        source, settings.labels, settings.renaming, settings.seed, job.scratch, recorded, drafts, _trained_with(job.out)
    )
    figures = {}
    for name, part in splits.parts.items():
        part.write(job.path(f"data/{name}.json"))
        counts = Counter(label for entry in part.entries for label in labels_of(entry.boxes))
        figures[name] = SplitFigures(
            about=part.about,
            pictures=len(part.entries),
            background=sum(not entry.boxes for entry in part.entries),
            boxes={label: counts[label] for label in splits.classes},
        )
    tiles, size_warnings = review_sizes(splits.parts["train"], settings)
    confusions = confusions_in(splits.parts["train"], settings.seed)
    Data(
        classes=splits.classes,
        splits=figures,
        notes=splits.notes + size_warnings + confusion_notes(confusions),
        tiles=tiles,
        mirror=not confusions.by_mirroring,
        recolour=not confusions.by_recolouring,
    ).write(job.target)
    for use, split in zip(_USES, figures.values(), strict=True):
        background = f" ({split.background} show only background)" if split.background else ""
        say(f"  {split.pictures} pictures {use}{background}: {split.about}.")
    if tiles and settings.tiles:
        say(f"  {_about_tiles(tiles, settings)}")


def _trained_with(out: Path) -> set[str]:
    """The checksums of the pictures in the parts that a folder has now, if it has been trained in."""
    checksums: set[str] = set()
    if kept_trainings(out):
        with suppress(UserError, OSError):  # the parts are gone
            for name in _PARTS:
                checksums.update(filter(None, manifest_files(out / f"data/{name}.json").values()))
    return checksums


def _about_tiles(tiles: ChosenTiles, settings: Settings) -> str:
    """Two sentences on what the tiles do for the small objects, and on what they cost in frame rate."""
    # A bench's times are scaled by a compiled program's cycles, which are not known yet.
    rates = BoardRates(settings.model_copy(update={"bench": None}))
    tiled_fps, whole_fps = (rates.stages(view.cpu_work, view.cycles).fps for view in (tiles.tiled, tiles.whole))
    return (
        f"Each picture is cut into {tiles.columns}x{tiles.rows} tiles, for an input of {as_text(tiles.tiled.size)}, "
        f"where the smaller objects have {tiles.tiled.object_size:.0f} pixels in place of "
        f"{tiles.whole.object_size:.0f}. The board then runs at an estimated {tiled_fps:.1f} frames a second in place "
        f"of {whole_fps:.1f}."
    )


def _notes(settings: Settings) -> list[str]:
    """The warnings about the set, and one about any tiles that the user did not ask for."""
    found = Data.read(settings.out)
    if settings.tiles or not found.tiles:
        return found.notes
    about = _about_tiles(found.tiles, settings)
    return [f"the objects are too small for one view. {about} tiles=no turns that off.", *found.notes]


def _show(settings: Settings) -> None:
    """Print a table of each part's boxes by class."""
    found = Data.read(settings.out)
    rows = [[name, *(split.boxes[name] for split in found.splits.values())] for name in found.classes]
    rows.append(["pictures", *(split.pictures for split in found.splits.values())])
    print_table(["boxes", *found.splits], rows)


WORK = Work(
    run=_run,
    makes=(Data.FILE, *(f"data/{name}.json" for name in _PARTS)),
    settings=("data", "labels", "rename", "seed", "tiles", *READING_SETTINGS),
    reads=lambda settings: {**model_source(settings).files(), "dcf": settings.dcf},
    facts=lambda settings: [
        model_source(settings).official_name,
        *(
            fact
            for part in _PARTS
            for fact in labelled_inputs(str(settings.data), settings.labels, part, settings.out / DRAFTS)
        ),
    ],
    chosen=lambda settings: {
        path: checksum
        for name in _PARTS
        for path, checksum in manifest_files(settings.out / f"data/{name}.json").items()
    },
    example="data=my-photos",
    check=_check,
    show=_show,
    notes=_notes,
)
