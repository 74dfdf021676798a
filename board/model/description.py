"""What a model's input and outputs mean: all of model.json that the runtime needs.

A head gives the boxes of one grid of cells. It has one or more of the network's outputs, each with a role.
"""

from typing import Any, Dict, List, NamedTuple, Sequence, Tuple, Type

import numpy as np

from .codings import CODINGS, NUMPY, Array, ArrayOps, BoxCoding, ExpCoding
from .preprocessing import GREY, LETTERBOX, RESIZES, Preprocessor

DESCRIPTION_VERSION = 3  # 2 added `resize`, `padding` and a head's `kind`, and 3 a head's `outputs`
FIELDS_BEFORE_CLASSES = 5  # in a head with anchors, x, y, w, h and objectness come before the classes of each
_LARGEST_SIDE = 8192

# The roles of outputs. A merged one has, anchor by anchor, the box, any objectness and the classes, as in Darknet.
BOX = "box"
OBJECTNESS = "objectness"
CLASSES = "classes"
MERGED = "merged"

Shape = Tuple[int, ...]  # rows, columns, channels
Anchor = Tuple[float, float]  # width and height, in input pixels

_Head = NamedTuple(
    "_Head",
    [("anchors", Tuple[Anchor, ...]), ("scale_x_y", float), ("coding", Type[BoxCoding]), ("roles", Tuple[str, ...])],
)
_Field = NamedTuple("_Field", [("output", int), ("start", int), ("stop", int)])


class Head(_Head):
    """The part of a network that gives the boxes of one grid: its anchors, its box coding and its outputs' roles."""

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
    ],
)


class Field(_Field):
    """Where a head has one role's values: in which of the network's outputs, and at which channels of each anchor."""


class Description(_Description):
    """A model without its layers. `shapes` has one entry for each output: the first head's outputs, then the next's."""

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
        """Where a head has its box, its objectness if it has any, and its classes, by their roles."""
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
        anchors, scale_x_y, coding, _ = self.heads[head]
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
        anchors = tuple((width, height) for width, height in head["anchors"])
        coding = CODINGS[head.get("kind", ExpCoding.name)]
        heads.append(Head(anchors, head["scale_x_y"], coding, tuple(output["role"] for output in outputs)))
        shapes += [tuple(output["shape"]) for output in outputs]
    for shape in [preprocessor.shape] + shapes:
        _require(len(shape) == 3 and all(type(side) is int and 0 < side <= _LARGEST_SIDE for side in shape))

    description = Description(preprocessor, tuple(heads), tuple(shapes), tuple(classes))
    for index in range(len(heads)):
        _check_head(description, index)
    return description


def _check_head(description: Description, index: int) -> None:
    """Raise ValueError unless a head's outputs fit its anchors and the classes, and its coding is the first's."""
    anchors, scale_x_y, coding, roles = description.heads[index]
    _require(coding is description.heads[0].coding and roles in ((MERGED,), separate_roles(coding)))
    _require(len(anchors) > 0 if coding.has_anchors else len(anchors) == 1)
    _require(0 < scale_x_y < 100 and all(0 < side < 1e6 for anchor in anchors for side in anchor))
    for output in description.outputs_of(index):
        rows, columns, channels = description.shapes[output]
        _require((rows, columns) == description.grid(index) and channels % len(anchors) == 0)
    widths = {role: stop - start for role, (_, start, stop) in description.fields(index).items()}
    _require(coding.allows(widths[BOX]) and widths[BOX] == description.fields(0)[BOX].stop)
    _require(widths[CLASSES] == len(description.classes) and widths.get(OBJECTNESS, 1) == 1)


def _require(holds: bool) -> None:
    """Raise ValueError unless a condition holds."""
    if not holds:
        raise ValueError
