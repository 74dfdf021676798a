"""Boxes with their scores and classes, held in columns. It is the one type for found boxes and for true ones."""

import weakref
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple, Union, overload

import numpy as np

from .coco import rle_of
from .drawing import annotated, as_jpeg
from .masks import BoxMask, Masks
from .preprocessing import bgr_of

_Detection = NamedTuple(
    "_Detection", [("label", str), ("class_index", int), ("score", float), ("box", Tuple[float, ...])]
)
_COLUMNS = "corners", "scores", "class_indices", "image_indices", "ignored", "tracks", "keypoints", "rotated", "masks"
_KEYPOINT_UNITS = np.array([100, 100, 1000])  # JSON has hundredths of a pixel, and thousandths of visibility
NO_TRACK = 0  # in the column `tracks`, whose numbers start at 1


class Detection(_Detection):
    """One row of `Detections`. `box` is left, top, right and bottom, in the pixels of the original picture.

    These are no part of the tuple, which unpacks as four. Each is None if the box has none:

    track: the number that a `Tracker` gave the object.
    keypoints: [keypoints, 3], with each one's x and y in pixels, and its visibility from 0 to 1.
    mask: booleans of the picture's size. `box_mask` is what they are made from, when first asked for.
    rotated: the centre's x and y, the width and the height in pixels, and radians clockwise. `box` is then around it.
    """

    track = None  # type: Optional[int]
    keypoints = None  # type: Optional[np.ndarray]
    box_mask = None  # type: Optional[BoxMask]
    rotated = None  # type: Optional[Tuple[float, ...]]
    _mask = None  # type: Optional[np.ndarray]

    @property
    def mask(self) -> Optional[np.ndarray]:
        """Which of the picture's pixels show the object, as [rows, columns], or None if the model gives no masks."""
        if self._mask is None and self.box_mask is not None:
            self._mask = self.box_mask.whole()
        return self._mask

    def _replace(self, **fields: Any) -> "Detection":
        """A copy with other values in the named fields, and the same track, keypoints, mask and rotated box."""
        changed = super()._replace(**fields)
        vars(changed).update(vars(self))
        return changed

    def __repr__(self) -> str:
        parts = [super().__repr__()[:-1]]
        if self.track is not None:
            parts.append("track={}".format(self.track))
        if self.keypoints is not None:
            parts.append("keypoints=<{} points>".format(len(self.keypoints)))
        if self.box_mask is not None:
            parts.append("mask=<{}x{}>".format(*self.box_mask.size))
        if self.rotated is not None:
            parts.append("rotated={}".format(self.rotated))
        return ", ".join(parts) + ")"


class Detections(Sequence[Detection]):
    """Boxes as parallel arrays, with a row for each box. It is also a sequence of `Detection`.

    An integer index gives one `Detection`. A slice, a mask or an array of indices gives those rows as `Detections`.

    corners: [boxes, 4], with left, top, right and bottom in pixels. Only a label reader may give fractions.
    scores: from 0 to 1. A true box has 1.
    class_indices: places in `classes`, which has the name of every class.
    image_indices: for the boxes of a whole set of pictures, the index of each one's picture. By default 0.
    ignored: true boxes that count as neither found nor missed, such as COCO's crowds. By default none.
    tracks: each box's track, or NO_TRACK, which is the default.
    keypoints: [boxes, keypoints, 3], or None. This and the next two are as in `Detection`.
    rotated: [boxes, 5], or None.
    masks: a sequence that makes a row's mask when it is indexed, or None.

    `seconds` is the time of the frame that the boxes were found in, if that came from a video or a camera.
    """

    def __init__(
        self,
        corners: np.ndarray,
        scores: np.ndarray,
        class_indices: np.ndarray,
        classes: Sequence[str],
        image_indices: Optional[np.ndarray] = None,
        ignored: Optional[np.ndarray] = None,
        tracks: Optional[np.ndarray] = None,
        keypoints: Optional[np.ndarray] = None,
        rotated: Optional[np.ndarray] = None,
        masks: Optional[Masks] = None,
    ) -> None:
        self.corners = corners
        self.scores = scores
        self.class_indices = class_indices
        self.classes = classes
        self.image_indices = np.zeros(len(scores), np.intp) if image_indices is None else image_indices
        self.ignored = np.zeros(len(scores), bool) if ignored is None else ignored
        self.tracks = np.zeros(len(scores), np.intp) if tracks is None else tracks
        self.keypoints = keypoints
        self.rotated = rotated
        self.masks = masks
        self.seconds = None  # type: Optional[float]
        self._picture = None  # type: Optional[weakref.ref[np.ndarray]]

    @classmethod
    def of_images(cls, each_image: Sequence["Detections"], first: int = 0) -> "Detections":
        """Join the boxes of one or more pictures, which are numbered from `first` in the column `image_indices`."""
        columns = {name: _joined([getattr(each, name) for each in each_image]) for name in each_image[0]._columns}
        counts = [len(each) for each in each_image]
        columns["image_indices"] = np.repeat(first + np.arange(len(each_image)), counts)
        return each_image[0].replace(**columns)

    def on_image(self, index: int) -> "Detections":
        """The rows that belong to one picture of a set."""
        rows = np.flatnonzero(self.image_indices == index)
        return self[rows]

    @property
    def sizes(self) -> np.ndarray:
        """Each box's width and height, as [boxes, 2]."""
        return np.asarray(self.corners[:, 2:] - self.corners[:, :2])

    @property
    def _columns(self) -> Dict[str, Any]:
        """The columns that are not None, by name."""
        values = vars(self)
        return {name: values[name] for name in _COLUMNS if values[name] is not None}

    def replace(self, **columns: Any) -> "Detections":
        """A copy with other values in the named columns. The other columns are shared."""
        changed = Detections(classes=self.classes, **dict(self._columns, **columns))
        changed.seconds = self.seconds
        changed._picture = self._picture
        return changed

    def zoomed(self, zoom: float) -> "Detections":
        """A copy whose boxes and keypoints suit a picture `zoom` times as large. Masks are drawn to fit any size."""
        keypoints = None if self.keypoints is None else self.keypoints * (zoom, zoom, 1)
        rotated = None if self.rotated is None else self.rotated * (zoom, zoom, zoom, zoom, 1)
        return self.replace(corners=zoom * self.corners, keypoints=keypoints, rotated=rotated)

    def show_on(self, picture: np.ndarray) -> None:
        """Have a notebook show these boxes on `picture`, for as long as someone else keeps that picture.

        The reference is weak, or a list of results would hold every frame of a video.
        """
        self._picture = weakref.ref(picture)

    def as_json(self) -> List[Dict[str, Any]]:
        """The rows as they stand in JSON lines and in detections.json. A row has no member that would be None."""
        return [_as_json(found) for found in self]

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        columns = self.corners.tolist(), self.scores.tolist(), self.class_indices.tolist(), self.tracks.tolist()
        for row, (corners, score, index, track) in enumerate(zip(*columns)):
            found = Detection(self.classes[index], index, score, tuple(corners))
            if track != NO_TRACK:
                found.track = track
            if self.keypoints is not None:
                found.keypoints = self.keypoints[row]
            if self.rotated is not None:
                found.rotated = tuple(self.rotated[row].tolist())
            if self.masks is not None:
                found.box_mask = self.masks.box_masks[row]
            yield found

    @overload
    def __getitem__(self, rows: int) -> Detection: ...

    @overload
    def __getitem__(self, rows: Union[slice, np.ndarray]) -> "Detections": ...

    def __getitem__(self, rows: Union[int, slice, np.ndarray]) -> Union[Detection, "Detections"]:
        if isinstance(rows, (int, np.integer)):
            return next(iter(self[np.array([rows])]))
        return self.replace(**{name: column[rows] for name, column in self._columns.items()})

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Detections) and not self._has_shapes_of(other):
            return False
        return isinstance(other, (Detections, list)) and list(self) == list(other)

    def _has_shapes_of(self, other: "Detections") -> bool:
        """Whether these boxes have the same keypoints, rotated boxes and masks as the others."""
        pairs = (self.keypoints, other.keypoints), (self.rotated, other.rotated)  # type: Sequence[Tuple[Any, Any]]
        return all(np.array_equal(*pair) for pair in pairs) and self.masks == other.masks

    def __repr__(self) -> str:
        return repr(list(self))

    def __getstate__(self) -> Dict[str, Any]:
        return dict(self.__dict__, _picture=None)  # a weak reference cannot be pickled

    def _repr_jpeg_(self) -> Optional[bytes]:
        picture = self._picture() if self._picture else None
        return None if picture is None else as_jpeg(annotated(bgr_of(picture), self))


def _joined(parts: Sequence[Any]) -> Any:
    """One column of several `Detections`, end to end."""
    if isinstance(parts[0], Masks):
        return Masks(each for part in parts for each in part.box_masks)
    return np.concatenate(parts)


def _as_json(found: Detection) -> Dict[str, Any]:
    """A box as a JSON object, with its numbers rounded."""
    members = {
        "label": found.label,
        "class_index": found.class_index,
        "score": round(found.score, 5),
        "box": [round(side, 2) for side in found.box],
    }  # type: Dict[str, Any]
    if found.track is not None:
        members["track"] = found.track
    if found.keypoints is not None:
        members["keypoints"] = (np.rint(found.keypoints * _KEYPOINT_UNITS) / _KEYPOINT_UNITS).tolist()
    if found.box_mask is not None:
        members["mask"] = rle_of(found.box_mask)
    if found.rotated is not None:
        members["rotated"] = [round(value, 2) for value in found.rotated[:4]] + [round(found.rotated[4], 4)]
    return members
