"""What every reader of a label format is given, what it returns, and the helpers that it parses with."""

import math
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from yolo2dpu.common.errors import UserError

if TYPE_CHECKING:
    from yolo2dpu.board.model.detections import Detections

# What parsing raises when a file's content has the wrong shape or type.
MALFORMED = (KeyError, IndexError, TypeError, ValueError, OverflowError, AttributeError)

# What a model may give for an object beside its box. Each is the name of a column of `Detections`.
ShapeKind = Literal["keypoints", "masks", "rotated"]
Rle = dict[str, Any]  # a mask in COCO's compressed run-length encoding: "size", as [height, width], and "counts"
# Who answers for a picture's labels. "nobody" is for a picture that an export lists, and says that nobody has opened.
Author = Literal["person", "model", "nobody"]


class ObjectShape(NamedTuple):
    """What a label says of an object beside its box, in the box's units. A field that it does not give is empty."""

    keypoints: Sequence[float] = ()  # x, y and visibility of each. One with a visibility of 0 is not labelled
    polygons: Sequence[Sequence[float]] = ()  # the parts of its mask, each with the x and y of its corners in turn
    rle: Rle | None = None  # its mask, in place of polygons
    area: float = 0


class KeypointLayout(NamedTuple):
    """A pose set's `kpt_shape`."""

    keypoints: int
    values_each: int  # x, y and perhaps a visibility


class UnknownFormat(UserError):
    """A file is not in its reader's format after all. The caller adds the list of formats to the message."""


@dataclass(frozen=True, slots=True)
class PictureLabels:
    """What a label file says of one picture."""

    name: str  # the picture's, as the file spells it
    boxes: "Detections"
    size: tuple[int, int] | None = None  # the width and height that the labels assume, if they say
    image_id: int | str | None = None
    in_fractions: bool = False  # the boxes are in fractions of the picture's sides, not in pixels
    shapes: Sequence[ObjectShape] = ()  # one for each box, or none at all
    author: Author | None = None  # if the file tells


@dataclass(frozen=True, slots=True)
class FileLabels:
    """The content of one label file."""

    pictures: list[PictureLabels]
    categories: dict[int | str, str] = field(default_factory=dict)  # class names by id, if the file lists them
    left_out: Counter[str] = field(default_factory=Counter)  # how many shapes are not boxes, by kind
    unwanted: Sequence[str] = ()  # pictures that the file lists, and that were not asked for
    polygons_like_poses: Sequence[bool] = ()  # for each polygon of a YOLO file, whether it may be a pose


@dataclass(frozen=True)
class SetContext:
    """What a reader may need to know of the data set around its file."""

    wanted: Container[str]  # the file names of the pictures at hand
    keypoint_layout: Callable[[Path], KeypointLayout | None]  # for a label file, that of its set, if it has one
    shape_kind: ShapeKind | None = None  # what to read beside the boxes
    split: str | None = None  # that of the pictures at hand, if the set has splits


@dataclass(frozen=True)
class Format:
    """A format of label files: how one is recognised, and the function that reads it."""

    name: str  # for messages
    read: Callable[[Path, SetContext], FileLabels]
    suffix: str
    signature: str = ""  # a regular expression that is found in a file's first 64 kB
    per_picture: bool = False  # a file labels the one picture that it is named after. If not, it is a set file
    numbered: bool = False  # the reader gives class numbers as labels, and their names are in another file
    lists_unlabelled: bool = False  # tools list every picture of a task in it, labelled or not


class BoxesBuilder:
    """Collects one picture's true boxes, one at a time, into `Detections`."""

    def __init__(self) -> None:
        self._labels: list[str] = []
        self._xywh: list[float] = []
        self._ignored: list[bool] = []

    def __len__(self) -> int:
        return len(self._labels)

    def add(self, label: str, left: float, top: float, width: float, height: float, ignored: bool = False) -> None:
        """Add a box by its top left corner and size. `ignored` is for COCO's "crowd" and VOC's "difficult"."""
        self._labels.append(label)
        self._xywh += left, top, width, height
        self._ignored.append(ignored)

    def add_corners(self, label: str, corners: Sequence[float], ignored: bool = False) -> None:
        """Add a box by its left, top, right and bottom. Swapped corners give a negative size, for reading.py to see."""
        left, top, right, bottom = corners
        self.add(label, left, top, right - left, bottom - top, ignored)

    def add_around(self, label: str, xs: Sequence[float], ys: Sequence[float], ignored: bool = False) -> None:
        """Add the smallest box that holds some points."""
        self.add_corners(label, (min(xs), min(ys), max(xs), max(ys)), ignored)

    def build(self, keep_integers: bool = False) -> "Detections":
        """The boxes so far. With `keep_integers`, a number that was added as an `int` is later stored as one."""
        from yolo2dpu.datasets.boxes import from_lists

        return from_lists(self._labels, self._xywh, self._ignored, keep_integers)


def number(text: object) -> float:
    """Parse a finite number with a decimal point or a decimal comma, or raise ValueError."""
    value = text if isinstance(text, float) else float(str(text).replace(",", "."))  # JSON gives floats as they are
    if not math.isfinite(value):
        raise ValueError(text)
    return value


def outline_length(polygon: Sequence[float]) -> float:
    """The length of the path through a polygon's corners, whose x and y are given in turn.

    It needs a limit, since pycocotools keeps every step along the path, and crashes when memory runs out.
    """
    corners = zip(polygon[0::2], polygon[1::2], strict=True)
    return sum(math.dist(one, other) for one, other in pairwise(corners))


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """Parse the picture's size that a label file states. It is None if a side is absent or 0."""
    size = int(number(width or 0)), int(number(height or 0))
    return size if all(size) else None
