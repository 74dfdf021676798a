"""A picture's detections: a list, which a notebook shows as that picture with its boxes."""

import weakref
from typing import Any, List, Optional, Sequence, Tuple

import numpy as np

from .model.decoder import Detection
from .sinks.drawing import annotated, as_jpeg


class Shown(List[Detection]):
    """It does not keep the picture alive, or a list of results would hold every frame. Its detector keeps the last."""

    def __init__(self, detections: Sequence[Detection], picture: np.ndarray) -> None:
        super().__init__(detections)
        self._picture = weakref.ref(picture)

    def _repr_jpeg_(self) -> Optional[bytes]:
        picture = self._picture()
        return None if picture is None else as_jpeg(annotated(picture, self))

    def __reduce__(self) -> Tuple[Any, ...]:
        return list, (list(self),)
