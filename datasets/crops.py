"""Small pictures of a set's objects, about as many of each class, and the features that they are compared by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from yolo2dpu.board.sources.image_decoding import JPEG_START
from yolo2dpu.common.machine import parallel_map
from yolo2dpu.datasets.boxes import labels_of
from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.datasets.images import Photo
from yolo2dpu.datasets.sampling import shuffled

_SIDE = 32  # of a crop, in pixels
_CELL = 8  # the side of a cell with one histogram of edges
_DIRECTIONS = 8
_SMALLEST_BOX = 4  # pixels a side
_MOST_PER_CLASS = 60
_MOST_PER_PICTURE = 4  # of one class
_MOST_CROPS = 900
_MOST_PICTURES = 400
_REDUCED_READS = {2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4, 8: cv2.IMREAD_REDUCED_COLOR_8}


@dataclass(frozen=True)
class Crops:
    """Objects cut from their pictures, in the order of their classes."""

    pixels: np.ndarray  # uint8 [crops, side, side, RGB]
    places: np.ndarray  # [crops, 3]: the box's middle, from -1 at the left to 1, and the logs of its relative sides
    class_indices: np.ndarray
    picture_indices: np.ndarray
    classes: list[str]

    def mirrored(self) -> "Crops":
        """The same objects in their pictures' mirror images."""
        return replace(self, pixels=self.pixels[:, :, ::-1].copy(), places=self.places * (-1, 1, 1))

    def features(self) -> dict[str, np.ndarray]:
        """Several descriptions of each crop, by name, each as [crops, values].

        They are kept apart, since a few dozen crops cannot show which of hundreds of values matter.
        """
        count = len(self.pixels)
        column = self.pixels.reshape(-1, _SIDE, 3)  # OpenCV converts one image at a time
        lab = cv2.cvtColor(column, cv2.COLOR_RGB2Lab)
        thumbnails = cv2.resize(lab, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        hsv = cv2.cvtColor(column, cv2.COLOR_RGB2HSV_FULL).reshape(self.pixels.shape)
        hue, saturation, value = np.moveaxis(_middle(hsv), 2, 0)
        chroma = (saturation * value * np.exp(2j * np.pi / 256 * hue)).mean(axis=1)
        angle = np.angle(chroma)
        features = {
            "edges": _edge_histograms(self.pixels),
            "thumbnail": thumbnails.reshape(count, -1),
            "colour": _middle(lab.reshape(self.pixels.shape)).mean(axis=1),
            "hue": np.column_stack([np.cos(angle), np.sin(angle)]),
            "saturation": np.log1p(saturation.mean(axis=1, keepdims=True)),
            "brightness": np.log1p(value.mean(axis=1, keepdims=True)),
            "size": self.places[:, 1:],
            "place": self.places[:, :1],
        }
        return {name: values.astype(np.float32) for name, values in features.items()}


def sample_crops(entries: Sequence[Entry], fewest: int, seed: int) -> Crops | None:
    """Cut a bounded, seeded sample of the boxes, of the classes that are on at least `fewest` pictures.

    It is None unless there are two such classes.
    """
    chosen = _choose_boxes(shuffled(entries, seed), fewest)
    classes = sorted({name for _, by_class in chosen for name in by_class})
    if len(classes) < 2:
        return None
    pixels = []
    places = []
    class_indices = []
    picture_indices = []
    for picture_index, cut in enumerate(parallel_map(lambda each: _cut(*each), chosen)):
        for name, crop, place in cut:
            pixels.append(crop)
            places.append(place)
            class_indices.append(classes.index(name))
            picture_indices.append(picture_index)
    order = np.argsort(class_indices, kind="stable")
    columns = [np.array(column)[order] for column in (pixels, places, class_indices, picture_indices)]
    return Crops(columns[0], columns[1], columns[2], columns[3], classes)


def _choose_boxes(entries: Sequence[Entry], fewest: int) -> list[tuple[Entry, dict[str, list[int]]]]:
    """Some entries, each with the indices of its boxes to cut, by class.

    The classes take turns to choose a picture, so that a rare one gets as many as a common one. Every class gives one
    box of each of its pictures before any gives a second.
    """
    boxes_of = list(map(_usable_boxes, entries))
    pictures_of: dict[str, list[int]] = {}
    for picture, by_class in enumerate(boxes_of):
        for name in by_class:
            pictures_of.setdefault(name, []).append(picture)
    pictures_of = {name: pictures for name, pictures in pictures_of.items() if len(pictures) >= fewest}
    per_class = min(_MOST_PER_CLASS, max(_MOST_CROPS // max(len(pictures_of), 1), fewest))
    taken: set[int] = set()
    for turn in range(per_class):
        if turn < fewest or len(taken) < _MOST_PICTURES:
            taken.update(pictures[turn] for pictures in pictures_of.values() if turn < len(pictures))
    chosen: dict[int, dict[str, list[int]]] = {}
    for name, pictures in pictures_of.items():
        at_hand = [picture for picture in pictures if picture in taken]
        ranked = sorted((rank, each, box) for each in at_hand for rank, box in enumerate(boxes_of[each][name]))
        for _, picture, box in ranked[:per_class]:
            chosen.setdefault(picture, {}).setdefault(name, []).append(box)
    return [(entries[picture], by_class) for picture, by_class in chosen.items()]


def _usable_boxes(entry: Entry) -> dict[str, list[int]]:
    """The indices of a picture's first few boxes of each class that are neither ignored nor tiny."""
    labels = labels_of(entry.boxes)
    usable = ~entry.boxes.ignored & (entry.boxes.sizes.min(axis=1) >= _SMALLEST_BOX)
    by_class: dict[str, list[int]] = {}
    for index in np.flatnonzero(usable).tolist():
        by_class.setdefault(labels[index], []).append(index)
    return {name: indices[:_MOST_PER_PICTURE] for name, indices in by_class.items()}


def _cut(entry: Entry, by_class: dict[str, list[int]]) -> list[tuple[str, np.ndarray, list[float]]]:
    """The class, the pixels and the place of some boxes, which must lie inside their picture."""
    chosen = [index for indices in by_class.values() for index in indices]
    picture, reduction = _reduced_pixels(entry.photo, entry.boxes.sizes[chosen].min() / _SIDE)
    height, width, _ = picture.shape
    corners = (entry.boxes.corners / reduction).round().astype(int)
    cut = []
    for name, indices in by_class.items():
        for left, top, right, bottom in corners[indices].tolist():
            crop = cv2.resize(picture[top:bottom, left:right], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
            sides = np.log(np.array([right - left, bottom - top]) / max(width, height))
            cut.append((name, crop[..., ::-1], [(left + right) / width - 1, *sides]))
    return cut


def _reduced_pixels(photo: Photo, most: float) -> tuple[np.ndarray, int]:
    """An upright BGR picture that is up to `most` times smaller, and that factor. A JPEG decodes much faster so."""
    factor = max((each for each in _REDUCED_READS if each <= most), default=1)
    data = photo.encoded()
    if factor == 1 or photo.by_pillow or not data.startswith(JPEG_START):
        return photo.decoded(data), 1
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), _REDUCED_READS[factor])), factor


def _middle(crops: np.ndarray) -> np.ndarray:
    """The pixels of each crop's middle quarter, which has the least background, as floats [crops, pixels, 3]."""
    span = slice(_SIDE // 4, -_SIDE // 4)
    return crops[:, span, span].reshape(len(crops), -1, 3).astype(np.float32)


def _edge_histograms(crops: np.ndarray) -> np.ndarray:
    """Histograms of oriented gradients: the share of each crop's edges that is in each cell and direction."""
    count = len(crops)
    down, across = np.gradient(crops.astype(np.float32), axis=(1, 2))
    # The three channels' structure tensors add up, so that an edge between two colours of one brightness counts.
    cosine = np.einsum("...c,...c", across, across) - np.einsum("...c,...c", down, down)
    sine = 2 * np.einsum("...c,...c", across, down)
    strength = np.sqrt(np.hypot(cosine, sine))
    direction = np.rint(np.arctan2(sine, cosine) * (_DIRECTIONS / (2 * np.pi))).astype(int) % _DIRECTIONS
    cells = _SIDE // _CELL
    cell_of = np.arange(_SIDE) // _CELL
    cell = (np.arange(count)[:, None, None] * cells + cell_of[:, None]) * cells + cell_of
    bins = (cell * _DIRECTIONS + direction).ravel()
    histograms = np.bincount(bins, strength.ravel(), count * cells**2 * _DIRECTIONS).reshape(count, -1)
    return np.asarray(np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + 1e-6)))
