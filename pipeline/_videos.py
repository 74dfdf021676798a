"""A video with the int8 model's boxes on every frame, and the same boxes as the board's JSON lines."""

from contextlib import closing
from pathlib import Path

import cv2

from yolo2dpu.board._decoder import as_json
from yolo2dpu.board._drawing import annotated
from yolo2dpu.board._errors import BadImage
from yolo2dpu.board._journal import as_line
from yolo2dpu.board._sources import open_source
from yolo2dpu.board._video import VideoFile
from yolo2dpu.common._console import Meter, warn
from yolo2dpu.pipeline._inference import Network


def annotate_video(network: Network, source: Path, stem: Path) -> None:
    """Writes `stem`.mp4 and `stem`.jsonl."""
    total = cv2.VideoCapture(str(source.absolute())).get(cv2.CAP_PROP_FRAME_COUNT)
    with (
        closing(VideoFile(f"{stem}.mp4", str(source))) as video,
        Path(f"{stem}.jsonl").open("w") as lines,
        Meter(f"annotating {source.name}", total) as meter,
    ):
        for name, frame in open_source(str(source.absolute()), (), (0, 0))[0]:
            if isinstance(frame, BadImage):
                warn(f"{frame}. It is passed over.")
                continue
            found = network.detect(frame)
            video.write(annotated(frame, found))
            about = {"image": name, "width": frame.shape[1], "height": frame.shape[0]}
            lines.write(as_line("simulator", about | {"detections": as_json(found)}))
            meter.update(1)
