"""Independent shards of work, done here or on a Dask cluster. Results are kept, so that a killed run resumes."""

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.console import track
from yolo2dpu.common.errors import UserError

Shared = TypeVar("Shared")
Shard = TypeVar("Shard")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60  # to wait for the first one
_SHARDS_PER_THREAD = 2  # that are submitted at a time, so that only those are in memory


def map_shards(
    work: Callable[[Shared, Shard], Arrays],
    shared: Shared,
    shards: Mapping[str, Callable[[], Shard]],
    description: str,
    checkpoints: Checkpoints,
    scheduler: str | None = None,
) -> list[Arrays]:
    """Return `work(shared, shard)` for each shard, in order. A result that is in `checkpoints` is not made again.

    `shards` has a function that makes each shard, under its checkpoint's key. It is called only when the shard is about
    to run. A shard carries its own data, so the workers at the address `scheduler` need no shared disk.
    `description` is for the progress bar.
    """
    stored = {key: checkpoints.load(key) for key in shards}
    results = {key: arrays for key, arrays in stored.items() if arrays is not None}
    missing = {key: make for key, make in shards.items() if key not in results}
    if scheduler and missing:
        finished = _on_cluster(work, shared, missing, scheduler)
    else:
        finished = ((key, work(shared, make())) for key, make in missing.items())
    for key, arrays in track(finished, description, [1] * len(missing)):
        checkpoints.save(key, arrays)
        results[key] = arrays
    return [results[key] for key in shards]


def _on_cluster(
    work: Callable[[Any, Any], Arrays], shared: Any, shards: Mapping[str, Callable[[], Any]], scheduler: str
) -> Iterator[tuple[str, Arrays]]:
    """Run shards on the Dask cluster at an address, and yield each one's key and result as it finishes."""
    try:
        import dask.config
        import distributed
    except ImportError:
        raise UserError("scheduler= needs Dask. Install yolo2dpu's `cluster` extra.") from None
    dask_api: Any = distributed  # whose annotations are too few for strict mypy
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = dask_api.Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        raise UserError(f"no Dask scheduler answers at {scheduler}. Start one, or remove scheduler=.") from None
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            # As a task, not scattered, so that the scheduler can make it again when its worker dies.
            shared_future = client.submit(lambda: shared, pure=False)
            waiting = list(reversed(list(shards)))
            running: dict[Any, str] = {}  # each future's key
            while waiting or running:
                threads = max(sum(client.nthreads().values()), 1)
                while waiting and len(running) < _SHARDS_PER_THREAD * threads:
                    key = waiting.pop()
                    running[client.submit(_bound_to_shard(work, shards[key]()), shared_future, pure=False)] = key
                for future in dask_api.wait(list(running), return_when="FIRST_COMPLETED").done:
                    yield running.pop(future), future.result()
        except (dask_api.KilledWorker, dask_api.CancelledError, TimeoutError, ImportError, OSError) as error:
            raise UserError(
                f"the cluster at {scheduler} failed ({type(error).__name__}: {error}). It needs running workers "
                "with this version of yolo2dpu. Finished shards are kept, so run the command again."
            ) from None


def _bound_to_shard(work: Callable[[Any, Any], Arrays], shard: Any) -> Callable[[Any], Arrays]:
    """`work` as a closure over its shard, which Dask would otherwise take apart in search of futures."""
    return lambda shared: work(shared, shard)
