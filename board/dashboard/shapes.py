"""A frame's keypoints, masks and rotated boxes as the page gets them. static/shapes.js draws them."""

import base64
from typing import Any, Dict, List

import numpy as np

from ..model.detections import Detections
from ..model.keypoints import VISIBLE
from ..model.masks import BoxMask
from ..model.preprocessing import Size
from ..model.rotated import vertices

_MASK_SIDE = 320  # the most pixels along the picture. The prototypes have far fewer, and the browser enlarges it


def shape_members(detections: Detections, size: Size) -> Dict[str, Any]:
    """The members of a frame's JSON for whichever kind of shape its boxes have, on a picture of `size`.

    keypoints: for each box and keypoint, x, y, and 1 if it is visible or else 0.
    vertices: for each rotated box, the x and y of its four vertices.
    masks: for each box, what `_packed` gives for its mask on a picture of `maskSize`.
    """
    members = {}  # type: Dict[str, Any]
    if detections.keypoints is not None:
        keypoints = np.rint(detections.keypoints).astype(int)
        keypoints[..., 2] = detections.keypoints[..., 2] >= VISIBLE
        members["keypoints"] = keypoints.tolist()
    if detections.rotated is not None:
        members["vertices"] = np.rint(vertices(detections.rotated)).astype(int).tolist()
    if detections.masks is not None:
        zoom = min(_MASK_SIDE / max(size), 1)
        mask_size = max(round(zoom * size[0]), 1), max(round(zoom * size[1]), 1)
        members["maskSize"] = mask_size
        members["masks"] = [_packed(mask.resized(mask_size)) for mask in detections.masks.box_masks]
    return members


def _packed(mask: BoxMask) -> List[Any]:
    """The left, top, right and bottom of a mask's window, and its pixels there, row by row, as bits in Base64."""
    bits = np.packbits(mask.inside().view(np.uint8).ravel())
    return list(mask.window) + [base64.b64encode(bits.tobytes()).decode()]
