"""fit.html, and the same section in the report."""

from typing import Any

from matplotlib.figure import Figure

from yolo2dpu.pipeline.artifacts.schemas.fit import Fit
from yolo2dpu.pipeline.evaluation.size_search import subject_of
from yolo2dpu.pipeline.rendering import render
from yolo2dpu.pipeline.report.plots import GREY, as_url
from yolo2dpu.pipeline.settings import Settings

_ABOVE = 4, 6  # where a point's label starts, in typographic points, clear of a line that falls to the right
_BELOW = -36, -13
_NEAR = 3  # a line further than this factor from every point would squeeze the points together


def fit_page(settings: Settings, fit: Fit) -> str:
    """The text of fit.html, which shows a search's candidates."""
    return render(
        "fit.html", title=f"The best model for {settings.fps:g} frames a second", fit=fit, fit_plot=fit_plot(fit)
    )


def fit_section(settings: Settings) -> dict[str, Any]:
    """The values for fit_section.html. `fit` is None if fit.json is of another release, model, recipe or images."""
    fit = Fit.read(settings.out) if (settings.out / Fit.FILE).exists() else None
    if fit is None or not fit.original.limit or fit.subject != subject_of(settings):
        return {"fit": None, "fit_plot": None}
    return {"fit": fit, "fit_plot": fit_plot(fit)}


def fit_plot(fit: Fit) -> str:
    """A size search's accuracy against the board's frame rate, with a line for each level of pruning or widening."""
    figure = Figure((9, 4.2), layout="constrained")
    axes = figure.subplots()
    for prune, widen in sorted({(row.prune, row.widen) for row in fit.candidates}):
        rows = [row for row in fit.candidates if row.prune == prune and row.widen == widen]
        rates = [row.fps for row in rows]
        scores = [100 * row.score for row in rows]
        axes.plot(rates, scores, "o-", label=f"int8, widen={widen:g}" if widen else f"int8, prune={prune:g}")
        offset = _ABOVE if prune == widen == 0 else _BELOW  # a pruned candidate may lie on an unpruned one
        for row, point in zip(rows, zip(rates, scores, strict=True), strict=True):
            weight = "bold" if row == fit.best else "normal"
            axes.annotate("{}x{}".format(*row.size), point, offset, textcoords="offset points", size=8, weight=weight)
    axes.plot(fit.original.fps, 100 * fit.original.score, "s", color=GREY, label="the original, in float")
    every_rate = [fit.original.fps, *(row.fps for row in fit.candidates)]
    if min(every_rate) / _NEAR < fit.fps < max(every_rate) * _NEAR:
        axes.axvline(fit.fps, color=GREY, linestyle="--", label=f"fps={fit.fps:g}")
    axes.set(xlabel="estimated frames a second, on the whole board", ylabel=fit.measure)
    axes.margins(0.1)
    axes.legend(frameon=False)
    return as_url(figure)
