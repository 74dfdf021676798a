"""Millions of ARM instructions from a frame to its boxes, counted under qemu. The kernel's work is not counted.

Name reference models or output folders. It needs the ARM Python that .ci/install-arm installs, and keeps its counts for
overlap.py.
"""

import json
import os
import subprocess
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from harness import ROOT, WORK, row
from scenes import SCENES, plug_camera, staged

ARM_PYTHON = ROOT / ".cache/armhf/python3"
ARM_CC = str(ROOT / ".cache/armhf/cc")
COMPILERS = {"C": ARM_CC, "C without libjpeg": "arm-linux-gnueabihf-gcc", "Python": "false"}
TOOLS = WORK / "runtime"
COLUMNS = {
    "boxes": "boxes",
    "jpeg": "decode a JPEG",
    "from_bgr": "preprocess BGR",
    "from_yuyv": "preprocess YUYV",
    "transfer": "transfer",
    "postprocess": "postprocess",
    "whole_bgr": "`Detector`, BGR",
    "whole_yuyv": "YUYV",
    "whole_jpeg": "JPEG",
    "whole_camera": "the threads, on a YUYV camera",
}
_SPIN = 'void spin(int count) { __asm__ volatile("1: nop; nop; subs %0, #1; bne 1b" : "+r"(count) :: "cc"); }'


def build_tools() -> None:
    """Compile the counter for this machine, and for ARM the stand-in library and the loop that checks the counter."""
    TOOLS.mkdir(parents=True, exist_ok=True)
    shared = ["-O2", "-shared", "-fPIC", "-o"]
    subprocess.run(["cc", *shared, TOOLS / "counter.so", ROOT / "benchmarks/instruction_counter.c"], check=True)
    subprocess.run([ARM_CC, *shared, TOOLS / "libn2cube.so", ROOT / "tests/support/n2cube.c", "-lm"], check=True)
    subprocess.run([ARM_CC, *shared, TOOLS / "spin.so", "-xc", "-"], input=_SPIN, text=True, check=True)


def count(folder: Path, scene: str, language: str) -> dict[str, float]:
    """Count each stage and the whole of `Detector.detect` on a staged scene, and store the counts beside it."""
    with tempfile.TemporaryDirectory() as counters, tempfile.TemporaryDirectory() as root:
        environment = {
            "PATH": os.environ["PATH"],
            "CC": COMPILERS[language],
            "QEMU_PLUGIN": f"{TOOLS / 'counter.so'},folder={counters}",
            "JSIMD_FORCENEON": "1",  # libjpeg asks /proc/cpuinfo, which is this machine's
            "LD_LIBRARY_PATH": str(TOOLS),
            "STANDIN_ANSWER": str(folder / scene / "answer"),
        } | plug_camera(Path(root), folder / scene, "YUYV", ARM_CC)
        guest = [ROOT / "benchmarks/instructions_guest.py", folder / "package", counters, TOOLS / "spin.so"]
        one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]  # the counter's additions are not atomic
        printed = subprocess.check_output([*one_core, ARM_PYTHON, *guest], cwd=folder / scene, env=environment)
    (folder / scene / f"counts-{language}.json").write_bytes(printed)
    return json.loads(printed)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["yolov3-tiny", "yolov5n-coco", "yolov8n-coco"])
    parser.add_argument("--frame", type=int, nargs=2, default=(640, 480), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--language", choices=COMPILERS, nargs="*", default=COMPILERS)
    options = parser.parse_args()
    build_tools()
    row("model", "scene", "in", *COLUMNS.values())
    for name in options.models:
        folder = staged(name, tuple(options.frame))
        for language in options.language:
            for scene in SCENES:
                counts = count(folder, scene, language)
                row(Path(name).name, scene, language, *(counts[key] for key in COLUMNS))


if __name__ == "__main__":
    main()
