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
from yolo2dpu.pipeline.evaluation.box_rows import as_arrays, from_arrays
from yolo2dpu.pipeline.evaluation.scoring import to_be_scored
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
    """Models by name, which can be sent to a worker. Each process that gets a copy builds their detectors once.

    Without `with_masks`, the time that it takes to make masks is saved.
    """

    def __init__(self, models: Mapping[str, Model], with_masks: bool = True) -> None:
        self._with_masks = with_masks
        self._models = dict(models)
        self._detectors: dict[str, BatchDetector] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelSet, (self._models, self._with_masks)

    def detect(self, shard: ImageShard) -> Arrays:
        """Each model's boxes on a shard's images, by the model's name, as `as_arrays` gives them."""
        with _BUILDING:
            if not self._detectors:
                self._detectors = {name: BatchDetector(model, EVALUATION_SCORE) for name, model in self._models.items()}
        each_image: dict[str, list[Detections]] = {name: [] for name in self._detectors}
        for batch in slices(len(shard.files), _BATCH):
            pictures = decoded(shard.files[batch])
            for name, detector in self._detectors.items():
                each_image[name] += map(to_be_scored, detector.detect(pictures))
        arrays: Arrays = {}
        for name, parts in each_image.items():
            found = Detections.of_images(parts, shard.first)
            arrays |= as_arrays(name, found if self._with_masks else found.replace(masks=None))
        return arrays


def detect_all(
    models: Mapping[str, Model],
    photos: Sequence[Photo],
    checkpoints: Checkpoints,
    scheduler: str | None = None,
    with_masks: bool = True,
) -> dict[str, Detections]:
    """Each model's boxes on all the images, by the model's name. `scheduler` is a Dask cluster's address."""

    def read_shard(images: slice) -> ImageShard:
        return ImageShard(images.start, encoded(photos[images]))

    shards = {str(images.start): partial(read_shard, images) for images in slices(len(photos), _SHARD_IMAGES)}
    results = map_shards(ModelSet.detect, ModelSet(models, with_masks), shards, "detecting", checkpoints, scheduler)
    # Each part is popped as it is joined, so that only one array at a time is in memory twice.
    arrays = {key: np.concatenate([result.pop(key) for result in results]) for key in list(results[0])}
    return {name: from_arrays(name, arrays, model.classes) for name, model in models.items()}


def detect_with(
    model: Model,
    photos: Sequence[Photo],
    checkpoints: Checkpoints,
    scheduler: str | None = None,
    with_masks: bool = True,
) -> Detections:
    """One model's boxes on all the images. `scheduler` is a Dask cluster's address."""
    return detect_all({"model": model}, photos, checkpoints, scheduler, with_masks)["model"]
