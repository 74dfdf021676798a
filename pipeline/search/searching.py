"""The steps of a search in their order, within its time."""

from typing import NamedTuple

from yolo2dpu.common.console import as_points, say
from yolo2dpu.common.deadline import OutOfTime, now, time_limit
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.loaders import load_float
from yolo2dpu.pipeline.artifacts.schemas.fit import Fit, FloatTrial, Point
from yolo2dpu.pipeline.engine.task import Job
from yolo2dpu.pipeline.rates import cpu_work
from yolo2dpu.pipeline.search.building import Option
from yolo2dpu.pipeline.search.candidates import Candidates
from yolo2dpu.pipeline.search.context import Search
from yolo2dpu.pipeline.search.cycles import CycleEstimator
from yolo2dpu.pipeline.search.float_model import FloatModel
from yolo2dpu.pipeline.search.halving import Halving
from yolo2dpu.pipeline.search.outcome import outcome_of
from yolo2dpu.pipeline.search.sizes import Variant, input_size
from yolo2dpu.pipeline.search.subject import subject_of
from yolo2dpu.pipeline.search.survey import plans_for, read_starts
from yolo2dpu.pipeline.settings import Settings

# Work stops this long before the time is up: for the steps that report no progress, and to write the result.
_MARGIN_SECONDS = 30
_MOST_MARGIN_SHARE = 0.1
_LEAST_SCORE = 0.005  # below which an int8 model finds next to nothing
_USUAL_KEPT = 0.8  # of its float score. An int8 model that keeps less gets a note
_MOST_SOURCES = 2  # trained models that candidates are built from


class Found(NamedTuple):
    """The result of a search."""

    fit: Fit
    settings: Settings | None  # that build the best candidate


def find_best(job: Job) -> Found:
    """Find the most accurate int8 model that reaches the frame rate fps=, within fit_minutes=."""
    settings = job.settings
    began = now()
    seconds = 60 * settings.fit_minutes
    say(f"  The search takes at most {settings.fit_minutes:g} minutes (fit_minutes=). If interrupted, it resumes.")
    try:
        with time_limit(seconds - min(_MARGIN_SECONDS, _MOST_MARGIN_SHARE * seconds)):
            search = Search(job)
            sources = _trained_models(search) if settings.data else [_given_model(search)]
            original = None if settings.data else _at_own_size(search, sources[0])
            candidates = Candidates(search, sources)
            candidates.build_all()
    except OutOfTime:
        raise UserError(
            f"fit_minutes={settings.fit_minutes:g} is too short to finish one candidate on this machine. "
            "Give more. What was finished is kept."
        ) from None
    best = candidates.best
    shown = best or max(candidates.built, key=lambda option: candidates.built[option].fps)
    if best:
        _refuse_a_useless_best(search, best, candidates.built[best].score)
        _note_a_grave_loss(search, best, candidates.built[best].score)
    fit = Fit(
        subject=subject_of(shown.source.model, settings),
        fps=search.fps,
        measure=search.scorer.measure,
        images=len(search.scorer.images.entries),
        original=original,
        trials=_float_trials(search),
        candidates=sorted(candidates.built.values(), key=lambda each: each.estimated_ms),
        best=candidates.built[best] if best else None,
        outcome=outcome_of(candidates.built[shown], search.fps),
        basis=_basis(search, shown),
        notes=search.notes,
        minutes=round((now() - began) / 60, 2),
        most_minutes=settings.fit_minutes,
    )
    return Found(fit, _settings_for(best) if best else None)


def _given_model(search: Search) -> FloatModel:
    """The output folder's float model, unless it is of no use on the images."""
    model = load_float(search.settings.out)
    source = FloatModel(model, search.settings, CycleEstimator(model, search.dpu, search.job.kept))
    search.scorer.refuse_if_unusable(source, input_size(model))
    return source


def _at_own_size(search: Search, source: FloatModel) -> Point:
    """The figures of a float model at its own size."""
    own = input_size(source.model)
    score = search.scorer.float_score(source, own)
    stages = search.stages(Option(source, Variant(own)), source.cycles.compile(own))
    return Point(estimated_ms=stages.dpu, fps=stages.fps, limit=stages.limit, score=score)


def _trained_models(search: Search) -> list[FloatModel]:
    """Train on data=, and return the best few models."""
    starts = read_starts(search)
    sources = Halving(search, starts, plans_for(search, starts)).run()[:_MOST_SOURCES]
    search.scorer.refuse_if_unusable(sources[0], input_size(sources[0].model))
    return sources


def _refuse_a_useless_best(search: Search, best: Option, score: float) -> None:
    """Stop if even the best candidate finds next to nothing, at its size or once it is quantized."""
    if score < _LEAST_SCORE:
        float_score = max(search.scorer.float_scores.values())
        raise UserError(
            f"fit has nothing to choose from. Its best candidate, {best}, has an {search.scorer.measure} of "
            f"{as_points(score)} in int8, where a float model has {as_points(float_score)}. Give a lower fps=, "
            "or calibrate on 100 or more images with refine=yes."
        )


def _note_a_grave_loss(search: Search, best: Option, score: float) -> None:
    """Add a note if the best candidate is far below the float model that it was built from, at the same size."""
    float_score = search.scorer.float_scores.get((best.source, best.variant.size), 0)
    if score < _USUAL_KEPT * float_score:
        search.note(
            f"The best candidate keeps only {as_points(score)} of its float model's {as_points(float_score)} "
            f"{search.scorer.measure}. Build it and run `report` before you deploy it, or give a lower fps=."
        )


def _basis(search: Search, shown: Option) -> str:
    """Sentences on what the rates rest on. Tiles bring frames of another size, so a tiled choice gets its own."""
    source, variant = shown
    work = cpu_work(source.model.resized(*variant.size))
    sentences = search.rates.basis(work, source.cycles.estimate(variant)) if source.tiles else search.rates.basis()
    return " ".join(["Rates are estimates for the whole board, from the compiled programs.", *sentences])


def _float_trials(search: Search) -> list[FloatTrial]:
    """Every float score of the search, in the order in which they were taken."""
    return [
        FloatTrial(size=size, tiles=source.tiles, training=source.training, float_score=score)
        for (source, size), score in search.scorer.float_scores.items()
    ]


def _settings_for(option: Option) -> Settings:
    """The settings with which the tasks build an option. With data=, size= stays that of the training."""
    source, variant = option
    changes: dict[str, object] = {"prune": variant.prune, "widen": variant.widen}
    if source.training:
        changes["run_size"] = None if variant.size == source.training.size else variant.size
    else:
        changes["size"] = variant.size
    return source.settings.model_copy(update=changes)
