"""From a network's outputs to boxes. Evaluation and the board both come through here."""

import math
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ..errors import BoardError
from .codings import NUMPY
from .description import ANGLE, BOX, CLASSES, COEFFICIENTS, KEYPOINTS, OBJECTNESS, Description
from .detections import Detections
from .joining import LEAST_PIECE_SCORE, join_tiles
from .masks import BoxMask, MaskArithmetic, Masks
from .preprocessing import Size
from .rotated import upright_corners, zoomed_boxes
from .suppression import VOTING_OVERLAP, VOTING_SHARE, kept_rotated_rows, kept_rows, voted_corners
from .tiling import Tile

DEFAULT_SCORE = 0.3
DEFAULT_NMS = 0.45
EVALUATION_SCORE = 0.005  # COCO AP needs the weak boxes too
MAX_ONE_TO_ONE = 300  # boxes of a one-to-one head, as in Ultralytics' exports
_LEAST_PROBIOU = 1e-3  # that suppresses. Gaussians overlap at any distance, so nms=0 would keep one box of a class
_ROUNDING = 1e-6  # by which a logit may be under the lowest, and its sigmoid still round to the score


def require_thresholds(score: float, nms: float) -> None:
    """Raise BoardError unless the lowest score and the overlap for NMS are each between 0 and 1."""
    if not (0 < score < 1 and 0 <= nms <= 1):
        raise BoardError("The score and NMS thresholds are {} and {}. Keep them between 0 and 1.".format(score, nms))


class Loops(MaskArithmetic):
    """The parts of decoding that grow with the heads and the scene, in numpy. The board's C library has them too."""

    def passing_rows(self, logits: np.ndarray, lowest: Any) -> np.ndarray:
        """The indices of the rows of `logits` that have a value of at least `lowest`."""
        hits = np.flatnonzero(logits >= lowest)
        return hits if logits.shape[1] == 1 else np.unique(hits // logits.shape[1])

    def kept_rows(self, corners: np.ndarray, class_indices: np.ndarray, threshold: float) -> np.ndarray:
        """The indices of the upright boxes that NMS keeps."""
        return kept_rows(corners, class_indices, threshold)

    def voted_corners(
        self, corners: np.ndarray, scores: np.ndarray, class_indices: np.ndarray, kept: np.ndarray, threshold: float
    ) -> np.ndarray:
        """The corners of the kept boxes after box voting."""
        return voted_corners(corners, scores, class_indices, kept, threshold)

    def kept_rotated_rows(self, boxes: np.ndarray, class_indices: np.ndarray, threshold: float) -> np.ndarray:
        """The indices of the rotated boxes that NMS keeps."""
        return kept_rotated_rows(boxes, class_indices, threshold)


_Candidates = NamedTuple(
    "_Candidates",
    [
        ("logits", Dict[str, np.ndarray]),  # by role, with a row for each place that could score enough
        ("priors", np.ndarray),  # of the same places
        ("places", np.ndarray),  # the place of each pair of a place and a class that scores enough, best first
        ("scores", np.ndarray),  # of each pair
        ("class_indices", np.ndarray),  # of each pair
    ],
)


class Decoder:
    """Turns one picture's outputs into the boxes that score at least `score`, suppressed at an overlap of `nms`.

    The board gives its C library as `loops`. `score` may be changed between pictures.
    """

    def __init__(
        self, model: Description, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS, loops: Optional[Loops] = None
    ) -> None:
        require_thresholds(score, nms)
        self._model = model
        self.score = score
        self._nms = nms
        self._loops = loops or Loops()
        self._fields = [model.fields(head) for head in range(len(model.heads))]
        self._priors = [model.priors(head).reshape(-1, 6) for head in range(len(model.heads))]

    def decode(self, outputs: Sequence[np.ndarray], scales: Sequence[float], size: Size) -> Detections:
        """The boxes of a picture of `size`, in its own pixels, best first. They do not refer to `outputs`.

        The real values of an output are its entries times its scale.
        """
        return self._decoded(outputs, scales, size, self.score)

    def decode_tiles(
        self, outputs: Sequence[Sequence[np.ndarray]], scales: Sequence[float], tiles: Sequence[Tile]
    ) -> Detections:
        """The boxes of a picture, as `decode` gives them, from the outputs for each of its tiles.

        Tiles are decoded down to a lower score, since a part of an object may score much less than the rest.
        """
        if len(tiles) == 1:
            return self.decode(outputs[0], scales, tiles[0].size)
        lowest = min(self.score, LEAST_PIECE_SCORE)
        each_tile = [self._decoded(each, scales, tile.size, lowest) for each, tile in zip(outputs, tiles)]
        return join_tiles(each_tile, tiles, self.score)

    def _decoded(self, outputs: Sequence[np.ndarray], scales: Sequence[float], size: Size, score: float) -> Detections:
        """The boxes that `decode` would give at another lowest score."""
        if self._model.heads[0].voting:
            candidates = self._candidates(outputs, scales, VOTING_SHARE * score)
            kept, boxes = self._voted(candidates, score)
        else:
            candidates = self._candidates(outputs, scales, score)
            kept, boxes = self._kept(candidates)
        places = candidates.places[kept]
        placement = self._model.preprocessor.placement(size)
        left, top, width, height = placement
        zoom = size[0] / width, size[1] / height
        rotated = None
        if ANGLE in candidates.logits:
            rotated = zoomed_boxes(boxes - (left, top, 0, 0, 0), zoom)
            corners = upright_corners(rotated)
        else:
            corners = (boxes - (left, top, left, top)) * (zoom + zoom)
        corners = np.minimum(np.maximum(corners, 0), size + size)
        corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2])  # plain distances may be negative

        found = Detections(corners, candidates.scores[kept], candidates.class_indices[kept], self._model.classes)
        found.rotated = rotated
        if KEYPOINTS in candidates.logits:
            found.keypoints = self._keypoints(candidates, places)
            points = (found.keypoints[..., :2] - (left, top)) * zoom
            found.keypoints[..., :2] = np.minimum(np.maximum(points, 0), size)
        if COEFFICIENTS in candidates.logits:
            found.masks = self._masks(outputs, candidates.logits[COEFFICIENTS][places], corners, size, placement)
            for mask in found.masks.box_masks:
                mask.detach()
        return found

    def unsuppressed(self, outputs: Sequence[np.ndarray], scales: Sequence[float]) -> Detections:
        """Every box that scores enough, in the input's pixels, best first. It has a row for each class that does.

        Its masks refer to `outputs`.
        """
        candidates = self._candidates(outputs, scales, self.score)
        places = candidates.places
        boxes = self._boxes(candidates.logits, candidates.priors)
        corners = upright_corners(boxes) if ANGLE in candidates.logits else boxes
        found = Detections(corners[places], candidates.scores, candidates.class_indices, self._model.classes)
        if ANGLE in candidates.logits:
            found.rotated = boxes[places]
        if KEYPOINTS in candidates.logits:
            found.keypoints = self._keypoints(candidates, places)
        if COEFFICIENTS in candidates.logits:
            size = self._model.preprocessor.width, self._model.preprocessor.height
            found.masks = self._masks(outputs, candidates.logits[COEFFICIENTS], corners, size, (0, 0) + size)[places]
        return found

    def _kept(self, candidates: _Candidates) -> Tuple[np.ndarray, np.ndarray]:
        """The indices of the pairs of a place and a class that are kept, and their boxes, as `_boxes` gives them."""
        boxes = self._boxes(candidates.logits, candidates.priors)[candidates.places]
        if self._model.heads[0].one_to_one:
            kept = np.arange(min(len(boxes), MAX_ONE_TO_ONE))
        elif ANGLE in candidates.logits:
            kept = self._loops.kept_rotated_rows(boxes, candidates.class_indices, max(self._nms, _LEAST_PROBIOU))
        else:
            kept = self._loops.kept_rows(boxes, candidates.class_indices, self._nms)
        return kept, boxes[kept]

    def _voted(self, candidates: _Candidates, score: float) -> Tuple[np.ndarray, np.ndarray]:
        """As `_kept`, with box voting. The candidates under `score` only vote."""
        corners = self._boxes(candidates.logits, candidates.priors)[candidates.places]
        count = np.count_nonzero(candidates.scores >= score)
        kept = self._loops.kept_rows(corners[:count], candidates.class_indices[:count], self._nms)
        overlap = max(VOTING_OVERLAP, self._nms)
        return kept, self._loops.voted_corners(corners, candidates.scores, candidates.class_indices, kept, overlap)

    def _boxes(self, logits: Dict[str, np.ndarray], priors: np.ndarray) -> np.ndarray:
        """The box of each place, in the input's pixels: a rotated one if the model has angles, or else corners."""
        head = self._model.heads[0]
        if head.angle_coding:
            return head.angle_coding.rotated(logits[BOX], logits[ANGLE], priors)
        return np.asarray(head.coding.corners(NUMPY, logits[BOX], priors))

    def _keypoints(self, candidates: _Candidates, places: np.ndarray) -> np.ndarray:
        """The keypoints of some of the candidates' places, in the input's pixels."""
        coding = self._model.heads[0].keypoint_coding
        assert coding
        return coding.keypoints(candidates.logits[KEYPOINTS][places], candidates.priors[places])

    def _masks(
        self,
        outputs: Sequence[np.ndarray],
        coefficients: np.ndarray,
        corners: np.ndarray,
        size: Size,
        placement: Sequence[int],
    ) -> Masks:
        """The masks of boxes in a picture of `size`, which lies at `placement` in the input."""
        shape = self._model.shapes[self._model.prototypes]
        prototypes = outputs[self._model.prototypes].reshape(shape)
        shrink = shape[1] / self._model.preprocessor.width, shape[0] / self._model.preprocessor.height
        in_prototypes = [side * factor for side, factor in zip(placement, shrink + shrink)]
        return Masks(
            BoxMask(prototypes, weights, box, size, in_prototypes, self._loops)
            for weights, box in zip(coefficients, corners.tolist())
        )

    def _candidates(self, outputs: Sequence[np.ndarray], scales: Sequence[float], score: float) -> _Candidates:
        """The pairs of a place and a class that have at least `score`, with the logits of their places."""
        lowest_logit = math.log(score / (1 - score))
        logits, priors = self._likely_places(outputs, scales, lowest_logit)
        # No score is above its class's sigmoid, so most logits need none. exp() is slow on the board.
        hits = np.flatnonzero(logits[CLASSES] >= lowest_logit - _ROUNDING)
        places, classes = np.divmod(hits, len(self._model.classes))
        scores = NUMPY.sigmoid(logits[CLASSES].ravel()[hits])
        if OBJECTNESS in logits:
            scores *= NUMPY.sigmoid(logits[OBJECTNESS][places, 0])
        passing = np.flatnonzero(scores >= score)
        # Rounded, so that the ties which int8 makes are broken alike by every maths library.
        scores = scores[passing].round(9)
        order = (-scores).argsort(kind="mergesort")
        chosen = passing[order]
        return _Candidates(logits, priors, places[chosen], scores[order], classes[chosen])

    def _likely_places(
        self, outputs: Sequence[np.ndarray], scales: Sequence[float], lowest_logit: float
    ) -> Tuple[Dict[str, np.ndarray], np.ndarray]:
        """The real logits, by role, and the priors of the few places in all heads that could score enough."""
        parts = {role: [] for role in self._fields[0]}  # type: Dict[str, List[np.ndarray]]
        priors = []
        for head, fields, head_priors in zip(self._model.heads, self._fields, self._priors):
            rows = {
                role: outputs[output].reshape(len(head_priors), -1)[:, start:stop]
                for role, (output, start, stop) in fields.items()
            }
            scale = scales[fields[head.confidence_role].output]
            chosen = self._passing(rows[head.confidence_role], lowest_logit / scale)
            priors.append(head_priors.take(chosen, axis=0))
            for role, field in fields.items():
                parts[role].append(rows[role][chosen].astype(np.float64) * scales[field.output])
        logits = {role: np.concatenate(each) for role, each in parts.items()}
        return logits, np.concatenate(priors)

    def _passing(self, confidences: np.ndarray, lowest: float) -> np.ndarray:
        """The rows of `confidences` that have an entry of at least `lowest`. int8 ones are compared as they are.

        No score is above the sigmoid of its objectness, or of its class's logit, so the other rows need no float work.
        """
        if confidences.dtype == np.int8:
            lowest = min(max(math.floor(lowest), -128), 127)
        return self._loops.passing_rows(confidences, lowest)
