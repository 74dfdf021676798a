"""From calibration pictures to the network's inputs: each whole picture, or for a tiled model some of their tiles."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.preprocessing import size_of
from yolo2dpu.board.model.tiling import tile_count, tiles_of
from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.holdout import split
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner

ReadPicture = Callable[[int], np.ndarray]  # BGR pixels, from a picture's index

_SEARCHED_PER_INPUT = 6  # tiles that the model looks at, for each one that is chosen
_OBJECT_SCORE = 0.1  # a tile with a box of this score counts as holding an object
_OBJECT_SHARE = 0.875  # of the chosen tiles, at most, while there are others


class _Place(NamedTuple):
    """One tile of one picture, by their indices."""

    picture: int
    tile: int


def input_count(model: Model, picture_count: int, most: int) -> int:
    """How many inputs `feed_of` makes of that many pictures."""
    return min(picture_count * tile_count(model.tiling), most)


def feed_of(model: Model, read_picture: ReadPicture, picture_count: int, most: int, batch: int, seed: int) -> Feed:
    """Up to `most` inputs of a float model in batches, each read and preprocessed when it is asked for.

    A tiled model gets tiles, above all those in which it finds an object. They cost no more than as many pictures.
    """
    count = input_count(model, picture_count, most)
    if model.tiling:
        places = _chosen_tiles(model, read_picture, picture_count, count, seed)
    else:
        places = [_Place(picture, 0) for picture in range(count)]

    def preprocess(place: _Place) -> np.ndarray:
        """The input at one place."""
        picture = read_picture(place.picture)
        tile = tiles_of(model.tiling, size_of(picture))[place.tile]
        return model.preprocessor.preprocess(tile.cut(picture))

    batches = slices(count, batch)
    return Feed(lambda index: np.stack(parallel_map(preprocess, places[batches[index]])), len(batches))


def _chosen_tiles(model: Model, read_picture: ReadPicture, picture_count: int, count: int, seed: int) -> list[_Place]:
    """`count` tiles, in such an order that the hold-out inputs are the only tiles of the hold-out pictures."""
    run = runner(model.graph)
    decoder = Decoder(model.description, _OBJECT_SCORE)
    random = np.random.default_rng(seed)

    def holds_objects(picture: int) -> list[bool]:
        """Whether the model finds anything in each of a picture's tiles."""
        pixels = read_picture(picture)
        tiles = tiles_of(model.tiling, size_of(pixels))
        outputs = run(np.stack([model.preprocessor.preprocess(tile.cut(pixels)) for tile in tiles]))
        return [bool(decoder.unsuppressed(each, [1] * len(each))) for each in zip(*outputs, strict=True)]

    def choose(pictures: Sequence[int], wanted: int) -> list[_Place]:
        """`wanted` tiles from the first of `pictures`. Some repeat if there are too few."""
        searched = pictures[: _SEARCHED_PER_INPUT * wanted // tile_count(model.tiling) + 1]
        holds = {
            _Place(picture, tile): has_object
            for picture in track_each(searched, "choosing tiles")
            for tile, has_object in enumerate(holds_objects(picture))
        }
        ranked = _objects_first(holds, wanted, random)
        return [ranked[rank % len(ranked)] for rank in random.permutation(wanted)]

    held_out_pictures = split(picture_count, seed).holdout.tolist()
    held_out_inputs = split(count, seed).holdout.tolist()
    other_pictures = sorted(set(range(picture_count)) - set(held_out_pictures)) or held_out_pictures
    other_inputs = sorted(set(range(count)) - set(held_out_inputs))
    places = dict(zip(held_out_inputs, choose(held_out_pictures, len(held_out_inputs)), strict=True))
    places.update(zip(other_inputs, choose(other_pictures, len(other_inputs)), strict=True))
    return [places[index] for index in range(count)]


def _objects_first(holds: dict[_Place, bool], wanted: int, random: np.random.Generator) -> list[_Place]:
    """The tiles at random, but so that the first `wanted` are mostly those that hold objects, with a few empty ones."""
    places = list(holds)
    places = [places[index] for index in random.permutation(len(places))]
    with_objects = [place for place in places if holds[place]]
    empty = [place for place in places if not holds[place]]
    share = round(_OBJECT_SHARE * wanted)
    return with_objects[:share] + empty + with_objects[share:]
