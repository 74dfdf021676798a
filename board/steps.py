"""Steps: what happens to a frame's detections between the detector and the sinks. flow.py defines `Step`."""

from .flow import Frame
from .model.detections import Detections


class ScoreThreshold:
    """A step that keeps the boxes that score at least `lowest`."""

    def __init__(self, lowest: float) -> None:
        self._lowest = lowest

    def __call__(self, frame: Frame, detections: Detections) -> Detections:
        return detections[detections.scores >= self._lowest]
