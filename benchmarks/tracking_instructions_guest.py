"""The part of tracking_instructions.py that runs on the emulated ARM. It prints its counts as JSON.

Its arguments are the package, the counter's folder, and `decoding` or `traffic`. The traffic comes on standard input.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

package_folder, counts_folder, subject = sys.argv[1:]
sys.path.insert(0, package_folder)

from yolo2dpu.board import Detections, Tracker  # noqa: E402
from yolo2dpu.board.analytics.analytics import Analytics  # noqa: E402
from yolo2dpu.board.analytics.rules import read_counting  # noqa: E402
from yolo2dpu.board.analytics.tracker import WEAK_SCORE  # noqa: E402
from yolo2dpu.board.events.recorder import Recorder  # noqa: E402
from yolo2dpu.board.flow import Frame  # noqa: E402
from yolo2dpu.board.inference import Inference  # noqa: E402
from yolo2dpu.board.model.decoder import DEFAULT_SCORE  # noqa: E402
from yolo2dpu.board.package import Package  # noqa: E402

PICTURE = np.zeros((480, 640, 3), np.uint8)
REGIONS = {
    "lines": [{"name": "gate", "points": [[0, 0.5], [1, 0.5]]}],
    "zones": [{"name": "door", "points": [[0.25, 0.25], [0.75, 0.75]]}],
}
STILL_FRAMES = 30


def executed() -> int:
    """The instructions so far of this process and of its children."""
    return sum(int.from_bytes(path.read_bytes(), "little") for path in Path(counts_folder).iterdir())


def millions(action, calls: list[tuple]) -> float:
    """The mean millions of instructions of all threads in a call of `action`. The first third of `calls` warms it."""
    warming = len(calls) // 3
    for arguments in calls[:warming]:
        action(*arguments)
    first = executed()
    second = executed()
    for arguments in calls[warming:]:
        action(*arguments)
    reading = second - first
    return (executed() - second - reading) / (len(calls) - warming) / 1e6


def count_traffic(traffic: dict) -> dict[str, float]:
    """The boxes and events of a mean frame, and its instructions in the tracker and in the whole of `Analytics`."""
    calls = []
    for number, (seconds, *columns) in enumerate(traffic["frames"]):
        calls.append(
            (Frame("camera", number, seconds, PICTURE), Detections(*map(np.array, columns), traffic["classes"]))
        )
    counts = {"boxes": np.mean([len(found) for _, found in calls])}
    counts["tracker"] = millions(Tracker().update, [(found, frame.time) for frame, found in calls])
    with tempfile.TemporaryDirectory() as folder:
        counting = read_counting(REGIONS, DEFAULT_SCORE, traffic["classes"])
        analytics = Analytics(counting, lambda rules: Recorder(folder, "camera"))
        counts["analytics"] = millions(analytics, calls)
        analytics.close()
    counts["events"] = sum(row["count"] for row in analytics.totals().rows()) / len(calls)
    return counts


def count_decoding() -> dict[str, float]:
    """The boxes in the DPU's answer at both thresholds, what the weak ones add to decoding, and what tracking takes."""
    package = Package(package_folder)
    inference = Inference(package, DEFAULT_SCORE, package.nms, None)
    assert inference.is_native
    inference.submit(0)
    inference.wait()
    call = 0, PICTURE.shape[1::-1]
    counts = {"boxes": len(inference.decode(*call))}
    without_weak = millions(inference.decode, [call] * 3)
    inference.decoder.score = WEAK_SCORE
    counts["added"] = millions(inference.decode, [call] * 3) - without_weak
    found = inference.decode(*call)
    inference.close()
    counts["all_boxes"] = len(found)
    counts["tracker"] = millions(Tracker().update, [(found, number / STILL_FRAMES) for number in range(STILL_FRAMES)])
    return counts


print(json.dumps(count_traffic(json.load(sys.stdin)) if subject == "traffic" else count_decoding()))
