"""The child process that holds libn2cube, which answers a DPU timeout by calling exit().

It is run as a script and imports no numpy, so that a restart is quick. It first replies with the tensors'
shapes and scales. After that each request is one byte, a slot of the shared memory, and each reply a line
with that slot and the DPU's microseconds. Replies have their own pipe, because the library prints to stdout.

Each of its DPU tasks has its own buffers and its own thread. The driver queues their runs, so while one task is on
the DPU, the other copies its outputs out and its next input in.
"""

import ctypes
import json
import mmap
import os
import queue
import select
import signal
import sys
import threading
from ctypes import c_char, c_char_p, c_float, c_int, c_longlong, c_void_p
from typing import Any, Dict, List, Optional

_STDIN = 0
_STANDARD_SIGNALS = set(range(1, 32))
_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT}


class _N2Cube:
    """The vendor's library, through its C interface."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)

    def function(self, name: str, result: Any, *arguments: Any) -> Any:
        """The library's function dpu<name>, declared with the ctypes of its result and its arguments."""
        function = getattr(self._library, "pyc_dpu" + name)  # the plain names are mangled C++
        function.restype = result
        function.argtypes = arguments
        return function

    def tensor(self, task: int, side: str, node: str) -> Dict[str, Any]:
        """The shape, size, scale and address of a node's first tensor on one `side`, Input or Output.

        Ask only once: every getter of an output makes the library invalidate the cache again.
        """

        def ask(what: str, result: Any = c_int) -> Any:
            getter = self.function("Get" + side + "Tensor" + what, result, c_void_p, c_char_p, c_int)
            return getter(task, node.encode(), 0)

        return {
            "shape": [ask("Height"), ask("Width"), ask("Channel")],
            "size": ask("Size"),
            "scale": ask("Scale", c_float),
            "address": ask("Address", c_void_p),
        }


class _Task:
    """One of a kernel's tasks. `tensors` describes its input, and then its outputs."""

    def __init__(self, library: _N2Cube, kernel: int, job: Dict[str, Any]) -> None:
        self._library = library
        self._handle = library.function("CreateTask", c_void_p, c_void_p, c_int)(kernel, job["mode"])
        if not self._handle:
            sys.exit("Fail to load DPU kernel")
        input_node, *output_nodes = job["nodes"]
        self.tensors = [library.tensor(self._handle, "Input", input_node)]
        self.tensors += [library.tensor(self._handle, "Output", node) for node in output_nodes]
        self._run = library.function("RunTask", c_int, c_void_p)
        self._microseconds = library.function("GetTaskProfile", c_longlong, c_void_p)

    def run(self, places: List[int]) -> int:
        """Run the DPU from and to the addresses `places`, one for each tensor, and return its microseconds."""
        # Input and outputs overlap in the DPU's memory, so each is copied whole around every run.
        ctypes.memmove(self.tensors[0]["address"], places[0], self.tensors[0]["size"])
        if self._run(self._handle) != 0:
            sys.exit("dpuRunTask failed")
        for place, tensor in zip(places[1:], self.tensors[1:]):
            ctypes.memmove(place, tensor["address"], tensor["size"])
        return int(self._microseconds(self._handle))

    def close(self) -> None:
        """Free the task's buffers."""
        self._library.function("DestroyTask", c_int, c_void_p)(self._handle)


def main(job: Dict[str, Any]) -> None:
    """Load the kernel that `job` names, and run it for each request until stdin closes. `Supervisor` makes the job.

    Where the library returns an error, this exits with the library's own words for it, which failures.py knows.
    """
    # A signal during a run resets the DPU. The parent ends this process by closing the request pipe.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STANDARD_SIGNALS - _CRASHES)
    library = _N2Cube(job["library"])
    # The exception mode stays 0: mode 1 would load a model built for another DPU without a word.
    if library.function("Open", c_int)() != 0:
        sys.exit("fail to open DPU device")
    kernel = library.function("LoadKernel", c_void_p, c_char_p)(job["kernel"].encode())
    if not kernel:
        sys.exit("Fail to load DPU kernel")

    tasks = [_Task(library, kernel, job) for _ in range(job["tasks"])]
    _reply(job, tasks[0].tensors)
    _serve(tasks, job)

    for task in tasks:
        task.close()
    library.function("DestroyKernel", c_int, c_void_p)(kernel)
    library.function("Close", c_int)()


def _serve(tasks: List[_Task], job: Dict[str, Any]) -> None:
    """Give each request on stdin to a task that is free, until stdin closes. A task's failure is raised here."""
    memory = mmap.mmap(job["memory"], 0)
    base = ctypes.addressof(c_char.from_buffer(memory))
    endings = queue.Queue()  # type: queue.Queue[Optional[BaseException]]

    def answer_requests(task: _Task) -> None:
        try:
            for (slot,) in iter(lambda: os.read(_STDIN, 1), b""):
                if _is_stdin_closed():  # so nobody waits for the requests that are left
                    break
                microseconds = task.run([base + offset for offset in job["offsets"][slot]])
                _reply(job, [slot, microseconds])
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    for task in tasks:
        threading.Thread(target=answer_requests, args=(task,), daemon=True).start()
    for _ in tasks:
        failure = endings.get()
        if failure:
            raise failure


def _is_stdin_closed() -> bool:
    """Whether the parent has closed the pipe of requests, even if some are still in it."""
    poller = select.poll()
    poller.register(_STDIN, select.POLLHUP)
    return bool(poller.poll(0))


def _reply(job: Dict[str, Any], value: Any) -> None:
    """Send the parent a line of JSON. A short write to a pipe is never mixed with another thread's."""
    os.write(job["replies"], json.dumps(value).encode() + b"\n")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
