"""The report's tables, each of which is shown on the page or saved for a spreadsheet, or both."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from yolo2dpu.board.rates import Stages
from yolo2dpu.calibration.diagnostics import LayerStatistics
from yolo2dpu.network.graph import Shape
from yolo2dpu.pipeline.artifacts.schemas.evaluation import SIZE_TITLES, Result, Scores
from yolo2dpu.pipeline.artifacts.schemas.training import Data, Training
from yolo2dpu.pipeline.evaluation.average_precision import PrecisionRecall
from yolo2dpu.pipeline.evaluation.mistakes import Mistakes

Cell = str | int | float | None
_AP_TITLES = "AP", "AP50", "loss", "loss from", "loss to"
_COUNT_TITLES = "objects", "found", "missed", "false boxes"
_PICTURE_NAME = re.compile(r"\w.*\.(jpe?g|png|bmp|webp|tiff?)", re.IGNORECASE)  # never taken for a number


@dataclass(frozen=True)
class Table:
    """Rows of cells under a row of titles. The first cell of a row names it, and a cell that is None is blank."""

    header: list[str]
    rows: list[list[Cell]]

    def as_csv(self) -> bytes:
        """The content of a CSV file, with the byte order mark that tells Excel it is UTF-8."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(map(_escaped, self.header))
        writer.writerows(map(_escaped, row) for row in self.rows)
        return text.getvalue().encode("utf-8-sig", "replace")


def _escaped(cell: Cell) -> Cell:
    """Put a quote before text that a spreadsheet would take for a formula (`=cat`), a number (`007`) or `TRUE`."""
    if not isinstance(cell, str) or not cell or _PICTURE_NAME.fullmatch(cell):
        return cell
    is_word = cell[0].isalpha() and cell.lower() not in ("true", "false")
    return cell if is_word else f"'{cell}"


def _percent(fraction: float | None) -> float | None:
    """A fraction in percent, to two decimals."""
    return None if fraction is None else round(100 * fraction, 2)


def accuracy(results: Mapping[str, Result], labelled: bool) -> Table:
    """A row for each form of the model, by title. AP, and its loss from float, are there only if `labelled`."""
    rows = [[title, *_figures(result, labelled), result.boxes] for title, result in results.items()]
    return Table(["model", *(_AP_TITLES if labelled else []), "agreement", "boxes"], rows)


def shape_accuracy(results: Mapping[str, Scores], labelled: bool) -> Table:
    """As `accuracy`, for keypoints, masks or rotated boxes. A form with no figure has no row."""
    scored = {title: scores for title, scores in results.items() if labelled or scores.agreement is not None}
    rows = [[title, *_figures(scores, labelled)] for title, scores in scored.items()]
    return Table(["model", *(_AP_TITLES if labelled else []), "agreement"], rows)


def _figures(scores: Scores, labelled: bool) -> list[Cell]:
    """The cells under `_AP_TITLES` if `labelled`, and then the agreement."""
    low, high = scores.loss_interval or (None, None)
    aps = [scores.ap, scores.ap50, scores.loss, low, high] if labelled else []
    return [*map(_percent, aps), _percent(scores.agreement)]


def sizes(results: Mapping[str, Scores], objects: Mapping[str, int]) -> Table:
    """A row for each size that has objects, with their count and the AP of each form that was scored by size."""
    scored = {title: result for title, result in results.items() if result.by_size}
    rows: list[list[Cell]] = [
        [title, objects[size], *(_percent(result.by_size[size]) for result in scored.values())]
        for size, title in SIZE_TITLES.items()
        if objects.get(size)
    ]
    return Table(["size", "objects", *_ap_titles(scored)], rows)


def stages(times: Stages) -> Table:
    """A row for each stage of a frame on the board, with what it does and its milliseconds."""
    rows = [
        ("capture: copying the camera's frame", times.capture),
        ("preprocess: resizing it into the input", times.preprocess),
        ("transfer: copying to and from the DPU", times.transfer),
        ("DPU: running the network", times.dpu),
        ("postprocess: decoding the boxes", times.postprocess),
    ]
    return Table(["stage", "estimated ms"], [[title, round(ms, 2)] for title, ms in rows])


def layer_times(cycles: Mapping[str, float], shapes: Mapping[str, Shape], total_ms: float) -> Table:
    """Each layer's output and its part of the DPU's time, the slowest first. The parts add up to `total_ms`."""
    names = sorted((name for name in cycles if cycles[name]), key=lambda name: -cycles[name])
    shares = np.array([cycles[name] for name in names]) / sum(cycles.values())
    rows: list[list[Cell]] = [
        [name, ms, percent, shapes[name].width, shapes[name].height, shapes[name].channels]
        for name, ms, percent in zip(names, _parts_of(total_ms, shares), _parts_of(100, shares), strict=True)
    ]
    return Table(["layer", "estimated ms", "share, %", "output width", "height", "channels"], rows)


def _parts_of(total: float, shares: np.ndarray) -> list[float]:
    """Divide a total into hundredths that add up to it as rounded, by the method of largest remainders."""
    hundredths = round(100 * round(total, 2))
    exact = shares * hundredths
    parts = np.floor(exact)
    left_over = hundredths - int(parts.sum())
    parts[np.argsort(parts - exact, kind="stable")[:left_over]] += 1
    return list((parts / 100).tolist())


def classes(results: Mapping[str, Scores], mistakes: Mistakes, categories: Sequence[str]) -> Table:
    """Each class's counts, and its AP in each form of the model, by title. The most mistakes come first.

    `results` starts with the int8 model's and the float one's. A class that has only false boxes has no AP.
    """
    counts = mistakes.by_category()
    rows: list[list[Cell]] = []
    for category in sorted(counts, key=lambda category: -(counts[category].missed + counts[category].wrong)):
        name = categories[category]
        right, missed, wrong = counts[category]
        rows.append([name, right + missed, right, missed, wrong, *_class_aps(results, name)])
    return Table(["class", *_COUNT_TITLES, *_ap_titles(results), "loss in int8"], rows)


def shape_classes(results: Mapping[str, Scores], objects: Mapping[str, int]) -> Table:
    """As `classes`, for keypoints, masks or rotated boxes. The order is by the objects times the AP that they lack."""
    in_int8 = next(iter(results.values())).per_class
    names = sorted(in_int8, key=lambda name: objects[name] * (in_int8[name] - 1))
    rows: list[list[Cell]] = [[name, objects[name], *_class_aps(results, name)] for name in names]
    return Table(["class", "objects", *_ap_titles(results), "loss in int8"], rows)


def _ap_titles(results: Mapping[str, Scores]) -> list[str]:
    """The titles of a column of AP for each form of the model."""
    return [f"AP, {title}" for title in results]


def _class_aps(results: Mapping[str, Scores], name: str) -> list[Cell]:
    """One class's AP in each form of the model, and then its loss from the second form to the first."""
    aps = [result.per_class.get(name) for result in results.values()]
    in_int8, in_float, *_ = aps
    loss = None if in_int8 is None or in_float is None else in_float - in_int8
    return [*map(_percent, aps), _percent(loss)]


def pictures(names: Sequence[str], mistakes: Mistakes) -> Table:
    """Each picture's counts of objects and mistakes, the worst first."""
    counts = np.stack([mistakes.right + mistakes.missed, mistakes.right, mistakes.missed, mistakes.wrong], axis=1)
    rows: list[list[Cell]] = [[names[index], *counts[index].tolist()] for index in mistakes.worst_first]
    return Table(["picture", *_COUNT_TITLES], rows)


def thresholds(curves: Mapping[str, PrecisionRecall]) -> Table:
    """A row for each threshold on the score, with each form's precision, recall and F1 there."""
    header = ["score", *(f"{name} {figure}" for name in curves for figure in ("precision", "recall", "F1"))]
    columns = [column.tolist() for curve in curves.values() for column in (curve.precision, curve.recall, curve.f1)]
    scores = next(iter(curves.values())).scores.tolist()  # which all curves share
    return Table(header, [[score, *map(_percent, row)] for score, *row in zip(scores, *columns, strict=True)])


def confusion(mistakes: Mistakes, categories: Sequence[str], most: int | None = None) -> Table:
    """The confusion matrix: a row for what was there, and a column for what the model called it.

    The commonest classes come first, and the last row and column are for no box. The classes after the `most`
    commonest share one row and two columns, so that the diagonal holds all that is right and nothing else.
    """
    totals = Counter[int]()
    for outcome, count in mistakes.confusion.items():
        totals.update({category: count for category in outcome if category is not None})
    shown = [category for category, _ in totals.most_common(most)]
    place_of = {category: place for place, category in enumerate(shown)}
    titles = [categories[category] for category in shown]
    has_others = len(shown) < len(totals)
    row_titles = [*titles, *(["others"] if has_others else []), "nothing"]
    column_titles = [*titles, *(["others, rightly", "others, wrongly"] if has_others else []), "missed"]

    matrix = np.zeros((len(row_titles), len(column_titles)), int)
    for (true, said), count in mistakes.confusion.items():
        row = -1 if true is None else place_of.get(true, len(shown))
        among_others = len(shown) if true == said else len(shown) + 1
        column = -1 if said is None else place_of.get(said, among_others)
        matrix[row, column] += count
    rows: list[list[Cell]] = [[title, *counts] for title, counts in zip(row_titles, matrix.tolist(), strict=True)]
    return Table(["is, and was called", *column_titles], rows)


def layers(statistics: Sequence[LayerStatistics]) -> Table:
    """Each layer's noise, clipping and positions, the noisiest first."""
    rows: list[list[Cell]] = [
        [each.layer, each.snr_db, _percent(each.clipped), each.position, each.weights_position, each.bias_position]
        for each in sorted(statistics, key=lambda each: each.snr_db)
    ]
    return Table(["layer", "signal to noise, dB", "clipped, %", "output position", "weights", "bias"], rows)


def data_set(data: Data) -> Table:
    """How many pictures, and boxes of each class, each part of data= has."""
    splits = data.splits.values()
    rows: list[list[Cell]] = [
        ["pictures", *(split.pictures for split in splits)],
        ["of them, only background", *(split.background for split in splits)],
    ]
    rows += [[f"boxes of {name}", *(split.boxes[name] for split in splits)] for name in data.classes]
    return Table(["part", *data.splits], rows)


def epochs(training: Training) -> Table:
    """A training's time, loss and hold-out accuracy at each evaluation."""
    rows: list[list[Cell]] = [
        [round(each.epoch, 1), round(each.seconds), round(each.loss, 3), _percent(each.ap), _percent(each.ap50)]
        for each in training.history
    ]
    return Table(["epoch", "seconds", "loss", "AP", "AP50"], rows)
