"""Which trainings are worth a trial: each starting model at a few sizes and tilings that can reach the rate."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.common.console import say
from yolo2dpu.common.deadline import now
from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.network.model import Model, keep_classes
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.search.context import Search
from yolo2dpu.pipeline.search.cycles import CycleEstimator
from yolo2dpu.pipeline.search.float_model import FloatModel
from yolo2dpu.pipeline.search.outcome import nothing_reaches
from yolo2dpu.pipeline.search.sizes import input_size, least_pruned, smaller_sizes
from yolo2dpu.pipeline.search.starts import licence_of, starting_settings
from yolo2dpu.pipeline.settings import NO_TILES, Settings, as_text
from yolo2dpu.pipeline.training_start import training_start

T = TypeVar("T")

_SURVEY_SHARE = 0.15  # of the time, after which no further starting model is read


class Plan(NamedTuple):
    """One way to train: a starting model with its tiles, and an input size."""

    start: FloatModel
    size: Size

    def __str__(self) -> str:
        tiles = f" in {as_text(self.start.tiles)} tiles" if self.start.tiles else ""
        return f"{self.start.name} at {as_text(self.size)}{tiles}"

    @property
    def settings(self) -> Settings:
        """The settings of its training, but for the length."""
        return self.start.settings.model_copy(update={"size": self.size, "tiles": self.start.tiles or NO_TILES})


def read_starts(search: Search) -> list[FloatModel]:
    """Each starting model with the classes of data=. Of several, one that cannot be had or used is left out."""
    every_start = starting_settings(search.settings)
    last_moment = now() + _SURVEY_SHARE * 60 * search.settings.fit_minutes
    starts: list[FloatModel] = []
    for settings in every_start:
        name = without_folders(str(settings.model), settings)
        if starts and now() > last_moment:
            search.note(f"There was no time to try {name}. Raise fit_minutes=, or shorten models=.")
            continue
        try:
            starts.append(_read_start(search, settings))
        except UserError as error:
            if len(every_start) == 1:
                raise
            search.note(f"{name} is left out: {without_folders(str(error), settings)}")
    if not starts:
        raise UserError("fit has no model to start from, as the lines above say. Give model= or models= with files.")
    return starts


def _read_start(search: Search, settings: Settings) -> FloatModel:
    """Read one starting model, and compile it near the rate so that its estimates can be trusted there."""
    model = with_kept_classes(training_start(settings).model, settings)
    if problems := find_problems(with_piecewise_activations(model).graph, search.dpu):
        raise UserError(f"{settings.model} will not run on the {search.dpu.name}: {problems[0]}")
    start = FloatModel(model, settings, CycleEstimator(model, search.dpu, search.job.kept))
    say(f"  It may start from {start.name}. Its licence: {licence_of(settings)}.")
    largest = search.largest(start)
    start.cycles.compile(largest[0].size if largest else search.fastest(start).variant.size)
    return start


def with_kept_classes(model: Model, settings: Settings) -> Model:
    """The model with only classes=, as `freeze` leaves it."""
    return keep_classes(model, settings.classes) if settings.classes else model


def plans_for(search: Search, starts: list[FloatModel]) -> list[Plan]:
    """The trainings that may reach the rate, the most promising first. That there is none is an error."""
    tiled = [_with_each_tiling(start) for start in starts]
    plans = _in_turns(_in_turns(_plans(search, each) for each in tilings) for tilings in tiled)
    if not plans:
        fastest = [search.fastest(each) for tilings in tiled for each in tilings]
        closest = max(fastest, key=lambda option: search.stages(option).fps)
        stages = search.stages(closest)
        described = f"{Plan(closest.source, closest.variant.size)} with prune={closest.variant.prune:g}"
        raise UserError(f"no model was trained. {nothing_reaches(search.fps, described, stages.fps, stages.limit)}")
    return plans


def _with_each_tiling(start: FloatModel) -> list[FloatModel]:
    """A start with the tiles that the data calls for, then with ever fewer, and with none. tiles= allows no other."""
    starts = [start]
    grid = None if start.settings.tiles else start.tiles
    while grid:
        columns, rows = (math.ceil(count / 2) for count in grid)
        grid = (columns, rows) if columns * rows > 1 else None
        starts.append(replace(start, model=replace(start.model, tiling=Tiling(*grid) if grid else None)))
    return starts


def _plans(search: Search, start: FloatModel) -> list[Plan]:
    """The sizes to train one start at: the largest that is fast enough, smaller ones, and the largest when pruned.

    A smaller one may win, since it learns from more examples in the same time.
    """
    settings = search.settings
    largest = search.largest(start)
    if not largest:
        return []
    if settings.size:
        return [Plan(start, settings.size)]
    if settings.sizes:
        sizes = [size for size in search.sizes(start) if least_pruned(size, settings.prunes, search.speed_test(start))]
    else:
        first = largest[0].size
        smaller = smaller_sizes(search.sizes(start), first, input_size(start.model))
        sizes = [first, *smaller[-1:], largest[-1].size, *smaller]
    return [Plan(start, size) for size in dict.fromkeys(sizes)]


def _in_turns(lists: Iterable[list[T]]) -> list[T]:
    """The first item of each list, then the second of each, and so on."""
    return [item for items in zip_longest(*lists) for item in items if item is not None]
