"""Why the vendor's library ended its process. It always exits with 255, so only what it printed can tell."""

from typing import NamedTuple, Type

from ..errors import BoardError
from .driver import WRONG_DRIVER_FIX

_QUOTED_LINES = 6

# The library's words for a failure, the class of our error for it, and our advice.
_Cause = NamedTuple("_Cause", [("words", str), ("error", Type[BoardError]), ("advice", str)])


class DpuFailure(BoardError):
    """A failure of the library that the board's setup does not explain, so the DPU's program may be at fault."""


_NO_DPU = "There is no DPU, or no dpu.ko. Boot an image that has them, and run `doctor`."
_NO_LIBRARY = "Install DNNDK 3.1's board package, which has libn2cube.so and libhineon.so."
_OTHER_RELEASE = "The ELF and libn2cube are of different DNNDK releases. Use 3.1's library, and compiler=builtin."
_MEMORY_FIX = "Stop other DPU programs, or boot with cma=256M; `doctor` shows what is free and what is needed."
_REFUSED_ELF = "The library refuses the ELF. Check that it is DNNDK 3.1's, and run `selftest`."

_CAUSES = [  # the first that matches counts
    _Cause("fail to open DPU device", BoardError, _NO_DPU),
    _Cause("driver version mismatch", BoardError, "The loaded dpu.ko is too old for libn2cube. " + WRONG_DRIVER_FIX),
    _Cause("No version info in DPU Driver", BoardError, "The loaded dpu.ko is not DNNDK 3.1's. " + WRONG_DRIVER_FIX),
    _Cause("Please update DNNC", BoardError, _OTHER_RELEASE),
    _Cause("mismatch between DNNC and N2Cube", BoardError, _OTHER_RELEASE),
    _Cause("cannot open shared object", BoardError, _NO_LIBRARY),
    _Cause("configuration mismatch", BoardError, "The model is for another DPU. Compile it with this board's dcf=."),
    _Cause("memory space used out", BoardError, "Contiguous memory is used up. " + _MEMORY_FIX),
    _Cause(
        "Fail to map memory", BoardError, "The driver could not give the model its contiguous memory. " + _MEMORY_FIX
    ),
    _Cause("Invalid Node name", BoardError, "The ELF is of another model. Compile and package this one again."),
    _Cause(
        "DPU timeout", DpuFailure, "The DPU keeps timing out. Cool the board, or use a bitstream clocked at 100 MHz."
    ),
    _Cause("Fail to load DPU kernel", DpuFailure, _REFUSED_ELF),
]
_UNKNOWN = _Cause("", DpuFailure, "Run `doctor`.")


def explain_exit(status: int, log: str) -> BoardError:
    """The error for a child that printed `log` and ended with `status`, which is negative for a signal."""
    cause = next((cause for cause in _CAUSES if cause.words.lower() in log.lower()), _UNKNOWN)
    ending = "was ended by signal {}".format(-status) if status < 0 else "exited"
    return cause.error("{} (libn2cube {}, saying: {})".format(cause.advice, ending, _last_words(log) or "nothing"))


def _last_words(log: str) -> str:
    """The last few lines of a log as one, without the notices of dumps. Of a Python traceback, only the error."""
    lines = [line.strip() for line in log.splitlines() if line.strip() and "] Dump " not in line]
    count = 1 if "Traceback" in log else _QUOTED_LINES
    return " ".join(lines[-count:])
