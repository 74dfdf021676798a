"""The report's tables, once for the page and once for a spreadsheet."""

import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from yolo2dpu.calibration.diagnostics import LayerStatistics
from yolo2dpu.pipeline.artifacts.schemas import Data, Result, Training
from yolo2dpu.pipeline.evaluation.mistakes import Mistakes
from yolo2dpu.pipeline.evaluation.scoring import Curve

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Cell]]

    def as_csv(self) -> bytes:
        """With the mark that tells Excel it is UTF-8."""
        writer = csv.writer(text := io.StringIO())
        writer.writerow(map(_as_text, self.header))
        writer.writerows(map(_as_text, row) for row in self.rows)
        return text.getvalue().encode("utf-8-sig", "replace")


def _as_text(cell: Cell) -> Cell:
    """Without a quote first, a spreadsheet takes `=cat` for a formula, `007` for a number and `TRUE` for a value."""
    risky = isinstance(cell, str) and cell and (not cell[0].isalpha() or cell.lower() in ("true", "false"))
    return f"'{cell}" if risky else cell


def _points(fraction: float | None) -> float | None:
    return None if fraction is None else round(100 * fraction, 2)


def accuracy(results: Mapping[str, Result], labelled: bool) -> Table:
    header = ["model", *(["AP", "AP50", "loss", "loss from", "loss to"] if labelled else []), "agreement", "boxes"]
    rows: list[list[Cell]] = []
    for name, result in results.items():
        low, high = result.loss_interval or (None, None)
        scores = [result.ap, result.ap50, result.loss, low, high] if labelled else []
        rows.append([name, *map(_points, [*scores, result.agreement]), result.boxes])
    return Table(header, rows)


def classes(results: Mapping[str, Result], exact: Result, rounded: Result) -> Table:
    losses = {name: ap - rounded.per_class[name] for name, ap in exact.per_class.items()}
    rows: list[list[Cell]] = [
        [name, *(_points(result.per_class[name]) for result in results.values()), _points(losses[name])]
        for name in sorted(losses, key=lambda name: -losses[name])
    ]
    return Table(["class", *results, "loss"], rows)


def thresholds(curves: Mapping[str, Curve]) -> Table:
    header = ["score", *(f"{name} {figure}" for name in curves for figure in ("precision", "recall", "F1"))]
    columns = [part.tolist() for curve in curves.values() for part in (curve.precision, curve.recall, curve.f1)]
    scores = next(iter(curves.values())).scores.tolist()
    return Table(header, [[score, *map(_points, row)] for score, *row in zip(scores, *columns, strict=True)])


def confusion(found: Mistakes, names: Sequence[str], most: int | None = None) -> Table:
    """Past the `most` commonest classes, the rest count as one."""
    totals = Counter[int]()
    for pair, count in found.confusion.items():
        totals.update({index: count for index in pair if index is not None})
    shown = {index: place for place, (index, _) in enumerate(totals.most_common(most))}
    titles = [names[index] for index in shown] + ["others"] * (len(shown) < len(totals))
    counts = Counter[tuple[int, ...]]()
    for pair, count in found.confusion.items():
        counts[tuple(len(titles) if index is None else shown.get(index, len(shown)) for index in pair)] += count
    sides = range(len(titles) + 1)
    rows: list[list[Cell]] = [
        [title, *(counts[row, column] for column in sides)] for row, title in enumerate([*titles, "nothing"])
    ]
    return Table(["is, and was called", *titles, "missed"], rows)


def layers(statistics: Sequence[LayerStatistics]) -> Table:
    rows: list[list[Cell]] = [
        [each.layer, each.snr_db, _points(each.clipped), each.position, each.weights_position, each.bias_position]
        for each in sorted(statistics, key=lambda each: each.snr_db)
    ]
    return Table(["layer", "signal to noise, dB", "clipped, %", "output position", "weights", "bias"], rows)


def data_set(data: Data) -> Table:
    splits = data.splits.values()
    rows: list[list[Cell]] = [
        ["pictures", *(split.pictures for split in splits)],
        ["of them, only background", *(split.background for split in splits)],
    ]
    rows += [[f"boxes of {name}", *(split.boxes[name] for split in splits)] for name in data.classes]
    return Table(["part", *data.splits], rows)


def epochs(training: Training) -> Table:
    rows: list[list[Cell]] = [
        [round(each.epoch, 1), round(each.seconds), round(each.loss, 3), _points(each.ap), _points(each.ap50)]
        for each in training.history
    ]
    return Table(["epoch", "seconds", "loss", "AP", "AP50"], rows)
