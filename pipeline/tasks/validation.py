"""The validation images, with their labels in one form."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yolo2dpu.common.console import print_table, say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, read_names, require_file
from yolo2dpu.pipeline.artifacts.schemas import Data
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import is_demo, labelled_inputs, manifest_files, model_source

_DEMO_IMAGES = 200


def _source(settings: Settings) -> str | None:
    """A set's own file or a list, given as the labels, names its own images."""
    lists = settings.labels is not None and settings.labels.suffix.lower() in (".data", ".txt", ".yaml", ".yml")
    return settings.val or (str(settings.labels) if lists and not settings.data else None)


def _labels(settings: Settings) -> Path | None:
    """With data=, labels= is that set's."""
    return None if settings.data else settings.labels


def _check(settings: Settings) -> None:
    source = _source(settings)
    if source is None and not settings.data and (settings.labels or (settings.detections and not is_demo(settings))):
        raise UserError("labels= and detections= need the images that they belong to. Add val=.")
    for path in Path(source) if source and source != "coco" else None, settings.labels:
        if path and not path.is_dir():
            require_file(path)


def _facts(settings: Settings) -> list[Path | str]:
    source = _source(settings)
    if source is None:
        return ["" if is_demo(settings) else f"held aside by seed {settings.seed}"]
    model = model_source(settings)  # its classes stand in for a list of names that the set lacks
    named_by = [
        model.cfg or "",
        model.names or "",
        *(model.file.parts() if model.file and model.may_hold_heads else ()),
    ]
    return [*labelled_inputs(source, _labels(settings), "valid"), *named_by]


def model_classes(settings: Settings) -> Sequence[str]:
    """The model's, before any classes=."""
    from yolo2dpu.network.formats.reading import class_names, read_architecture
    from yolo2dpu.pipeline.reading import given_model

    if settings.data:
        return Data.read(settings.out).classes
    if (model := model_source(settings)).cfg:
        return class_names(read_architecture(model.cfg), model.names)
    if model.names:
        return read_names(model.names)
    return given_model(settings).classes if model.may_hold_heads else ()


def _run(job: Job) -> None:
    from yolo2dpu.datasets.choosing import choose_validation, demo_scenes
    from yolo2dpu.datasets.image_set import ImageSet
    from yolo2dpu.datasets.sampling import shuffled
    from yolo2dpu.datasets.scenes import VALIDATION

    settings, source, folder = job.settings, _source(job.settings), job.target / "validation"
    if source:
        sample = choose_validation(
            source, _labels(settings), settings.val_count, model_classes(settings), folder, settings.renaming
        )
    elif settings.data:
        sample = ImageSet.read(job.out / "data/test.json")
        sample = replace(
            sample, entries=shuffled(sample.entries, 0)[: settings.val_count] if settings.val_count else sample.entries
        )
    elif is_demo(settings):
        sample = demo_scenes(VALIDATION, 0, settings.val_count or _DEMO_IMAGES, folder)
    else:
        from yolo2dpu.pipeline.artifacts.loaders import holdout_set

        sample = holdout_set(settings)
    sample.write(job.path("validation.json"))


def _show(settings: Settings) -> None:
    found = read_json(settings.out / "validation.json")
    counts = Counter(box[0] for image in found["images"] for box in image.get("boxes", ()))
    labels = f"{counts.total()} boxes" if found["categories"] else "no labels"
    path = settings.out / "validation.json"
    say(f"{len(found['images'])} images from {found['source']}, with {labels}, are in {path}.")
    if found["about"]:
        say(f"They are {found['about']}.")
    if counts:
        print_table(["class", "boxes"], counts.most_common())
    if not found["notes"]:
        say("Nothing was left out.")


TASK = Task(
    "validation",
    "gather the validation images and their labels",
    _run,
    makes=("validation.json",),
    needs=lambda settings: ["data"] if settings.data else [] if _source(settings) or is_demo(settings) else ["dataset"],
    settings=("val", "labels", "val_count", "rename"),
    facts=_facts,
    chosen=lambda settings: manifest_files(settings.out / "validation.json"),
    is_demos=lambda settings: is_demo(settings) and not _source(settings),
    check=_check,
    show=_show,
    notes=lambda settings: read_json(settings.out / "validation.json")["notes"] if _source(settings) else (),
)
