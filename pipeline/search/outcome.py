"""A search's result in words and as tables, for the terminal and the page alike. Nothing heavy is imported."""

from typing import NamedTuple

from yolo2dpu.board.rates import BOTH_CORES, DPU, MAIN_THREAD
from yolo2dpu.common.console import as_points
from yolo2dpu.pipeline.artifacts.schemas.fit import Candidate, Fit, FloatTrial
from yolo2dpu.pipeline.settings import as_text

_REMEDIES = {
    DPU: "Try a smaller model, or higher prunes=.",
    MAIN_THREAD: "Pruning does not help the CPU. Try fewer classes=, or a lower fps=.",
    BOTH_CORES: "Pruning does not help the CPU. Try a smaller camera=, fewer classes=, or a lower fps=.",
}


class FitTable(NamedTuple):
    """Figures of one kind. A row's first cell names it."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    best: int | None = None  # the index of the chosen row


def outcome_of(candidate: Candidate, fps: float) -> str:
    """A sentence that gives the settings of the best candidate for `fps`, or of the closest if it is too slow."""
    words = [f"size={as_text(candidate.size)}", f"prune={candidate.prune:g}"]
    if not candidate.prune:  # which turns the default widening off by itself
        words.append(f"widen={candidate.widen:g}")
    if candidate.tiles:
        words.append(f"tiles={as_text(candidate.tiles)}")
    training = candidate.training
    if training:
        words.insert(0, f"{training.folder}, from {training.start} (licence: {training.licence}), at")
    described = " ".join(words)
    if candidate.fps < fps:
        return nothing_reaches(fps, described, candidate.fps, candidate.limit)
    rate = f"at an estimated {candidate.fps:.1f}, limited by {candidate.limit}"
    return f"The best for {fps:g} frames a second is {described}, {rate}."


def nothing_reaches(fps: float, closest: str, its_fps: float, limit: str) -> str:
    """Sentences on a rate that is out of reach: how close the `closest` model comes, and what would help."""
    rate = f"at an estimated {its_fps:.1f}, limited by {limit}"
    return f"Nothing reaches {fps:g} frames a second. The closest is {closest}, {rate}. {_REMEDIES[limit]}"


def label_of(row: Candidate | FloatTrial) -> str:
    """What a table or a plot calls a model: its input size, after any training's folder."""
    size = as_text(row.size)
    return f"{row.training.folder}, {size}" if row.training else size


def tables_of(fit: Fit) -> list[FitTable]:
    """The float scores by which a search ranked its options, if it has any, and the int8 candidates."""
    trials = [_trial_cells(row, fit.measure) for row in fit.trials]
    candidates = [_candidate_cells(row, fit.measure) for row in fit.candidates]
    best = fit.candidates.index(fit.best) if fit.best else None
    tables = [
        _table("In float, only to rank what to build. These are not results.", trials),
        _table("Built in int8 and compiled. The choice is among these.", candidates, best),
    ]
    return [table for table in tables if table.rows]


def _table(caption: str, rows: list[dict[str, str]], best: int | None = None) -> FitTable:
    """A table of rows that have their cells by title. A column that says nothing in any row is left out."""
    header = [title for title in rows[0] if any(row[title] for row in rows)] if rows else []
    return FitTable(caption, header, [[row[title] or "no" for title in header] for row in rows], best)


def _model_cells(row: Candidate | FloatTrial) -> dict[str, str]:
    """The cells that say which model a row is about."""
    cells = {"training, size in pixels" if row.training else "size in pixels": label_of(row)}
    if training := row.training:
        length = f"{training.epochs} epoch(s)" if training.epochs else f"{training.minutes:g} min"
        cells["from"] = training.start
        cells["licence"] = training.licence
        cells["trained for"] = f"{length} at {as_text(training.size)}"
    return cells | {"tiles": as_text(row.tiles) if row.tiles else ""}


def _trial_cells(row: FloatTrial, measure: str) -> dict[str, str]:
    """One float score's row, with the score next to the name, where a narrow screen shows it."""
    name, *others = _model_cells(row).items()
    return dict([name, (f"float {measure}, %", as_points(row.float_score)), *others])


def _candidate_cells(row: Candidate, measure: str) -> dict[str, str]:
    """One int8 candidate's row, with the score and the rate next to the name."""
    name, *others = _model_cells(row).items()
    figures = {
        f"int8 {measure}, %": as_points(row.score),
        "est. frames a second": f"{row.fps:.1f}",
        "prune": f"{row.prune:g}",
        "widen": f"{row.widen:g}" if row.widen else "",
        "est. DPU ms": f"{row.estimated_ms:.1f}",
        "limited by": row.limit,
    }
    return dict([name, *figures.items(), *others])
