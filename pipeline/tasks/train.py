"""A model for the classes of data=, taught from model=."""

import math
import shutil
from typing import TYPE_CHECKING

from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import sha256_of
from yolo2dpu.pipeline.artifacts.schemas import Epoch, Training
from yolo2dpu.pipeline.artifacts.trainings import TRAININGS
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import deploy_model_path, is_elf, model_source
from yolo2dpu.pipeline.tasks.shared import READING_SETTINGS, examples_digest, require_anchors

if TYPE_CHECKING:
    import numpy as np

    from yolo2dpu.network.model import Model
    from yolo2dpu.training.transfer import Progress

_NOTHING_LEARNT = 0.05  # AP50
_TOO_SMALL, _MANY = 8, 0.1  # pixels, and a share of the boxes


def _check(settings: Settings) -> None:
    if settings.epochs and "minutes" in settings.model_fields_set:
        raise UserError("minutes= and epochs= each set how long to train. Remove one.")
    if settings.data:
        if is_elf(settings) or deploy_model_path(settings):
            raise UserError(f"{settings.model} is quantized already. Start from its float model, or remove model=.")
        require_anchors(settings)
        _refuse_to_start_from_the_last_result(settings)


def _refuse_to_start_from_the_last_result(settings: Settings) -> None:
    trained = (settings.out / "trained").resolve()
    for path in filter(None, model_source(settings).files().values()):
        if path.resolve().parent == trained:
            checksum = sha256_of(path)
            kept = (each for each in (settings.out / TRAININGS).glob(f"*/{path.name}") if sha256_of(each) == checksum)
            fix = next(
                (f"Its lasting copy is {each}: give that" for each in kept), "Copy that folder, and give the copy"
            )
            raise UserError(f"this training would replace {path}, which it starts from. {fix}, or another out=.")


def _run(job: Job) -> None:
    import numpy as np

    from yolo2dpu.pipeline.artifacts.loaders import save_darknet, save_float
    from yolo2dpu.pipeline.report.pictures import contact_sheet
    from yolo2dpu.pipeline.training_data import training_set_for
    from yolo2dpu.training.transfer import transfer_learn

    settings, (start, notes, sides) = job.settings, _start(job.settings)
    warnings = []
    if (small := float((sides.min(axis=1) < _TOO_SMALL).mean())) > _MANY:
        warnings.append(
            f"{small:.0%} of the boxes are under {_TOO_SMALL} pixels at this size, and will mostly be missed. "
            "Use a larger size=, or cut the pictures into tiles."
        )
    say("\n".join(f"  {note}" for note in notes))
    for warning in warnings:
        warn(warning)
    training_set = training_set_for(start, settings, job.checkpoints.within("pictures"))

    def as_epoch(progress: "Progress") -> Epoch:
        figures = {name: getattr(progress, name) for name in ("seconds", "loss", "ap", "ap50")}
        # The last batch is filled up, and so runs a few pictures past the last epoch.
        return Epoch(epoch=min(progress.examples / training_set.count, settings.epochs or math.inf), **figures)

    def tell(progress: "Progress") -> None:
        epoch = as_epoch(progress)
        scores = f"loss {epoch.loss:.2f}, AP50 {100 * epoch.ap50:.1f}, AP {100 * epoch.ap:.1f}"
        stage = f"epoch {epoch.epoch:5.1f}" if epoch.epoch else "heads alone"
        say(f"  {epoch.seconds / 60:4.1f} min, {stage}: {scores}")

    taught = transfer_learn(
        start, training_set, 60 * settings.minutes, settings.epochs, settings.seed, job.checkpoints, tell
    )
    history = list(map(as_epoch, taught.history))
    best = max(history, key=lambda epoch: epoch.ap + epoch.ap50)
    if best.ap50 < _NOTHING_LEARNT:
        shutil.rmtree(job.scratch, ignore_errors=True)  # there is nothing to resume
        raise UserError(
            f"the model learned nothing from {settings.data}: its best AP50 is {100 * best.ap50:.1f}. Check that the "
            "boxes lie on their objects and are large enough at this size=, or give it more minutes= or epochs=."
        )
    views = training_set.augmented(start.preprocessor, 0, 12, settings.seed)
    job.path("trained/augmented.jpg").write_bytes(contact_sheet(views))
    save_float(taught.model, job.target / "trained", stands_alone=True)
    save_darknet(taught.model, np.stack([view.pixels for view in views]), job.path("trained/model"))
    Training(
        start=settings.subject,
        size=(start.preprocessor.width, start.preprocessor.height),
        unfrozen=taught.unfrozen,
        history=history,
        best=best,
        box_sides=np.percentile(np.sqrt(sides.prod(axis=1)), range(101)).round(1).tolist(),
        notes=notes,
        warnings=warnings,
    ).write(job.target)


def _start(settings: Settings) -> "tuple[Model, list[str], np.ndarray]":
    """With what was chosen for it, in words, and the sides of the boxes in its input's pixels."""
    import numpy as np

    from yolo2dpu.datasets.boxes import xywh_of
    from yolo2dpu.datasets.image_set import ImageSet
    from yolo2dpu.datasets.labels.class_matching import match_classes
    from yolo2dpu.dpu.description import Dpu
    from yolo2dpu.pipeline.reading import given_model, with_resize_settings
    from yolo2dpu.pipeline.training_data import picture_sizes
    from yolo2dpu.training import start

    model, learnt = (
        with_resize_settings(given_model(settings), settings),
        ImageSet.read(settings.out / "data/train.json"),
    )
    pictures, classes = picture_sizes(learnt.entries), list(learnt.categories.values())
    model = model.resized(*settings.size or start.suited_size(model, pictures, Dpu()))
    box_sizes = np.concatenate([xywh_of(entry.boxes)[:, 2:] for entry in learnt.entries])
    their_pictures = np.repeat(pictures, [len(entry.boxes) for entry in learnt.entries], axis=0).astype(float)
    sides = start.preprocessed_sides(box_sizes, their_pictures, model.preprocessor)
    model, anchors = (model, "") if settings.anchors else start.with_suited_anchors(model, sides)
    preprocessor = model.preprocessor
    shape = f"It is trained at {preprocessor.width}x{preprocessor.height} with resize={preprocessor.resize}."
    return (
        start.with_new_classes(model, classes, match_classes(classes, model.classes)),
        [shape, *filter(None, [anchors])],
        sides,
    )


def _show(settings: Settings) -> None:
    best = Training.read(settings.out).best
    stage = f"epoch {best.epoch:.1f}" if best.epoch else "the heads' stage"
    say(
        f"The model of {stage} is {settings.out / 'trained/model.npz'}, which model= reads. "
        f"Its AP50 is {100 * best.ap50:.1f} on the pictures that chose it."
    )
    say("`report` scores it on others, and `package` builds for the board.")


TASK = Task(
    "train",
    "teach the model the classes of a labelled set (with data=)",
    _run,
    makes=(Training.FILE, "trained/model.npz", "trained/model.json"),
    needs=lambda _: ["data:data/train.json", "data:data/valid.json"],
    settings=(*READING_SETTINGS, "minutes", "epochs", "mirror", "recolour", "seed"),
    reads=lambda settings: model_source(settings).files(),
    facts=lambda settings: [model_source(settings).official_name],
    learns_from=lambda settings: {"examples": examples_digest(settings.out)},
    check=_check,
    show=_show,
)
