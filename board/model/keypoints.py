"""How a head's logits stand for keypoints, and the order of COCO's."""

from typing import NamedTuple

import numpy as np

from .codings import NUMPY

VISIBLE = 0.5  # the visibility from which a keypoint counts as seen
COCO_KEYPOINTS = 17  # the nose, and then the left and the right eye, ear, shoulder, elbow, wrist, hip, knee and ankle
_FACE = (0, 1), (0, 2), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6)
_TRUNK = (5, 6), (5, 11), (6, 12), (11, 12)
_ARMS = (5, 7), (7, 9), (6, 8), (8, 10)
_LEGS = (11, 13), (13, 15), (12, 14), (14, 16)
SKELETON = _FACE + _TRUNK + _ARMS + _LEGS  # the pairs of COCO's keypoints that a line joins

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
