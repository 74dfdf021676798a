"""The child process that holds libn2cube, which answers a DPU timeout by calling exit().

It is run as a script and imports no numpy, so that a restart is quick. It first replies with the tensors'
shapes and scales. After that each request is one byte, a slot of the shared memory, and each reply a line
with the DPU's microseconds. Replies have their own pipe, because the library prints to stdout.
"""

import ctypes
import json
import mmap
import os
import signal
import sys
from ctypes import c_char, c_char_p, c_float, c_int, c_longlong, c_void_p
from typing import Any, Dict, List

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
    task = library.function("CreateTask", c_void_p, c_void_p, c_int)(kernel, job["mode"]) if kernel else None
    if not task:
        sys.exit("Fail to load DPU kernel")

    input_node, *output_nodes = job["nodes"]
    tensors = [library.tensor(task, "Input", input_node)]
    tensors += [library.tensor(task, "Output", node) for node in output_nodes]
    os.write(job["replies"], json.dumps(tensors).encode() + b"\n")
    _serve(library, task, tensors, job)

    library.function("DestroyTask", c_int, c_void_p)(task)
    library.function("DestroyKernel", c_int, c_void_p)(kernel)
    library.function("Close", c_int)()


def _serve(library: _N2Cube, task: int, tensors: List[Dict[str, Any]], job: Dict[str, Any]) -> None:
    """Run the task on each slot of the shared memory that stdin names. `tensors` has the input, then the outputs."""
    run = library.function("RunTask", c_int, c_void_p)
    microseconds = library.function("GetTaskProfile", c_longlong, c_void_p)
    memory = mmap.mmap(job["memory"], 0)
    base = ctypes.addressof(c_char.from_buffer(memory))
    for (slot,) in iter(lambda: os.read(_STDIN, 1), b""):
        # Input and outputs overlap in the DPU's memory, so each is copied whole around every run.
        places = [base + offset for offset in job["offsets"][slot]]
        ctypes.memmove(tensors[0]["address"], places[0], tensors[0]["size"])
        if run(task) != 0:
            sys.exit("dpuRunTask failed")
        for place, tensor in zip(places[1:], tensors[1:]):
            ctypes.memmove(place, tensor["address"], tensor["size"])
        os.write(job["replies"], str(microseconds(task)).encode() + b"\n")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
