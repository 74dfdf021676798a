"""How a head's logits stand for keypoints."""

from typing import NamedTuple

import numpy as np

from .codings import NUMPY

_KeypointCoding = NamedTuple("_KeypointCoding", [("has_visibility", bool), ("gain", float), ("offset", float)])


class KeypointCoding(_KeypointCoding):
    """A keypoint's logits t put it at (gain t + offset + g) k, for the cell g at stride k.

    YOLOv8 and YOLO11 have a gain of 2 and no offset. YOLO26 has a gain of 1 and an offset of 0.5.
    Channels go keypoint by keypoint: x, y, and the logit of its visibility if it has one.
    """

    @property
    def channels_each(self) -> int:
        """How many channels one keypoint has."""
        return 3 if self.has_visibility else 2

    def allows(self, channels: int) -> bool:
        """Whether the coding's numbers are sane, and that many channels are whole keypoints."""
        return 0 < self.gain < 100 and abs(self.offset) < 100 and channels % self.channels_each == 0

    def keypoints(self, logits: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """Decode [boxes, channels] to [boxes, keypoints, 3], by rows of `Description.priors`.

        The three are x and y in input pixels, and the visibility, which is 1 if the model gives none.
        """
        count = logits.shape[1] // self.channels_each
        each = logits.reshape(len(logits), count, self.channels_each)
        from_middle = self.gain * each[..., :2] + (self.offset - 0.5)
        keypoints = np.ones((len(logits), count, 3))
        keypoints[..., :2] = priors[:, None, 0:2] + priors[:, None, 2:4] * from_middle
        if self.has_visibility:
            keypoints[..., 2] = NUMPY.sigmoid(each[..., 2])
        return keypoints
