"""Train a model for the classes of data=, by transfer learning from model=."""

import math
import shutil
from typing import TYPE_CHECKING

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import sha256_of
from yolo2dpu.network.formats.named_models import NAMED_MODELS
from yolo2dpu.pipeline.artifacts.schemas.training import Epoch, Training
from yolo2dpu.pipeline.artifacts.trainings import TRAININGS, examples_digest
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import READING_SETTINGS, require_anchors
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import deploy_model_path, is_elf, model_source

if TYPE_CHECKING:
    from yolo2dpu.network.model import Model
    from yolo2dpu.training.transfer import Progress

_NOTHING_LEARNT = 0.05  # AP50
_VIEWS_SHOWN = 12


def _check(settings: Settings) -> None:
    """Refuse two lengths of training at once, and a model that cannot be trained from."""
    if settings.epochs and "minutes" in settings.model_fields_set:
        raise UserError("minutes= and epochs= each set how long to train. Remove one.")
    if settings.data:
        if is_elf(settings) or deploy_model_path(settings):
            raise UserError(f"{settings.model} is quantized already. Start from its float model, or remove model=.")
        require_anchors(settings)
        _refuse_to_start_from_the_last_result(settings)


def _refuse_to_start_from_the_last_result(settings: Settings) -> None:
    """Refuse a model= in trained/, which this training would replace, and name its lasting copy if there is one."""
    trained = (settings.out / "trained").resolve()
    for path in filter(None, model_source(settings).files().values()):
        if path.resolve().parent == trained:
            checksum = sha256_of(path)
            namesakes = (settings.out / TRAININGS).glob(f"*/{path.name}")
            copy = next((each for each in namesakes if sha256_of(each) == checksum), None)
            fix = f"Its lasting copy is {copy}: give that" if copy else "Copy that folder, and give the copy"
            raise UserError(f"this training would replace {path}, which it starts from. {fix}, or another out=.")


def _run(job: Job) -> None:
    """Train, and write trained/: the best model in our format and Darknet's, its history, and some augmented views."""
    import numpy as np

    from yolo2dpu.pipeline.artifacts.loaders import save_darknet, save_float
    from yolo2dpu.pipeline.report.pictures import contact_sheet
    from yolo2dpu.pipeline.training_data import training_set_for
    from yolo2dpu.pipeline.training_start import training_start
    from yolo2dpu.training.transfer import transfer_learn

    settings = job.settings
    start, notes, sides = training_start(settings)
    notes = [*_about_the_start(settings, start), *notes]
    say("\n".join(f"  {note}" for note in notes))
    training_set = training_set_for(start, settings, job.checkpoints.within("pictures"))

    def as_epoch(progress: "Progress") -> Epoch:
        """One evaluation's figures, with its count of examples as a number of epochs."""
        figures = {name: getattr(progress, name) for name in ("seconds", "loss", "ap", "ap50")}
        # The last batch is filled up, and so runs a few pictures past the last epoch.
        return Epoch(epoch=min(progress.examples / training_set.count, settings.epochs or math.inf), **figures)

    def tell(progress: "Progress") -> None:
        """Print one evaluation's line."""
        epoch = as_epoch(progress)
        scores = f"loss {epoch.loss:.2f}, AP50 {100 * epoch.ap50:.1f}, AP {100 * epoch.ap:.1f}"
        stage = f"epoch {epoch.epoch:5.1f}" if epoch.epoch else "heads alone"
        say(f"  {epoch.seconds / 60:4.1f} min, {stage}: {scores}")

    trained = transfer_learn(
        start, training_set, 60 * settings.minutes, settings.epochs, settings.seed, job.checkpoints, tell
    )
    history = list(map(as_epoch, trained.history))
    best = as_epoch(trained.best)
    if best.ap50 < _NOTHING_LEARNT:
        shutil.rmtree(job.scratch, ignore_errors=True)  # there is nothing to resume
        fix = (
            "It started from a backbone, which needs far more minutes= or epochs= than a whole model's weights do."
            if start.untrained
            else "Check that the boxes lie on their objects and are large enough at this size=, or give it more "
            "minutes= or epochs=."
        )
        raise UserError(f"the model learned nothing from {settings.data}: its AP50 is {100 * best.ap50:.1f}. {fix}")
    views = training_set.augmented(start.preprocessor, 0, _VIEWS_SHOWN, settings.seed, is_strong=True)
    job.path("trained/augmented.jpg").write_bytes(contact_sheet(views))
    save_float(trained.model, job.target / "trained", stands_alone=True)
    save_darknet(trained.model, np.stack([view.pixels for view in views]), job.path("trained/model"))
    Training(
        start=settings.subject,
        size=(start.preprocessor.width, start.preprocessor.height),
        unfrozen=trained.unfrozen,
        history=history,
        best=best,
        box_sides=np.percentile(np.sqrt(sides.prod(axis=1)), range(101)).round(1).tolist(),
        notes=notes,
    ).write(job.target)


def _about_the_start(settings: Settings, start: "Model") -> list[str]:
    """Sentences on the model that training starts from, and on its licence, which passes on to the result."""
    source = model_source(settings)
    if not source.file:
        return [f"It starts from {source.name}, whose licence is {NAMED_MODELS[source.name].licence}."]
    sentences = [f"It starts from {source.file.path}, whose licence applies to the trained model too."]
    if start.untrained:
        sentences.append(
            f"That file is a backbone, so the last {len(start.untrained)} convolution(s) start untrained. "
            "A whole model's weights would learn faster."
        )
    return sentences


def _show(settings: Settings) -> None:
    """Print where the trained model is, and its score on the hold-out pictures."""
    best = Training.read(settings.out).best
    stage = f"epoch {best.epoch:.1f}" if best.epoch else "the heads' stage"
    say(
        f"The model of {stage} is {settings.out / 'trained/model.npz'}, which model= reads. "
        f"Its AP50 is {100 * best.ap50:.1f} on the pictures that chose it."
    )
    say("`report` scores it on others, and `package` builds for the board.")


WORK = Work(
    run=_run,
    makes=(Training.FILE, "trained/model.npz", "trained/model.json"),
    settings=(*READING_SETTINGS, "minutes", "epochs", "tiles", "mirror", "recolour", "seed"),
    reads=lambda settings: model_source(settings).files(),
    facts=lambda settings: [model_source(settings).official_name],
    learns_from=lambda settings: {"examples": examples_digest(settings.out)},
    example="data=my-photos minutes=30",
    also_takes=("data", "model", "weights"),
    check=_check,
    show=_show,
)
