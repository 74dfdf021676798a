"""The part of dashboard.py that runs on the emulated ARM: the same frames with no dashboard, with one, and watched.

Its arguments are the checkout, the counter's folder, jpeg or yuyv, the frames a second, the number of frames, and
what each object has: box, keypoints or mask.
It prints the dashboard's link, waits for a line that says that a page is open, and prints its counts as JSON.
"""

import copy
import json
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

root, counts_folder, camera, rate, frame_count, shape = sys.argv[1:]
sys.path.insert(0, root)

from board.analytics.analytics import Analytics  # noqa: E402
from board.analytics.rules import read_counting  # noqa: E402
from board.dashboard.sink import DashboardSink  # noqa: E402
from board.events.recorder import Recorder  # noqa: E402
from board.flow import Frame  # noqa: E402
from board.model.detections import Detections  # noqa: E402
from board.model.masks import BoxMask, Masks  # noqa: E402
from board.model.preprocessing import Preprocessor  # noqa: E402
from board.native.checking import load_library  # noqa: E402

INTERVAL = 1 / int(rate)
FRAMES = int(frame_count)
WARMING_FRAMES = 150  # enough to fill the list of recent events, and the totals' rows
OBJECTS = 20
BUSY_CLASSES = 3
SIDE = 24
SECONDS_A_ROUND = 12  # for an object to go down the picture and up again
CLASSES = tuple(f"class {number}" for number in range(80))
REGIONS = {
    "lines": [{"name": "gate", "points": [[0, 0.5], [1, 0.5]]}],
    "zones": [{"name": "door", "points": [[0.25, 0.25], [0.75, 0.75]]}],
}

cv2.setNumThreads(0)
first_frame = Frame(
    "camera/1700000000.0000", 0, 0, Path("frame.jpg").read_bytes() if camera == "jpeg" else np.load("yuyv.npy")
)
WIDTH, HEIGHT = first_frame.size  # which decodes it, as detecting would have
library = load_library(Preprocessor(64, 64, 3, "letterbox", 114), 7) if shape == "mask" else None
prototypes = np.random.RandomState(0).randint(-128, 128, (104, 104, 32)).astype(np.int8)  # of an input of 416x416
PLACEMENT = 0, 13, 104, 78  # of the picture in the prototypes


def executed() -> int:
    """The instructions so far of this process and of its children."""
    return sum(int.from_bytes(path.read_bytes(), "little") for path in Path(counts_folder).iterdir())


def scene(number: int) -> tuple[Frame, Detections]:
    """A frame, and the boxes of objects that each swing up and down a lane of their own."""
    frame = copy.copy(first_frame)
    frame.number = number
    frame.time = number * INTERVAL
    places = np.arange(OBJECTS)
    lefts = places * WIDTH / OBJECTS
    tops = (HEIGHT - SIDE * 4) * (1 + np.sin(2 * np.pi * frame.time / SECONDS_A_ROUND + places)) / 2
    corners = np.column_stack([lefts, tops, lefts + SIDE, tops + SIDE * 4])
    found = Detections(corners, np.full(OBJECTS, 0.8), places % BUSY_CLASSES, CLASSES)
    if shape == "keypoints":
        found.keypoints = np.column_stack([lefts, tops, np.ones(OBJECTS)])[:, None].repeat(17, axis=1)
    if shape == "mask":
        size = WIDTH, HEIGHT
        found.masks = Masks(BoxMask(prototypes, np.ones(32), box, size, PLACEMENT, library) for box in corners.tolist())
        for mask in found.masks.box_masks:
            mask.detach()  # as the decoder does
    return frame, found


def event_count(analytics: Analytics) -> int:
    """The number of events so far, at the line and in the zone."""
    return sum(row["count"] for row in analytics.totals().rows())


def run(folder: str, is_served: bool, is_watched: bool) -> tuple[float, int]:
    """The millions of instructions of all threads, and the events, while the frames come at their rate."""
    analytics = Analytics(read_counting(REGIONS, 0.3, CLASSES), lambda rules: Recorder(folder, "camera"))
    sink = DashboardSink(("127.0.0.1", 0), "camera", analytics, lambda: 0, True) if is_served else None

    def process(frame: Frame, found: Detections) -> None:
        """Pass a frame through the analytics to the dashboard, if there is one."""
        tracked = analytics(frame, found)
        if sink:
            sink.write(frame, tracked)

    for number in range(WARMING_FRAMES):
        process(*scene(number))
    assert len(analytics(*scene(WARMING_FRAMES)).tracks.nonzero()[0]) == OBJECTS
    scenes = [scene(WARMING_FRAMES + 1 + number) for number in range(FRAMES)]
    if is_watched:
        print(sink.url, flush=True)
        sys.stdin.readline()
    earlier_events = event_count(analytics)
    before = executed()
    started = time.monotonic()
    for number, (frame, found) in enumerate(scenes, 1):
        process(frame, found)
        time.sleep(max(started + number * INTERVAL - time.monotonic(), 0))
    millions = (executed() - before) / 1e6
    if sink:
        sink.close()
    analytics.close()
    return millions, event_count(analytics) - earlier_events


counts = {}
for name in "bare", "unwatched", "watched":
    with tempfile.TemporaryDirectory() as events_folder:
        counts[name], counts["events"] = run(events_folder, name != "bare", name == "watched")
print(json.dumps(counts))
