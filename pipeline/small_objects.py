"""What `data` finds out about small objects: whether training will use tiles, and whether any stay too small."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.preprocessing import GREY, LETTERBOX, Preprocessor
from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.dpu.cycles import layer_cycles
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.pipeline.artifacts.loaders import chosen_dpu
from yolo2dpu.pipeline.artifacts.schemas.training import ChosenTiles, ViewFigures
from yolo2dpu.pipeline.rates import cpu_work
from yolo2dpu.pipeline.settings import NO_TILES, Settings, as_text
from yolo2dpu.pipeline.sources import model_source
from yolo2dpu.pipeline.training_start import objects_in, picture_sizes, training_start
from yolo2dpu.training.start import LONGEST_SIDE
from yolo2dpu.training.views import TOO_SMALL, Objects, choose_view, needs_tiles, smallest_objects

_MANY = 0.1  # a share of the boxes


class SmallObjects(NamedTuple):
    """The tiles that training will use, if any, and a warning if many boxes are too small even so."""

    tiles: ChosenTiles | None
    warnings: list[str]


def review_sizes(training_part: ImageSet, settings: Settings) -> SmallObjects:
    """Look at a training part's boxes as the starting model will see them.

    A named model is downloaded only if there may be tiles. If the model cannot be read, which `train` will report, the
    boxes are judged in an input of the usual size.
    """
    pictures = picture_sizes(training_part.entries)
    objects = objects_in(training_part.entries, pictures)
    width, height = settings.size or (LONGEST_SIDE, LONGEST_SIDE)
    usual = Preprocessor(width, height, 3, settings.resize or LETTERBOX, GREY)
    may_tile = settings.tiles != NO_TILES and (settings.tiles or needs_tiles(objects, usual))
    model = None
    if may_tile or model_source(settings).file:
        with suppress(UserError):
            model = training_start(settings, training_part).model
    if model is None:
        return SmallObjects(None, _warnings(objects, usual, None, settings, is_undecided=bool(may_tile)))
    tiles = _chosen_tiles(model, objects, settings) if model.tiling else None
    return SmallObjects(tiles, _warnings(objects, model.preprocessor, model.tiling, settings))


def _chosen_tiles(model: Model, objects: Objects, settings: Settings) -> ChosenTiles:
    """The figures of a tiled model, and of the same model with one view of each picture."""
    assert model.tiling
    whole_size, _ = choose_view(model, objects.pictures, objects, settings.size, NO_TILES)
    whole = replace(model.resized(*whole_size), tiling=None)
    small = smallest_objects(objects, whole.preprocessor)

    def figures(viewing: Model) -> ViewFigures:
        """What one form of the model shows of the small objects, and what that costs."""
        return ViewFigures(
            size=(viewing.preprocessor.width, viewing.preprocessor.height),
            object_size=round(small.input_size(viewing.preprocessor, viewing.tiling), 1),
            cycles=layer_cycles(with_piecewise_activations(viewing).graph, chosen_dpu(settings)),
            cpu_work=cpu_work(viewing),
        )

    return ChosenTiles(**model.tiling._asdict(), tiled=figures(model), whole=figures(whole))


def _warnings(
    objects: Objects, preprocessor: Preprocessor, tiling: Tiling | None, settings: Settings, is_undecided: bool = False
) -> list[str]:
    """A warning if many boxes are too small to find, or else none. With `is_undecided`, tiles are yet to be chosen."""
    share = float(np.mean(objects.input_sides(preprocessor, tiling).min(axis=1) < TOO_SMALL))
    if share <= _MANY:
        return []
    size = as_text((preprocessor.width, preprocessor.height))
    view = f"in {tiling} tiles of {size}" if tiling else f"in one view of {size}"
    finding = f"{share:.0%} of the boxes are under {TOO_SMALL} pixels {view}"
    if is_undecided:
        return [f"{finding}, which is too small. `train` will choose tiles, once it can read its model."]
    if settings.tiles and needs_tiles(objects, preprocessor):
        fix = "Give an empty tiles= to have tiles chosen for them, or use a larger size=."
    elif tiling:
        fix = "Use more tiles=, a larger size=, or pictures that show them larger."
    else:
        fix = "Use a larger size=, or cut the pictures up with tiles=."
    return [f"{finding}, and will mostly be missed. {fix}"]
