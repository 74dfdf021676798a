"""The DPU behind a supervised child process. A timeout or a crash costs a restart and a retry."""

import json
import mmap
import os
import select
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ..errors import BoardError
from ..model.description import Shape
from ..package import Package
from . import time_limit
from .driver import design_loaded
from .failures import DpuFailure, explain_exit
from .system import emulator

SLOTS = 4  # two frames being preprocessed, one on the DPU and one being decoded
TASKS = 2  # one is on the DPU while the other copies
_ATTEMPTS = 8
_START_SECONDS = 120
_RUN_SECONDS = 30  # the driver's own timeout is 5
_DEBUG_RUN_SECONDS = 300
_EMULATED_RUN_SECONDS = 1800
_FAILED_EXIT_SECONDS = 1
_NORMAL_MODE = 0
_DUMPING_MODE = 2  # of a task. In it, the library writes each node's results to its working folder.
_ALIGNMENT = 64  # of each tensor in the shared memory
_READ_BYTES = 1 << 16
_LOG_BYTES = 20000  # of what the library printed last
_VENDOR_FOLDER = "/usr/local/lib"
_WORKER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "worker.py")

_TestKernel = NamedTuple(
    "_TestKernel", [("elf", str), ("nodes", List[str]), ("shapes", List[Shape]), ("is_debug", bool)]
)


class TestKernel(_TestKernel):
    """A kernel that the self-test runs: its ELF's path, and the nodes and shapes of its input and its outputs.

    A debug kernel dumps each node's results.
    """

    __slots__ = ()


def library_name() -> str:
    """The name or the path of the vendor's library, which YOLO2DPU_LIBN2CUBE can set."""
    return os.environ.get("YOLO2DPU_LIBN2CUBE") or "libn2cube.so"


class _SharedMemory:
    """A file in memory that the child maps too, with a copy of each tensor for each of `slots`.

    `offsets` has each tensor's place in the file, and `arrays` its int8 view, both by slot and then by tensor.
    """

    def __init__(self, shapes: Sequence[Shape], slots: int) -> None:
        self.offsets = []  # type: List[List[int]]
        size = 0
        for _ in range(slots):
            self.offsets.append([])
            for shape in shapes:
                self.offsets[-1].append(size)
                size += int(np.prod(shape))
                size += -size % _ALIGNMENT
        folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.file.truncate(size)
        memory = mmap.mmap(self.file.fileno(), 0)
        self.arrays = [
            [np.ndarray(shape, np.int8, memory, offset) for shape, offset in zip(shapes, slot)] for slot in self.offsets
        ]


class Supervisor:
    """Runs a package's kernel in worker.py, and starts that again whenever it dies or hangs.

    Write `inputs[slot]`, call `submit(slot)`, and after `wait()` read `outputs[slot]`. Runs end in order.
    One thread may wait while others submit. There may be up to 256 `slots`, since a request is one byte.
    `scales` has the input's scale, which multiplies real values, and then the outputs', which multiply integers.
    A `test` kernel runs in place of the program in use. It gets one attempt, and leaves any dumps under `folder`.
    """

    def __init__(self, package: Package, test: Optional[TestKernel] = None, slots: int = SLOTS) -> None:
        self._package = package
        self._is_test = test is not None
        self._is_debug = test is not None and test.is_debug
        self._nodes = test.nodes if test else [tensor.node for tensor in package.tensors]
        self._shapes = test.shapes if test else [tensor.shape for tensor in package.tensors]
        self.restarts = 0
        seconds_left = None if test else time_limit.seconds_left()
        self._warning_due = None if seconds_left is None else time.monotonic() + seconds_left
        self._pending = deque()  # type: deque[int]
        self._finished = {}  # type: Dict[int, int]  # the DPU's microseconds, for pending slots that have a reply
        self._lock = threading.Lock()  # held while the child is asked for a run, or replaced
        self._child = None  # type: Optional[subprocess.Popen[bytes]]
        elf = test.elf if test else package.checked_elf()
        # The library looks for the model under this name in its working folder, and only ever reads it.
        self._folder = tempfile.TemporaryDirectory(prefix="yolo2dpu-")
        self.folder = self._folder.name
        os.symlink(elf, os.path.join(self.folder, "libdpumodel{}.so".format(package.kernel)))
        self._shared = _SharedMemory(self._shapes, slots)
        self.inputs = [slot[0] for slot in self._shared.arrays]
        self.outputs = [slot[1:] for slot in self._shared.arrays]
        try:
            self.scales = self._start()
        except BaseException:
            self.close()
            raise

    def submit(self, slot: int) -> None:
        """Queue a run on the input in `slot`, and return at once."""
        with self._lock:
            if self._child is None:
                self._restart()
            self._pending.append(slot)
            self._request([slot])

    def wait(self) -> Tuple[int, float]:
        """Wait for the oldest submitted run, and return its slot and the DPU's own seconds for it.

        If the child fails, a new one is given every unfinished run. After the last attempt the failure is raised.
        """
        failures = 0
        while self._pending[0] not in self._finished:
            reply = self._reply(self._run_seconds())
            if reply is None:
                failures += 1
                self._recover(is_last_attempt=failures == _ATTEMPTS or self._is_test)
            else:
                slot, microseconds = reply
                self._finished[slot] = microseconds
        self._warn_at_time_limit()
        slot = self._pending.popleft()
        return slot, self._finished.pop(slot) / 1e6

    def drain(self) -> None:
        """Wait for every submitted run, and discard the results."""
        while self._pending and self._child:
            self.wait()
        self._forget_runs()

    def close(self) -> None:
        """End the child, and remove the shared memory and `folder`."""
        # A kill in the middle of a run would reset a real DPU, but an emulated one is not worth its seconds.
        self._stop(0 if self._pending and emulator() else _RUN_SECONDS)
        self._shared.file.close()
        self._folder.cleanup()

    def _recover(self, is_last_attempt: bool) -> None:
        """Replace a child that has died or hangs, and ask for the unfinished runs again. Or else raise its failure."""
        with self._lock:
            failure = self._failure()
            if is_last_attempt:
                self._forget_runs()
                raise failure
            self.restarts += 1
            self._restart()

    def _restart(self) -> None:
        """Start a child, and ask it for the unfinished runs. If that is interrupted, neither it nor they are left."""
        try:
            self._start()
            self._request([slot for slot in self._pending if slot not in self._finished])
        except BaseException:
            self._stop(0)
            self._forget_runs()
            raise

    def _warn_at_time_limit(self) -> None:
        """Warn once when the design is as old as the core's limit, since the core may stop without an error."""
        if self._warning_due is not None and time.monotonic() >= self._warning_due:
            self._warning_due = None
            print("warning: boxes may be wrong from now on. " + time_limit.describe_limit(), file=sys.stderr)

    def _forget_runs(self) -> None:
        """Drop every submitted run, finished or not."""
        self._pending.clear()
        self._finished.clear()

    def _run_seconds(self) -> float:
        """How long a run may take before the child counts as hung."""
        if emulator():
            return _EMULATED_RUN_SECONDS
        return _DEBUG_RUN_SECONDS if self._is_debug else _RUN_SECONDS

    def _start(self) -> List[float]:
        """Start a child, check that the ELF's tensors have the expected shapes, and return the tensors' scales."""
        if self._shared.file.closed:
            raise BoardError("This detector is closed. Make a new one.")
        self._spawn()
        tensors = self._reply(_START_SECONDS)
        if tensors is None:
            raise self._failure()
        for found, node, shape in zip(tensors, self._nodes, self._shapes):
            if tuple(found["shape"]) != shape or found["size"] != np.prod(shape):
                self._stop(_RUN_SECONDS)
                message = "The ELF's {} is {}, and this package's is {}. Compile this model again."
                raise BoardError(message.format(node, found["shape"], list(shape)))
        return [tensor["scale"] for tensor in tensors]

    def _spawn(self) -> None:
        """Run worker.py, with a new pipe for its replies and a new log for what the library prints."""
        self._replies, childs_end = os.pipe()
        self._unread = b""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        python = emulator() or [sys.executable, "-S"]
        folders = [os.path.abspath(path) for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if path]
        self._child = subprocess.Popen(
            python + [_WORKER, json.dumps(self._job(childs_end))],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            cwd=self.folder,
            env=dict(os.environ, LD_LIBRARY_PATH=":".join(folders + [_VENDOR_FOLDER])),
            pass_fds=(childs_end, self._shared.file.fileno()),
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        os.close(childs_end)

    def _job(self, replies: int) -> Dict[str, Any]:
        """The argument of worker.py's `main`, for a child that answers on the descriptor `replies`."""
        library = library_name()
        return {
            "library": os.path.abspath(library) if os.sep in library else library,
            "kernel": self._package.kernel,
            "nodes": self._nodes,
            "mode": _DUMPING_MODE if self._is_debug else _NORMAL_MODE,
            "tasks": 1 if self._is_debug else TASKS,
            "memory": self._shared.file.fileno(),
            "offsets": self._shared.offsets,
            "replies": replies,
        }

    def _request(self, slots: List[int]) -> None:
        """Ask the child to run each of the slots."""
        assert self._child and self._child.stdin
        with suppress(BrokenPipeError):  # `wait` finds out, and asks again
            self._child.stdin.write(bytes(slots))

    def _reply(self, seconds: float) -> Any:
        """The JSON value of the child's next line, or None if the child has died or is silent for `seconds`."""
        poller = select.poll()  # Python 3.5's select() can claim that there is data after a signal
        poller.register(self._replies, select.POLLIN)
        while b"\n" not in self._unread:
            data = os.read(self._replies, _READ_BYTES) if poller.poll(1000 * seconds) else b""
            if not data:
                return None
            self._unread += data
        line, self._unread = self._unread.split(b"\n", 1)
        return json.loads(line.decode())

    def _failure(self) -> BoardError:
        """Stop a child that has died or hangs, and return the error that says why.

        Where the board's setup does not explain it, the core's time limit or the cautious program may.
        """
        status, log = self._stop(_FAILED_EXIT_SECONDS)
        failure = explain_exit(status, log)
        if self._is_test or not isinstance(failure, DpuFailure):
            return failure
        if time_limit.is_past_limit():
            return DpuFailure("{} If that does not help: {}".format(time_limit.describe_limit(), failure))
        if self._package.cautious and self._package.program == self._package.fast:
            return DpuFailure("{} Run `selftest`, which falls back on the cautious program if need be.".format(failure))
        return failure

    def _stop(self, seconds: float) -> Tuple[int, str]:
        """End the child, by a kill if it takes over `seconds`, and return its exit status and the end of its log.

        It waits until the child is gone, since the child's DPU memory is freed only then.
        """
        child = self._child
        if child is None:
            return 0, ""
        self._child = None
        assert child.stdin
        child.stdin.close()
        try:
            child.wait(seconds)
        except subprocess.TimeoutExpired:
            child.kill()
        status = child.wait()
        os.close(self._replies)
        with self._log:
            length = self._log.seek(0, os.SEEK_END)
            self._log.seek(max(length - _LOG_BYTES, 0))
            return status, self._log.read().decode("utf-8", "replace")


def open_dpu(package: Package, bitstream: Optional[str] = None, slots: int = SLOTS) -> Supervisor:
    """Start the program that a package has in use, after loading `bitstream` or else the package's own, if any."""
    with design_ready(package, bitstream):
        return Supervisor(package, slots=slots)


@contextmanager
def design_ready(package: Package, bitstream: Optional[str]) -> Iterator[None]:
    """Load `bitstream` or else the package's own, if there is one, and keep it loaded for the length of a block.

    On a PYNQ image the DPU is not there until its bitstream is loaded. Elsewhere it loads at boot.
    """
    bitstream = bitstream or package.bitstream
    if not bitstream or emulator():
        yield
    else:
        with design_loaded(bitstream):
            yield
