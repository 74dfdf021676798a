"""Several models' boxes on a set of images, in pieces."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from yolo2dpu.board.model.decoder import EVALUATION_SCORE
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.datasets.images import Photo
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.evaluation.found import Found
from yolo2dpu.pipeline.evaluation.shards import map_shards
from yolo2dpu.pipeline.inference import Network, find_boxes

Encoded = tuple[Photo, bytes]  # with its file's content
_PIECE, _BATCH = 16, 4
_BUILDING = threading.Lock()


def encoded(photos: Sequence[Photo]) -> list[Encoded]:
    return [(photo, photo.encoded()) for photo in photos]


def decoded(files: Sequence[Encoded]) -> list[np.ndarray]:
    return parallel_map(lambda file: file[0].decoded(file[1]), files)


class ModelSet:
    """Models by name. Each process that gets a copy builds their networks once."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self._models = dict(models)
        self._networks: dict[str, Network] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelSet, (self._models,)

    def boxes(self, piece: tuple[int, Sequence[Encoded]]) -> Arrays:
        """Each model's boxes, as they are stored, for the index of a first image and the files from there on."""
        first, files = piece
        with _BUILDING:
            self._networks = self._networks or {
                name: Network(model, EVALUATION_SCORE) for name, model in self._models.items()
            }
        boxes: dict[str, list[Detections]] = {name: [] for name in self._networks}
        for part in slices(len(files), _BATCH):
            pictures = decoded(files[part])
            for name, network in self._networks.items():
                boxes[name] += find_boxes(network, pictures)
        return {name: Found.of(found, first).as_rows() for name, found in boxes.items()}


def detect_all(
    models: Mapping[str, Model], photos: Sequence[Photo], checkpoints: Checkpoints, scheduler: str | None = None
) -> dict[str, Found]:
    def piece(part: slice) -> tuple[int, list[Encoded]]:
        return part.start, encoded(photos[part])

    pieces = {str(part.start): partial(piece, part) for part in slices(len(photos), _PIECE)}
    results = map_shards(ModelSet.boxes, ModelSet(models), pieces, "detecting", checkpoints, scheduler)
    return {name: Found.from_rows(np.concatenate([found[name] for found in results])) for name in models}
