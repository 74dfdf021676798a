"""`detect`: frames from a source, through the DPU, to every output that was asked for."""

import hashlib
import json
import os
import sys
import time
from argparse import Namespace
from collections import deque
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from typing import Any, Dict, Iterator, List, Optional, Tuple

import cv2
import numpy as np

from ..detector import Detector
from ..errors import BadImage, BoardError
from ..model.decoder import EVALUATION_SCORE
from ..model.detections import Detections
from ..model.drawing import annotated, as_jpeg
from ..own_files import OwnFile, write_drawing
from ..package import Package
from ..sinks.journal import Journal, as_line
from ..sinks.live_view import LiveView
from ..sinks.video import VideoFile
from ..sources.frames import Frame, as_text, open_source
from ..sources.listing import DRAWING_SUFFIX, VIDEO_SUFFIXES

_PROGRESS_SECONDS = 5


def detect(package: Package, options: Namespace) -> None:
    # COCO results need the weak boxes, which would only clutter a picture.
    options.drawn_score = package.score if options.coco and options.score is None else 0
    if options.score is None:
        options.score = EVALUATION_SCORE if options.coco else package.score
    if options.nms is None:
        options.nms = package.nms
    with ExitStack() as stack:
        outputs = _Outputs(package, options, stack)
        done = outputs.journal.done if outputs.journal else set()
        frames, total = open_source(options.source, done, options.camera_size)
        detector = stack.enter_context(Detector(package.folder, options.score, options.nms, options.bitstream))
        if done:
            _note("Resuming after {} frame(s).".format(len(done)))
        count, started = 0, time.monotonic()
        noted = started
        for name, image, detections in _results(detector, islice(frames, options.frames), outputs, total == 1):
            count += 1
            if not outputs.emit(name, image, detections):
                break
            if time.monotonic() - noted > _PROGRESS_SECONDS:
                noted = time.monotonic()
                rate = count / (noted - started)
                left = " of {}, {:.0f} s left".format(total, (total - count) / rate) if total else ""
                _note("{} frames{}, {:.1f} a second".format(count, left, rate))
        if outputs.coco and outputs.journal:
            outputs.coco.write_text(outputs.journal.as_coco(package.coco_ids))
    _note("{} frame(s) in {:.1f} s, {} DPU restart(s).".format(count, time.monotonic() - started, detector.restarts))
    if options.window and total == 1:
        cv2.waitKey()


def _inside(folder: str, name: str) -> str:
    return os.path.join(folder, os.fsdecode(name.encode("utf-8", "surrogateescape")))


def _stamp(path: str) -> List[int]:
    return [os.path.getsize(path), int(os.path.getmtime(path))] if os.path.exists(path) else []


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _results(
    detector: Detector, frames: Iterator[Frame], outputs: "_Outputs", only_one: bool
) -> Iterator[Tuple[str, np.ndarray, Detections]]:
    waiting = deque()  # type: deque[Tuple[str, np.ndarray]]

    def readable() -> Iterator[np.ndarray]:
        for name, image in frames:
            if not isinstance(image, BadImage):
                waiting.append((name, image))
                yield image
            elif only_one and not outputs.source_is_folder:
                raise BoardError("{}. Give a whole JPEG or PNG file, scaled down if need be.".format(image))
            else:
                _note("warning: {}. It is passed over.".format(image))
                outputs.record({"image": name, "error": str(image)})

    for detections in detector.stream(readable()):
        yield waiting.popleft() + (detections,)


class _Outputs:
    def __init__(self, package: Package, options: Namespace, stack: ExitStack) -> None:
        self._options = options
        self.source_is_folder = os.path.isdir(options.source)
        # Absolute, so that the run can be resumed from another working folder.
        source = as_text(os.path.abspath(options.source) if os.path.exists(options.source) else options.source)
        is_video = options.source.lower().endswith(VIDEO_SUFFIXES)
        identity = json.dumps(
            [package.files, options.score, options.nms, source, is_video and _stamp(options.source)], sort_keys=True
        )
        self._run = hashlib.sha256(identity.encode()).hexdigest()[:12]
        if options.window and not os.environ.get("DISPLAY"):
            raise BoardError("--window needs a display. Log in with `ssh -X`, or use --serve or --out.")
        self.coco = OwnFile(options.coco) if options.coco else None
        named = [os.path.realpath(path) for path in (options.coco, options.video, options.json) if path]
        if len(set(named)) < len(named):
            raise BoardError("Two of --json, --coco and --video name one file. Give each its own.")
        if options.out:
            if self.source_is_folder and os.path.realpath(options.out) == os.path.realpath(options.source):
                raise BoardError("--out {} is the folder of images itself. Choose another.".format(options.out))
            os.makedirs(options.out, exist_ok=True)
        self._video = stack.enter_context(closing(VideoFile(options.video, options.source))) if options.video else None
        path = self._journal_path()
        current = self._is_current if os.path.exists(options.source) else None
        self.journal = stack.enter_context(closing(Journal(path, self._run, current))) if path else None
        title = os.path.basename(source)
        self._view = stack.enter_context(closing(LiveView(options.serve, title))) if options.serve else None
        if self._view:
            _note("Live view at " + self._view.url)

    def _journal_path(self) -> Optional[str]:
        options = self._options
        if options.json and options.json != "-":
            return str(options.json)
        if options.video:
            return os.path.splitext(str(options.video))[0] + ".jsonl"
        if options.coco:
            return os.path.splitext(str(options.coco))[0] + ".progress.jsonl"
        return os.path.join(options.out, "results.jsonl") if options.out and self.source_is_folder else None

    def _is_current(self, record: Dict[str, Any]) -> bool:
        """Whether its file is unchanged and its picture is there. A single image is simply done again."""
        name, options = record["image"], self._options
        if options.video:  # which cannot be continued
            return False
        if options.out and "error" not in record and not os.path.exists(_inside(options.out, name + DRAWING_SUFFIX)):
            return False
        if self.source_is_folder:
            return bool(record.get("file") == _stamp(_inside(options.source, name)))
        return bool(options.source.lower().endswith(VIDEO_SUFFIXES))

    def record(self, record: Dict[str, Any]) -> None:
        if self.source_is_folder:
            record["file"] = _stamp(_inside(self._options.source, record["image"]))
        if self.journal:
            self.journal.append(record)
        if self._options.json == "-":
            print(as_line(self._run, record), end="", flush=True)

    def emit(self, name: str, image: np.ndarray, detections: Detections) -> bool:
        """Returns whether to go on. The record comes after the picture, so that it vouches for both."""
        options = self._options
        draw = partial(annotated, image, [found for found in detections if found.score >= options.drawn_score])
        if options.out:
            write_drawing(_inside(options.out, name + DRAWING_SUFFIX), as_jpeg(draw()))
        if self._video:
            self._video.write(draw())
        self.record(
            {"image": name, "width": image.shape[1], "height": image.shape[0], "detections": detections.as_json()}
        )
        if not (options.json or options.coco or options.serve or options.video):
            boxes = ["{} {:.2f} at {:.0f},{:.0f} to {:.0f},{:.0f}".format(d.label, d.score, *d.box) for d in detections]
            print("{}: {}".format(name, "; ".join(boxes) or "nothing"), flush=True)
        if self._view:
            self._view.show(draw)
        if options.window:
            try:
                cv2.imshow("yolo2dpu", draw())
            except cv2.error:
                raise BoardError("This OpenCV cannot open a window. Use --serve or --out.") from None
            return cv2.waitKey(1) & 0xFF not in b"q\x1b"
        return True
