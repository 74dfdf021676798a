"""Millions of ARM instructions that the dashboard adds to a frame, counted under qemu as instructions.py does.

The board tracks 20 objects past a line and a zone. The watcher is the page in Chromium, outside the counted process.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
from harness import DATA, ROOT, row
from instructions import ARM_CC, ARM_PYTHON, TOOLS, build_tools
from playwright.sync_api import Page, sync_playwright

FRAMES = 100
# What the camera gives, its frames a second, and what each object has.
CASES = [
    ("jpeg", 4, "box"),
    ("jpeg", 12, "box"),
    ("yuyv", 4, "box"),
    ("jpeg", 4, "keypoints"),
    ("jpeg", 4, "mask"),
]
_SIZE = 640, 480
_JPEG_BYTES = 58_000  # a webcam's
_FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
_COUNT_FRAMES = """
window.shown = new Set();
new MutationObserver(() => shown.add(document.querySelector("#frame img").src))
  .observe(document.querySelector("#frame"), {childList: true});
"""


def write_pictures(folder: Path) -> None:
    """Write one photograph as a camera would give it: as frame.jpg and as yuyv.npy."""
    picture = cv2.resize(cv2.imread(str(DATA / "dog.jpg")), _SIZE)
    np.save(folder / "yuyv.npy", cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_YUYV))
    jpegs = [cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for quality in range(101)]
    min(jpegs, key=lambda jpeg: abs(len(jpeg) - _JPEG_BYTES)).tofile(folder / "frame.jpg")


def count(page: Page, camera: str, rate: int, shape: str) -> dict[str, float]:
    """The guest's counts for one case, with `shown`: how many of the watched frames reached the page."""
    with tempfile.TemporaryDirectory() as counters, tempfile.TemporaryDirectory() as folder:
        write_pictures(Path(folder))
        environment = {
            "PATH": os.environ["PATH"],
            "CC": ARM_CC if shape == "mask" else "false",
            "QEMU_PLUGIN": f"{TOOLS / 'counter.so'},folder={counters}",
            "JSIMD_FORCENEON": "1",  # libjpeg asks /proc/cpuinfo, which is this machine's
        }
        one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]  # the counter's additions are not atomic
        guest = [ROOT / "benchmarks/dashboard_guest.py", ROOT, counters, camera, str(rate), str(FRAMES), shape]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*one_core, ARM_PYTHON, *guest], cwd=folder, env=environment, **pipes) as board:
            page.goto(board.stdout.readline().strip())
            page.locator("#frame img").wait_for()
            page.evaluate(_COUNT_FRAMES)
            printed, _ = board.communicate("\n")
    shown = page.evaluate("shown.size")
    page.goto("about:blank")
    return json.loads(printed) | {"shown": shown}


def main() -> None:
    build_tools()
    costs = "unwatched", "a watcher, for each frame shown"
    row("camera", "frames a second", "objects have", "events a frame", "frames shown", *costs)
    with sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in _FLAGS.split()]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        for camera, rate, shape in CASES:
            counts = count(page, camera, rate, shape)
            unwatched = (counts["unwatched"] - counts["bare"]) / FRAMES
            watcher = (counts["watched"] - counts["unwatched"]) / counts["shown"]
            events = counts["events"] / FRAMES
            row(camera, rate, shape, events, counts["shown"], f"{unwatched:.3f}", f"{watcher:.3f}")


if __name__ == "__main__":
    main()
