"""The report's plots, as data URLs."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from yolo2dpu.calibration.diagnostics import LayerStatistics
from yolo2dpu.pipeline.artifacts.schemas import Fit, Training
from yolo2dpu.pipeline.evaluation.scoring import Curve

BLUE, ORANGE, GREY = "#2563b0", "#d9730d", "#8a8f98"


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _finished(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130, metadata={"Software": None})
    return data_url(buffer.getvalue(), "png")


def layers_plot(series: Mapping[str, Sequence[LayerStatistics]]) -> str:
    figure = Figure((9, 4.6), layout="constrained")
    noise, clipping = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    for (title, layers), colour in zip(series.items(), (BLUE, ORANGE), strict=False):
        noise.plot([layer.snr_db for layer in layers], ".-", color=colour, label=title)
        clipping.plot([100 * layer.clipped for layer in layers], ".-", color=colour)
    noise.set_ylabel("signal to noise, dB")
    noise.legend(frameon=False)
    clipping.set(ylabel="clipped, %", xlabel="layer, in running order")
    clipping.set_yscale("symlog", linthresh=0.01)
    clipping.set_ylim(-0.002, 100)
    clipping.set_yticks([0, 0.1, 1, 10, 100], ["0", "0.1", "1", "10", "100"])
    clipping.locator_params(axis="x", integer=True)
    return _finished(figure)


def fit_plot(fit: Fit) -> str:
    figure = Figure((9, 4.2), layout="constrained")
    axes = figure.subplots()
    for share, widen in sorted({(row.prune, row.widen) for row in fit.candidates}):
        rows = [row for row in fit.candidates if (row.prune, row.widen) == (share, widen)]
        points = [(row.estimated_ms, 100 * row.score) for row in rows]
        axes.plot(
            *zip(*points, strict=True), "o-", label=f"int8, widen={widen:g}" if widen else f"int8, prune={share:g}"
        )
        for row, point in zip(rows, points, strict=True):
            weight = "bold" if row == fit.best else "normal"
            axes.annotate("{}x{}".format(*row.size), point, (6, -11), textcoords="offset points", size=8, weight=weight)
    axes.plot(fit.original.estimated_ms, 100 * fit.original.score, "s", color=GREY, label="the original, in float")
    budget = 1000 / fit.fps
    if budget < 3 * fit.original.estimated_ms:
        axes.axvline(budget, color=GREY, linestyle="--", label=f"one frame at {fit.fps:g} a second")
    axes.set(xlabel="estimated DPU time, ms", ylabel=fit.measure)
    axes.margins(0.1)
    axes.legend(frameon=False)
    return _finished(figure)


def _small_plots(count: int) -> list[Axes]:
    """Each in a figure of its own, so that a narrow page can stack them."""
    return [Figure((3.9, 3.1), layout="constrained").subplots() for _ in range(count)]


def _each_finished(plots: Mapping[str, Axes]) -> dict[str, str]:
    return {title: _finished(cast(Figure, axes.figure)) for title, axes in plots.items()}


def curves_plot(curves: Mapping[str, Curve]) -> dict[str, str]:
    trade, f1 = _small_plots(2)
    for (name, curve), colour in zip(curves.items(), (GREY, BLUE), strict=True):
        seen = curve.recall > 0
        trade.plot(100 * curve.recall[seen], 100 * curve.precision[seen], color=colour, label=name)
        f1.plot(curve.scores, 100 * curve.f1, color=colour, label=name)
    curve = curves["int8"]
    trade.plot(100 * curve.recall[curve.best], 100 * curve.precision[curve.best], "o", color=ORANGE)
    f1.plot(
        curve.scores[curve.best],
        100 * curve.f1[curve.best],
        "o",
        color=ORANGE,
        label=f"score={curve.scores[curve.best]:g}",
    )
    trade.set(xlabel="recall, %", ylabel="precision, %", xlim=(0, 102), ylim=(0, 102))
    f1.set(xlabel="score=", ylabel="F1, %", xlim=(0, 1), ylim=(0, 102))
    f1.legend(frameon=False)
    return _each_finished({"Precision against recall": trade, "F1 against the threshold": f1})


def training_plot(training: Training) -> dict[str, str]:
    loss, accuracy, sizes = _small_plots(3)
    epochs = [epoch.epoch for epoch in training.history]
    loss.plot(epochs, [epoch.loss for epoch in training.history], ".-", color=BLUE)
    loss.set(xlabel="epoch", ylabel="loss", ylim=0)
    for name, colour in ("ap50", BLUE), ("ap", ORANGE):
        scores = [100 * getattr(epoch, name) for epoch in training.history]
        accuracy.plot(epochs, scores, ".-", color=colour, label=name.upper())
    accuracy.axvline(training.best.epoch, color=GREY, linestyle="--", label="kept")
    accuracy.set(xlabel="epoch", ylabel="on the valid part", ylim=(0, 102))
    accuracy.legend(frameon=False)
    sizes.plot(training.box_sides, range(101), color=BLUE)
    sizes.set(xlabel="a box's side, in the input's pixels", ylabel="% of boxes that are smaller", xlim=0)
    return _each_finished({"Loss by epoch": loss, "Accuracy by epoch": accuracy, "The sizes of the boxes": sizes})
