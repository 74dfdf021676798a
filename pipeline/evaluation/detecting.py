"""Running several models on a set of images, in shards, with the low threshold that AP needs."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from yolo2dpu.board.model.decoder import EVALUATION_SCORE
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.datasets.images import Photo
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.evaluation.box_rows import as_rows, from_rows
from yolo2dpu.pipeline.evaluation.shards import map_shards
from yolo2dpu.pipeline.inference import BatchDetector

Encoded = tuple[Photo, bytes]  # an image with its file's content, for a worker that cannot read the file
_SHARD_IMAGES = 16
_BATCH = 4
_BUILDING = threading.Lock()  # a worker's threads share one ModelSet


class ImageShard(NamedTuple):
    """Consecutive images of a set."""

    first: int  # the index in the set of the first of them
    files: Sequence[Encoded]


def encoded(photos: Sequence[Photo]) -> list[Encoded]:
    """Read each image's file, without decoding it."""
    return [(photo, photo.encoded()) for photo in photos]


def decoded(files: Sequence[Encoded]) -> list[np.ndarray]:
    """Decode some files in parallel, to upright BGR pictures."""

    def decode(file: Encoded) -> np.ndarray:
        photo, content = file
        return photo.decoded(content)

    return parallel_map(decode, files)


class ModelSet:
    """Models by name, which can be sent to a worker. Each process that gets a copy builds their detectors once."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self._models = dict(models)
        self._detectors: dict[str, BatchDetector] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelSet, (self._models,)

    def detect(self, shard: ImageShard) -> Arrays:
        """Each model's boxes on a shard's images, by the model's name, as the rows of `as_rows`."""
        with _BUILDING:
            if not self._detectors:
                self._detectors = {name: BatchDetector(model, EVALUATION_SCORE) for name, model in self._models.items()}
        each_image: dict[str, list[Detections]] = {name: [] for name in self._detectors}
        for batch in slices(len(shard.files), _BATCH):
            pictures = decoded(shard.files[batch])
            for name, detector in self._detectors.items():
                each_image[name] += detector.detect(pictures)
        return {name: as_rows(Detections.of_images(found, shard.first)) for name, found in each_image.items()}


def detect_all(
    models: Mapping[str, Model], photos: Sequence[Photo], checkpoints: Checkpoints, scheduler: str | None = None
) -> dict[str, Detections]:
    """Each model's boxes on all the images, by the model's name. `scheduler` is a Dask cluster's address."""

    def read_shard(images: slice) -> ImageShard:
        return ImageShard(images.start, encoded(photos[images]))

    shards = {str(images.start): partial(read_shard, images) for images in slices(len(photos), _SHARD_IMAGES)}
    results = map_shards(ModelSet.detect, ModelSet(models), shards, "detecting", checkpoints, scheduler)
    return {
        name: from_rows(np.concatenate([result[name] for result in results]), model.classes)
        for name, model in models.items()
    }


def detect_with(
    model: Model, photos: Sequence[Photo], checkpoints: Checkpoints, scheduler: str | None = None
) -> Detections:
    """One model's boxes on all the images. `scheduler` is a Dask cluster's address."""
    return detect_all({"model": model}, photos, checkpoints, scheduler)["model"]
