import subprocess
import time
from contextlib import suppress
from pathlib import Path

from yolo2dpu.board.commands.boot import set_boot


def wait_until_it_ends_with(log, text):
    deadline = time.monotonic() + 120
    while True:
        with suppress(FileNotFoundError):
            if log.read_text().endswith(text):
                return
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_log_of_a_detector_that_starts_at_boot_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO2DPU_SYSTEM_ROOT", str(tmp_path))
    for folder in "var/run", "var/log":
        Path(folder).mkdir(parents=True)
    Path("run.py").write_text("for number in range(9000): print(number)")
    set_boot("talker", str(tmp_path), ["detect"])
    subprocess.run(["etc/init.d/talker", "start"], check=True)
    log = Path("var/log/talker.log")
    wait_until_it_ends_with(log, "8999\n")
    kept = "".join(path.read_text() for path in sorted(log.parent.iterdir(), reverse=True))
    assert kept.split() == [str(number) for number in range(6000, 9000)]
