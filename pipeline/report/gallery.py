"""The photographs in the report: those on which the int8 model makes the most mistakes, and a good one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.drawing import as_jpeg
from yolo2dpu.datasets.images import Photo
from yolo2dpu.pipeline.evaluation.mistakes import Counts, Mistakes
from yolo2dpu.pipeline.image_inputs import names_under_one_root
from yolo2dpu.pipeline.report.pictures import JPEG_QUALITY, panels
from yolo2dpu.pipeline.report.plots import data_url

_WORST_PICTURES = 4
_PANEL_WIDTH = 420
_TILED_PANEL_WIDTH = 960  # that of the whole page, since the objects that need tiles are small


class Case(NamedTuple):
    """One photograph of the report, with the int8 model's mistakes on it."""

    name: str
    counts: Counts
    panels: dict[str, str]  # the picture with each set of boxes, as a data URL, by title


def gallery(
    photos: Sequence[Photo],
    truth: Detections | None,
    found: Mapping[str, Detections],
    mistakes: Mistakes,
    is_tiled: bool,
) -> list[Case]:
    """Draw the worst pictures, and then the one with the most objects found among those with the fewest mistakes.

    `found` has each form's boxes on all the photos, and `mistakes` are those of its "int8".
    """
    totals = mistakes.missed + mistakes.wrong
    worst = [index for index in mistakes.worst_first[:_WORST_PICTURES] if totals[index]]
    best = min(range(len(photos)), key=lambda index: (totals[index], -mistakes.right[index]))
    by_title = found if truth is None else {"labels": truth, **found}
    names = names_under_one_root([photo.path for photo in photos])
    width = _TILED_PANEL_WIDTH if is_tiled else _PANEL_WIDTH
    cases = []
    for index in dict.fromkeys([*worst, best]):
        boxes = {title: each.on_image(index) for title, each in by_title.items()}
        drawn = panels(photos[index].pixels(), boxes, width, without_scores={"labels"})
        urls = {title: data_url(as_jpeg(panel, JPEG_QUALITY), "jpeg") for title, panel in drawn.items()}
        counts = Counts(mistakes.right[index], mistakes.missed[index], mistakes.wrong[index])
        cases.append(Case(names[index], counts, urls))
    return cases
