"""fit.html, and the same section in the report."""

import shlex
from typing import Any

from matplotlib.figure import Figure

from yolo2dpu.pipeline.artifacts.loaders import load_float
from yolo2dpu.pipeline.artifacts.schemas.fit import Candidate, Fit
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.rendering import render
from yolo2dpu.pipeline.report.plots import GREY, as_url
from yolo2dpu.pipeline.search.outcome import tables_of
from yolo2dpu.pipeline.search.subject import subject_of
from yolo2dpu.pipeline.settings import Settings, as_text

# Where a point's label is centred, in typographic points. Neighbours take turns, so that their labels stay apart.
_LABEL_OFFSETS = (0, 7), (0, -13)
_NEAR = 3  # a line further than this factor from every point would squeeze the points together


def fit_page(settings: Settings, fit: Fit) -> str:
    """The text of fit.html."""
    title = f"The best model for {fit.fps:g} frames a second"
    return render("fit.html", title=title, next_command=_next_command(settings, fit), **_values(fit))


def fit_section(settings: Settings) -> dict[str, Any]:
    """The values for fit_section.html. `fit` is None if fit.json is of another release, model, recipe or images."""
    fit = Fit.read(settings.out) if (settings.out / Fit.FILE).exists() else None
    has_board_rates = fit and not (fit.original and not fit.original.limit)
    if fit and has_board_rates and fit.subject == subject_of(load_float(settings.out), settings):
        return _values(fit)
    return {"fit": None}


def _values(fit: Fit) -> dict[str, Any]:
    """What fit_section.html shows of a search."""
    return {"fit": fit, "fit_plot": _plot(fit), "fit_tables": tables_of(fit)}


def _next_command(settings: Settings, fit: Fit) -> str:
    """The command that builds the best candidate, or "" if there is none."""
    if not fit.best:
        return ""
    words = f"out={settings.out}" if fit.choice else f"settings={settings.out / 'fit.toml'}"
    return f"yolo2dpu package {shlex.quote(without_folders(words, settings))}".removesuffix(" out=out")


def _plot(fit: Fit) -> str:
    """The int8 candidates' accuracy against the board's frame rate, at a size that a phone can show."""
    figure = Figure((4.8, 3.8), layout="constrained")
    axes = figure.subplots()
    for series in dict.fromkeys(map(_series_of, fit.candidates)):
        rows = [row for row in fit.candidates if _series_of(row) == series]
        axes.plot([row.fps for row in rows], [100 * row.score for row in rows], "o", label=series)
    for index, row in enumerate(fit.candidates):
        axes.annotate(
            as_text(row.size),
            (row.fps, 100 * row.score),
            _LABEL_OFFSETS[index % 2],
            textcoords="offset points",
            horizontalalignment="center",
            size=8,
            weight="bold" if row == fit.best else "normal",
        )
    every_rate = [row.fps for row in fit.candidates]
    if original := fit.original:
        axes.plot(original.fps, 100 * original.score, "s", color=GREY, label="the original, in float")
        every_rate.append(original.fps)
    if min(every_rate) / _NEAR < fit.fps < max(every_rate) * _NEAR:
        axes.axvline(fit.fps, color=GREY, linestyle="--", label=f"fps={fit.fps:g}")
    axes.set(xlabel="estimated frames a second, on the whole board", ylabel=f"{fit.measure}, %")
    axes.margins(0.15)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return as_url(figure)


def _series_of(row: Candidate) -> str:
    """The legend's entry for a candidate: any training's folder, and its pruning or widening."""
    change = f"widen={row.widen:g}" if row.widen else f"prune={row.prune:g}"
    return f"{row.training.folder if row.training else 'int8'}, {change}"
