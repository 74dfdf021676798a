"""Pictures with boxes on them, next to one another."""

from collections.abc import Collection, Mapping, Sequence

import cv2
import numpy as np

from yolo2dpu.board.model.detections import Detection
from yolo2dpu.board.model.drawing import annotated, as_jpeg
from yolo2dpu.training.training_set import Example

_CAPTION, _GAP = 28, 4


def panels(
    picture: np.ndarray, found: Mapping[str, Sequence[Detection]], width: int, unscored: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """The picture at that width, once with each set of boxes."""
    zoom = width / picture.shape[1]
    size = width, min(max(round(picture.shape[0] * zoom), 1), 30_000)
    picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    return {
        title: annotated(
            picture,
            [box._replace(box=tuple(zoom * side for side in box.box)) for box in detections],
            title not in unscored,
        )
        for title, detections in found.items()
    }


def side_by_side(picture: np.ndarray, found: Mapping[str, Sequence[Detection]]) -> np.ndarray:
    captioned = []
    for title, panel in panels(picture, found, max(picture.shape[1], 480)).items():
        captioned.append(np.pad(panel, [(_CAPTION, 0), (_GAP, _GAP), (0, 0)], constant_values=255))
        text = f"{title}: {len(found[title])} found"
        cv2.putText(captioned[-1], text, (_GAP, 19), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (40, 40, 40), 1, cv2.LINE_AA)
    return np.hstack(captioned)


def sheet(examples: Sequence[Example], columns: int = 4) -> bytes:
    """A JPEG of pictures as the network is taught them, with their boxes."""
    cells = []
    for pixels, truth in examples:
        picture = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_GRAY2BGR)
        cells.append(
            np.pad(
                annotated(picture, truth[~truth.ignored], with_scores=False),
                [(_GAP, _GAP), (_GAP, _GAP), (0, 0)],
                constant_values=255,
            )
        )
    return as_jpeg(
        np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)]), 80
    )
