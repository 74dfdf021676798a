"""Whatever happens to a run, the next one ends with the files of a clean run."""

import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import yolo2dpu
from support import command, contents, run


def cli(*tasks, **settings):
    return command("yolo2dpu", *tasks, *(f"{name}={value}" for name, value in settings.items()))


def test_kills_a_full_disk_and_a_second_run_end_in_a_clean_runs_files(small):
    tasks = ("package", "report", "detect")
    settings = small | {"refine": "yes", "seed": 0}
    clean = contents(yolo2dpu.build(*tasks, **settings, out="clean"))
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))  # noqa: E731
    assert "disk is full" in run(cli(*tasks, **settings), ok=False, preexec_fn=limit).stderr
    moments = random.Random(0)
    # The runs without refinement leave other files behind, and are quick.
    for number, task, change in (
        (signal.SIGKILL, "calibrate", {"seed": 1}),
        (signal.SIGTERM, "quantize", {"refine": "no"}),
        (signal.SIGKILL, "evaluate", {"refine": "no", "seed": 1}),
        (signal.SIGINT, "calibrate", {}),
    ):
        with subprocess.Popen(
            cli(*tasks, **settings | change), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            assert any(line == f".  {task}\n" for line in process.stdout)
            time.sleep(moments.uniform(0, 0.3))
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1]
            assert process.returncode
    pair = [subprocess.Popen(cli(*tasks, **settings), stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = [process.communicate()[0] for process in pair]
    assert [process.returncode for process in pair] == [0, 0]
    assert "Another run is using" in "".join(printed)
    assert contents(Path("out")) == clean
