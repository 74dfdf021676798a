"""The rate and the age of boxes with the runtime's real threads, where each stage sleeps as long as a board would work.

The CPU's times are the counts of instructions.py, which must have run, and the DPU's is the modelled one. The camera
is the stand-in, at 30 frames a second. None of it is a board's measurement.
"""

import json
import os
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from harness import ROOT, row
from instructions import COMPILERS
from scenes import SCENES, plug_camera, staged

from yolo2dpu.board.package import Package
from yolo2dpu.board.rates import estimate_stages, workload_of

CAMERA_RATE = 30
FRAME = 640, 480


def stage_times(package: Package, counts: dict[str, float], fourcc: str, ms_per_million: float) -> dict[str, float]:
    """The milliseconds of each stage. What the threads and the camera's reader add is put into `capture`.

    Copies wait for memory, which no count shows, so their times are those that board/rates.py estimates.
    """
    stages = "from_yuyv", "transfer", "postprocess"
    threads = counts["whole_camera"] - sum(counts[stage] for stage in stages)
    is_jpeg = fourcc == "MJPG"
    estimate = estimate_stages(workload_of(package.model), 0, FRAME)
    return {
        "capture": threads * ms_per_million if is_jpeg else estimate.capture,
        "jpeg": counts["jpeg"] * ms_per_million,
        "preprocess": counts["from_bgr" if is_jpeg else "from_yuyv"] * ms_per_million,
        "transfer": estimate.transfer,
        "postprocess": counts["postprocess"] * ms_per_million,
    }


def measure(folder: Path, scene: str, fourcc: str, times: dict[str, float], dpu_ms: float) -> dict[str, float]:
    """Run overlap_guest.py on a staged scene, and return its rate and its ages."""
    from support.board import stand_in_library

    with tempfile.TemporaryDirectory() as root:
        Path(root, "libn2cube.so").write_bytes(stand_in_library())
        environment = os.environ | plug_camera(Path(root), folder / scene, fourcc, "cc")
        environment |= {
            "PYTHONPATH": str(folder / "package"),
            "LD_LIBRARY_PATH": root,
            "STANDIN_ANSWER": str(folder / scene / "answer"),
            "STANDIN_MILLISECONDS": str(dpu_ms),
            "STANDIN_CACHE_MILLISECONDS": str(times["transfer"] / 2),
        }
        guest = [sys.executable, "-P", ROOT / "benchmarks/overlap_guest.py", folder / "package", json.dumps(times)]
        return json.loads(subprocess.check_output(guest, env=environment))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["yolov3-tiny", "yolov5n-coco", "yolov8n-coco"])
    parser.add_argument("--language", choices=COMPILERS, default="C")
    parser.add_argument("--ms-per-million", type=float, default=3.1, help="of instructions (default %(default)s)")
    options = parser.parse_args()
    row(
        "model", "scene", "camera", "frames a second", "of the DPU's or the camera's", "median age, ms", "99%", "oldest"
    )
    for name in options.models:
        folder = staged(name, FRAME)
        package = Package(str(folder / "package"))
        for scene in SCENES:
            counts = json.loads((folder / scene / f"counts-{options.language}.json").read_text())
            for fourcc in "YUYV", "MJPG":
                times = stage_times(package, counts, fourcc, options.ms_per_million)
                result = measure(folder, scene, fourcc, times, package.dpu_ms)
                share = result["rate"] / min(CAMERA_RATE, 1000 / package.dpu_ms)
                row(
                    Path(name).name, scene, fourcc, f"{result['rate']:.1f}", f"{share:.0%}", *map(round, result["ages"])
                )


if __name__ == "__main__":
    main()
