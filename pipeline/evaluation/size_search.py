"""The task `fit`: build and score candidates around a frame rate, each as a shard, and choose the most accurate."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.rates import BOTH_CORES, DPU, MAIN_THREAD, Stages
from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.holdout import MOST_IMAGES
from yolo2dpu.calibration.pruning.budget import Unreachable
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import sha256_of
from yolo2dpu.common.machine import slices
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.sampling import shuffled
from yolo2dpu.dpu.cycles import layer_cycles
from yolo2dpu.dpu.speed import compiled_cycles
from yolo2dpu.network.model import Model
from yolo2dpu.network.model_archive import as_arrays, as_metadata
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.pipeline.artifacts.loaders import calibration_set, chosen_dpu, load_float, recipe
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.artifacts.schemas.evaluation import SHAPE_TITLES
from yolo2dpu.pipeline.artifacts.schemas.fit import Candidate, Fit, Point
from yolo2dpu.pipeline.engine.stamps import digest_of
from yolo2dpu.pipeline.evaluation.box_rows import from_arrays
from yolo2dpu.pipeline.evaluation.detecting import Encoded, ImageShard, ModelSet, decoded, detect_with, encoded
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.evaluation.shape_scoring import (
    shape_evaluator_from_detections,
    shape_evaluator_from_labels,
    shape_kind_of,
)
from yolo2dpu.pipeline.evaluation.shards import map_shards
from yolo2dpu.pipeline.evaluation.size_candidates import Choice, choose_candidates, input_sizes
from yolo2dpu.pipeline.rates import BoardRates, cpu_work
from yolo2dpu.pipeline.settings import Settings, as_text
from yolo2dpu.pipeline.training_data import training_set_for
from yolo2dpu.training.finetuning import finetune

_MOST_VALIDATION_IMAGES = 500
_SCORING_SETTINGS = "method", "refine", "seed", "finetune", "batch", "clock"  # that a candidate's figures depend on
_REMEDIES = {
    DPU: "Try a smaller model, or higher prunes=.",
    MAIN_THREAD: "Pruning does not help the CPU. Try fewer classes=, or a lower fps=.",
    BOTH_CORES: "Pruning does not help the CPU. Try a smaller camera=, fewer classes=, or a lower fps=.",
}


@dataclass(frozen=True, eq=False)
class Trial:
    """All that a worker needs to build and run any candidate."""

    model: Model
    recipe: Recipe
    settings: Settings
    calibration: list[Encoded]
    validation: list[Encoded]

    def run(self, choice: Choice) -> Arrays:
        """Build a candidate, and return its "boxes" on the validation images and its program's "cycles".

        The result is empty if the model cannot be pruned that far.
        """
        try:
            quantized = self._build(choice)
        except Unreachable:
            return {}
        boxes = ModelSet({"boxes": quantized}).detect(ImageShard(0, self.validation))
        return boxes | {"cycles": np.array(compiled_cycles(quantized.graph, self.recipe.dpu))}

    def _build(self, choice: Choice) -> Model:
        """Quantize a candidate by the tasks' own recipe, so that a build with its settings gives this very model."""
        settings = self.settings
        model = self.model.resized(*choice.size)

        def preprocess(batch: slice) -> np.ndarray:
            return np.stack([model.preprocessor.preprocess(picture) for picture in decoded(self.calibration[batch])])

        batches = slices(len(self.calibration), settings.batch)
        feed = Feed(lambda index: preprocess(batches[index]), len(batches))
        quantized = replace(self.recipe, prune=choice.prune, widen=choice.widen).run(model, feed)
        if not settings.finetune:
            return quantized
        training_set = training_set_for(model, settings) if settings.data else None
        tuning = finetune(
            model, quantized.graph, feed.sample, settings.finetune, settings.seed, training_set=training_set
        )
        return quantized.with_graph(tuning.graph)


def search_sizes(settings: Settings, checkpoints: Checkpoints) -> Fit:
    """Find the size and pruning of the output folder's float model that score best at the frame rate fps=."""
    fps = settings.fps
    assert fps is not None
    if settings.scheduler and settings.data and settings.finetune:
        raise UserError(
            "a cluster's workers do not get data=, so they cannot fine-tune on it. Remove scheduler= or finetune=."
        )
    model = load_float(settings.out)
    rates = BoardRates(settings)
    calibration = calibration_set(settings.out)
    validation = _validation_set(settings)

    sizes = settings.sizes or list(input_sizes(model, settings.camera or _commonest_size(calibration)))
    original_cycles, cycles_by_size = _dpu_cycles(model, sizes, settings)
    work = {size: cpu_work(model.resized(*size)) for size in sizes}
    choices = choose_candidates(
        settings, fps, cycles_by_size, lambda size, cycles: rates.stages(work[size], cycles).fps
    )
    say(f"  Trying {', '.join(map(str, choices))}.")

    float_boxes = detect_with(model, validation.photos, checkpoints.within("float"), settings.scheduler)
    evaluator, measure = _evaluator(validation, float_boxes)
    trial = Trial(model, recipe(settings), settings, encoded(calibration.photos), encoded(validation.photos))
    candidates = []
    for (size, prune, widen), result in zip(choices, _run_trials(trial, choices, checkpoints), strict=True):
        if result:
            ap = evaluator.score(from_arrays("boxes", result, model.classes)).ap
            point = _point(rates.stages(work[size], float(result["cycles"])), ap)
            candidates.append(Candidate(size=size, prune=prune, widen=widen, **point.model_dump()))
    if not candidates:
        raise UserError(f"the model cannot be pruned by prunes={as_text(settings.prunes)}. Give lower ones.")

    best = max((each for each in candidates if each.fps >= fps), key=lambda each: each.score, default=None)
    return Fit(
        subject=subject_of(settings),
        fps=fps,
        measure=measure,
        images=len(validation.entries),
        original=_point(rates.stages(cpu_work(model), original_cycles), evaluator.score(float_boxes).ap),
        candidates=sorted(candidates, key=lambda each: each.estimated_ms),
        best=best,
        outcome=_outcome(best or max(candidates, key=lambda each: each.fps), fps),
        basis=" ".join(["Rates are estimates for the whole board, from the compiled programs.", *rates.basis()]),
    )


def subject_of(settings: Settings) -> str:
    """A digest of all that a search's figures depend on, by which a report knows whether fit.json is about its model.

    It is of stored values alone. The size, pruning and widening that a search chooses do not change it.
    """
    model = load_float(settings.out)
    arrays = as_arrays(model)
    del arrays["header"]  # which has the input's size
    files = [settings.out / "dataset.json", settings.out / "validation.json", settings.dcf]
    return digest_of(
        {
            "arrays": [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays.values()],
            "metadata": as_metadata(model),
            "settings": {name: as_text(getattr(settings, name)) for name in _SCORING_SETTINGS},
            "files": [sha256_of(path) for path in files if path],
        }
    )


def _validation_set(settings: Settings) -> ImageSet:
    """The images that candidates are scored on. They are never the part of data= that the report's figures are from."""
    name = "data/valid.json" if settings.data and not settings.val else "validation.json"
    images = ImageSet.read(settings.out / name)
    return replace(images, entries=shuffled(images.entries, 0)[:_MOST_VALIDATION_IMAGES])


def _commonest_size(sample: ImageSet) -> Size:
    """The width and height that most of a set's first pictures have."""
    sizes = [photo.header().upright for photo in sample.photos[:MOST_IMAGES]]
    return max(sizes, key=sizes.count)


def _dpu_cycles(model: Model, sizes: Sequence[Size], settings: Settings) -> tuple[float, dict[Size, float]]:
    """A float model's cycles on the DPU: at its own size, and roughly at each of `sizes`.

    Compiling every size would be slow, so the layers' cycles are scaled to what the own size takes when compiled.
    """
    dpu = chosen_dpu(settings)
    runnable = with_piecewise_activations(model)
    own_cycles = compiled_cycles(runnable.graph, dpu)
    scale = own_cycles / layer_cycles(runnable.graph, dpu)
    return own_cycles, {size: scale * layer_cycles(runnable.resized(*size).graph, dpu) for size in sizes}


def _point(stages: Stages, score: float) -> Point:
    """The stored figures of a model with those stages and that accuracy."""
    return Point(estimated_ms=stages.dpu, fps=stages.fps, limit=stages.limit, score=score)


def _evaluator(validation: ImageSet, float_boxes: Detections) -> tuple[CocoEvaluator, str]:
    """An evaluator by the set's labels, or else by the float model's results on it, and the name of what it measures.

    A model with keypoints, masks or rotated boxes is judged by those, so labels count only if they have them.
    """
    images = len(validation.entries)
    kind = shape_kind_of(float_boxes)
    by_shapes = f" by {SHAPE_TITLES[kind]}" if kind else ""
    labels = CocoEvaluator.from_labels(validation, float_boxes.classes) if validation.categories else None
    if labels and kind:
        labels = shape_evaluator_from_labels(labels, validation, float_boxes)
    if labels:
        return labels, f"AP{by_shapes}"
    evaluator = (
        shape_evaluator_from_detections(float_boxes, images)
        if kind
        else CocoEvaluator.from_detections(float_boxes, images)
    )
    if evaluator is None:
        raise UserError(
            f"the float model finds nothing in {validation.source}, so fit has nothing to go by. Run `report`."
        )
    return evaluator, f"agreement{by_shapes}"


def _run_trials(trial: Trial, choices: Sequence[Choice], checkpoints: Checkpoints) -> list[Arrays]:
    """The result of `Trial.run` for each choice: from an earlier search, or made here or on the cluster."""

    def shard_maker(choice: Choice) -> Callable[[], Choice]:
        return lambda: choice

    shards = {f"{choice.size} {choice.prune} {choice.widen}": shard_maker(choice) for choice in choices}
    return map_shards(Trial.run, trial, shards, "trying candidates", checkpoints, trial.settings.scheduler)


def _outcome(candidate: Candidate, fps: float) -> str:
    """A sentence that gives the settings of the best candidate for `fps`, or of the closest if it is too slow."""
    widen = f" widen={candidate.widen:g}" if candidate.widen else ""
    choice = f"size={as_text(candidate.size)} prune={candidate.prune:g}{widen}"
    rate = f"at an estimated {candidate.fps:.1f}, limited by {candidate.limit}"
    if candidate.fps >= fps:
        return f"The best for {fps:g} frames a second is {choice}, {rate}."
    fix = _REMEDIES[candidate.limit]
    return f"Nothing reaches {fps:g} frames a second. The closest is {choice}, {rate}. {fix}"
