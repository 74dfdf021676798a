"""The examples that training draws from: the pictures of the training part, or for a tiled model their tiles."""

import math
import tempfile
import threading
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.preprocessing import Size, size_of
from yolo2dpu.board.model.tiling import Tile, tiles_of
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import CORES, parallel_map, slices
from yolo2dpu.datasets.boxes import labels_of
from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.network.model import Model
from yolo2dpu.training.augment import LEAST_VISIBLE, LOG_ZOOM, Example

_LARGEST_ZOOM = math.exp(LOG_ZOOM)
_WORTH_SHRINKING = 4  # times the pixels that are needed. A phone's photograph takes longer to decode than to train on
_JPEG_QUALITY = 97  # of a cached tile, whose colours are not subsampled
_CUT_AHEAD = 400  # pictures. The others are cut when training first draws them, if it ever does
_EMPTY_PER_FULL = 1 / 3  # tiles without an object, for each with one


class _Source(NamedTuple):
    """Where an example comes from."""

    picture: int  # the index of its entry
    tile: Tile


class Examples:
    """The examples for training a model on some pictures, by index. Any thread may ask for one.

    A tiled model gets every tile that holds an object, and some that do not. Tiles, and small copies of pictures far
    larger than the input, are kept in `cache`, so that a large picture is decoded only once.
    """

    def __init__(self, entries: Sequence[Entry], model: Model, cache: Checkpoints) -> None:
        self._entries = entries
        self._model = model
        self._locks = {entry.photo.sha256: threading.Lock() for entry in entries}
        if cache.folder is None:
            self._scratch = tempfile.TemporaryDirectory()  # removed with this object
            cache = Checkpoints(Path(self._scratch.name))
        self._cache = cache
        tiles = [tiles_of(model.tiling, entry.photo.header().upright) for entry in entries]
        self._sources = [_Source(picture, tile) for picture, each in enumerate(tiles) for tile in each]
        if model.tiling:
            self._sources = self._with_few_empty_tiles(tiles)
        self._tiles: dict[int, list[Tile]] = {}  # those that are used, by picture
        for picture, tile in self._sources:
            self._tiles.setdefault(picture, []).append(tile)
        if model.tiling:
            self._cut_ahead()

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: int) -> Example:
        source = self._sources[index]
        pixels = self._pixels(source)
        boxes = self._boxes(source)
        corners = boxes.corners * np.tile(np.divide(size_of(pixels), source.tile.size), 2)
        return Example(pixels, boxes.replace(corners=corners))

    def _with_few_empty_tiles(self, tiles: Sequence[Sequence[Tile]]) -> list[_Source]:
        """All the tiles that hold an object, and a share of the others that is spread over the places of the grid."""
        full = []
        empty: list[list[_Source]] = [[] for _ in tiles[0]]
        for picture in np.random.default_rng(0).permutation(len(tiles)).tolist():
            for place, tile in enumerate(tiles[picture]):
                source = _Source(picture, tile)
                if self._boxes(source).ignored.all():
                    empty[place].append(source)
                else:
                    full.append(source)
        in_turn = [source for turn in zip_longest(*empty) for source in turn if source]
        return sorted(full + in_turn[: max(round(_EMPTY_PER_FULL * len(full)), 1)])

    def _cut_ahead(self) -> None:
        """Cache the first pictures' tiles now, since training measures its pace on its first examples."""
        sources = [_Source(picture, tiles[0]) for picture, tiles in self._tiles.items()][:_CUT_AHEAD]
        for batch in track_each(slices(len(sources), 2 * CORES), "cutting tiles"):
            parallel_map(self._pixels, sources[batch])

    def _boxes(self, source: _Source) -> Detections:
        """An example's boxes of the model's classes, in its tile's pixels."""
        classes = self._model.classes
        boxes = self._entries[source.picture].boxes
        boxes = boxes[np.array([label in classes for label in labels_of(boxes)], bool)]
        class_indices = np.array([classes.index(label) for label in labels_of(boxes)], int)
        boxes = Detections(boxes.corners, boxes.scores, class_indices, classes, ignored=boxes.ignored)
        return boxes_in_tile(boxes, source.tile) if self._model.tiling else boxes

    def _pixels(self, source: _Source) -> np.ndarray:
        """An example's BGR pixels, shrunk and cached if it is a tile or a picture far larger than the input."""
        photo = self._entries[source.picture].photo
        is_large = np.prod(source.tile.size) > _WORTH_SHRINKING * np.prod(self._needed_size(source.tile))
        if not (self._model.tiling or is_large):
            return photo.pixels()
        with self._locks[photo.sha256]:
            stored = self._cache.load(self._key(source))
            if stored is None:
                picture = photo.pixels()
                for tile in self._tiles[source.picture]:
                    self._store(picture, _Source(source.picture, tile))
                stored = self._cache.load(self._key(source))
        assert stored
        return np.asarray(simplejpeg.decode_jpeg(stored["jpeg"], "BGR")) if "jpeg" in stored else stored["pixels"]

    def _store(self, picture: np.ndarray, source: _Source) -> None:
        """Cache one tile of a picture. A tiled set is compressed, since its tiles have nearly all of its pixels."""
        pixels = cv2.resize(source.tile.cut(picture), self._needed_size(source.tile), interpolation=cv2.INTER_AREA)
        arrays = {"pixels": pixels}
        if self._model.tiling:
            arrays = {"jpeg": np.frombuffer(simplejpeg.encode_jpeg(pixels, _JPEG_QUALITY, "BGR", "444"), np.uint8)}
        self._cache.save(self._key(source), arrays)

    def _key(self, source: _Source) -> str:
        """An example's key in the cache, which models of several sizes and tilings may share."""
        checksum = self._entries[source.picture].photo.sha256
        return f"{checksum} {tuple(source.tile)} {self._needed_size(source.tile)}"

    def _needed_size(self, tile: Tile) -> Size:
        """The largest width and height at which augmentation shows a tile, up to its own."""
        placed = self._model.preprocessor.placement(tile.size)
        width, height = tile.size
        return min(round(_LARGEST_ZOOM * placed.width), width), min(round(_LARGEST_ZOOM * placed.height), height)


def boxes_in_tile(boxes: Detections, tile: Tile) -> Detections:
    """The parts of a picture's true boxes that lie in a tile, in the tile's pixels.

    A sliver is ignored: it is neither an object nor background. A box that is larger than the tile is measured against
    the tile, since its pieces are all that the network will ever see of it.
    """
    corners = (boxes.corners - np.tile(tile[:2], 2)).clip(0, np.tile(tile.size, 2))
    clipped = boxes.replace(corners=corners)
    visible = clipped.sizes.prod(axis=1)
    most_visible = np.minimum(boxes.sizes, tile.size).prod(axis=1)
    clipped = clipped.replace(ignored=boxes.ignored | (visible < LEAST_VISIBLE * most_visible))
    inside: Detections = clipped[visible > 0]
    return inside
