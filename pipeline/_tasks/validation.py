"""The validation images, with their labels in one form."""

from pathlib import Path

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json, require_file
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._sources import is_demo, listed_inputs, manifest_files, model_source
from yolo2dpu.pipeline._task import Job, Task

_DEMO_IMAGES = 200


def _source(settings: Settings) -> str | None:
    """A Darknet .data file or a list, given as the labels, names its own images."""
    lists = settings.labels is not None and settings.labels.suffix.lower() in (".data", ".txt")
    return settings.val or (str(settings.labels) if lists else None)


def _check(settings: Settings) -> None:
    source = _source(settings)
    if source is None and (settings.labels or (settings.detections and not is_demo(settings))):
        raise UserError("labels= and detections= need the images that they belong to. Add val=.")
    for path in Path(source) if source and source != "coco" else None, settings.labels:
        if path and not path.is_dir():
            require_file(path)


def _facts(settings: Settings) -> list[Path | str]:
    from yolo2dpu.datasets._labels.locating import locate_labels
    from yolo2dpu.datasets._listing import list_images

    source = _source(settings)
    if source is None or source == "coco":
        return [settings.labels or "", "" if source or is_demo(settings) else f"held aside by seed {settings.seed}"]
    found = locate_labels(list_images(Path(source), "valid"), Path(source), settings.labels)
    inputs = listed_inputs(source, "valid")
    if found:
        inputs += [*found.per_image, *found.files()]
    if found and found.per_image and not found.names:  # the labels' numbers are then the model's classes
        model = model_source(settings)
        inputs += [model.cfg or "", model.names or ""]
    return inputs


def _run(job: Job) -> None:
    from yolo2dpu.datasets._choosing import choose_validation, demo_scenes
    from yolo2dpu.datasets._scenes import VALIDATION
    from yolo2dpu.network._reading import class_names, read_architecture

    settings, source, folder = job.settings, _source(job.settings), job.target / "validation"
    if source:
        model = model_source(settings)
        classes = class_names(read_architecture(model.cfg), model.names) if model.cfg else ()
        sample = choose_validation(source, settings.labels, settings.val_count, classes, folder)
    elif is_demo(settings):
        sample = demo_scenes(VALIDATION, 0, settings.val_count or _DEMO_IMAGES, folder)
    else:
        from yolo2dpu.pipeline._built import held_aside

        sample = held_aside(settings)
    sample.write(job.path("validation.json"))


def _show(settings: Settings) -> None:
    found = read_json(settings.out / "validation.json")
    labels = f"{sum(len(image['boxes']) for image in found['images'])} boxes" if found["categories"] else "no labels"
    say(
        f"{len(found['images'])} images from {found['source']}, with {labels}, are in "
        f"{settings.out / 'validation.json'}."
    )


TASK = Task(
    "validation",
    "gather the validation images and their labels",
    _run,
    makes=("validation.json",),
    needs=lambda settings: [] if _source(settings) or is_demo(settings) else ["dataset"],
    settings=("val", "labels", "val_count"),
    facts=_facts,
    chosen=lambda settings: manifest_files(settings.out / "validation.json"),
    is_demos=lambda settings: is_demo(settings) and not _source(settings),
    check=_check,
    show=_show,
)
