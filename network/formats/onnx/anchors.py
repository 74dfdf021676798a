"""The anchors and the box coding in a file's own decoding, which are measured by running it on chosen logits."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from yolo2dpu.board.model.codings import NUMPY, ExpCoding, SquareCoding
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import BOX, CLASSES, MERGED, OBJECTNESS, Head
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.network.formats.onnx.export import Tail
from yolo2dpu.network.formats.onnx.scenes import BACKGROUND_LOGIT, background
from yolo2dpu.network.model import Model

_LOWEST_SCORE = 0.3
_SCORE_TOLERANCE = 0.003
_CORNER_TOLERANCE = 0.003  # as a share of the input's longer side
_RANDOM_OBJECTS = 24
_ANCHOR_CODINGS = ExpCoding, SquareCoding
# The logits of the boxes that measure the anchors. Small boxes are neither clipped nor suppressed.
_CENTRE_LOGIT = -1.0
_SIZE_LOGITS = -3.0, -4.0


class _Columns(NamedTuple):
    """Where a table of boxes after suppression has the first of its four corner values, the score and the class."""

    corners: int
    score: int
    label: int


# By the table's width. Ultralytics' and Paddle's have 6 columns, and YOLOv7's 7.
_SUPPRESSED_LAYOUTS = {6: [_Columns(0, 4, 5), _Columns(2, 1, 0)], 7: [_Columns(1, 6, 5)]}


def with_anchors_of(tail: Tail, model: Model) -> Iterator[Model]:
    """Yield `model` with the anchors, box coding and scale_x_y that the tail shows, for each reading of its outputs.

    `model` has placeholders for as many anchors as the file may have. The tail decodes one box for each of them, in
    two sizes, and each box is found again by its score.
    """
    scores = np.linspace(0.95, 0.5, sum(len(head.anchors) for head in model.heads))
    runs = [_readings(tail(_one_box_for_each_anchor(model, size, scores)), model) for size in _SIZE_LOGITS]
    for with_larger, with_smaller in zip(*runs, strict=False):
        larger = _corners_by_score(with_larger, scores)
        smaller = _corners_by_score(with_smaller, scores)
        if larger is None or smaller is None:
            continue
        if heads := _heads_from(model, larger, smaller):
            yield replace(model, heads=heads)


def _one_box_for_each_anchor(model: Model, size_logit: float, scores: np.ndarray) -> list[np.ndarray]:
    """Outputs in which each anchor, head by head, has one box of that size and the next of `scores`."""
    outputs = background(model.description)
    places = [(index, anchor) for index, head in enumerate(model.heads) for anchor in range(len(head.anchors))]
    for number, (index, anchor) in enumerate(places):
        column, row = _cell(model, index, anchor)
        cell = row * model.description.grid(index)[1] + column
        logits = model.description.logits(index, outputs)  # views of `outputs`
        logits[BOX][cell, anchor] = _CENTRE_LOGIT, _CENTRE_LOGIT, size_logit, size_logit
        logits[OBJECTNESS][cell, anchor] = -BACKGROUND_LOGIT
        logits[CLASSES][cell, anchor, number % len(model.classes)] = logit(scores[number])
    return outputs


def _cell(model: Model, head: int, anchor: int) -> tuple[int, int]:
    """The column and row at which an anchor is given its box. A head's anchors lie side by side in the middle."""
    rows, columns = model.description.grid(head)
    first = columns // 2 - len(model.heads[head].anchors) // 2
    return (first + anchor) % columns, rows // 2


def _corners_by_score(boxes: Detections, scores: np.ndarray) -> np.ndarray | None:
    """The corners of the box that has each of `scores`, or None unless exactly one box has each."""
    matches = np.abs(boxes.scores[:, None] - scores) < _SCORE_TOLERANCE
    if not (matches.sum(axis=0) == 1).all():
        return None
    return np.asarray(boxes.corners[matches.argmax(axis=0)])


def _heads_from(model: Model, larger: np.ndarray, smaller: np.ndarray) -> tuple[Head, ...]:
    """Work out the heads from the corners of each anchor's box in the two sizes. There are none if those are absurd.

    The ratio of the sizes tells the coding, the sizes then tell the anchors, and the centres tell scale_x_y.
    """
    larger_sides = larger[:, 2:] - larger[:, :2]
    smaller_sides = smaller[:, 2:] - smaller[:, :2]
    if min(larger_sides.min(), smaller_sides.min()) <= 0:
        return ()
    ratio = np.median(larger_sides / smaller_sides)
    growths = {coding: coding.growth(NUMPY, np.array(_SIZE_LOGITS)) for coding in _ANCHOR_CODINGS}
    coding = min(growths, key=lambda each: abs(growths[each][0] / growths[each][1] - ratio))
    larger_growth, smaller_growth = growths[coding]
    # The larger box is the more exact, but by exp() it may be large enough to be clipped.
    anchors = _rounded(smaller_sides / smaller_growth if coding is ExpCoding else larger_sides / larger_growth)
    count = len(model.heads[0].anchors)
    heads = []
    for index in range(len(model.heads)):
        first = index * count
        own = tuple(map(tuple, anchors[first : first + count].tolist()))
        heads.append(Head(own, _scale_x_y(model, index, larger[first]), coding, (MERGED,)))
    return tuple(heads) if all(0 < head.scale_x_y < 100 for head in heads) else ()


def _rounded(sides: np.ndarray) -> np.ndarray:
    """Round measured anchors: to whole pixels where that is within the error of measuring, and else to 3 decimals."""
    is_whole = np.abs(sides - sides.round()) < 2e-3 * np.sqrt(sides)
    return np.where(is_whole, sides.round(), sides.round(3))


def _scale_x_y(model: Model, head: int, corners: np.ndarray) -> float:
    """A head's scale_x_y, from how far the box of its first anchor lies from the middle of its cell."""
    _, columns = model.description.grid(head)
    column, _ = _cell(model, head, 0)
    centre_in_cell = corners[::2].mean() * columns / model.preprocessor.width - column
    return round(float((centre_in_cell - 0.5) / (expit(_CENTRE_LOGIT) - 0.5)), 2)


def decodes_alike(tail: Tail, model: Model) -> bool:
    """Whether the file and our decoder give the same boxes, for objects of all sizes strewn over every head."""
    outputs = _random_objects(model)
    ours = Decoder(model.description, _LOWEST_SCORE).unsuppressed(outputs, [1] * len(outputs))
    last_pixels = _corner_units(model) - 1
    return any(_are_among(theirs, ours, last_pixels) for theirs in _readings(tail(outputs), model))


def _random_objects(model: Model) -> list[np.ndarray]:
    """Outputs with a few confident boxes in each head, at random places and of random sizes and classes."""
    random = np.random.default_rng(0)
    outputs = background(model.description)
    for index in range(len(model.heads)):
        logits = model.description.logits(index, outputs)  # views of `outputs`
        logits[BOX][:] = random.normal(-0.5, 1, logits[BOX].shape)
        for _ in range(_RANDOM_OBJECTS // len(model.heads) + 1):
            cell, anchor, label = random.integers(logits[CLASSES].shape)
            logits[CLASSES][cell, anchor] = BACKGROUND_LOGIT
            logits[CLASSES][cell, anchor, label] = random.uniform(1, 4)
            logits[OBJECTNESS][cell, anchor] = random.uniform(1, 4)
    return outputs


def _are_among(theirs: Detections, ours: Detections, last_pixels: np.ndarray) -> bool:
    """Whether each of the file's boxes is one of ours, and it has at least a third as many.

    Some files suppress boxes, and some clip them to the `last_pixels`, so both sides are clipped.
    """
    if not len(ours) / 3 <= len(theirs) <= len(ours):
        return False
    apart = np.abs(theirs.corners.clip(0, last_pixels)[:, None] - ours.corners.clip(0, last_pixels)).max(axis=2)
    same_place = apart < _CORNER_TOLERANCE * last_pixels.max()
    same_score = np.abs(theirs.scores[:, None] - ours.scores) < _SCORE_TOLERANCE
    same_class = theirs.class_indices[:, None] == ours.class_indices
    return bool((same_place & same_score & same_class).any(axis=1).all())


def _corner_units(model: Model) -> np.ndarray:
    """The input's width, height, width and height: the extent of each of a box's four corner values."""
    return np.array([model.preprocessor.width, model.preprocessor.height] * 2)


def _readings(outputs: list[np.ndarray], model: Model) -> list[Detections]:
    """The confident boxes in a file's outputs, read in each way that exporters lay them out and the shapes allow."""
    return [
        reading
        for tables in _sets_of_tables(outputs)
        for reading in (*_suppressed_readings(tables, model), *_unsuppressed_readings(tables, model))
    ]


def _sets_of_tables(outputs: list[np.ndarray]) -> list[list[np.ndarray]]:
    """View the outputs as tables, by their first axis and by their last, and gather those that have the same rows.

    Sets of the same widths are taken to be the scales of one result, and are joined.
    """
    by_length: dict[int, list[np.ndarray]] = {}
    for output in outputs:
        if output.ndim and output.size:
            values = output.astype(np.float64)
            for table in values.reshape(-1, values.shape[-1]), values.reshape(len(values), -1).T:
                by_length.setdefault(len(table), []).append(table)
    by_widths: dict[tuple[int, ...], list[list[np.ndarray]]] = {}
    for tables in by_length.values():
        tables.sort(key=lambda table: table.shape[1])
        by_widths.setdefault(tuple(table.shape[1] for table in tables), []).append(tables)
    return [list(map(np.vstack, zip(*scales, strict=True))) for scales in by_widths.values()]


def _of_width(tables: list[np.ndarray], width: int) -> list[np.ndarray]:
    """The tables that have so many columns."""
    return [table for table in tables if table.shape[1] == width]


def _suppressed_readings(tables: list[np.ndarray], model: Model) -> Iterator[Detections]:
    """Read each table that could have a row for each box that suppression kept, or three that could together."""
    joined = [
        np.hstack([boxes, scores, labels])
        for boxes in _of_width(tables, 4)
        for scores, labels in permutations(_of_width(tables, 1), 2)
    ]
    for rows in tables + joined:
        for columns in _SUPPRESSED_LAYOUTS.get(rows.shape[1], []):
            confident = rows[rows[:, columns.score] > _LOWEST_SCORE]
            corners = confident[:, columns.corners : columns.corners + 4]
            yield Detections(corners, confident[:, columns.score], confident[:, columns.label], model.classes)


def _unsuppressed_readings(tables: list[np.ndarray], model: Model) -> Iterator[Detections]:
    """Read each table that could have every place's box: as centres and sizes or corners, in pixels or fractions."""
    for boxes, scores in _boxes_and_scores(tables, len(model.classes)):
        chosen, classes = np.nonzero(scores > _LOWEST_SCORE)
        centres = boxes[chosen, :2]
        halves = boxes[chosen, 2:] / 2
        for corners in np.hstack([centres - halves, centres + halves]), boxes[chosen]:
            for unit in 1, _corner_units(model):
                yield Detections(corners * unit, scores[chosen, classes], classes, model.classes)


def _boxes_and_scores(tables: list[np.ndarray], classes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each way to find [places, 4] boxes and [places, classes] scores in one table or in several."""
    boxes = _of_width(tables, 4)
    beside_boxes = [(rows[:, :4], [rows[:, 4:]]) for rows in tables if rows.shape[1] > 4]
    for box, factors in beside_boxes + [(box, []) for box in boxes]:
        for count in range(3 - len(factors)):
            for others in permutations(tables, count):
                widths = [each.shape[1] for each in (*factors, *others)]
                if widths == [classes]:
                    yield box, np.hstack([*factors, *others])
                elif widths in ([1 + classes], [1, classes]):  # with an objectness
                    scores = np.hstack([*factors, *others])
                    yield box, scores[:, 1:] * scores[:, :1]
