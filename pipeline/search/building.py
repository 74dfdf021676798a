"""Building candidates in int8 by the tasks' own recipe, here or on a cluster, and how long that takes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.tiling import tile_count
from yolo2dpu.calibration.inputs import feed_of
from yolo2dpu.calibration.pruning.budget import Unreachable
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.deadline import OutOfTime, now
from yolo2dpu.common.machine import release_all_unused_memory
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.cycles import layer_cycles
from yolo2dpu.dpu.description import why_unknown
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import calibration_set, recipe
from yolo2dpu.pipeline.evaluation.detecting import Encoded, ImageShard, ModelSet, encoded
from yolo2dpu.pipeline.evaluation.shards import map_shards
from yolo2dpu.pipeline.search.float_model import FloatModel
from yolo2dpu.pipeline.search.sizes import Variant
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.training_data import training_set_for
from yolo2dpu.training.finetuning import finetune

# The seconds that each step takes on two slow cores, for a nano model at 416 and the usual count of images.
_NANO_CYCLES = 4.6e6
_USUAL_IMAGES = 128
_REFINED_SECONDS = 115
_PLAIN_SECONDS = 25
_PRUNING_SECONDS = 130
_SECONDS_PER_STEP = 0.7  # of fine-tuning
_SECONDS_PER_IMAGE = 0.15  # of scoring
_LEAST_IMAGE_SHARE = 0.6  # of calibration's time, which fewer images do not save
_SECONDS_PER_LAYER = 0.1  # at any size, mostly to compile


class Option(NamedTuple):
    """A candidate that may be built."""

    source: FloatModel
    variant: Variant

    def __str__(self) -> str:
        training = self.source.training
        return f"{training.folder} at {self.variant}" if training else str(self.variant)

    @property
    def key(self) -> str:
        """The name of its result among those that are kept."""
        return f"{self.source.key} {self.variant}"


@dataclass(frozen=True, eq=False)
class Worker:
    """All that it takes to build and run any candidate, in a form that can be sent to a cluster."""

    recipe: Recipe
    settings: Settings
    calibration: list[Encoded]
    validation: list[Encoded]

    def run(self, shard: tuple[Model, Variant]) -> Arrays:
        """Build a candidate, and return its "boxes" on the validation images, its program's "cycles" and the "seconds".

        If it cannot be built, the result has only the reason, as "failure".
        """
        began = now()
        release_all_unused_memory()
        dpu = self.recipe.dpu
        try:
            quantized = self._quantized(*shard)
        except Unreachable:
            return {"failure": np.array("the model cannot be pruned that far. Give lower prunes=.")}
        graph = quantized.graph
        if problems := find_problems(graph, dpu):
            return {"failure": np.array(f"it will not run on the {dpu.name}: {problems[0]}")}
        if why_unknown(dpu):
            cycles = layer_cycles(graph, dpu)
        else:
            cycles = time_kernel(compile_graph(graph, dpu, self.settings.name)).cycles
        boxes = ModelSet({"boxes": quantized}).detect(ImageShard(0, self.validation))
        return boxes | {"cycles": np.array(cycles), "seconds": np.array(now() - began)}

    def _quantized(self, original: Model, variant: Variant) -> Model:
        """Quantize a candidate as the tasks do, so that a build with its settings gives this very model."""
        settings = self.settings
        model = original.resized(*variant.size)

        def read_picture(index: int) -> np.ndarray:
            """One calibration picture's pixels."""
            photo, content = self.calibration[index]
            return photo.decoded(content)

        feed = feed_of(model, read_picture, len(self.calibration), settings.calib_count, settings.batch, settings.seed)
        quantized = replace(self.recipe, prune=variant.prune, widen=variant.widen).run(model, feed)
        if not settings.finetune:
            return quantized
        training_set = training_set_for(model, settings) if settings.data else None
        tuning = finetune(
            model, quantized.graph, feed.sample, settings.finetune, settings.seed, training_set=training_set
        )
        return quantized.with_graph(tuning.graph)


class Builder:
    """Builds candidates, keeps their results for later searches, and foresees how long another would take."""

    def __init__(self, settings: Settings, validation: ImageSet, kept: Checkpoints) -> None:
        self._settings = settings
        self._calibration = calibration_set(settings.out)
        self._validation = validation
        self._kept = kept
        self._pace = 1.0  # this machine's time over the foreseen one

    def build(self, options: Sequence[Option]) -> dict[Option, Arrays]:
        """The result of `Worker.run` for each option that is kept already, or is finished within the time limit."""
        settings = self._settings
        worker = Worker(recipe(settings), settings, encoded(self._calibration.photos), encoded(self._validation.photos))
        shards = {option.key: partial(_shard, option) for option in options}
        with suppress(OutOfTime):
            map_shards(Worker.run, worker, shards, "building candidates", self._kept, settings.scheduler)
        results = {option: result for option in options if (result := self._kept.load(option.key))}
        for option, result in results.items():
            if "seconds" in result:
                self._pace = float(result["seconds"]) / self._usual_seconds(option)
        return results

    def has_built(self, option: Option) -> bool:
        """Whether an option's result is kept, and so costs no time."""
        return self._kept.load(option.key) is not None

    def seconds(self, option: Option) -> float:
        """How long an option would take to build and score, at the pace of the last one."""
        return self._pace * self._usual_seconds(option)

    def _usual_seconds(self, option: Option) -> float:
        """How long an option takes on two slow cores. The time grows about as the network's cycles do."""
        settings = self._settings
        calibrating = _REFINED_SECONDS if settings.refine else _PLAIN_SECONDS
        pruning = _PRUNING_SECONDS if option.variant.prune else 0
        image_share = max(len(self._calibration.entries) / _USUAL_IMAGES, _LEAST_IMAGE_SHARE)
        runs = len(self._validation.entries) * tile_count(option.source.model.tiling)
        seconds = (calibrating + pruning) * image_share
        seconds += _SECONDS_PER_STEP * settings.finetune + _SECONDS_PER_IMAGE * runs
        cycles = option.source.cycles.estimate(Variant(option.variant.size))
        return _SECONDS_PER_LAYER * len(option.source.model.graph.layers) + seconds * cycles / _NANO_CYCLES


def _shard(option: Option) -> tuple[Model, Variant]:
    """What a worker is sent for one option."""
    return option.source.model, option.variant
