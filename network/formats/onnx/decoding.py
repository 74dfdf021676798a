"""Checking a file's own decoding of anchor-free heads against ours, by running it: its nodes differ with each exporter.

Exports stop at different stages, and may take each role to another. So a role has several *forms*, from its raw logits
to its values in pixels, and the file agrees with us if its outputs hold one form of every role.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from yolo2dpu.board.model.angles import SigmoidAngle
from yolo2dpu.board.model.codings import NUMPY, DistanceCoding
from yolo2dpu.board.model.description import ANGLE, BOX, CLASSES, COEFFICIENTS, KEYPOINTS, OBJECTNESS, Description
from yolo2dpu.board.model.tasks import SEGMENT
from yolo2dpu.network.formats.onnx.export import Tail
from yolo2dpu.network.formats.onnx.scenes import TWIN_SCORES, Scene, random_scene, twin_outputs
from yolo2dpu.network.formats.onnx.tables import has_columns, rows_by_score, table_of, table_of_cells

_CHECKED_PIXELS = 64  # of the prototypes

_Form = list[np.ndarray]  # blocks of columns, with a row for each object. Each may be anywhere in the file's outputs
_Forms = tuple[_Form, list[_Form]]  # a role's raw form, and its decoded ones
_Part = tuple[np.ndarray, np.ndarray]  # a table of the file's values, and the index of the object in each row


class Agreement(NamedTuple):
    """How a file's outputs agree with our reading of its heads."""

    decoded: frozenset[str]  # the roles that it decodes as we do. It gives the others raw
    selects: bool  # whether it gives its best boxes, and not every cell's


class DecodingCheck:
    """Runs a file's tail on a scene once, to hold it against any model that has the same outputs and classes."""

    def __init__(self, tail: Tail, description: Description) -> None:
        self._scene = random_scene(description)
        self._results = tail(self._scene.outputs)

    def agreement(self, description: Description) -> Agreement | None:
        """How the file agrees with a description's roles and codings, or None if it does not."""
        if description.task == SEGMENT and not self._gives_prototypes():
            return None
        objects = _Objects(description, self._scene)
        forms = objects.forms()
        every_cell = self._every_cell(description)
        # A file that has the finest grid's scores in their cells must be right in all its grids, not in a selection.
        selects = _decoded_roles(every_cell[-1:], {CLASSES: forms[CLASSES]}) is None
        readings = [every_cell]
        if selects:
            readings = [[part] for part in rows_by_score(self._results, objects.best_scores)]
        for parts in readings:
            decoded = _decoded_roles(parts, forms)
            if decoded is None:
                continue
            if CLASSES in decoded and OBJECTNESS in description.heads[0].roles:
                decoded.add(OBJECTNESS)
            return Agreement(frozenset(decoded), selects)
        return None

    def _every_cell(self, description: Description) -> list[_Part]:
        """For each head, what the file gives at the cells of its objects, if it gives every cell."""
        lengths = [int(np.prod(description.grid(head))) for head in range(len(description.heads))]
        parts = []
        for head in np.unique(self._scene.heads):
            indices = np.flatnonzero(self._scene.heads == head)
            parts.append((table_of_cells(self._results, lengths, head, self._scene.cells[indices]), indices))
        return parts

    def _gives_prototypes(self) -> bool:
        """Whether the prototypes are among the file's outputs, unchanged."""
        prototypes = self._scene.outputs[-1]
        pixels = prototypes.reshape(-1, prototypes.shape[-1])
        rows = np.linspace(0, len(pixels) - 1, _CHECKED_PIXELS).astype(int)
        return has_columns(table_of(self._results, len(pixels), rows), pixels[rows])


def keeps_duplicates(tail: Tail, description: Description) -> bool:
    """Whether a file that selects its best boxes gives both of two that nearly coincide, and so does not suppress."""
    readings = rows_by_score(tail(twin_outputs(description)), TWIN_SCORES)
    return any(len(indices) == len(TWIN_SCORES) for _, indices in readings)


def _decoded_roles(parts: Sequence[_Part], forms: dict[str, _Forms]) -> set[str] | None:
    """The roles that the tables have in a decoded form, or None if there is one that they have in no form."""
    roles = set()
    for role, (raw, decoded) in forms.items():
        if any(_holds(parts, form) for form in decoded):
            roles.add(role)
        elif not _holds(parts, raw):
            return None
    return roles


def _holds(parts: Sequence[_Part], form: _Form) -> bool:
    """Whether every table has every block of a form."""
    return all(has_columns(table, block[indices]) for table, indices in parts for block in form)


class _Objects:
    """The objects of a scene, as we decode them."""

    def __init__(self, description: Description, scene: Scene) -> None:
        self._head = description.heads[0]
        self._size = np.array([description.preprocessor.width, description.preprocessor.height])
        heads = range(len(description.heads))
        logits = [description.logits(head, scene.outputs) for head in heads]
        priors = [description.priors(head).reshape(-1, 6) for head in heads]
        places = list(zip(scene.heads, scene.cells, strict=True))
        self._logits = {role: np.array([logits[head][role][cell, 0] for head, cell in places]) for role in logits[0]}
        self._priors = np.array([priors[head][cell] for head, cell in places])
        self._strides = self._priors[:, 2:3]
        self._scores = expit(self._logits[CLASSES])
        if OBJECTNESS in self._logits:
            self._scores *= expit(self._logits[OBJECTNESS])
        self.best_scores = self._scores.max(axis=1)

    def forms(self) -> dict[str, _Forms]:
        """The forms of each role. Any objectness counts as part of the classes."""
        factors = [self._logits[role] for role in (OBJECTNESS, CLASSES) if role in self._logits]
        best = [self.best_scores[:, None], self._scores.argmax(axis=1)[:, None]]
        forms = {
            BOX: ([self._logits[BOX]], [[block] for block in self._boxes()]),
            CLASSES: (factors, [list(map(expit, factors)), [self._scores], best]),
        }
        if KEYPOINTS in self._logits:
            forms[KEYPOINTS] = [self._logits[KEYPOINTS]], [[block] for block in self._keypoints()]
        if ANGLE in self._logits:
            forms[ANGLE] = [self._logits[ANGLE]], [[block] for block in self._angles()]
        if COEFFICIENTS in self._logits:
            forms[COEFFICIENTS] = [self._logits[COEFFICIENTS]], []
        return forms

    def _boxes(self) -> list[np.ndarray]:
        """The boxes in pixels, cells or fractions of the input, or only as distances from their cells."""
        extent = np.tile(self._size, 2)
        blocks = [box / unit for box in self._boxes_in_pixels() for unit in (1, self._strides, extent)]
        if self._head.coding is DistanceCoding:
            distances = DistanceCoding.distances(NUMPY, self._logits[BOX])
            blocks.append(distances * self._strides)
            if self._logits[BOX].shape[1] > 4:  # or else the distances are the raw form
                blocks.append(distances)
        return blocks

    def _boxes_in_pixels(self) -> list[np.ndarray]:
        """The boxes as centres and sizes. Upright ones also as corners: x or y first, and clipped or not."""
        if self._head.angle_coding:
            return [self._head.angle_coding.rotated(self._logits[BOX], self._logits[ANGLE], self._priors)[:, :4]]
        corners = self._head.coding.corners(NUMPY, self._logits[BOX], self._priors)
        centres = (corners[:, :2] + corners[:, 2:]) / 2
        sizes = corners[:, 2:] - corners[:, :2]
        extent = np.tile(self._size, 2)
        clipped = [corners.clip(0, extent), corners.clip(0, extent - 1)]
        return [np.hstack([centres, sizes]), corners, corners[:, [1, 0, 3, 2]], *clipped]

    def _keypoints(self) -> list[np.ndarray]:
        """The keypoints in pixels or fractions of the input, with any visibility before or after its sigmoid."""
        coding = self._head.keypoint_coding
        assert coding is not None
        keypoints = coding.keypoints(self._logits[KEYPOINTS], self._priors)[..., : coding.channels_each]
        logits = self._logits[KEYPOINTS].reshape(keypoints.shape)
        return [
            np.dstack([keypoints[..., :2] / unit, visibilities]).reshape(len(keypoints), -1)
            for unit in (1, self._size)
            for visibilities in (keypoints[..., 2:], logits[..., 2:])
        ]

    def _angles(self) -> list[np.ndarray]:
        """The angles in radians, or only after their sigmoid. An angle that is its own logit has no such form."""
        if self._head.angle_coding is not SigmoidAngle:
            return []
        return [SigmoidAngle.radians(NUMPY, self._logits[ANGLE]), expit(self._logits[ANGLE])]
