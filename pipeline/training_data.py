"""The parts of data= as training takes them: examples to train on, and a score on the hold-out pictures."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yolo2dpu.board.model.decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.tiling import tile_count
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.common.machine import slices
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.images import preprocessed
from yolo2dpu.datasets.sampling import shuffled
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.schemas.training import Data
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.inference import decode_pictures
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.training_examples import Examples
from yolo2dpu.training.training_set import TrainingSet

_MOST_EVALUATED = 100  # pictures
_MOST_EVALUATED_TILES = 200
_BATCH = 4  # inputs, unless one picture has more


def training_set_for(model: Model, settings: Settings, cache: Checkpoints = NO_CHECKPOINTS) -> TrainingSet:
    """The output folder's train and valid parts, for training `model`. `cache` keeps tiles and shrunk pictures."""
    examples = Examples(ImageSet.read(settings.out / "data/train.json").entries, model, cache)
    sample = _sample_to_score(model, ImageSet.read(settings.out / "data/valid.json"))
    evaluator = CocoEvaluator.from_labels(sample, model.classes)
    score = _scorer(model, sample, evaluator)
    data = Data.read(settings.out)
    mirror = data.mirror if settings.mirror is None else settings.mirror
    recolour = data.recolour if settings.recolour is None else settings.recolour
    return TrainingSet(len(examples), examples.__getitem__, score, int(evaluator.is_scored.sum()), mirror, recolour)


def _sample_to_score(model: Model, holdout: ImageSet) -> ImageSet:
    """As many of the hold-out's pictures as can be scored quickly, with those that have boxes first."""
    count = min(_MOST_EVALUATED, _MOST_EVALUATED_TILES // tile_count(model.tiling))
    with_boxes_first = sorted(shuffled(holdout.entries, 0), key=lambda entry: not entry.boxes)
    return replace(holdout, entries=with_boxes_first[:count])


def _scorer(model: Model, sample: ImageSet, evaluator: CocoEvaluator) -> Callable[[Graph], tuple[float, float]]:
    """A function that gives the AP and AP50 on `sample` of any graph with the outputs of `model`.

    A tiled model is scored on whole pictures, after its tiles' boxes have been joined.
    """
    tiles = tile_count(model.tiling)
    inputs = preprocessed(sample.photos, model.preprocessor, model.tiling)
    sizes = [photo.header().upright for photo in sample.photos]
    decoder = Decoder(model.description, EVALUATION_SCORE)

    def score(graph: Graph) -> tuple[float, float]:
        """A graph's AP and AP50 on the sample."""
        run = runner(graph)
        each_image = []
        for batch in slices(len(sizes), max(_BATCH // tiles, 1)):
            outputs = run(inputs[batch.start * tiles : batch.stop * tiles])
            outputs = list(map(np.nan_to_num, outputs))  # training may have diverged
            each_image += decode_pictures(decoder, outputs, sizes[batch], model.tiling)
        result = evaluator.score(Detections.of_images(each_image))
        return result.ap, result.ap50

    return score
