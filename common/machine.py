"""Using this machine well: all its cores, and memory that is reused."""

import atexit
import ctypes
import gc
import os
import platform
import resource
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_LARGE_PROCESS_KILOBYTES = 2_700_000

# The parameters of glibc's mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


@cache
def _pool() -> ThreadPoolExecutor:
    """The process's one pool of threads, with one for each core. Tasks that run side by side share it."""
    return ThreadPoolExecutor(CORES)


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `function` to each item on all cores, and list the results in order. It should release the GIL.

    It must not call `parallel_map` itself: all calls share one pool, whose threads would wait for each other for ever.
    """
    return list(parallel_results(function, items))


def parallel_results(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `parallel_map`, but each result is given as soon as it is ready, so that large ones need not pile up."""
    return _pool().map(function, items)


@cache
def _thread_pools() -> Any:
    """What controls the threads of numpy's and SciPy's matrix libraries. It finds only those that are loaded."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def blas_threads(count: int) -> AbstractContextManager[object]:
    """Give the matrix libraries `count` threads in a block, on any machine. Their number changes how sums round."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=count, user_api="blas")
    return limit


def slices(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into consecutive slices of `size`. The last may be shorter."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def reuse_freed_memory() -> None:
    """Make glibc keep freed buffers, in place of unmapping each tensor and faulting the next one in.

    This changes the whole process, so only command lines call it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_ARENA_MAX, 1)


def release_all_unused_memory() -> None:
    """In a large process, collect garbage and give the buffers that glibc has kept back to the system.

    Call it between stages: their buffers differ in size, so what was kept would only add to the next one's peak.
    Reference cycles can hold whole copies of a model. In a small process, collecting costs more than it saves.
    """
    if platform.libc_ver()[0] == "glibc" and _peak_kilobytes() > _LARGE_PROCESS_KILOBYTES:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)


def _peak_kilobytes() -> int:
    """The most memory that this process has held, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def collect_garbage_rarely() -> None:
    """Make Python search for cycles less often, and not at all as it exits.

    TensorFlow's million objects are otherwise searched again and again as it starts.
    This changes the whole process, so only command lines call it.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
