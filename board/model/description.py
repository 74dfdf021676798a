"""What a model's input and outputs mean: all of model.json that the runtime needs.

A head gives the boxes of one grid of cells. It has one or more of the network's outputs, each with a role.
"""

from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple, Type

import numpy as np

from .angles import ANGLE_CODINGS, AngleCoding
from .codings import CODINGS, NUMPY, Array, ArrayOps, BoxCoding, DistanceCoding, ExpCoding
from .keypoints import KeypointCoding
from .preprocessing import GREY, LETTERBOX, RESIZES, Preprocessor
from .tasks import DETECT, OBB, POSE, SEGMENT
from .tiling import Tiling, read_tiling

DESCRIPTION_VERSION = 3  # 2 added `resize`, `padding` and a head's `kind`, and 3 a head's `outputs` and other tasks
FIELDS_BEFORE_CLASSES = 5  # in a head with anchors, x, y, w, h and objectness come before the classes of each
_LARGEST_SIDE = 8192

# The roles of outputs. A merged one has, anchor by anchor, the box, any objectness and the classes, as in Darknet.
BOX = "box"
OBJECTNESS = "objectness"
CLASSES = "classes"
MERGED = "merged"
KEYPOINTS = "keypoints"
COEFFICIENTS = "coefficients"  # of the prototypes, whose weighted sum is a box's mask
ANGLE = "angle"

TASK_OF_ROLE = {KEYPOINTS: POSE, COEFFICIENTS: SEGMENT, ANGLE: OBB}  # such an output is the last of its head

Shape = Tuple[int, ...]  # rows, columns, channels
Anchor = Tuple[float, float]  # width and height, in input pixels

_Head = NamedTuple(
    "_Head",
    [
        ("anchors", Tuple[Anchor, ...]),
        ("scale_x_y", float),
        ("coding", Type[BoxCoding]),
        ("roles", Tuple[str, ...]),
        ("one_to_one", bool),
        ("keypoint_coding", Optional[KeypointCoding]),
        ("angle_coding", Optional[Type[AngleCoding]]),
        ("voting", bool),
    ],
)
_Field = NamedTuple("_Field", [("output", int), ("start", int), ("stop", int)])


class Head(_Head):
    """The part of a network that gives the boxes of one grid: its anchors, its box coding and its outputs' roles.

    A head that is `one_to_one` was trained to give one box for each object, so its boxes are not suppressed.
    It has a `keypoint_coding` or an `angle_coding` if it has an output of that role.
    With `voting`, each box that suppression keeps is refined by those around it.
    """

    def __new__(
        cls,
        anchors: Tuple[Anchor, ...],
        scale_x_y: float,
        coding: Type[BoxCoding],
        roles: Tuple[str, ...],
        one_to_one: bool = False,
        keypoint_coding: Optional[KeypointCoding] = None,
        angle_coding: Optional[Type[AngleCoding]] = None,
        voting: bool = False,
    ) -> "Head":
        """Give the last fields their defaults, which Python 3.5's named tuples cannot have."""
        return super().__new__(
            cls, anchors, scale_x_y, coding, roles, one_to_one, keypoint_coding, angle_coding, voting
        )

    @property
    def confidence_role(self) -> str:
        """The role whose logits tell whether a cell has a box at all."""
        return OBJECTNESS if self.coding.has_objectness else CLASSES


_Description = NamedTuple(
    "_Description",
    [
        ("preprocessor", Preprocessor),
        ("heads", Tuple[Head, ...]),
        ("shapes", Tuple[Shape, ...]),
        ("classes", Tuple[str, ...]),
        ("tiling", Optional[Tiling]),
    ],
)


class Field(_Field):
    """Where a head has one role's values: in which of the network's outputs, and at which channels of each anchor."""


class Description(_Description):
    """A model without its layers. `shapes` has one entry for each output: the first head's outputs, then the next's.

    A model with masks has one more output after those of its heads: the prototypes.
    With a `tiling`, the network's input is one tile of a picture at a time.
    """

    def __new__(
        cls,
        preprocessor: Preprocessor,
        heads: Tuple[Head, ...],
        shapes: Tuple[Shape, ...],
        classes: Tuple[str, ...],
        tiling: Optional[Tiling] = None,
    ) -> "Description":
        """Give the last field its default, which Python 3.5's named tuples cannot have."""
        return super().__new__(cls, preprocessor, heads, shapes, classes, tiling)

    @property
    def task(self) -> str:
        """What the model finds: DETECT, POSE, SEGMENT or OBB."""
        return TASK_OF_ROLE.get(self.heads[0].roles[-1], DETECT) if self.heads else DETECT

    @property
    def prototypes(self) -> int:
        """The index of the output that has the prototypes, in a model with masks."""
        return sum(len(head.roles) for head in self.heads)

    @property
    def keypoint_count(self) -> int:
        """How many keypoints each box has. It is 0 unless the model finds poses."""
        coding = self.heads[0].keypoint_coding
        return self.fields(0)[KEYPOINTS].stop // coding.channels_each if coding else 0

    def outputs_of(self, head: int) -> range:
        """The indices of a head's outputs among the network's."""
        first = sum(len(earlier.roles) for earlier in self.heads[:head])
        return range(first, first + len(self.heads[head].roles))

    def grid(self, head: int) -> Tuple[int, int]:
        """The rows and columns of a head's cells."""
        rows, columns, _ = self.shapes[self.outputs_of(head)[0]]
        return rows, columns

    def stride(self, head: int) -> float:
        """The width of a head's cells, in input pixels."""
        return self.preprocessor.width / self.grid(head)[1]

    def fields(self, head: int) -> Dict[str, Field]:
        """Where a head has its box, its classes and whatever else it gives, by their roles."""
        fields = {}
        for role, output in zip(self.heads[head].roles, self.outputs_of(head)):
            width = self._anchor_width(head, output)
            if role != MERGED:
                fields[role] = Field(output, 0, width)
                continue
            start = width - len(self.classes)
            fields[CLASSES] = Field(output, start, width)
            if self.heads[head].coding.has_objectness:
                start -= 1
                fields[OBJECTNESS] = Field(output, start, start + 1)
            fields[BOX] = Field(output, 0, start)
        return fields

    def channels(self, head: int, role: str) -> Tuple[int, np.ndarray]:
        """The output that has a head's values of one role, and their channels in it, with a row for each anchor."""
        output, start, stop = self.fields(head)[role]
        every = np.arange(self.shapes[output][2]).reshape(len(self.heads[head].anchors), -1)
        return output, every[:, start:stop]

    def logits(self, head: int, outputs: Sequence[Array], ops: ArrayOps = NUMPY) -> Dict[str, Array]:
        """A head's values in the network's outputs, by role, each as [cells of all images, anchors, channels]."""
        anchors = len(self.heads[head].anchors)
        by_anchor = {
            output: ops.reshape(outputs[output], [-1, anchors, self._anchor_width(head, output)])
            for output in self.outputs_of(head)
        }
        return {role: by_anchor[output][..., start:stop] for role, (output, start, stop) in self.fields(head).items()}

    def priors(self, head: int) -> np.ndarray:
        """What a coding needs to know of each place of a head, as [rows, columns, anchors, 6], in input pixels.

        The six are the origin's x and y, scale_x_y times the cell's width and height, and half the anchor's.
        """
        anchors, scale_x_y, coding = self.heads[head][:3]
        rows, columns = self.grid(head)
        cell = np.array([self.preprocessor.width / columns, self.preprocessor.height / rows])
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)[:, :, None]
        priors = np.empty((rows, columns, len(anchors), 6))
        priors[..., 0:2] = coding.origins(cells, scale_x_y) * cell
        priors[..., 2:4] = scale_x_y * cell
        priors[..., 4:6] = np.array(anchors) / 2
        return priors

    def _anchor_width(self, head: int, output: int) -> int:
        """How many channels one of a head's outputs has for each anchor."""
        return self.shapes[output][2] // len(self.heads[head].anchors)


def separate_roles(coding: Type[BoxCoding]) -> Tuple[str, ...]:
    """The roles of a head that has an output for each, in their order."""
    return (BOX, OBJECTNESS, CLASSES) if coding.has_objectness else (BOX, CLASSES)


def read_description(stored: Dict[str, Any]) -> Description:
    """Read the content of a model.json of any version.

    Raises ValueError, KeyError or TypeError unless all that the decoder relies on holds.
    """
    resize = stored.get("resize", LETTERBOX)
    padding = stored.get("padding", GREY)
    preprocessor = Preprocessor(stored["width"], stored["height"], stored["channels"], resize, padding)
    _require(preprocessor.channels in (1, 3) and resize in RESIZES and type(padding) is int and 0 <= padding < 256)
    classes = stored["classes"]
    _require(type(classes) is list and all(type(name) is str for name in classes))

    heads = []
    shapes = []  # type: List[Shape]
    for head in stored["heads"]:
        outputs = head.get("outputs", [{"role": MERGED, "shape": head["shape"]}])
        heads.append(_read_head(head, tuple(output["role"] for output in outputs)))
        shapes += [tuple(output["shape"]) for output in outputs]
    if "prototypes" in stored:
        shapes.append(tuple(stored["prototypes"]["shape"]))
    for shape in [preprocessor.shape] + shapes:
        _require(len(shape) == 3 and all(type(side) is int and 0 < side <= _LARGEST_SIDE for side in shape))

    description = Description(preprocessor, tuple(heads), tuple(shapes), tuple(classes), read_tiling(stored))
    for index in range(len(heads)):
        _check_head(description, index)
    _require(("prototypes" in stored) == (description.task == SEGMENT))
    return description


def _read_head(stored: Dict[str, Any], roles: Tuple[str, ...]) -> Head:
    """Read one entry of a model.json's `heads`, whose outputs have those roles."""
    _require(len(roles) > 0)
    keypoint_coding = stored.get("keypoint_coding")
    angle_coding = stored.get("angle_coding")
    return Head(
        tuple((width, height) for width, height in stored["anchors"]),
        stored["scale_x_y"],
        CODINGS[stored.get("kind", ExpCoding.name)],
        roles,
        stored.get("one_to_one", False),
        KeypointCoding(**keypoint_coding) if keypoint_coding else None,
        ANGLE_CODINGS[angle_coding] if angle_coding else None,
        stored.get("voting", False),
    )


def _check_head(description: Description, index: int) -> None:
    """Raise ValueError unless a head's outputs fit its anchors and the classes, and its coding is the first's."""
    anchors, scale_x_y, coding, roles = description.heads[index][:4]
    box_roles = roles if description.task == DETECT else roles[:-1]
    _require(coding is description.heads[0].coding and box_roles in ((MERGED,), separate_roles(coding)))
    _require(len(anchors) > 0 if coding.has_anchors else len(anchors) == 1)
    _require(0 < scale_x_y < 100 and all(0 < side < 1e6 for anchor in anchors for side in anchor))
    for output in description.outputs_of(index):
        rows, columns, channels = description.shapes[output]
        _require((rows, columns) == description.grid(index) and channels % len(anchors) == 0)
    widths = {role: stop - start for role, (_, start, stop) in description.fields(index).items()}
    _require(coding.allows(widths[BOX]) and widths[BOX] == description.fields(0)[BOX].stop)
    _require(widths[CLASSES] == len(description.classes) and widths.get(OBJECTNESS, 1) == 1)
    _check_task(description, index, widths)


def _check_task(description: Description, index: int, widths: Dict[str, int]) -> None:
    """Raise ValueError unless a head's keypoints, coefficients or angle fit their coding, and are as the first's.

    `widths` has the head's channels for each role.
    """
    head = description.heads[index]
    first = description.heads[0]
    _require(type(head.one_to_one) is bool and head.one_to_one == first.one_to_one)
    _require(head.keypoint_coding == first.keypoint_coding and head.angle_coding is first.angle_coding)
    _require(bool(head.keypoint_coding) == (KEYPOINTS in widths) and bool(head.angle_coding) == (ANGLE in widths))
    _require(type(head.voting) is bool and head.voting == first.voting)
    if description.task == DETECT:
        _require(not (head.voting and head.one_to_one))
        return
    _require(not head.voting)
    role = first.roles[-1]
    _require(head.coding is DistanceCoding and widths[role] == description.fields(0)[role].stop)
    if head.keypoint_coding:
        _require(head.keypoint_coding.allows(widths[role]))
    else:
        _require(widths[role] == (1 if role == ANGLE else description.shapes[-1][2]))


def _require(holds: bool) -> None:
    """Raise ValueError unless a condition holds."""
    if not holds:
        raise ValueError
