"""The other ways in which a set's labels may have been meant."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo2dpu.datasets.orientation import turned_corners
from yolo2dpu.pipeline.evaluation.diagnosis.case import Case
from yolo2dpu.pipeline.evaluation.diagnosis.other_sizes import describe_sizes, size_errors
from yolo2dpu.pipeline.evaluation.diagnosis.remedy import Remedy, Trial


def other_labels(case: Case) -> Iterator[Trial]:
    """Try the labels with their centres taken for corners, turned by EXIF, and at the size of the model's boxes.

    A model with anchors is not tried at another size, since its anchors are the likelier fault.
    """
    truth = case.labels.truth
    remedy = Remedy(
        "labels",
        "The labels' x and y seem to be corners, and must be centres.",
        "the labels moved by half their size",
        "add half of each label's width to its x, and half of its height to its y.",
    )
    yield _with_corners(case, remedy, truth.corners + np.tile(truth.sizes / 2, 2))

    rotated = {index: photo for index, photo in enumerate(case.photos) if photo.orientation != 1}
    if rotated:
        corners = truth.corners.copy()
        for index, photo in rotated.items():
            size = np.tile(photo.header().upright, 2)
            rows = truth.image_indices == index
            corners[rows] = turned_corners(corners[rows] / size, photo.orientation) * size
        remedy = Remedy(
            "labels",
            "The labels seem to be drawn without the pictures' EXIF rotation.",
            f"the labels of {len(rotated)} rotated picture(s) turned too",
            "remove the EXIF rotation from the pictures.",
        )
        yield _with_corners(case, remedy, corners)

    if case.model.heads[0].coding.has_anchors:
        return
    factors = np.exp(size_errors(case).typical(np.zeros(2)))
    if np.any(factors != 1):
        next_step = "correct the labels' widths and heights, or if they are right, train on them with data=."
        remedy = Remedy("labels", describe_sizes(factors), "the labels scaled so", next_step)
        growth = truth.sizes * (factors - 1) / 2
        yield _with_corners(case, remedy, truth.corners + np.hstack([-growth, growth]))


def _with_corners(case: Case, remedy: Remedy, corners: np.ndarray) -> Trial:
    """The trial of a remedy that gives the true boxes other corners."""
    labels = replace(case.labels, truth=case.labels.truth.replace(corners=corners))
    return Trial(remedy, case, replace(case, labels=labels))
