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
from typing import Any, Dict


class _N2Cube:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)

    def function(self, name: str, result: Any, *arguments: Any) -> Any:
        function = getattr(self._library, "pyc_dpu" + name)  # the plain names are mangled C++
        function.restype, function.argtypes = result, arguments
        return function

    def tensor(self, task: int, side: str, node: str) -> Dict[str, Any]:
        """Asked once: every output getter makes the library invalidate the cache again."""

        def ask(what: str, result: Any = ctypes.c_int) -> Any:
            getter = self.function(
                "Get" + side + "Tensor" + what, result, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int
            )
            return getter(task, node.encode(), 0)

        return {
            "shape": [ask("Height"), ask("Width"), ask("Channel")],
            "size": ask("Size"),
            "scale": ask("Scale", ctypes.c_float),
            "address": ask("Address", ctypes.c_void_p),
        }


def main(job: Dict[str, Any]) -> None:
    # A signal during a run resets the DPU. The parent ends this process by closing the request pipe.
    signal.pthread_sigmask(signal.SIG_BLOCK, set(range(1, 32)) - {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT})
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    library = _N2Cube(job["library"])
    # The exception mode stays 0: mode 1 would load a model built for another DPU without a word.
    if library.function("Open", integer)():
        sys.exit("fail to open DPU device")
    kernel = library.function("LoadKernel", pointer, ctypes.c_char_p)(job["kernel"].encode())
    task = kernel and library.function("CreateTask", pointer, pointer, integer)(kernel, job["mode"])
    if not task:
        sys.exit("Fail to load DPU kernel")
    tensors = [library.tensor(task, "Output" if index else "Input", node) for index, node in enumerate(job["nodes"])]
    os.write(job["replies"], json.dumps(tensors).encode() + b"\n")
    run = library.function("RunTask", integer, pointer)
    microseconds = library.function("GetTaskProfile", ctypes.c_longlong, pointer)
    memory = mmap.mmap(job["memory"], 0)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for request in iter(lambda: os.read(0, 1), b""):
        # Input and outputs overlap in the DPU's memory, so each is copied whole around every run.
        places = [base + offset for offset in job["offsets"][request[0]]]
        ctypes.memmove(tensors[0]["address"], places[0], tensors[0]["size"])
        if run(task):
            sys.exit("dpuRunTask failed")
        for place, tensor in zip(places[1:], tensors[1:]):
            ctypes.memmove(place, tensor["address"], tensor["size"])
        os.write(job["replies"], str(microseconds(task)).encode() + b"\n")
    library.function("DestroyTask", integer, pointer)(task)
    library.function("DestroyKernel", integer, pointer)(kernel)
    library.function("Close", integer)()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
