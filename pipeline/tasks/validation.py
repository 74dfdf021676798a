"""Gather the validation images, with their labels in one form."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yolo2dpu.common.console import print_table, say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, require_file
from yolo2dpu.datasets.labels.base import ShapeKind
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.evaluation.text_results import require_results
from yolo2dpu.pipeline.image_inputs import validation_source
from yolo2dpu.pipeline.model_inputs import model_classes, scores_board_alone
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import is_demo, labelled_inputs, manifest_files, model_source

_DEMO_IMAGES = 200


def _labels(settings: Settings) -> Path | None:
    """The labels of the validation images, if labels= gives them. With data=, that setting is the training set's."""
    return None if settings.data else settings.labels


def _check(settings: Settings) -> None:
    """Refuse labels or a board's results that have no images, and a val= or labels= that does not exist."""
    source = validation_source(settings)
    needs_images = settings.labels or (settings.detections and not is_demo(settings))
    if needs_images and source is None and not settings.data:
        raise UserError("labels= and detections= need the images that they belong to. Add val=.")
    images = Path(source) if source and source != "coco" else None
    if settings.detections and scores_board_alone(settings):
        require_results(settings.detections)
    for path in images, settings.labels:
        if path and not path.is_dir():
            require_file(path)


def _facts(settings: Settings) -> list[Path | str]:
    """What a stamp records of the images: their listing, their labels, and the files that name the classes."""
    from yolo2dpu.datasets.labels.locating import poses_beside

    source = validation_source(settings)
    if source is None:
        return ["" if is_demo(settings) else f"held aside by seed {settings.seed}"]  # stamps store its digest
    model = model_source(settings)  # its classes stand in for a list of names that the set lacks
    named_by = [
        model.cfg or "",
        model.names or "",
        *(model.file.parts() if model.file and model.may_hold_heads else ()),
    ]
    inputs = labelled_inputs(source, _labels(settings), "valid")
    if scores_board_alone(settings) and settings.detections:
        named_by.append(settings.detections)  # which decides what is read beside the boxes
    if model.may_hold_heads or scores_board_alone(settings):
        inputs += list(filter(None, (poses_beside(path) for path in inputs if isinstance(path, Path))))
    return [*inputs, *named_by]


def _what_is_scored(settings: Settings) -> tuple[Sequence[str], ShapeKind | None]:
    """The model's classes, and the kind of shape that it, or else a board's results, may have beside boxes."""
    if scores_board_alone(settings) and settings.detections:
        from yolo2dpu.pipeline.evaluation.board_results import shape_kind_in

        return model_classes(settings), shape_kind_in(settings.detections)
    source = model_source(settings)
    if settings.data or source.cfg or not source.may_hold_heads:
        return model_classes(settings), None
    from yolo2dpu.pipeline.evaluation.shape_scoring import shape_kind_of_task
    from yolo2dpu.pipeline.reading import given_model

    model = given_model(settings)
    return model.classes, shape_kind_of_task(model.description.task)


def _run(job: Job) -> None:
    """Write validation.json, from val=, or else data='s test part, the demo's scenes or the calibration's hold-out."""
    from yolo2dpu.datasets.choosing import choose_validation, demo_scenes
    from yolo2dpu.datasets.image_set import ImageSet
    from yolo2dpu.datasets.sampling import shuffled
    from yolo2dpu.datasets.scenes import VALIDATION

    settings = job.settings
    source = validation_source(settings)
    folder = job.target / "validation"
    if source:
        classes, shape_kind = _what_is_scored(settings)
        sample = choose_validation(
            source, _labels(settings), settings.val_count, classes, folder, settings.renaming, shape_kind=shape_kind
        )
    elif settings.data:
        sample = ImageSet.read(job.out / "data/test.json")
        if settings.val_count:
            sample = replace(sample, entries=shuffled(sample.entries, 0)[: settings.val_count])
    elif is_demo(settings):
        sample = demo_scenes(VALIDATION, 0, settings.val_count or _DEMO_IMAGES, folder)
    else:
        from yolo2dpu.pipeline.artifacts.loaders import holdout_set

        sample = holdout_set(settings)
    sample.write(job.path("validation.json"))


def _show(settings: Settings) -> None:
    """Print how many images and boxes there are, and the boxes by class."""
    found = read_json(settings.out / "validation.json")
    counts = Counter(box[0] for image in found["images"] for box in image.get("boxes", ()))
    labels = f"{counts.total()} boxes" if found["categories"] else "no labels"
    path = settings.out / "validation.json"
    say(f"{len(found['images'])} images from {found['source']}, with {labels}, are in {path}.")
    if found["about"]:
        say(f"They are {found['about']}.")
    shapes = [shape for image in found["images"] for shape in image.get("shapes", ())]
    if with_shapes := sum(bool(shape.keys() - {"area"}) for shape in shapes):
        say(f"{with_shapes} of the boxes have keypoints, a polygon or a mask too.")
    if counts:
        print_table(["class", "boxes"], counts.most_common())
    if not found["notes"]:
        say("Nothing was left out.")


WORK = Work(
    run=_run,
    makes=("validation.json",),
    settings=("val", "labels", "val_count", "rename"),
    facts=_facts,
    chosen=lambda settings: manifest_files(settings.out / "validation.json"),
    makes_demo=lambda settings: is_demo(settings) and not validation_source(settings),
    example="val=my-set",
    check=_check,
    show=_show,
    notes=lambda settings: read_json(settings.out / "validation.json")["notes"] if validation_source(settings) else (),
)
