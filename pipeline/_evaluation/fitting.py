"""`fit`: candidates of size and pruning around a frame rate, each built and scored as an independent piece."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.board._bench import BENCH_VERSION
from yolo2dpu.board._letterbox import letterbox
from yolo2dpu.calibration._held_aside import MOST_IMAGES
from yolo2dpu.calibration._min_diffs import calibrate
from yolo2dpu.calibration._positions import round_to_nearest
from yolo2dpu.calibration._pruning import prune
from yolo2dpu.calibration._pruning.budget import Unreachable
from yolo2dpu.calibration._refinement import refine
from yolo2dpu.calibration._training.finetuning import finetune
from yolo2dpu.common._checkpoints import Arrays, Checkpoints
from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json
from yolo2dpu.common._machine import slices
from yolo2dpu.datasets._image_set import ImageSet
from yolo2dpu.datasets._images import stored_size
from yolo2dpu.datasets._sampling import shuffled
from yolo2dpu.dpu._cycles import estimated_ms
from yolo2dpu.dpu._description import Dpu
from yolo2dpu.dpu._speed import compiled_ms
from yolo2dpu.network._model import Model, total_stride
from yolo2dpu.pipeline._built import calibration_set, chosen_dpu, load_float
from yolo2dpu.pipeline._evaluation.detecting import Contestants, Encoded, decoded, detect_all, encoded
from yolo2dpu.pipeline._evaluation.pieces import run_pieces
from yolo2dpu.pipeline._evaluation.scoring import Yardstick
from yolo2dpu.pipeline._settings import Settings, as_text

Size = tuple[int, int]
Candidate = tuple[Size, float]

_MOST_VALIDATION_IMAGES = 500
_SMALLEST_GRID = 3  # cells on the long side of the coarsest head


@dataclass(frozen=True, eq=False)
class Trial:
    """All that a worker needs to build and run a candidate."""

    model: Model
    dpu: Dpu
    settings: Settings
    calibration: list[Encoded]
    validation: list[Encoded]

    def run(self, candidate: Candidate) -> Arrays:
        """The same steps as the tasks take, so that building with its settings gives this very model."""
        (size, share), settings = candidate, self.settings
        model = original = self.model.resized(*size)

        def letterboxed(files: list[Encoded]) -> np.ndarray:
            return np.stack([letterbox(decoded([file])[0], original.graph.input.shape) for file in files])

        images = letterboxed(self.calibration[:MOST_IMAGES])
        try:
            model = prune(model, share, images, self.dpu, settings.seed) if share else model
        except Unreachable:
            return {}
        plain = calibrate(
            model.graph,
            (letterboxed(self.calibration[part]) for part in slices(len(self.calibration), settings.batch)),
            settings.method,
        )
        graph = (
            refine(model, plain, images, settings.seed).graph
            if settings.refine
            else round_to_nearest(model.graph, plain)
        )
        if settings.finetune:
            graph, _, _ = finetune(original, graph, images, settings.finetune, settings.seed)
        boxes = Contestants({"boxes": model.with_graph(graph)}).boxes(self.validation)
        return boxes | {"ms": np.array(compiled_ms(graph, self.dpu, settings.clock))}


def fit(settings: Settings, checkpoints: Checkpoints) -> dict[str, Any]:
    assert settings.fps is not None
    model, dpu, rate = load_float(settings.out), chosen_dpu(settings), _frame_rate(settings.bench)
    calibration, validation = calibration_set(settings.out), ImageSet.read(settings.out / "validation.json")
    validation = ImageSet(
        validation.source, shuffled(validation.entries, 0)[:_MOST_VALIDATION_IMAGES], validation.categories, []
    )
    sizes = settings.sizes or list(_sizes(model, settings.camera or _commonest_shape(calibration)))
    # Compiling every size would be slow, so the count of cycles is scaled to what the model's own size takes.
    original_ms = compiled_ms(model.graph, dpu, settings.clock)
    scale = original_ms / estimated_ms(model.graph, dpu, 1)
    times = {size: scale * estimated_ms(model.resized(*size).graph, dpu, 1) for size in sizes}
    fps = settings.fps
    candidates = _candidates(
        times, settings.prunes, lambda size, ms: rate(size, ms) >= fps, every_size=bool(settings.sizes)
    )
    say(
        "  Trying "
        + ", ".join(as_text(size) + (f" pruned by {share:g}" if share else "") for size, share in candidates)
        + "."
    )
    (reference,) = detect_all({"": model}, validation.photos, checkpoints.within("float"), settings.scheduler).values()
    yardstick = (
        Yardstick.from_labels(validation, model.classes)
        if validation.categories
        else Yardstick.from_detections(reference, len(validation.entries), model.classes)
    )
    if yardstick is None:
        raise UserError(
            f"the float model finds nothing in {validation.source}, so fit has nothing to go by. Run `report`."
        )
    trial = Trial(model, dpu, settings, encoded(calibration.photos), encoded(validation.photos))
    pieces = {repr(candidate): partial(_as_it_is, candidate) for candidate in candidates}
    results = run_pieces(Trial.run, trial, pieces, "trying candidates", checkpoints, settings.scheduler)
    rows: list[dict[str, Any]] = [
        {
            "size": size,
            "prune": share,
            "estimated_ms": (ms := float(result["ms"])),
            "fps": rate(size, ms),
            "score": yardstick.score(result["boxes"]).ap,
        }
        for (size, share), result in zip(candidates, results, strict=True)
        if result
    ]
    if not rows:
        raise UserError(f"the model cannot be pruned by prunes={as_text(settings.prunes)}. Give lower ones.")
    best = max((row for row in rows if row["fps"] >= fps), key=lambda row: row["score"], default=None)
    return {
        "subject": subject_of(settings),
        "fps": fps,
        "measure": "AP" if validation.categories else "agreement",
        "images": len(validation.entries),
        "original": {
            "estimated_ms": original_ms,
            "score": yardstick.score(reference).ap,
        },
        "candidates": sorted(rows, key=lambda row: row["estimated_ms"]),
        "best": best,
        "outcome": _outcome(best or max(rows, key=lambda row: row["fps"]), fps),
        "basis": f"Rates are estimates from the compiled programs at {settings.clock:g} MHz, "
        + (
            f"with the CPU's share from {settings.bench}."
            if settings.bench
            else "and are the DPU's upper bound. Add bench= to count the CPU too."
        ),
    }


def subject_of(settings: Settings) -> str:
    """A digest of what a fit is about. The size and pruning that it chooses do not change it."""
    digest = hashlib.sha256(repr((chosen_dpu(settings), settings.clock, settings.val, settings.labels)).encode())
    for conv in load_float(settings.out).graph.convs:
        digest.update(conv.weights.tobytes())
    return digest.hexdigest()


def _as_it_is(candidate: Candidate) -> Candidate:
    return candidate


def _outcome(row: dict[str, Any], fps: float) -> str:
    choice = f"size={as_text(row['size'])} prune={row['prune']:g}, at an estimated {row['fps']:.1f}"
    if row["fps"] >= fps:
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
    sizes = [stored_size(photo.path, str(photo.path)) for photo in sample.photos[:MOST_IMAGES]]
    upright = [(height, width) if sideways else (width, height) for width, height, sideways in sizes]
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
) -> list[Candidate]:
    """At each level the largest size that meets the rate, and without pruning also its two neighbours.

    A level is left out if a milder one already meets the rate at that size, or at the largest.
    """
    sizes = sorted(times, key=times.__getitem__, reverse=True)
    if every_size:
        return [(size, share) for share in shares for size in sizes]
    chosen: list[Candidate] = []
    reached = len(sizes)
    for share in sorted(shares):
        index = next((index for index, size in enumerate(sizes) if meets(size, times[size] * (1 - share))), len(sizes))
        if not chosen:
            chosen += [(size, share) for size in sizes[max(index - 1, 0) : index + 2]]
        elif index < reached or (index == len(sizes) and share == max(shares)):
            chosen.append((sizes[min(index, len(sizes) - 1)], share))
        reached = index
    return chosen
