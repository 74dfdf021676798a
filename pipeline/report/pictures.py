"""Pictures with boxes on them, next to one another."""

from collections.abc import Collection, Mapping, Sequence

import cv2
import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.drawing import annotated, as_jpeg
from yolo2dpu.pipeline.fonts import use_fonts
from yolo2dpu.training.augment import Example

JPEG_QUALITY = 80
_WHITE = 255
_INK = 40, 40, 40
# In pixels.
_GAP = 4
_CAPTION_HEIGHT = 28
_CAPTION_BASELINE = 19
_NARROWEST_PANEL = 480
_TALLEST_PANEL = 30_000


def panels(
    picture: np.ndarray, found: Mapping[str, Detections], width: int, without_scores: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """A picture at that width, once with each set of boxes, by title. The titles `without_scores` show only labels."""
    use_fonts()
    zoom = width / picture.shape[1]
    height = min(max(round(picture.shape[0] * zoom), 1), _TALLEST_PANEL)
    picture = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    return {
        title: annotated(picture, boxes.zoomed(zoom), with_scores=title not in without_scores)
        for title, boxes in found.items()
    }


def side_by_side(picture: np.ndarray, found: Mapping[str, Detections]) -> np.ndarray:
    """A row of copies of a picture, each with one set of boxes, under its title and its count of boxes."""
    row = []
    for title, panel in panels(picture, found, max(picture.shape[1], _NARROWEST_PANEL)).items():
        framed = np.pad(panel, [(_CAPTION_HEIGHT, 0), (_GAP, _GAP), (0, 0)], constant_values=_WHITE)
        caption = f"{title}: {len(found[title])} found"
        cv2.putText(framed, caption, (_GAP, _CAPTION_BASELINE), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _INK, 1, cv2.LINE_AA)
        row.append(framed)
    return np.hstack(row)


def contact_sheet(examples: Sequence[Example], columns: int = 4) -> bytes:
    """A JPEG of preprocessed training pictures in a grid, with their true boxes. They must fill whole rows."""
    use_fonts()
    cells = []
    for pixels, truth in examples:
        picture = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_GRAY2BGR)
        drawn = annotated(picture, truth[~truth.ignored], with_scores=False)
        cells.append(np.pad(drawn, [(_GAP, _GAP), (_GAP, _GAP), (0, 0)], constant_values=_WHITE))
    rows = [np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)]
    return as_jpeg(np.vstack(rows), JPEG_QUALITY)
