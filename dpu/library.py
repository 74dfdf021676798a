"""The board's libn2cube with the emulator behind it, as far as our runtime uses it.

`python -m yolo2dpu.dpu.library SCRIPT ARGUMENT...` runs a script, unchanged, whose `ctypes.CDLL` then gives this.
"""

import ctypes
import os
import runpy
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.kernel import Role

_HANDLE = 1  # of the one kernel, and of its one task
_DUMPING = 2  # a task's mode


class _Library:
    def functions(self) -> SimpleNamespace:
        """Each is a `partial`, since ctypes' callers set attributes on it."""
        calls: dict[str, Any] = dict.fromkeys(("Open", "Close", "DestroyTask", "DestroyKernel"), lambda *_: 0)
        calls |= {"LoadKernel": self._load, "CreateTask": self._create, "RunTask": self._run}
        calls["GetTaskProfile"] = lambda _: self._microseconds
        for role in Role.INPUT, Role.OUTPUT:
            for what in "Height", "Width", "Channel", "Size", "Scale", "Address":
                calls[f"Get{role.name.title()}Tensor{what}"] = partial(self._ask, role, what)
        return SimpleNamespace(**{f"pyc_dpu{name}": partial(call) for name, call in calls.items()})

    def _load(self, name: bytes) -> int:
        self._kernel = read_elf(Path(f"libdpumodel{name.decode()}.so"), name.decode())
        return _HANDLE

    def _create(self, _: int, mode: int) -> int:
        self._emulator, self._dumping = Emulator(self._kernel), mode == _DUMPING and self._kernel.debug
        return _HANDLE

    def _ask(self, role: Role, what: str, _: int, name: bytes, index: int) -> float:
        node = self._kernel.node(name.decode())
        tensor = self._kernel.tensors[(node.inputs if role == Role.INPUT else node.outputs)[index]] if node else None
        if tensor is None or tensor.role != role:
            raise UserError(f"Invalid Node name {name.decode()}")
        answers = dict(zip(("Height", "Width", "Channel"), tensor.shape, strict=True))
        answers |= {"Size": int(np.prod(tensor.shape)), "Address": self._emulator.io.ctypes.data + tensor.offset}
        return answers.get(what, 2.0 ** (tensor.position if role == Role.INPUT else -tensor.position))

    def _run(self, _: int) -> int:
        started, folder = time.perf_counter(), Path(f"dump_{os.getpid()}")
        for node in self._kernel.nodes:
            self._emulator.run_node(node)
            for number, index in enumerate(node.outputs if self._dumping else ()):
                folder.mkdir(exist_ok=True)
                self._emulator.tensor(index).tofile(folder / f"{self._kernel.name}_{node.name}_out{number}.bin")
        self._microseconds = round(1e6 * (time.perf_counter() - started))
        return 0


def main() -> None:
    sys.argv = sys.argv[1:]
    try:
        with patch.object(ctypes, "CDLL", lambda _: _Library().functions()):
            runpy.run_path(sys.argv[0], run_name="__main__")
    except UserError as error:
        sys.exit(f"the emulator stopped: {error}")


if __name__ == "__main__":
    main()
