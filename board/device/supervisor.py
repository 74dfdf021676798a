"""The DPU behind a supervised child process. A timeout or a crash costs a restart and a retry."""

import json
import mmap
import os
import select
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import suppress
from typing import Any, List, NamedTuple, Optional, Tuple

import numpy as np

from ..errors import BoardError
from ..package import Package
from .driver import WRONG_DRIVER_FIX
from .system import emulator

SLOTS = 2  # one frame on the DPU and one waiting, so that it never idles
_ATTEMPTS = 8
_START_SECONDS, _RUN_SECONDS = 120, 30  # the driver's own timeout is 5
_EMULATED_RUN_SECONDS = 1800
_DUMPING = 2  # the task mode in which the library writes each node's results to its working folder
_LOG_BYTES = 20000  # of what the library printed last
_VENDOR_FOLDER = "/usr/local/lib"

_OTHER_RELEASE = "The ELF and libn2cube are of different DNNDK releases. Use 3.1's library, and compiler=builtin."
_MEMORY_FIX = "Stop other DPU programs, or boot with cma=256M; `doctor` shows what is free and what is needed."
# The library always exits with 255, so failures are told apart by what it printed.
_SETUP_ADVICE = [
    ("fail to open DPU device", "There is no DPU, or no dpu.ko. Boot an image that has them, and run `doctor`."),
    ("driver version mismatch", "The loaded dpu.ko is too old for libn2cube. " + WRONG_DRIVER_FIX),
    ("No version info in DPU Driver", "The loaded dpu.ko is not DNNDK 3.1's. " + WRONG_DRIVER_FIX),
    ("Please update DNNC", _OTHER_RELEASE),
    ("mismatch between DNNC and N2Cube", _OTHER_RELEASE),
    ("cannot open shared object", "Install DNNDK 3.1's board package, which has libn2cube.so and libhineon.so."),
    ("configuration mismatch", "The model is for another DPU. Compile it with this board's dcf=."),
    ("memory space used out", "Contiguous memory is used up. " + _MEMORY_FIX),
    ("Fail to map memory", "The driver could not give the model its contiguous memory. " + _MEMORY_FIX),
    ("Invalid Node name", "The ELF is of another model. Compile and package this one again."),
]
_ADVICE = _SETUP_ADVICE + [
    ("DPU timeout", "The DPU keeps timing out. Cool the board, or use a bitstream clocked at 100 MHz."),
    ("Fail to load DPU kernel", "The library refuses the ELF. Check that it is DNNDK 3.1's, and run `selftest`."),
]

DebugKernel = NamedTuple("DebugKernel", [("elf", str), ("ends", List[str])])


class DpuFailure(BoardError):
    """One that the board's setup does not explain, so the program itself may be at fault."""


def library_name() -> str:
    return os.environ.get("YOLO2DPU_LIBN2CUBE") or "libn2cube.so"


class Supervisor:
    """Write `inputs[slot]`, `submit(slot)`, and after `wait()` read `outputs[slot]`. Runs end in order."""

    def __init__(self, package: Package, debug: Optional[DebugKernel] = None) -> None:
        """A debug kernel gets one attempt, and leaves what it computed under `folder`."""
        self._package, self._debug = package, debug
        self.restarts = 0
        self._pending = deque()  # type: deque[int]
        self._child = None  # type: Optional[subprocess.Popen[bytes]]
        elf = debug.elf if debug else package.checked_elf()
        # The library looks for the model under this name in its working folder, and only ever reads it.
        self._folder = tempfile.TemporaryDirectory(prefix="yolo2dpu-")
        self.folder = self._folder.name
        os.symlink(elf, os.path.join(self.folder, "libdpumodel{}.so".format(package.kernel)))
        shapes = [tensor.shape for tensor in package.tensors]
        ends = np.cumsum([0] + [-(-int(np.prod(shape)) // 64) * 64 for shape in shapes] * SLOTS)
        self._offsets = ends[:-1].reshape(SLOTS, -1).tolist()
        self._shared = tempfile.TemporaryFile(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)  # noqa: SIM115
        self._shared.truncate(int(ends[-1]))
        memory = mmap.mmap(self._shared.fileno(), 0)
        views = [[np.ndarray(shape, np.int8, memory, at) for shape, at in zip(shapes, slot)] for slot in self._offsets]
        self.inputs, self.outputs = [slot[0] for slot in views], [slot[1:] for slot in views]
        try:
            self.scales = self._start()  # the input's multiplies real values, and the outputs' integers
        except BaseException:
            self.close()
            raise

    def submit(self, slot: int) -> None:
        if self._child is None:
            self._start()
        self._pending.append(slot)
        self._request([slot])

    def wait(self) -> Tuple[int, float]:
        """The oldest submitted slot, once it is done, and the DPU's own seconds for it."""
        for attempt in range(1, _ATTEMPTS + 1):
            reply = self._reply(_EMULATED_RUN_SECONDS if emulator() else _RUN_SECONDS * (10 if self._debug else 1))
            if reply is not None:
                break
            failure = self._failure()
            if attempt == _ATTEMPTS or self._debug:
                self._pending.clear()
                raise failure
            self.restarts += 1
            self._start()
            self._request(list(self._pending))
        return self._pending.popleft(), reply / 1e6

    def drain(self) -> None:
        while self._pending and self._child:
            self.wait()
        self._pending.clear()

    def close(self) -> None:
        self._stop(_RUN_SECONDS)
        self._shared.close()
        self._folder.cleanup()

    def _start(self) -> List[float]:
        if self._shared.closed:
            raise BoardError("This detector is closed. Make a new one.")
        self._replies, theirs = os.pipe()
        self._unread = b""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        library = library_name()
        job = {
            "library": os.path.abspath(library) if os.sep in library else library,
            "kernel": self._package.kernel,
            "nodes": self._debug.ends if self._debug else [tensor.node for tensor in self._package.tensors],
            "mode": _DUMPING if self._debug else 0,
            "memory": self._shared.fileno(),
            "offsets": self._offsets,
            "replies": theirs,
        }
        folders = [os.path.abspath(path) for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if path]
        worker = os.path.join(os.path.dirname(os.path.abspath(__file__)), "worker.py")
        self._child = subprocess.Popen(
            (emulator() or [sys.executable, "-S"]) + [worker, json.dumps(job)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            cwd=self.folder,
            env=dict(os.environ, LD_LIBRARY_PATH=":".join(folders + [_VENDOR_FOLDER])),
            pass_fds=(theirs, self._shared.fileno()),
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        os.close(theirs)
        tensors = self._reply(_START_SECONDS)
        if tensors is None:
            raise self._failure()
        for found, expected in zip(tensors, self._package.tensors):
            if tuple(found["shape"]) != expected.shape or found["size"] != np.prod(expected.shape):
                self._stop(_RUN_SECONDS)
                message = "The ELF's {} is {}, and this package's is {}. Compile this model again."
                raise BoardError(message.format(expected.node, found["shape"], list(expected.shape)))
        return [tensor["scale"] for tensor in tensors]

    def _request(self, slots: List[int]) -> None:
        assert self._child and self._child.stdin
        with suppress(BrokenPipeError):  # `wait` finds out, and asks again
            self._child.stdin.write(bytes(slots))

    def _reply(self, seconds: float) -> Any:
        """None if the child died or hangs."""
        while b"\n" not in self._unread:
            data = select.select([self._replies], [], [], seconds)[0] and os.read(self._replies, 1 << 16)
            if not data:
                return None
            self._unread += data
        line, self._unread = self._unread.split(b"\n", 1)
        return json.loads(line.decode())

    def _failure(self) -> BoardError:
        status, text = self._stop(1)
        advice = next((advice for sign, advice in _ADVICE if sign.lower() in text.lower()), "Run `doctor`.")
        lines = [line.strip() for line in text.splitlines() if line.strip() and "] Dump " not in line]
        said = " ".join(lines[-1:] if "Traceback" in text else lines[-6:]) or "nothing"
        ending = "was ended by signal {}".format(-status) if status < 0 else "exited"
        kind = BoardError if advice in dict(_SETUP_ADVICE).values() else DpuFailure
        return kind("{} (libn2cube {}, saying: {})".format(advice, ending, said))

    def _stop(self, patience: float) -> Tuple[int, str]:
        """Waits until the child is gone, since its DPU memory is freed only then."""
        child, self._child = self._child, None
        if child is None:
            return 0, ""
        assert child.stdin
        child.stdin.close()
        try:
            child.wait(patience)
        except subprocess.TimeoutExpired:
            child.kill()
        status = child.wait()
        os.close(self._replies)
        with self._log:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
            return status, self._log.read().decode("utf-8", "replace")
