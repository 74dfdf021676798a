"""Scoring shapes, which are keypoints, masks or rotated boxes: against labels, or against another model's.

Each kind has its own overlap in place of the boxes' IoU: object keypoint similarity (OKS), the masks' IoU, and ProbIoU.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_masks
from pycocotools.cocoeval import COCOeval

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.keypoints import COCO_KEYPOINTS, VISIBLE
from yolo2dpu.board.model.rotated import rotated_overlaps
from yolo2dpu.board.model.tasks import OBB, POSE, SEGMENT
from yolo2dpu.datasets.boxes import xywh_of
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.labels.base import ObjectShape, Rle, ShapeKind
from yolo2dpu.pipeline.evaluation.average_precision import Score
from yolo2dpu.pipeline.evaluation.encoded_masks import EncodedMasks, as_encoded
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator, confident, most_scored

_COCO_MOST_POSES = 20  # of one class on one image
_AREA_OF_BOX = 0.53  # the share of its box that an object is taken to fill if its area is unknown, as by Ultralytics
_RECTANGLE_VALUES = 8


@dataclass(frozen=True, eq=False)
class KeypointEvaluator(CocoEvaluator):
    """Gives COCO's keypoint AP. An object with no labelled keypoint is ignored."""

    areas: np.ndarray = field(kw_only=True)  # of the true objects, by which OKS is scaled

    def _evaluation(self, truth: Any, found: Any) -> Any:
        """pycocotools' evaluation by OKS, with COCO's sigmas for 17 keypoints and otherwise 1/K for each of K."""
        assert self.truth.keypoints is not None
        for annotation, area in zip(truth.dataset["annotations"], self.areas.tolist(), strict=True):
            annotation["area"] = area
            annotation["num_keypoints"] = np.count_nonzero(annotation["keypoints"][2::3])
        evaluation = COCOeval(truth, found, "keypoints")
        count = self.truth.keypoints.shape[1]
        if count != COCO_KEYPOINTS:
            evaluation.params.kpt_oks_sigmas = np.full(count, 1 / count)
        return evaluation

    def _shape_fields(self, boxes: Detections) -> list[dict[str, Any]]:
        """Each box's keypoints."""
        assert boxes.keypoints is not None
        return [{"keypoints": each.ravel()} for each in boxes.keypoints]

    @property
    def is_scored(self) -> np.ndarray:
        """A mask of the true objects that the model should find, which have a labelled keypoint."""
        assert self.truth.keypoints is not None
        return np.asarray(super().is_scored & self.truth.keypoints[..., 2].any(axis=1))


class MaskEvaluator(CocoEvaluator):
    """Gives COCO's mask AP. An object with no mask is ignored, as a crowd that fills its box."""

    def _evaluation(self, truth: Any, found: Any) -> Any:
        """pycocotools' evaluation by the masks' IoU."""
        for image in *truth.dataset["images"], *found.dataset["images"]:
            image.update(height=0, width=0)  # it looks them up, though it needs them only for polygons
        for annotation in truth.dataset["annotations"]:
            rle = annotation["segmentation"]
            if not coco_masks.area(rle):
                annotation["segmentation"] = _filled_box(annotation["bbox"], *rle["size"])
        return COCOeval(truth, found, "segm")

    def _shape_fields(self, boxes: Detections) -> list[dict[str, Any]]:
        """Each box's mask."""
        assert boxes.masks is not None
        return [{"segmentation": rle} for rle in as_encoded(boxes.masks).rles]


def _filled_box(xywh: Sequence[float], height: int, width: int) -> Rle:
    """The mask of a box on a picture of that size. It is clipped first, since pycocotools walks along its edges."""
    start = np.clip(xywh[:2], 0, (width, height))
    end = np.clip(np.add(xywh[:2], xywh[2:]), 0, (width, height))
    (rle,) = coco_masks.frPyObjects(np.array([[*start, *(end - start)]], float), height, width)
    return dict(rle)


class RotatedEvaluator(CocoEvaluator):
    """Gives the AP of rotated boxes, by COCO's matching."""

    def _evaluation(self, truth: Any, found: Any) -> Any:
        """pycocotools' evaluation, with ProbIoU for its overlap."""
        return _RotatedCocoEval(truth, found, "bbox")

    def _shape_fields(self, boxes: Detections) -> list[dict[str, Any]]:
        """Each rotated box."""
        assert boxes.rotated is not None
        return [{"rotated": each} for each in boxes.rotated]


class _RotatedCocoEval(COCOeval):  # type: ignore[misc]
    """pycocotools' matching, with the overlap of rotated boxes."""

    def computeIoU(self, image: int, category: int) -> Any:
        """The ProbIoU of each found box, best first, with each true one."""
        truth = self._gts[image, category]
        found = sorted(self._dts[image, category], key=lambda each: -each["score"])[: self.params.maxDets[-1]]
        if not truth or not found:
            return []
        found_boxes = np.array([each["rotated"] for each in found])
        return rotated_overlaps(found_boxes, np.array([each["rotated"] for each in truth]))


def shape_kind_of_task(task: str) -> ShapeKind | None:
    """The kind of shape that a model of a task gives, if any."""
    kinds: dict[str, ShapeKind] = {POSE: "keypoints", SEGMENT: "masks", OBB: "rotated"}
    return kinds.get(task)


def shape_kind_of(found: Detections) -> ShapeKind | None:
    """The kind of shape that some boxes have, if any."""
    if found.keypoints is not None:
        return "keypoints"
    if found.masks is not None:
        return "masks"
    return None if found.rotated is None else "rotated"


def shape_evaluator_from_labels(labels: CocoEvaluator, sample: ImageSet, found: Detections) -> CocoEvaluator | None:
    """An evaluator of the kind of shapes that `found` has, by a sample's labels. `labels` is that of their boxes.

    It is None if no object that the model should find is labelled with such a shape.
    """
    shapes: list[ObjectShape] = []
    for entry in sample.entries:
        shapes += entry.shapes or [ObjectShape()] * len(entry.boxes)
    if not any(shape.keypoints or shape.polygons or shape.rle for shape in shapes):
        return None
    evaluator: CocoEvaluator
    if found.keypoints is not None:
        evaluator = _labelled_keypoints(labels, shapes, found.keypoints.shape[1])
    elif found.masks is not None:
        evaluator = _labelled_masks(labels, shapes, sample)
    elif found.rotated is not None:
        evaluator = _labelled_rotated(labels, shapes, most_scored(found))
    else:
        return None
    return evaluator if evaluator.is_scored.any() else None


def _labelled_keypoints(labels: CocoEvaluator, shapes: Sequence[ObjectShape], count: int) -> KeypointEvaluator:
    """An evaluator by the objects that have `count` keypoints. Any other has none that is labelled."""
    keypoints = np.zeros((len(shapes), count, 3))
    for row, shape in enumerate(shapes):
        if len(shape.keypoints) == 3 * count:
            keypoints[row] = np.reshape(shape.keypoints, (count, 3))
    keypoints[..., 2] = keypoints[..., 2] > 0  # COCO's 1 is hidden and 2 seen, and both are scored
    stated = np.array([shape.area for shape in shapes])
    areas = np.where(stated > 0, stated, _guessed_areas(labels.truth))
    truth = labels.truth.replace(keypoints=keypoints)
    return KeypointEvaluator(
        truth, labels.image_count, labels.category_of, _COCO_MOST_POSES, labels.also_scored, areas=areas
    )


def _guessed_areas(boxes: Detections) -> np.ndarray:
    """The area of each box's object, for labels and models that give none."""
    return np.asarray(_AREA_OF_BOX * boxes.sizes.prod(axis=1))


def _labelled_masks(labels: CocoEvaluator, shapes: Sequence[ObjectShape], sample: ImageSet) -> MaskEvaluator:
    """An evaluator by the objects' polygons and RLEs."""
    sizes = [photo.header().upright for photo in sample.photos]
    on_images = zip(shapes, labels.truth.image_indices.tolist(), strict=True)
    masks = EncodedMasks.from_rles(_true_mask(shape, *sizes[image]) for shape, image in on_images)
    truth = labels.truth.replace(masks=masks, ignored=labels.truth.ignored | masks.is_empty)
    return MaskEvaluator(truth, labels.image_count, labels.category_of, also_scored=labels.also_scored)


def _true_mask(shape: ObjectShape, width: int, height: int) -> Rle:
    """An object's mask on a picture of that size. It is empty if the object has none."""
    if shape.rle:
        return shape.rle
    if not shape.polygons:
        return dict(coco_masks.frPyObjects({"size": [height, width], "counts": [height * width]}, height, width))
    return dict(coco_masks.merge(coco_masks.frPyObjects(list(map(list, shape.polygons)), height, width)))


def _labelled_rotated(labels: CocoEvaluator, shapes: Sequence[ObjectShape], most: int) -> RotatedEvaluator:
    """An evaluator by the objects that are polygons of four corners, if most are. Any other is ignored."""
    xywh = xywh_of(labels.truth)
    rotated = np.column_stack([xywh[:, :2] + xywh[:, 2:] / 2, xywh[:, 2:], np.zeros(len(xywh))])
    has_corners = np.array([list(map(len, shape.polygons)) == [_RECTANGLE_VALUES] for shape in shapes])
    if has_corners.mean() <= 0.5:  # so they are masks, of which a few happen to have four corners
        has_corners[:] = False
    for row in np.flatnonzero(has_corners).tolist():
        centre, size, degrees = cv2.minAreaRect(np.array(shapes[row].polygons[0], np.float32).reshape(-1, 2))
        rotated[row] = *centre, *size, np.radians(degrees)
    truth = labels.truth.replace(rotated=rotated, ignored=labels.truth.ignored | ~has_corners)
    return RotatedEvaluator(truth, labels.image_count, labels.category_of, most, labels.also_scored)


class _MaskAgreement(MaskEvaluator):
    """Scores masks against another model's. Empty masks are left out, since no two of them overlap."""

    def score(self, found: Detections, by_size: bool = False) -> Score:
        """Match the masks that are not empty."""
        return super().score(_with_pixels(found), by_size)


def _with_pixels(found: Detections) -> Detections:
    """The boxes whose masks are not empty, with those in RLE."""
    assert found.masks is not None
    masks = as_encoded(found.masks)
    return found.replace(masks=masks)[~masks.is_empty]


def shape_evaluator_from_detections(reference: Detections, images: int) -> CocoEvaluator | None:
    """An evaluator that takes the shapes of a model's confident boxes for the truth. None if it has no such shape."""
    truth = confident(reference)
    if truth.masks is not None:
        truth = _with_pixels(truth)
    if not truth:
        return None
    category_of: list[int | None] = list(range(len(truth.classes)))
    most = most_scored(truth)
    if truth.keypoints is not None:
        truth = truth.replace(keypoints=_as_labelled(truth.keypoints))
        return KeypointEvaluator(truth, images, category_of, most, areas=_guessed_areas(truth))
    if truth.masks is not None:
        return _MaskAgreement(truth, images, category_of, most)
    return None if truth.rotated is None else RotatedEvaluator(truth, images, category_of, most)


def _as_labelled(keypoints: np.ndarray) -> np.ndarray:
    """A model's keypoints as labels. The visible ones of an object count, or all if it has no visible one."""
    is_visible = keypoints[..., 2] >= VISIBLE
    labelled = keypoints.astype(float)
    labelled[..., 2] = is_visible | ~is_visible.any(axis=1, keepdims=True)
    return labelled


def shape_agreement(reference: Detections, found: Detections, images: int) -> float | None:
    """The AP of the shapes of `found`, with the confident ones of `reference` as the truth, if it has any."""
    evaluator = shape_evaluator_from_detections(reference, images)
    return evaluator.score(found).ap if evaluator else None
