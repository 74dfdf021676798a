"""The report's plots, as data URLs."""

import base64
import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from yolo2dpu.calibration.diagnostics import LayerStatistics
from yolo2dpu.pipeline.artifacts.schemas.training import Training
from yolo2dpu.pipeline.evaluation.average_precision import PrecisionRecall

BLUE = "#2563b0"
ORANGE = "#d9730d"
GREY = "#8a8f98"
_PERCENT_RANGE = 0, 102


def data_url(content: bytes, kind: str) -> str:
    """A URL that holds an image file's content. `kind` is "png" or "jpeg"."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def as_url(figure: Figure) -> str:
    """Give a figure the look that all the plots share, and render it as a PNG in a data URL."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return data_url(buffer.getvalue(), "png")


def layer_plots(series: Mapping[str, Sequence[LayerStatistics]]) -> dict[str, str]:
    """Two plots by title, of each layer's noise and of its clipping, for one or two int8 models by title."""
    return {"Signal to noise of each layer": _noise_plot(series), "Clipping of each layer": _clipping_plot(series)}


def threshold_plots(curves: Mapping[str, PrecisionRecall]) -> dict[str, str]:
    """Two plots by title, each of "float" and "int8", with a dot at the int8 model's best threshold."""
    return {"Precision against recall": _precision_recall_plot(curves), "F1 against the threshold": _f1_plot(curves)}


def training_plots(training: Training) -> dict[str, str]:
    """Three plots of a training, by title."""
    return {
        "Loss by epoch": _loss_plot(training),
        "Accuracy by epoch": _accuracy_plot(training),
        "The sizes of the boxes": _box_sizes_plot(training),
    }


def _small_figure() -> Figure:
    """A figure for one of a row of plots. Each has its own, so that a narrow page can stack them."""
    return Figure((4.4, 3.1), layout="constrained")


def _noise_plot(series: Mapping[str, Sequence[LayerStatistics]]) -> str:
    """Each layer's signal-to-noise ratio."""
    figure = _small_figure()
    axes = figure.subplots()
    for (title, layers), colour in zip(series.items(), (BLUE, ORANGE), strict=False):
        axes.plot([layer.snr_db for layer in layers], ".-", color=colour, label=title)
    axes.set(xlabel="layer, in running order", ylabel="signal to noise, dB")
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
    return as_url(figure)


def _clipping_plot(series: Mapping[str, Sequence[LayerStatistics]]) -> str:
    """Each layer's share of clipped values, on a logarithmic scale that reaches 0."""
    figure = _small_figure()
    axes = figure.subplots()
    for layers, colour in zip(series.values(), (BLUE, ORANGE), strict=False):
        axes.plot([100 * layer.clipped for layer in layers], ".-", color=colour)
    axes.set(xlabel="layer, in running order", ylabel="clipped values, %")
    axes.set_yscale("symlog", linthresh=0.01)
    axes.set_ylim(-0.002, 100)
    axes.set_yticks([0, 0.1, 1, 10, 100], ["0", "0.1", "1", "10", "100"])
    axes.locator_params(axis="x", integer=True)
    return as_url(figure)


def _precision_recall_plot(curves: Mapping[str, PrecisionRecall]) -> str:
    """Precision against recall, as the threshold falls."""
    figure = _small_figure()
    axes = figure.subplots()
    for (name, curve), colour in zip(curves.items(), (GREY, BLUE), strict=True):
        finds_any = curve.recall > 0
        axes.plot(100 * curve.recall[finds_any], 100 * curve.precision[finds_any], color=colour, label=name)
    int8 = curves["int8"]
    axes.plot(100 * int8.recall[int8.best], 100 * int8.precision[int8.best], "o", color=ORANGE)
    axes.set(xlabel="recall: objects found, %", ylabel="precision: boxes that are right, %")
    axes.set(xlim=_PERCENT_RANGE, ylim=_PERCENT_RANGE)
    axes.legend(frameon=False)
    return as_url(figure)


def _f1_plot(curves: Mapping[str, PrecisionRecall]) -> str:
    """F1 against the threshold."""
    figure = _small_figure()
    axes = figure.subplots()
    for (name, curve), colour in zip(curves.items(), (GREY, BLUE), strict=True):
        axes.plot(curve.scores, 100 * curve.f1, color=colour, label=name)
    int8 = curves["int8"]
    threshold = int8.scores[int8.best]
    axes.plot(threshold, 100 * int8.f1[int8.best], "o", color=ORANGE, label=f"score={threshold:g}")
    axes.set(xlabel="threshold (score=)", ylabel="F1, %", xlim=(0, 1), ylim=_PERCENT_RANGE)
    axes.legend(frameon=False)
    return as_url(figure)


def _loss_plot(training: Training) -> str:
    """The training loss by epoch."""
    figure = _small_figure()
    axes = figure.subplots()
    axes.plot([each.epoch for each in training.history], [each.loss for each in training.history], ".-", color=BLUE)
    axes.set(xlabel="epoch", ylabel="loss", ylim=0)
    return as_url(figure)


def _accuracy_plot(training: Training) -> str:
    """AP50 and AP on the hold-out pictures by epoch, with a line at the epoch that was kept."""
    figure = _small_figure()
    axes = figure.subplots()
    epochs = [each.epoch for each in training.history]
    axes.plot(epochs, [100 * each.ap50 for each in training.history], ".-", color=BLUE, label="AP50")
    axes.plot(epochs, [100 * each.ap for each in training.history], ".-", color=ORANGE, label="AP")
    axes.axvline(training.best.epoch, color=GREY, linestyle="--", label="kept")
    axes.set(xlabel="epoch", ylabel="% on the valid part", ylim=_PERCENT_RANGE)
    axes.legend(frameon=False)
    return as_url(figure)


def _box_sizes_plot(training: Training) -> str:
    """The cumulative distribution of the training boxes' sizes."""
    figure = _small_figure()
    axes = figure.subplots()
    axes.plot(training.box_sides, range(101), color=BLUE)
    axes.set(xlabel="a box's side, in the input's pixels", ylabel="% of boxes that are smaller", xlim=0)
    return as_url(figure)
