"""Running changed models on more and more pictures, and dropping each as soon as it is clearly no better."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.tiling import tile_count
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.evaluation.box_rows import as_rows, from_rows
from yolo2dpu.pipeline.evaluation.detecting import detect_with
from yolo2dpu.pipeline.evaluation.diagnosis.case import Case
from yolo2dpu.pipeline.evaluation.diagnosis.remedy import Remedy, Trial


class _Stage(NamedTuple):
    """How far the models have been run, and which of them go on."""

    pictures: int
    least_share: float  # of the pooled AP that is to be beaten
    most_kept: int


_STAGES = _Stage(4, 0.6, 4), _Stage(12, 0.88, 3), _Stage(32, 0.95, 2), _Stage(96, 0.99, 2), _Stage(256, 1, 2)
_MOST_RUNS = 512  # of one model. A picture takes one for each tile


def race(
    case: Case,
    candidates: Sequence[tuple[Remedy, Model]],
    ap_to_beat: Callable[[int], float],
    checkpoints: Checkpoints,
    scheduler: str | None,
) -> list[Trial]:
    """The trials of those changed models that keep up to the end, in their order.

    `ap_to_beat` gives the pooled AP to beat, by a remedy's least gain, on so many of the case's first pictures.
    """
    most = min(len(case.photos), max(_MOST_RUNS // tile_count(case.model.tiling), _STAGES[2].pictures))
    nothing = case.first(0)
    trials = [Trial(remedy, nothing, replace(nothing, model=model)) for remedy, model in candidates]
    for stage in _STAGES:
        before = case.first(min(stage.pictures, most))
        trials = [_continued(trial, before, checkpoints, scheduler) for trial in trials]
        if stage.pictures >= most:
            break
        aps = [(1 - trial.remedy.least_gain) * trial.after.pooled.ap for trial in trials]
        best = sorted(np.argsort(np.negative(aps), kind="stable")[: stage.most_kept].tolist())
        least = stage.least_share * ap_to_beat(len(before.photos))
        trials = [trials[index] for index in best if aps[index] >= least]
        if not trials:
            break
    return trials


def _continued(trial: Trial, before: Case, checkpoints: Checkpoints, scheduler: str | None) -> Trial:
    """A trial carried on to all the pictures of `before`."""
    model = trial.after.model
    done = len(trial.after.photos)
    kept = checkpoints.within(f"from {done}").within(trial.remedy.change)
    more = detect_with(model, before.photos[done:], kept, scheduler, with_masks=False)
    more = more.replace(image_indices=more.image_indices + done)
    found = from_rows(np.concatenate([as_rows(trial.after.found), as_rows(more)]), model.classes)
    return Trial(trial.remedy, before, Case(model, before.photos, found, before.labels))
