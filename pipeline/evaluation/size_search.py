"""`fit`: candidates of size and pruning around a frame rate, each built and scored as an independent piece."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.commands.bench import BENCH_VERSION
from yolo2dpu.calibration.holdout import MOST_IMAGES
from yolo2dpu.calibration.pruning.budget import Unreachable
from yolo2dpu.calibration.recipe import Feed, Recipe
from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, sha256_of
from yolo2dpu.common.machine import slices
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.images import read_header
from yolo2dpu.datasets.sampling import shuffled
from yolo2dpu.dpu.cycles import estimated_ms
from yolo2dpu.dpu.speed import compiled_ms
from yolo2dpu.network.model import Model, total_stride
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.pipeline.artifacts.loaders import calibration_set, chosen_dpu, load_float, recipe
from yolo2dpu.pipeline.artifacts.schemas import Candidate, Fit, Point
from yolo2dpu.pipeline.evaluation.detecting import Encoded, ModelSet, decoded, detect_all, encoded
from yolo2dpu.pipeline.evaluation.found import Found
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.evaluation.shards import map_shards
from yolo2dpu.pipeline.settings import Settings, as_text
from yolo2dpu.pipeline.training_data import training_set_for
from yolo2dpu.training.finetuning import finetune

Size = tuple[int, int]


class Choice(NamedTuple):
    size: Size
    prune: float
    widen: float = 0

    def __str__(self) -> str:
        changes = [
            f" {verb} by {share:g}" for verb, share in (("pruned", self.prune), ("widened", self.widen)) if share
        ]
        return as_text(self.size) + "".join(changes)


_MOST_VALIDATION_IMAGES = 500
_WIDENINGS = 0.2, 0.1, 0.05
_SMALLEST_GRID = 3  # cells on the long side of the coarsest head


@dataclass(frozen=True, eq=False)
class Trial:
    """All that a worker needs to build and run a candidate."""

    model: Model
    recipe: Recipe
    settings: Settings
    calibration: list[Encoded]
    validation: list[Encoded]

    def run(self, choice: Choice) -> Arrays:
        """By the tasks' own recipe, so that building with its settings gives this very model."""
        size, share, widen = choice
        model, parts = self.model.resized(*size), slices(len(self.calibration), self.settings.batch)
        batches = (
            np.stack(list(map(model.preprocessor.preprocess, decoded(self.calibration[part])))) for part in parts
        )
        feed = Feed(batches, len(parts))
        images = feed.sample
        try:
            quantized = replace(self.recipe, prune=share, widen=widen).run(model, feed)
        except Unreachable:
            return {}
        if self.settings.finetune:
            training_set = training_set_for(model, self.settings) if self.settings.data else None
            tuning = finetune(
                model, quantized.graph, images, self.settings.finetune, self.settings.seed, training_set=training_set
            )
            quantized = quantized.with_graph(tuning.graph)
        boxes = ModelSet({"boxes": quantized}).boxes((0, self.validation))
        return boxes | {"ms": np.array(compiled_ms(quantized.graph, self.recipe.dpu, self.settings.clock))}


def fit(settings: Settings, checkpoints: Checkpoints) -> Fit:
    assert settings.fps is not None
    if settings.scheduler and settings.data and settings.finetune:
        raise UserError(
            "a cluster's workers do not get data=, so they cannot fine-tune on it. Remove scheduler= or finetune=."
        )
    model, dpu, rate = load_float(settings.out), chosen_dpu(settings), _frame_rate(settings.bench)
    calibration, validation = calibration_set(settings.out), ImageSet.read(settings.out / _scored_on(settings))
    validation = ImageSet(
        validation.source, shuffled(validation.entries, 0)[:_MOST_VALIDATION_IMAGES], validation.categories, []
    )
    sizes = settings.sizes or list(_sizes(model, settings.camera or _commonest_shape(calibration)))
    # Compiling every size would be slow, so the count of cycles is scaled to what the model's own size takes.
    runnable = with_piecewise_activations(model)
    original_ms = compiled_ms(runnable.graph, dpu, settings.clock)
    scale = original_ms / estimated_ms(runnable.graph, dpu, 1)
    times = {size: scale * estimated_ms(runnable.resized(*size).graph, dpu, 1) for size in sizes}
    fps = settings.fps
    candidates = _candidates(
        times, settings.prunes, lambda size, ms: rate(size, ms) >= fps, every_size=bool(settings.sizes)
    )
    if settings.refine:  # the largest that meets the rate may have cycles to spare
        spare = [
            (size, widen) for size in sorted(times, key=times.__getitem__, reverse=True) for widen in (*_WIDENINGS, 0)
        ]
        size, widen = next(
            ((size, widen) for size, widen in spare if rate(size, times[size] * (1 + widen)) >= fps), spare[-1]
        )
        candidates += [Choice(size, 0, widen)] * bool(widen and 0 in settings.prunes)
    say(f"  Trying {', '.join(map(str, candidates))}.")
    (reference,) = detect_all({"": model}, validation.photos, checkpoints.within("float"), settings.scheduler).values()
    yardstick = (
        CocoEvaluator.from_labels(validation, model.classes)
        if validation.categories
        else CocoEvaluator.from_detections(reference, len(validation.entries), model.classes)
    )
    if yardstick is None:
        raise UserError(
            f"the float model finds nothing in {validation.source}, so fit has nothing to go by. Run `report`."
        )
    trial = Trial(model, recipe(settings), settings, encoded(calibration.photos), encoded(validation.photos))
    pieces = {repr(candidate): partial(_as_it_is, candidate) for candidate in candidates}
    results = map_shards(Trial.run, trial, pieces, "trying candidates", checkpoints, settings.scheduler)
    rows = [
        Candidate(
            size=size,
            prune=share,
            widen=widen,
            estimated_ms=(ms := float(result["ms"])),
            fps=rate(size, ms),
            score=yardstick.score(Found.from_rows(result["boxes"])).ap,
        )
        for (size, share, widen), result in zip(candidates, results, strict=True)
        if result
    ]
    if not rows:
        raise UserError(f"the model cannot be pruned by prunes={as_text(settings.prunes)}. Give lower ones.")
    best = max((row for row in rows if row.fps >= fps), key=lambda row: row.score, default=None)
    cpu = "and are the DPU's upper bound. Add bench= to count the CPU too."
    return Fit(
        subject=subject_of(settings),
        fps=fps,
        measure="AP" if validation.categories else "agreement",
        images=len(validation.entries),
        original=Point(estimated_ms=original_ms, score=yardstick.score(reference).ap),
        candidates=sorted(rows, key=lambda row: row.estimated_ms),
        best=best,
        outcome=_outcome(best or max(rows, key=lambda row: row.fps), fps),
        basis=f"Rates are estimates from the compiled programs at {settings.clock:g} MHz, "
        + (f"with the CPU's share from {settings.bench}." if settings.bench else cpu),
    )


def _scored_on(settings: Settings) -> str:
    """Nothing is chosen on the part of data= that the report's figures come from."""
    return "data/valid.json" if settings.data and not settings.val else "validation.json"


def subject_of(settings: Settings) -> str:
    """A digest of all that a fit's scores depend on. The size and pruning that it chooses do not change it."""
    model, images = (
        load_float(settings.out),
        [sha256_of(settings.out / f"{name}.json") for name in ("dataset", "validation")],
    )
    facts = (
        replace(recipe(settings), prune=0, widen=0),
        settings.finetune,
        settings.batch,
        settings.clock,
        model.heads,
        model.classes,
        model.resize,
        model.padding,
        images,
    )
    digest = hashlib.sha256(repr(facts).encode())
    for conv in model.graph.convs:
        digest.update(conv.weights.tobytes() + conv.bias_or_zeros.tobytes())
    return digest.hexdigest()


def _as_it_is(candidate: Choice) -> Choice:
    return candidate


def _outcome(row: Candidate, fps: float) -> str:
    widen = f" widen={row.widen:g}" if row.widen else ""
    choice = f"size={as_text(row.size)} prune={row.prune:g}{widen}, at an estimated {row.fps:.1f}"
    if row.fps >= fps:
        return f"The best for {fps:g} frames a second is {choice}."
    return f"Nothing reaches {fps:g} frames a second. The closest is {choice}. Try a smaller model, or higher prunes=."


def _frame_rate(bench: Path | None) -> Callable[[Size, float], float]:
    """The CPU's work overlaps the DPU's, but copying does not. Both grow with the input's area."""
    if bench is None:
        return lambda _, ms: 1000 / ms
    times = read_json(bench, BENCH_VERSION)
    if times.get("emulated"):
        raise UserError(f"{bench} was timed on the emulator. Make it on the board, with `run.py bench --json FILE`.")
    try:
        area = times["width"] * times["height"]
        cpu, transfer = (times["preprocess_ms"] + times["postprocess_ms"]) / area, times["transfer_ms"] / area
    except (KeyError, TypeError, ZeroDivisionError):
        raise UserError(f"{bench} is not a board's timings. Make it with `run.py bench --json FILE`.") from None
    return lambda size, ms: float(1000 / max(ms + transfer * math.prod(size), cpu * math.prod(size)))


def _commonest_shape(sample: ImageSet) -> Size:
    upright = [read_header(photo.path, str(photo.path)).upright for photo in sample.photos[:MOST_IMAGES]]
    return max(upright, key=upright.count)


def _sizes(model: Model, frame: Size) -> Iterator[Size]:
    """From the model's own size downward, each with just enough rows or columns to lose none of a frame's."""
    stride = total_stride(model.graph.layers)
    longest = max(model.graph.input.shape[:2]) // stride
    for cells in range(longest, min(_SMALLEST_GRID, longest) - 1, -1):
        width, height = (stride * -(-cells * side // max(frame)) for side in frame)
        yield width, height


def _candidates(
    times: dict[Size, float], shares: tuple[float, ...], meets: Callable[[Size, float], bool], every_size: bool
) -> list[Choice]:
    """At each level the largest size that meets the rate, and without pruning also its two neighbours.

    A level is left out if a milder one already meets the rate at that size, or at the largest.
    """
    sizes = sorted(times, key=times.__getitem__, reverse=True)
    if every_size:
        return [Choice(size, share) for share in shares for size in sizes]
    chosen: list[Choice] = []
    reached = len(sizes)
    for share in sorted(shares):
        index = next((index for index, size in enumerate(sizes) if meets(size, times[size] * (1 - share))), len(sizes))
        if not chosen:
            chosen += [Choice(size, share) for size in sizes[max(index - 1, 0) : index + 2]]
        elif index < reached or (index == len(sizes) and share == max(shares)):
            chosen.append(Choice(sizes[min(index, len(sizes) - 1)], share))
        reached = index
    return chosen
