"""The search's trainings. Each is an ordinary one in trainings/, which `train` finds again by its settings."""

from pathlib import Path
from tempfile import TemporaryDirectory

from yolo2dpu.common.console import say
from yolo2dpu.common.machine import release_all_unused_memory
from yolo2dpu.pipeline.artifacts.loaders import load_float
from yolo2dpu.pipeline.artifacts.schemas.fit import Trained
from yolo2dpu.pipeline.artifacts.schemas.training import Training
from yolo2dpu.pipeline.artifacts.trainings import TRAININGS, KeptTraining, Trainings
from yolo2dpu.pipeline.engine.publishing import files_in
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.search.float_model import FloatModel
from yolo2dpu.pipeline.search.sizes import input_size
from yolo2dpu.pipeline.search.starts import licence_of
from yolo2dpu.pipeline.search.survey import with_kept_classes
from yolo2dpu.pipeline.settings import Settings, restored

_TRAIN = Task("train", "")  # a training is known by its work alone, and not by what the task needs
_CHOSEN_BY_FIT = "size", "tiles", "minutes", "epochs"
_MOST_EARLIER = 3


class Trainer:
    """Runs trainings in an output folder without putting them in use, and finds those that it has already."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._stamps = Stamps(job.out)
        self._trainings = Trainings(job.out, self._stamps)
        self._loaded: dict[Path, FloatModel] = {}

    def train(self, start: FloatModel, settings: Settings) -> FloatModel:
        """The result of training a start with these settings, after running as much of that as is left to do."""
        training = self._trainings.choose(_TRAIN, settings, may_begin=True, again=False)
        if training.is_finished:
            say(f"  That is done already, in {training.folder}.")
            return self._load(training, start, settings)
        if training.has_checkpoints:
            say(f"  It goes on from its last checkpoint, in {training.folder}.")
        release_all_unused_memory()
        assert _TRAIN.work.run
        with TemporaryDirectory(dir=self._job.target.parent) as folder:
            staged = Path(folder)
            _TRAIN.work.run(Job(settings, staged, training.checkpoints, training.checkpoints, None))
            training = training.finish(staged, files_in(staged))
        return self._load(training, start, settings)

    def earlier(self, starts: list[FloatModel]) -> list[FloatModel]:
        """The best few of the folder's finished trainings on these pictures, from any of `starts`."""
        assert _TRAIN.work.learns_from
        contents = _TRAIN.work.learns_from(self._job.settings)
        finished = [each for each in self._trainings.usable(_TRAIN) if self._trainings.is_whole(each, _TRAIN)]
        found = []
        for training in sorted(finished, key=_own_score, reverse=True):
            for start in starts:
                settings = _as_it_was_trained(training, start.settings)
                is_same = settings and training.is_from(self._stamps.sources(_TRAIN, settings))
                if settings and is_same and training.record.contents == contents:
                    found.append((training, start, settings))
        return [self._load(*each) for each in found[:_MOST_EARLIER]]

    def _load(self, training: KeptTraining, start: FloatModel, settings: Settings) -> FloatModel:
        """A finished training's model. Each is read only once."""
        if training.folder not in self._loaded:
            model = with_kept_classes(load_float(training.folder), settings)
            trained = Trained(
                folder=f"{TRAININGS}/{training.folder.name}",
                start=start.name,
                licence=licence_of(settings),
                size=input_size(model),
                minutes=None if settings.epochs else settings.minutes,
                epochs=settings.epochs,
            )
            self._loaded[training.folder] = FloatModel(model, settings, start.cycles, trained)
        return self._loaded[training.folder]


def _own_score(training: KeptTraining) -> float:
    """The AP of a training's model on the valid part."""
    return Training.read(training.folder, training.path(Training.FILE).name).best.ap


def _as_it_was_trained(training: KeptTraining, settings: Settings) -> Settings | None:
    """The settings with a training's own size, tiles and length, or None if those go against size= or tiles=."""
    then = restored(training.record.given, settings.out)
    if settings.size not in (None, then.size) or settings.tiles not in (None, then.tiles):
        return None
    return settings.model_copy(update={name: getattr(then, name) for name in _CHOSEN_BY_FIT})
