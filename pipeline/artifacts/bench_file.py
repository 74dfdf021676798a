"""Reading bench.json, the times that `run.py bench --json` measured on a board."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.schemas.base import Part, PositiveCount
from yolo2dpu.pipeline.artifacts.schemas.inspection import CpuWork

_NEWEST = 1
_LONGEST_MS = 1e7
_FIX = "Make it on the board with `python3 run.py bench --json FILE`, or give an empty bench= for the estimates."
_Milliseconds = Annotated[float, Field(ge=0, le=_LONGEST_MS)]


class Conditions(Part):
    """What a bench timed, which is needed to scale its times to another model or frame size."""

    frame: tuple[PositiveCount, PositiveCount]  # the width and height of its YUYV frames
    native: bool  # whether the C library did the work, and not the Python
    cpu_work: CpuWork
    cycles: PositiveCount | None = None  # the modelled ones of its program, if the package had them
    cautious: bool = False  # whether that program was the cautious one


class Bench(Part):
    """The content of a bench.json, as far as rates need it. Releases before 1.2 stored no capture or conditions."""

    width: PositiveCount  # of the model's input
    height: PositiveCount
    machine: Annotated[str, Field(pattern=r"^[\w.-]{0,32}$")] = ""  # as `uname -m` names it
    capture_ms: _Milliseconds = 0
    preprocess_ms: _Milliseconds
    transfer_ms: _Milliseconds
    dpu_ms: _Milliseconds = 0
    postprocess_ms: _Milliseconds
    conditions: Conditions | None = None

    @property
    def is_of_another_machine(self) -> bool:
        """Whether it names a processor that no Zynq-7000 has, as a run with a stand-in for the DPU's library does."""
        return bool(self.machine) and not self.machine.startswith("armv7")


def read_bench(path: Path) -> Bench:
    """Read and check a bench.json. One that was timed on the emulator is refused."""
    if not path.is_file():
        raise UserError(f"bench={path} is not a file. {_FIX}")
    limits.enforce(path.stat().st_size, limits.SETTINGS_BYTES, f"{path}, size in bytes", "Is it the right file?")
    stored = read_json(path, _NEWEST)
    if stored.get("emulated"):
        raise UserError(f"{path} was timed on the emulator. {_FIX}")
    try:
        return Bench.model_validate(stored)
    except ValidationError:
        raise UserError(f"{path} is not a board's timings. {_FIX}") from None
