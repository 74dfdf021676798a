"""Using this machine well: all its cores, and memory that is reused."""

import atexit
import ctypes
import gc
import os
import platform
import resource
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MANY_KILOBYTES = 2_500_000


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES)


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` on all cores, in order, for functions that release the GIL. Calls must not nest."""
    return list(_pool().map(function, items))


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def reuse_freed_memory() -> None:
    """Make glibc keep freed buffers, in place of unmapping each tensor and faulting the next one in.

    This changes the whole process, so only command lines call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 32 << 20)
        mallopt(arena_max, 1)


def release_freed_memory() -> None:
    """Between layers, whose buffers have other sizes: what was kept would only add to the next one's peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_all_unused_memory() -> None:
    """Between stages. Cycles can hold whole copies of a model, but only a large one repays the search for them."""
    if platform.system() == "Linux" and resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _MANY_KILOBYTES:
        gc.collect()
    release_freed_memory()


def collect_garbage_rarely() -> None:
    """TensorFlow's million objects are otherwise searched again and again as it starts, and once more at the exit.

    For command lines alone, too.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
