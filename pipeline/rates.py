"""The whole board's frame rate, as `inspect`, `compile`, `fit` and the report give it.

board/rates.py has the model. Here it gets the frames of camera= and the times of bench=, and its result is put in
words. Nothing heavy is imported, so a task can work a rate out while it prints, and need not rerun for those settings.
"""

import math
from typing import TYPE_CHECKING

from yolo2dpu.board.limits import IMAGE_PIXELS
from yolo2dpu.board.rates import USUAL_FRAME, Stages, Workload, estimate_stages, workload_of
from yolo2dpu.common import limits
from yolo2dpu.pipeline.artifacts.bench_file import Bench, Conditions, read_bench
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.artifacts.schemas.inspection import CpuWork
from yolo2dpu.pipeline.settings import Settings, as_text

if TYPE_CHECKING:
    from yolo2dpu.network.model import Model

_STAGE_TITLES = "capture", "preprocess", "transfer", "DPU", "postprocess"  # in the order of `Stages`
_SAME_CYCLES = 0.03  # quantizing changes a program's cycles by less than this share


def cpu_work(model: "Model") -> CpuWork:
    """What the board's CPU must resize, copy and scan for a model, in the form that is stored."""
    return CpuWork(**workload_of(model.description)._asdict())


class BoardRates:
    """Estimates the board's stages for any model, on the frames of camera=, with the times of bench= if it is given.

    A model is given as its work for the CPU and its program's cycles. A bad bench= or camera= is a `UserError`.
    """

    def __init__(self, settings: Settings) -> None:
        self._clock_mhz = settings.clock
        self._bench = read_bench(settings.bench) if settings.bench else None
        self._bench_name = settings.bench.name if settings.bench else ""  # the report holds no path
        conditions = self._bench.conditions if self._bench else None
        self.frame: Size = settings.camera or (conditions.frame if conditions else USUAL_FRAME)
        what = f"camera={as_text(self.frame)}, pixels"
        limits.enforce(math.prod(self.frame), IMAGE_PIXELS, what, "The board takes no such frame. Give a smaller one.")

    def stages(self, work: CpuWork, cycles: float) -> Stages:
        """The milliseconds of each stage of a frame."""
        dpu_ms = cycles / self._clock_mhz / 1e3
        bench = self._bench
        if bench is None:
            return _estimate(work, dpu_ms, self.frame)
        conditions = bench.conditions
        if conditions is None:
            return _scaled_by_area(bench, work, _estimate(work, dpu_ms, self.frame))
        if conditions.cycles and bench.dpu_ms:
            dpu_ms = bench.dpu_ms * cycles / conditions.cycles
        estimate = _estimate(work, dpu_ms, self.frame, conditions.native)
        return _scaled_by_estimates(bench, conditions, estimate, self.frame)

    def phrase(self, work: CpuWork, cycles: float) -> str:
        """The rate and its limit, as "an estimated 27.5 frames a second, limited by the DPU"."""
        stages = self.stages(work, cycles)
        phrase = f"an estimated {stages.fps:.1f} frames a second, limited by {stages.limit}"
        if self._bench and self._bench.is_of_another_machine:
            return f"{phrase} (not a board's rate: the times are from {self._bench.machine})"
        return phrase

    def summary(self, work: CpuWork, cycles: float) -> str:
        """A few lines for the terminal: the rate and its limit, each stage's time, and what the estimate rests on."""
        stages = self.stages(work, cycles)
        times = ", ".join(f"{title} {ms:.1f}" for title, ms in zip(_STAGE_TITLES, stages, strict=True))
        details = [f"The stages overlap, and take in ms: {times}.", *self.basis(work, cycles)]
        return "\n  ".join([f"The whole board: {self.phrase(work, cycles)}.", *details])

    def basis(self, work: CpuWork | None = None, cycles: float = 0) -> list[str]:
        """Sentences on the frames and the times that the rates rest on: for one model, or without `work` for many."""
        frames = f"Frames are {as_text(self.frame)} YUYV (camera=), and the camera's own rate is not counted."
        bench = self._bench
        if bench is None:
            return [frames, "The CPU's times are from counted instructions, with the C library. bench= replaces them."]
        name = self._bench_name
        sentences = [frames]
        if bench.is_of_another_machine:
            sentences.append(f"{name} was measured on {bench.machine}, so these rates say nothing about a board's.")
        conditions = bench.conditions
        if conditions is None:
            return [
                *sentences,
                f"The CPU's times are from {name}, scaled by the input's area. Capture and the DPU are estimated.",
                "An earlier release wrote that file, and had no C library. Run `bench` again with this package.",
            ]
        code = "the C library" if conditions.native else "the Python alone"
        whose = "The times" if conditions.cycles and bench.dpu_ms else "The CPU's times"
        differences = self._differences(conditions, work, cycles) if work else "to each candidate"
        scaling = f", and scaled {differences}" if differences else ""
        sentences.append(f"{whose} are from {name}, measured with {code}{scaling}.")
        if conditions.cautious:
            sentences.append("That board ran the cautious program, so expect that program's rate on it.")
        return sentences

    def _differences(self, conditions: Conditions, work: CpuWork, cycles: float) -> str:
        """How what a bench timed differs from a model on these frames, as "from its ...", or "" if in nothing."""
        timed = conditions.cpu_work
        has_same_cycles = not conditions.cycles or math.isclose(conditions.cycles, cycles, rel_tol=_SAME_CYCLES)
        differences = []
        if (timed.width, timed.height) != (work.width, work.height):
            differences.append(f"its input of {timed.width}x{timed.height}")
        elif timed != work or not has_same_cycles:
            differences.append("another program")
        if conditions.frame != self.frame:
            differences.append(f"its frames of {as_text(conditions.frame)}")
        return f"from {' and '.join(differences)}" if differences else ""


def _estimate(work: CpuWork, dpu_ms: float, frame: Size, is_native: bool = True) -> Stages:
    """The stages that board/rates.py estimates for a stored workload, on YUYV frames."""
    return estimate_stages(Workload(**work.model_dump()), dpu_ms, frame, is_native=is_native)


def _scaled_by_estimates(bench: Bench, conditions: Conditions, estimate: Stages, frame: Size) -> Stages:
    """Correct each CPU stage of an estimate by the ratio of a bench's time to the estimate for what it timed.

    A bench's capture is only the copy of a frame, and so is scaled by the pixels of `frame`.
    """
    expected = _estimate(conditions.cpu_work, 0, conditions.frame, conditions.native)
    return estimate._replace(
        capture=bench.capture_ms * math.prod(frame) / math.prod(conditions.frame),
        preprocess=estimate.preprocess * bench.preprocess_ms / expected.preprocess,
        transfer=estimate.transfer * bench.transfer_ms / expected.transfer,
        postprocess=estimate.postprocess * bench.postprocess_ms / expected.postprocess,
    )


def _scaled_by_area(bench: Bench, work: CpuWork, estimate: Stages) -> Stages:
    """Put into an estimate the three CPU times of a bench that knows only its input's size, scaled by the area."""
    growth = work.width * work.height / (bench.width * bench.height)
    return estimate._replace(
        preprocess=bench.preprocess_ms * growth,
        transfer=bench.transfer_ms * growth,
        postprocess=bench.postprocess_ms * growth,
    )
