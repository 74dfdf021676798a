"""What a file's own decoding does, learnt by running it on chosen logits. Its nodes differ with every exporter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import EXP, SQUARE, Head
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.network.model import Model

Tail = Callable[[Sequence[np.ndarray]], list[np.ndarray]]  # from our heads to the file's outputs

_SCORE, _BACKGROUND = 0.3, -14.0
_SHIFT, _SIZES = -1.0, (-3.0, -4.0)  # logits. Small boxes are neither clipped nor suppressed
_SIZE_OF: dict[str, Callable[[Any], Any]] = {EXP: np.exp, SQUARE: lambda logits: (2 * expit(logits)) ** 2}
_OBJECTS = 24


def with_anchors_of(tail: Tail, model: Model) -> Iterator[Model]:
    """`model` has as many anchors as the file may have. Each is given one box, in two sizes, to see what comes out."""
    places = [(index, anchor) for index, head in enumerate(model.heads) for anchor in range(len(head.anchors))]
    scores = np.linspace(0.95, 0.5, len(places))  # by which each is found again
    runs = []
    for size in _SIZES:
        heads = _background(model)
        for number, (index, anchor) in enumerate(places):
            (column, row), fields = _cell(model, index, anchor), model.fields(index)[anchor]
            heads[index][row, column, fields[:5]] = _SHIFT, _SHIFT, size, size, -_BACKGROUND
            heads[index][row, column, fields[5 + number % len(model.classes)]] = logit(scores[number])
        runs.append(_readings(tail(heads), model))
    for pair in zip(*runs, strict=False):
        found = [np.abs(boxes.scores[:, None] - scores) < 0.003 for boxes in pair]
        if all((matches.sum(axis=0) == 1).all() for matches in found):
            larger, smaller = (boxes.corners[each.argmax(axis=0)] for boxes, each in zip(pair, found, strict=True))
            if heads_found := _heads_from(model, larger, smaller):
                yield replace(model, heads=heads_found)


def _cell(model: Model, index: int, anchor: int) -> tuple[int, int]:
    rows, columns, _ = model.description.shapes[index]
    return (columns // 2 - len(model.heads[index].anchors) // 2 + anchor) % columns, rows // 2


def _heads_from(model: Model, larger: np.ndarray, smaller: np.ndarray) -> tuple[Head, ...]:
    sides, others = (corners[:, 2:] - corners[:, :2] for corners in (larger, smaller))
    if min(sides.min(), others.min()) <= 0:
        return ()
    kind = min(_SIZE_OF, key=lambda kind: abs(np.divide(*_SIZE_OF[kind](np.array(_SIZES))) - np.median(sides / others)))
    anchors = others / _SIZE_OF[kind](_SIZES[1]) if kind == EXP else sides / _SIZE_OF[kind](_SIZES[0])
    anchors = np.where(np.abs(anchors - anchors.round()) < 2e-3 * np.sqrt(anchors), anchors.round(), anchors.round(3))
    heads, count = [], len(model.heads[0].anchors)
    for index, shape in enumerate(model.description.shapes):
        centre = larger[index * count, ::2].mean() * shape[1] / model.preprocessor.width - _cell(model, index, 0)[0]
        scale_x_y = round(float((centre - 0.5) / (expit(_SHIFT) - 0.5)), 2)
        heads.append(Head(tuple(map(tuple, anchors[index * count :][:count].tolist())), scale_x_y, kind))
    return tuple(heads) if all(0 < head.scale_x_y < 100 for head in heads) else ()


def decodes_alike(tail: Tail, model: Model) -> bool:
    """Whether the file and our decoder give the same boxes, for objects of all sizes strewn over every head."""
    random, heads, count = np.random.default_rng(0), _background(model), len(model.classes)
    for index, head in enumerate(heads):
        head[..., model.box_channels(index)] = random.normal(-0.5, 1, (*head.shape[:2], len(model.box_channels(index))))
        for fields in random.choice(model.fields(index), _OBJECTS // len(heads) + 1):
            cell = head[random.integers(head.shape[0]), random.integers(head.shape[1])]
            cell[fields[-count:]] = _BACKGROUND
            chosen = {int(random.choice(fields[-count:])), *np.setdiff1d(fields[:-count], model.box_channels(index))}
            cell[list(chosen)] = random.uniform(1, 4, len(chosen))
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
