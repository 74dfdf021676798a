"""The shapes of true objects: placing their keypoints and masks in the upright picture, and storing them."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_masks

from yolo2dpu.datasets.images import Header
from yolo2dpu.datasets.labels.base import ObjectShape, PictureLabels, Rle
from yolo2dpu.datasets.orientation import turned_mask, turned_points

FRACTIONS = 1, 1  # a picture's size, to labels that are in fractions of it


def upright_shapes(labels: PictureLabels, header: Header, must_turn: bool) -> Sequence[ObjectShape]:
    """A picture's shapes in its upright pixels. `must_turn` is whether they were drawn without its EXIF rotation."""
    in_pixels = header.stored if must_turn else header.upright
    drawn_on = FRACTIONS if labels.in_fractions else in_pixels
    orientation = header.orientation if must_turn else 1
    return tuple(moved_shape(shape, drawn_on, header.upright, orientation) for shape in labels.shapes)


def moved_shape(
    shape: ObjectShape, old_size: tuple[int, int], new_size: tuple[int, int], orientation: int = 1
) -> ObjectShape:
    """A shape from a picture of `old_size`, once that is turned by an EXIF orientation and scaled to `new_size`.

    A mask in RLE has a size of its own, so it is left as it is if the new size is FRACTIONS.
    """
    if shape.rle and new_size != FRACTIONS:
        shape = shape._replace(rle=moved_rle(shape.rle, new_size, orientation))
    if old_size == new_size and orientation == 1:
        return shape

    def place(points: np.ndarray) -> np.ndarray:
        """Move rows of x and y."""
        return np.asarray(turned_points(points / old_size, orientation) * new_size)

    keypoints = np.array(shape.keypoints, float).reshape(-1, 3)
    keypoints[:, :2] = place(keypoints[:, :2])
    return shape._replace(
        keypoints=keypoints.ravel().tolist(),
        polygons=[place(np.reshape(polygon, (-1, 2))).ravel().tolist() for polygon in shape.polygons],
        area=shape.area * float(np.prod(new_size) / np.prod(old_size)),
    )


def moved_rle(rle: Rle, size: tuple[int, int], orientation: int = 1) -> Rle:
    """A mask turned by an EXIF orientation, and scaled to a width and height."""
    width, height = size
    if orientation == 1 and rle["size"] == [height, width]:
        return rle
    upright = np.ascontiguousarray(turned_mask(coco_masks.decode(rle), orientation))
    scaled = cv2.resize(upright, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return {"size": [height, width], "counts": coco_masks.encode(np.asfortranarray(scaled))["counts"].decode()}


def as_manifest_shapes(shapes: Iterable[ObjectShape]) -> list[dict[str, Any]]:
    """The shapes as validation.json holds them: each as an object, with only the fields that it has."""
    plain = (
        shape._replace(keypoints=list(shape.keypoints), polygons=list(map(list, shape.polygons))) for shape in shapes
    )
    return [{name: value for name, value in shape._asdict().items() if value} for shape in plain]


def from_manifest_shapes(stored: Iterable[dict[str, Any]]) -> Sequence[ObjectShape]:
    """The shapes that `as_manifest_shapes` stored."""
    return tuple(ObjectShape(**fields) for fields in stored)
