"""The whole board's frame rate, as `inspect`, `compile`, `fit` and the report give it.

board/rates.py has the model. Here it gets the frames of camera= and the times of bench=, and its result is put in
words. Nothing heavy is imported, so a task can work a rate out while it prints, and need not rerun for those settings.
"""

import math
from typing import TYPE_CHECKING

from yolo2dpu.board.limits import IMAGE_PIXELS
from yolo2dpu.board.model.tiling import tile_count
from yolo2dpu.board.rates import MJPEG, USUAL_FRAME, YUYV, Stages, Workload, estimate_stages, usual_format, workload_of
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


def about_tiles(work: CpuWork | None) -> str:
    """A sentence on a package's tiles and the frames that it asks a camera for, or "" if it has no tiles."""
    if work is None or work.tiling is None:
        return ""
    frame = as_text(_workload(work).usual_frame)
    return f"It cuts each picture into {work.tiling} tiles, and asks a camera for {frame} (--camera-size)."


class BoardRates:
    """Estimates the board's stages for any model, on the frames of camera=, with the times of bench= if it is given.

    A model is given as its work for the CPU and the cycles of one run of its program. A frame takes a run for each of
    the model's tiles. A bad bench= or camera= is a `UserError`.
    """

    def __init__(self, settings: Settings) -> None:
        self._clock_mhz = settings.clock
        self._bench = read_bench(settings.bench) if settings.bench else None
        self._bench_name = settings.bench.name if settings.bench else ""  # the report holds no path
        self._camera = settings.camera
        frame = self.frame_of()
        what = f"camera={as_text(frame)}, pixels"
        limits.enforce(math.prod(frame), IMAGE_PIXELS, what, "The board takes no such frame. Give a smaller one.")

    def frame_of(self, work: CpuWork | None = None) -> Size:
        """The frame size of a model's rate: camera=, or else that of a bench with its tiles, or else its usual one."""
        if self._camera:
            return self._camera
        conditions = self._bench.conditions if self._bench else None
        if conditions and (work is None or work.tiling == conditions.cpu_work.tiling):
            return conditions.frame
        return _workload(work).usual_frame if work else USUAL_FRAME

    def stages(self, work: CpuWork, cycles: float) -> Stages:
        """The milliseconds of each stage of a frame."""
        dpu_ms = cycles / self._clock_mhz / 1e3
        frame = self.frame_of(work)
        bench = self._bench
        if bench is None:
            return _estimate(work, dpu_ms, frame)
        conditions = bench.conditions
        if conditions is None:
            return _scaled_by_area(bench, work, _estimate(work, dpu_ms, frame))
        if conditions.cycles and bench.dpu_ms:
            dpu_ms = bench.dpu_ms / tile_count(conditions.cpu_work.tiling) * cycles / conditions.cycles
        estimate = _estimate(work, dpu_ms, frame, conditions.native)
        return _scaled_by_estimates(bench, conditions, estimate, frame)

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
        frame = self.frame_of(work)
        pixel_format = usual_format(frame)
        sentences = [f"Frames are {as_text(frame)} {pixel_format} (camera=), and the camera's own rate is not counted."]
        if pixel_format == MJPEG:
            sentences.append("USB 2 is too slow for YUYV of that size, so capture has the estimated time of decoding.")
        if work and work.tiling:
            sentences.append(self.cost_of_tiles(work, cycles))
        bench = self._bench
        if bench is None:
            return [
                *sentences,
                "The CPU's times are from counted instructions, with the C library. bench= replaces them.",
            ]
        name = self._bench_name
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

    def cost_of_tiles(self, work: CpuWork, cycles: float) -> str:
        """A sentence on the runs that a model's tiles take, with the rate of the same network without tiles."""
        untiled = self.stages(work.model_copy(update={"tiling": None}), cycles)
        return (
            f"Each frame is cut into {work.tiling} tiles, and so takes {tile_count(work.tiling)} runs of the DPU. "
            f"Without tiles, the rate would be {untiled.fps:.1f} a second."
        )

    def _differences(self, conditions: Conditions, work: CpuWork, cycles: float) -> str:
        """How what a bench timed differs from a model on these frames, as "from its ...", or "" if in nothing."""
        timed = conditions.cpu_work
        has_same_cycles = not conditions.cycles or math.isclose(conditions.cycles, cycles, rel_tol=_SAME_CYCLES)
        differences = []
        if (timed.width, timed.height) != (work.width, work.height):
            differences.append(f"its input of {timed.width}x{timed.height}")
        elif timed.tiling != work.tiling:
            differences.append(f"its {timed.tiling} tiles" if timed.tiling else "its one run for each frame")
        elif timed != work or not has_same_cycles:
            differences.append("another program")
        if conditions.frame != self.frame_of(work):
            differences.append(f"its frames of {as_text(conditions.frame)}")
        return f"from {' and '.join(differences)}" if differences else ""


def _workload(work: CpuWork) -> Workload:
    """A stored workload, as board/rates.py takes it."""
    return Workload(**dict(work))


def _estimate(work: CpuWork, dpu_ms: float, frame: Size, is_native: bool = True) -> Stages:
    """The stages that board/rates.py estimates for a stored workload, in the frame's usual format."""
    return estimate_stages(_workload(work), dpu_ms, frame, is_native=is_native)


def _scaled_by_estimates(bench: Bench, conditions: Conditions, estimate: Stages, frame: Size) -> Stages:
    """Correct each CPU stage of an estimate by the ratio of a bench's time to the estimate for what it timed.

    A bench's capture is only the copy of a frame in YUYV. So it is scaled by the pixels of `frame`, and says nothing of
    a JPEG's decoding.
    """
    expected = estimate_stages(_workload(conditions.cpu_work), 0, conditions.frame, YUYV, conditions.native)
    copying_ms = bench.capture_ms * math.prod(frame) / math.prod(conditions.frame)
    return estimate._replace(
        capture=copying_ms if usual_format(frame) == YUYV else estimate.capture,
        preprocess=estimate.preprocess * bench.preprocess_ms / expected.preprocess,
        transfer=estimate.transfer * bench.transfer_ms / expected.transfer,
        postprocess=estimate.postprocess * bench.postprocess_ms / expected.postprocess,
    )


def _scaled_by_area(bench: Bench, work: CpuWork, estimate: Stages) -> Stages:
    """Put into an estimate the three CPU times of a bench that knows only its input's size, scaled by the area."""
    growth = tile_count(work.tiling) * work.width * work.height / (bench.width * bench.height)
    return estimate._replace(
        preprocess=bench.preprocess_ms * growth,
        transfer=bench.transfer_ms * growth,
        postprocess=bench.postprocess_ms * growth,
    )
