"""Shards of work resume after an interruption, and survive the loss of a worker."""

import shutil
import subprocess
import time
from pathlib import Path

import distributed
import numpy as np
import pytest

import yolo2dpu
from support import command
from yolo2dpu import UserError
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.pipeline.evaluation.shards import map_shards


def test_finished_shards_are_not_done_again(tmp_path):
    done = []

    def square(fail_at, shard):
        if shard == fail_at:
            raise KeyboardInterrupt
        done.append(shard)
        return {"square": np.array(shard**2)}

    shards = {str(number): lambda number=number: number for number in range(5)}
    with pytest.raises(KeyboardInterrupt):
        map_shards(square, 3, shards, "", Checkpoints(tmp_path))
    results = map_shards(square, -1, shards, "", Checkpoints(tmp_path))
    assert [result["square"] for result in results] == [0, 1, 4, 9, 16]
    assert done == [0, 1, 2, 3, 4]


@pytest.fixture
def cluster():
    """A Dask scheduler on loopback, and the processes of its two workers by name."""
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    flags = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with distributed.LocalCluster(n_workers=0, scheduler_port=0, **local) as running:
        start = command("dask", "worker", running.scheduler_address, *flags)
        workers = {name: subprocess.Popen([*start, f"--name={name}"], stderr=subprocess.DEVNULL) for name in "ab"}
        try:
            running.wait_for_workers(2, timeout=60)
            yield running.scheduler, workers
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()


def busy_worker_midway(scheduler, task):
    """Wait until `evaluate` has finished two shards, and return the name of a worker that is running another."""
    while True:
        finished = list(Path("out/.yolo2dpu").glob("resume/evaluate/*/*.npz"))
        busy = [state.name for state in list(scheduler.workers.values()) if state.processing]
        if len(finished) >= 2 and busy:
            return busy[0]
        assert task.poll() is None
        time.sleep(0.01)


def test_a_cluster_that_loses_a_worker_gives_the_same_result(demo, cluster):
    scheduler, workers = cluster
    shutil.copytree(demo["out"], "out")
    settings = demo | {"out": "out", "val_count": 96}
    yolo2dpu.build("evaluate", **settings)
    expected = Path("out/evaluation.json").read_bytes()
    Path("out/evaluation.json").unlink()
    typed = [f"{name}={value}" for name, value in settings.items()]
    task = subprocess.Popen(command("yolo2dpu", "evaluate", f"scheduler={scheduler.address}", *typed))
    workers[busy_worker_midway(scheduler, task)].kill()
    assert task.wait(300) == 0
    assert Path("out/evaluation.json").read_bytes() == expected


def test_an_address_that_is_no_schedulers_is_refused(demo):
    shutil.copytree(demo["out"], "out")
    Path("out/evaluation.json").unlink()
    with pytest.raises(UserError, match="no Dask scheduler answers"):
        yolo2dpu.build("evaluate", scheduler="nonsense://127.0.0.1:1", **demo | {"out": "out"})
