"""The photographs in the report: those on which the int8 model makes the most mistakes, and a good one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.drawing import as_jpeg
from yolo2dpu.datasets.images import Photo
from yolo2dpu.pipeline.evaluation.mistakes import Mistakes
from yolo2dpu.pipeline.report.pictures import JPEG_QUALITY, panels
from yolo2dpu.pipeline.report.plots import data_url

_WORST_PICTURES = 4
_PANEL_WIDTH = 420


class Case(NamedTuple):
    """One photograph of the report, with the int8 model's mistakes on it."""

    name: str
    missed: int
    wrong: int
    panels: dict[str, str]  # the picture with each set of boxes, as a data URL, by title


def gallery(
    photos: Sequence[Photo], truth: Detections | None, found: Mapping[str, Detections], mistakes: Mistakes
) -> list[Case]:
    """Draw the worst pictures, and then the one with the most boxes among those with the fewest mistakes.

    `found` has each form's boxes on all the photos, and `mistakes` are those of its "int8".
    """
    totals = mistakes.missed + mistakes.wrong
    worst = [index for index in np.argsort(-totals, kind="stable")[:_WORST_PICTURES].tolist() if totals[index]]
    box_counts = np.bincount(found["int8"].image_indices, minlength=len(photos))
    best = min(range(len(photos)), key=lambda index: (totals[index], -box_counts[index]))
    by_title = found if truth is None else {"true": truth, **found}
    cases = []
    for index in dict.fromkeys([*worst, best]):
        boxes = {title: each.on_image(index) for title, each in by_title.items()}
        drawn = panels(photos[index].pixels(), boxes, _PANEL_WIDTH, without_scores={"true"})
        urls = {title: data_url(as_jpeg(panel, JPEG_QUALITY), "jpeg") for title, panel in drawn.items()}
        cases.append(Case(photos[index].path.name, mistakes.missed[index], mistakes.wrong[index], urls))
    return cases
