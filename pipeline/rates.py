"""The whole board's frame rate, as `inspect`, `compile`, `fit` and the report give it.

board/rates.py has the model. Here it gets the frames of camera= and the times of bench=, and its result is put in
words. Nothing heavy is imported, so a task can work a rate out while it prints, and need not rerun for those settings.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import ConfigDict, Field, PositiveInt, ValidationError

from yolo2dpu.board.rates import USUAL_FRAME, Stages, Workload, estimate_stages, workload_of
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.schemas import CpuWork, Part, Size
from yolo2dpu.pipeline.settings import Settings, as_text

if TYPE_CHECKING:
    from yolo2dpu.network.model import Model

_BENCH_VERSION = 1
_MAKE_A_BENCH = "Make it on the board, with `python3 run.py bench --json FILE`."
_Milliseconds = Annotated[float, Field(ge=0)]


class Bench(Part):
    """The content of a bench.json, as far as rates need it."""

    model_config = ConfigDict(allow_inf_nan=False)

    width: PositiveInt  # of the model's input
    height: PositiveInt
    preprocess_ms: _Milliseconds
    transfer_ms: _Milliseconds
    postprocess_ms: _Milliseconds


def read_bench(path: Path) -> Bench:
    """Read the file that `run.py bench --json` wrote. An emulator's is refused."""
    stored = read_json(path, _BENCH_VERSION)
    if stored.get("emulated"):
        raise UserError(f"{path} was timed on the emulator. {_MAKE_A_BENCH}")
    try:
        return Bench.model_validate(stored)
    except ValidationError:
        raise UserError(f"{path} is not a board's timings. {_MAKE_A_BENCH}") from None


def cpu_work(model: "Model") -> CpuWork:
    """What the board's CPU must resize, copy and scan for a model, in the form that is stored."""
    return CpuWork(**workload_of(model.description)._asdict())


class BoardRates:
    """Estimates the board's stages for any model, on the frames of camera=, with the times of bench= if it is given."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._bench = read_bench(settings.bench) if settings.bench else None
        self.frame: Size = settings.camera or USUAL_FRAME

    def stages(self, work: CpuWork, cycles: float) -> Stages:
        """The milliseconds of each stage, for a model with that work for the CPU and that many cycles of the DPU."""
        estimate = estimate_stages(Workload(**work.model_dump()), cycles / self._settings.clock / 1e3, self.frame)
        bench = self._bench
        if bench is None:
            return estimate
        growth = work.width * work.height / (bench.width * bench.height)
        return estimate._replace(
            preprocess=bench.preprocess_ms * growth,
            transfer=bench.transfer_ms * growth,
            postprocess=bench.postprocess_ms * growth,
        )

    def phrase(self, work: CpuWork, cycles: float) -> str:
        """The rate and its limit, as "an estimated 27.5 frames a second, limited by the DPU"."""
        stages = self.stages(work, cycles)
        return f"an estimated {stages.fps:.1f} frames a second, limited by {stages.limit}"

    def summary(self, work: CpuWork, cycles: float) -> str:
        """A few lines for the terminal: the rate, its limit, and what the estimate rests on."""
        return f"The whole board, on {as_text(self.frame)} YUYV frames: {self.phrase(work, cycles)}."
