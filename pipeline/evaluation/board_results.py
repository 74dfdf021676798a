"""Reading a board's detections, from COCO results, JSON lines or the tutorial's text, so that they can be scored."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.board.model.coco import coco_members
from yolo2dpu.board.model.decoder import EVALUATION_SCORE
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.sources.listing import image_id_of
from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import open_text
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import MALFORMED, ShapeKind
from yolo2dpu.datasets.labels.class_matching import match_classes
from yolo2dpu.datasets.labels.coco import read_bbox
from yolo2dpu.datasets.labels.pairing import pair_names
from yolo2dpu.pipeline.evaluation.box_rows import from_rows
from yolo2dpu.pipeline.evaluation.encoded_masks import EncodedMasks
from yolo2dpu.pipeline.evaluation.result_shapes import box_around, kind_of_result, read_shape
from yolo2dpu.pipeline.evaluation.text_results import result_files, text_results


def read_board_results(path: Path, sample: ImageSet, classes: Sequence[str]) -> Detections:
    """The boxes in a file or a folder of results that are on the images of `sample` and of a model's `classes`.

    They have keypoints, masks or rotated boxes if the file's first result has.
    Whatever would lower their AP unfairly gets a warning.
    """
    results = _Results(path, sample, classes)
    result: Any = None
    try:
        results.find_images(_file_names(path))
        for result in text_results(path, classes) if path.is_dir() else _coco_results(path):
            results.add(result)
    except MALFORMED:
        raise _malformed(path, result) from None
    return results.checked_boxes()


def shape_kind_in(path: Path) -> ShapeKind | None:
    """The kind of shape that the first result in a file has, if any. A folder of text has only boxes."""
    if path.is_dir():
        return None
    try:
        return kind_of_result(next(_coco_results(path), {}))
    except MALFORMED:
        raise _malformed(path, "its start") from None


def _file_names(path: Path) -> set[str]:
    """The names by which results know their pictures. For a folder, they are those of its text files."""
    if path.is_dir():
        return set(result_files(path))
    return {each["file_name"] for each in _coco_results(path) if each.get("file_name")}


def _malformed(path: Path, near: object) -> UserError:
    """The error for a file of results that cannot be read."""
    return UserError(
        f"{path} is neither COCO results nor the board's JSON lines, near {str(near)[:120]}. Copy it again."
    )


class _Results:
    """Gathers the boxes of a file of results that can be scored, and what is odd about the file."""

    def __init__(self, path: Path, sample: ImageSet, classes: Sequence[str]) -> None:
        self._path = path
        self._sample = sample
        self._classes = classes
        self._image_by_id = {entry.image_id: index for index, entry in enumerate(sample.entries)}
        self._image_by_name: dict[str, int] = {}
        self._class_of: dict[str, int | None] = {}
        self._rows: list[tuple[float, ...]] = []  # as box_rows.py has them
        self._shape_kind = shape_kind_in(path)
        self._shapes: list[Any] = []  # one for each row, if the results have any
        self._picture_sizes: dict[int, tuple[int, int]] = {}  # by the image's index
        self._lowest_score = 1.0
        self._images_with_boxes: set[int] = set()
        self._other_images: set[int | str] = set()
        self._unknown_classes = Counter[int | str]()

    def find_images(self, file_names: set[str]) -> None:
        """Work out which image of the sample each of the results' file names means."""
        index_of = {photo.path: index for index, photo in enumerate(self._sample.photos)}
        pairs = pair_names(file_names, index_of, self._path, by_stem=self._path.is_dir())
        self._image_by_name = {name: index_of[image] for name, image in pairs.items()}

    def add(self, result: dict[str, Any]) -> None:
        """Take in one COCO result. A malformed one raises one of Python's own errors."""
        image = self._image_of(result)
        label = result.get("category_name") or self._sample.categories.get(result["category_id"], "")
        if label not in self._class_of:
            (self._class_of[label],) = match_classes([label], self._classes)
        class_index = self._class_of[label]
        shape: Any = read_shape(result, self._shape_kind) if self._shape_kind else None
        if self._shape_kind == "keypoints" and self._shapes and len(shape) != len(self._shapes[0]):
            raise ValueError("keypoints")
        left, top, width, height = read_bbox(result) if "bbox" in result else box_around(shape, self._shape_kind)
        if not math.isfinite(result["score"]):
            raise ValueError("score")
        self._lowest_score = min(self._lowest_score, result["score"])
        if image is None:
            self._other_images.add(result.get("file_name") or result["image_id"])
            return
        self._images_with_boxes.add(image)
        if class_index is not None:
            self._rows.append((image, left, top, left + width, top + height, result["score"], class_index))
            if self._shape_kind == "masks":
                self._require_size_of(image, shape["size"])
            if self._shape_kind:
                self._shapes.append(shape)
        elif label not in self._sample.categories.values():
            self._unknown_classes[label or result["category_id"]] += 1

    def checked_boxes(self) -> Detections:
        """The boxes that were gathered, after a warning or an error for each thing that is odd."""
        path = self._path
        self._check_classes()
        if not self._rows:
            raise UserError(
                f"{path} has no box of the model's classes on any image of {self._sample.source}. "
                "Check val= and model=."
            )
        if self._other_images:
            warn(f"{path} also has boxes on {len(self._other_images)} image(s) that are not being scored.")
        if self._lowest_score > 10 * EVALUATION_SCORE:
            warn(
                f"{path} has no score below {self._lowest_score:.2f}, which lowers its AP. "
                f"The board's --coco keeps them down to {EVALUATION_SCORE}."
            )
        images = len(self._sample.entries)
        missing = images - len(self._images_with_boxes)
        if missing > images / 10:
            warn(f"{path} has no box on {missing} of the {images} images. If its run was cut short, resume it.")
        found = from_rows(np.array(self._rows, float), self._classes)
        if self._shape_kind == "keypoints":
            found.keypoints = np.array(self._shapes)
        elif self._shape_kind == "masks":
            found.masks = EncodedMasks.from_rles(self._shapes)
        elif self._shape_kind == "rotated":
            found.rotated = np.array(self._shapes)
        return found

    def _require_size_of(self, image: int, mask_size: list[int]) -> None:
        """Stop unless a mask's height and width are its picture's, since it would otherwise overlap nothing."""
        photo = self._sample.entries[image].photo
        if image not in self._picture_sizes:
            self._picture_sizes[image] = photo.header().upright
        width, height = self._picture_sizes[image]
        if mask_size != [height, width]:
            raise UserError(
                f"{self._path} has a mask of {mask_size[1]}x{mask_size[0]} for {photo.path}, "
                f"which is {width}x{height}. Give val= the pictures that the board was given."
            )

    def _image_of(self, result: dict[str, Any]) -> int | None:
        """The index in the sample of a result's image: by its file name if it has one, or else by its id."""
        if name := result.get("file_name"):
            return self._image_by_name.get(name)
        image_id = result["image_id"]
        if image_id in self._image_by_id:
            return self._image_by_id[image_id]
        return self._image_by_id.get(image_id_of(str(image_id)))  # some tools give the file's name as its id

    def _check_classes(self) -> None:
        """Warn of classes that neither the model nor the labels have, and stop if the ids seem to be indices."""
        unknown = self._unknown_classes
        if 0 in unknown:
            ids = ", ".join(map(str, list(self._sample.categories)[:4]))
            raise UserError(
                f"{self._path}: {unknown[0]} boxes have category_id 0, which the labels lack, so its classes seem to "
                f"count from 0. Write the labels' own ids ({ids}, ...)."
            )
        if unknown:
            counts = ", ".join(f"{count} of {name!r}" for name, count in unknown.most_common(5))
            warn(
                f"{self._path} has boxes of classes that neither the model nor the labels have, "
                f"which are left out: {counts}."
            )


def _coco_results(path: Path) -> Iterator[dict[str, Any]]:
    """Each box of a file, in the form of a COCO result. Those from JSON lines have names in place of ids."""
    with open_text(path) as file:
        is_lines = file.read(512).lstrip().startswith("{")
    if not is_lines:
        yield from stream_items(path, "item")
        return
    for record in stream_items(path, "", lines=True):
        for found in record.get("detections", []):
            named = {"file_name": record["image"], "category_name": found["label"], "score": found["score"]}
            yield named | coco_members(found)
