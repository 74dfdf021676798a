"""The report's tables, each of which is shown on the page or saved for a spreadsheet, or both."""

import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from yolo2dpu.board.rates import Stages
from yolo2dpu.calibration.diagnostics import LayerStatistics
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Result, Scores
from yolo2dpu.pipeline.artifacts.schemas.training import Data, Training
from yolo2dpu.pipeline.evaluation.average_precision import PrecisionRecall
from yolo2dpu.pipeline.evaluation.mistakes import Mistakes

Cell = str | int | float | None
_AP_TITLES = "AP", "AP50", "loss", "loss from", "loss to"


@dataclass(frozen=True)
class Table:
    """Rows of cells under a row of titles. A cell that is None is blank."""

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
    if isinstance(cell, str) and cell and (not cell[0].isalpha() or cell.lower() in ("true", "false")):
        return f"'{cell}"
    return cell


def _percent(fraction: float | None) -> float | None:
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


def classes(results: Mapping[str, Scores], in_float: Scores, in_int8: Scores) -> Table:
    """Each class's AP in each form of the model, by title, and its loss from float to int8. The largest is first."""
    losses = {name: ap - in_int8.per_class[name] for name, ap in in_float.per_class.items()}
    rows: list[list[Cell]] = [
        [name, *(_percent(result.per_class[name]) for result in results.values()), _percent(losses[name])]
        for name in sorted(losses, key=lambda name: -losses[name])
    ]
    return Table(["class", *results, "loss"], rows)


def thresholds(curves: Mapping[str, PrecisionRecall]) -> Table:
    """A row for each threshold on the score, with each form's precision, recall and F1 there."""
    header = ["score", *(f"{name} {figure}" for name in curves for figure in ("precision", "recall", "F1"))]
    columns = [column.tolist() for curve in curves.values() for column in (curve.precision, curve.recall, curve.f1)]
    scores = next(iter(curves.values())).scores.tolist()  # which all curves share
    return Table(header, [[score, *map(_percent, row)] for score, *row in zip(scores, *columns, strict=True)])


def confusion(mistakes: Mistakes, categories: Sequence[str], most: int | None = None) -> Table:
    """The confusion matrix: a row for what was there, and a column for what the model called it.

    The commonest classes come first, and those after the `most` commonest count as one. The last place is for no box.
    """
    totals = Counter[int]()
    for outcome, count in mistakes.confusion.items():
        totals.update({category: count for category in outcome if category is not None})
    shown = [category for category, _ in totals.most_common(most)]
    titles = [categories[category] for category in shown]
    if len(shown) < len(totals):
        titles.append("others")
    place_of: dict[int | None, int] = dict.fromkeys(totals, len(shown))
    place_of |= {category: place for place, category in enumerate(shown)}
    place_of[None] = len(titles)

    matrix = [[0] * (len(titles) + 1) for _ in range(len(titles) + 1)]
    for (true, said), count in mistakes.confusion.items():
        matrix[place_of[true]][place_of[said]] += count
    rows: list[list[Cell]] = [[title, *counts] for title, counts in zip([*titles, "nothing"], matrix, strict=True)]
    return Table(["is, and was called", *titles, "missed"], rows)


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
