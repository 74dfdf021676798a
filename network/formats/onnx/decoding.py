"""What a file's own decoding does, learnt by running it on chosen logits. Its nodes differ with every exporter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from yolo2dpu.board.model.codings import NUMPY, ExpCoding, SquareCoding
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import BOX, CLASSES, MERGED, OBJECTNESS, Head
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.network.model import Model

Tail = Callable[[Sequence[np.ndarray]], list[np.ndarray]]  # from our outputs to the file's outputs

_SCORE, _BACKGROUND = 0.3, -14.0
_SHIFT, _SIZES = -1.0, (-3.0, -4.0)  # logits. Small boxes are neither clipped nor suppressed
_ANCHOR_CODINGS = ExpCoding, SquareCoding
_OBJECTS = 24


def with_anchors_of(tail: Tail, model: Model) -> Iterator[Model]:
    """`model` has as many anchors as the file may have. Each is given one box, in two sizes, to see what comes out."""
    places = [(index, anchor) for index, head in enumerate(model.heads) for anchor in range(len(head.anchors))]
    scores = np.linspace(0.95, 0.5, len(places))  # by which each is found again
    runs = []
    for size in _SIZES:
        heads = _background(model)
        for number, (index, anchor) in enumerate(places):
            column, row = _cell(model, index, anchor)
            cell = row * model.description.grid(index)[1] + column
            logits = model.description.logits(index, heads)
            logits[BOX][cell, anchor] = _SHIFT, _SHIFT, size, size
            logits[OBJECTNESS][cell, anchor] = -_BACKGROUND
            logits[CLASSES][cell, anchor, number % len(model.classes)] = logit(scores[number])
        runs.append(_readings(tail(heads), model))
    for pair in zip(*runs, strict=False):
        found = [np.abs(boxes.scores[:, None] - scores) < 0.003 for boxes in pair]
        if all((matches.sum(axis=0) == 1).all() for matches in found):
            larger, smaller = (boxes.corners[each.argmax(axis=0)] for boxes, each in zip(pair, found, strict=True))
            if heads_found := _heads_from(model, larger, smaller):
                yield replace(model, heads=heads_found)


def _cell(model: Model, index: int, anchor: int) -> tuple[int, int]:
    rows, columns = model.description.grid(index)
    return (columns // 2 - len(model.heads[index].anchors) // 2 + anchor) % columns, rows // 2


def _heads_from(model: Model, larger: np.ndarray, smaller: np.ndarray) -> tuple[Head, ...]:
    sides, others = (corners[:, 2:] - corners[:, :2] for corners in (larger, smaller))
    if min(sides.min(), others.min()) <= 0:
        return ()
    growths = {coding: coding.growth(NUMPY, np.array(_SIZES)) for coding in _ANCHOR_CODINGS}
    coding = min(growths, key=lambda each: abs(growths[each][0] / growths[each][1] - np.median(sides / others)))
    # The larger box is the more exact, but by exp() it may be large enough to be clipped.
    anchors = others / growths[coding][1] if coding is ExpCoding else sides / growths[coding][0]
    anchors = np.where(np.abs(anchors - anchors.round()) < 2e-3 * np.sqrt(anchors), anchors.round(), anchors.round(3))
    heads, count = [], len(model.heads[0].anchors)
    for index, shape in enumerate(model.description.shapes):
        centre = larger[index * count, ::2].mean() * shape[1] / model.preprocessor.width - _cell(model, index, 0)[0]
        scale_x_y = round(float((centre - 0.5) / (expit(_SHIFT) - 0.5)), 2)
        heads.append(Head(tuple(map(tuple, anchors[index * count :][:count].tolist())), scale_x_y, coding, (MERGED,)))
    return tuple(heads) if all(0 < head.scale_x_y < 100 for head in heads) else ()


def decodes_alike(tail: Tail, model: Model) -> bool:
    """Whether the file and our decoder give the same boxes, for objects of all sizes strewn over every head."""
    random = np.random.default_rng(0)
    heads = _background(model)
    for index in range(len(model.heads)):
        logits = model.description.logits(index, heads)
        logits[BOX][:] = random.normal(-0.5, 1, logits[BOX].shape)
        for _ in range(_OBJECTS // len(model.heads) + 1):
            cell, anchor, label = random.integers(logits[CLASSES].shape)
            logits[CLASSES][cell, anchor] = _BACKGROUND
            logits[CLASSES][cell, anchor, label] = random.uniform(1, 4)
            if OBJECTNESS in logits:
                logits[OBJECTNESS][cell, anchor] = random.uniform(1, 4)
    ours = Decoder(model.description, _SCORE).unsuppressed(heads, [1] * len(heads))
    edges = (
        np.array([model.preprocessor.width, model.preprocessor.height] * 2) - 1
    )  # some files clip their boxes to these
    for theirs in _readings(tail(heads), model):
        if len(ours.scores) / 3 <= len(theirs.scores) <= len(ours.scores):  # and some suppress
            apart = np.abs(theirs.corners.clip(0, edges)[:, None] - ours.corners.clip(0, edges)).max(axis=2)
            alike = (apart < 0.003 * edges.max()) & (np.abs(theirs.scores[:, None] - ours.scores) < 0.003)
            if (alike & (theirs.class_indices[:, None] == ours.class_indices)).any(axis=1).all():
                return True
    return False


def _background(model: Model) -> list[np.ndarray]:
    return [np.full(shape, _BACKGROUND, np.float32) for shape in model.description.shapes]


def _readings(outputs: list[np.ndarray], model: Model) -> list[Detections]:
    """The confident boxes, in each way that exporters lay them out and that these shapes allow."""
    count, size = len(model.classes), np.array([model.preprocessor.width, model.preprocessor.height] * 2)
    tables = [np.squeeze(output).astype(np.float64) for output in outputs]
    tables = [table for table in tables if table.ndim == 2] + [table[:, None] for table in tables if table.ndim == 1]
    dense, readings = [], []
    for rows in (each for table in tables for each in (table, table.T)):
        if rows.shape[1] == 5 + count:
            dense.append((rows[:, :4], rows[:, 5:] * rows[:, 4:5]))
        if rows.shape[1] == 4 + count:
            dense.append((rows[:, :4], rows[:, 4:]))
        if rows.shape[1] == 4:
            dense += [(rows, scores) for scores in tables if scores.shape == (len(rows), count)]
    for rows in tables:  # after suppression: Ultralytics', Paddle's and YOLOv7's
        for corner, score, label in {6: [(0, 4, 5), (2, 1, 0)], 7: [(1, 6, 5)]}.get(rows.shape[1], []):
            sure = rows[rows[:, score] > _SCORE]
            readings.append(Detections(sure[:, corner : corner + 4], sure[:, score], sure[:, label], model.classes))
    for boxes, scores in dense:
        chosen, classes = np.nonzero(scores > _SCORE)
        centres, halves = boxes[chosen, :2], boxes[chosen, 2:] / 2
        for corners in np.hstack([centres - halves, centres + halves]), boxes[chosen]:
            readings += [
                Detections(corners * unit, scores[chosen, classes], classes, model.classes) for unit in (1, size)
            ]
    return readings
