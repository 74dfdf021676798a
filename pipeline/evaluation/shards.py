"""Independent pieces of work, done here or on a Dask cluster, and kept so that a killed run resumes."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.common.console import track
from yolo2dpu.common.errors import UserError

Shared = TypeVar("Shared")
Piece = TypeVar("Piece")

_CONNECT_SECONDS = 10


def map_shards(
    work: Callable[[Shared, Piece], Arrays],
    shared: Shared,
    pieces: Mapping[str, Callable[[], Piece]],
    description: str,
    checkpoints: Checkpoints,
    scheduler: str | None = None,
) -> list[Arrays]:
    """A piece is made only when it is about to run, and carries its own data: workers need no shared disk."""
    results = {key: found for key in pieces if (found := checkpoints.load(key)) is not None}
    missing = [key for key in pieces if key not in results]
    if scheduler and missing:
        finished = _on_cluster(work, shared, pieces, missing, scheduler)
    else:
        finished = ((key, work(shared, pieces[key]())) for key in missing)
    for key, arrays in track(finished, description, [1] * len(missing)):
        checkpoints.save(key, arrays)
        results[key] = arrays
    return [results[key] for key in pieces]


def _with_piece(work: Callable[[Any, Any], Arrays], piece: Any) -> Callable[[Any], Arrays]:
    return lambda shared: work(shared, piece)


def _on_cluster(
    work: Callable[[Any, Any], Arrays],
    shared: Any,
    pieces: Mapping[str, Callable[[], Any]],
    keys: Sequence[str],
    scheduler: str,
) -> Iterator[tuple[str, Arrays]]:
    try:
        import dask.config
        import distributed
    except ImportError:
        raise UserError("scheduler= needs Dask. Install yolo2dpu's `cluster` extra.") from None
    dask_api: Any = distributed
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = dask_api.Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        raise UserError(f"no Dask scheduler answers at {scheduler}. Start one, or remove scheduler=.") from None
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
            # As a task, not scattered, so that the scheduler can make it again when its worker dies.
            # Data travels in closures, so that Dask does not take it apart looking for futures.
            common = client.submit(lambda: shared, pure=False)
            waiting = list(reversed(keys))
            running: dict[Any, str] = {}
            while waiting or running:
                while waiting and len(running) < 2 * max(sum(client.nthreads().values()), 1):
                    key = waiting.pop()
                    running[client.submit(_with_piece(work, pieces[key]()), common, pure=False)] = key
                for future in dask_api.wait(list(running), return_when="FIRST_COMPLETED").done:
                    yield running.pop(future), future.result()
        except (dask_api.KilledWorker, dask_api.CancelledError, TimeoutError, ImportError, OSError) as error:
            raise UserError(
                f"the cluster at {scheduler} failed ({type(error).__name__}: {error}). It needs running workers "
                "with this version of yolo2dpu. Finished pieces are kept, so run the command again."
            ) from None
