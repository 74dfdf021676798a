"""A video with the int8 model's boxes on every frame, and the same boxes as the board's JSON lines."""

import tempfile
from contextlib import closing
from pathlib import Path

from yolo2dpu.board.flow import Unreadable
from yolo2dpu.board.model.drawing import annotated
from yolo2dpu.board.sinks.records import as_line
from yolo2dpu.board.sinks.video import VideoFile
from yolo2dpu.board.sources.video import video_frames
from yolo2dpu.board.sources.video_reader import VideoReader
from yolo2dpu.common.console import Meter, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.inference import Network


def annotate_video(network: Network, source: Path, stem: Path) -> None:
    """Find the boxes on every frame of a video. Write them drawn as `stem`.mp4, and listed as `stem`.jsonl."""
    with tempfile.TemporaryDirectory(dir=stem.parent) as folder:  # so the video writer's hidden file goes with it
        _annotate(network, source, Path(folder, "boxes.mp4"), Path(f"{stem}.jsonl"))
        Path(folder, "boxes.mp4").replace(f"{stem}.mp4")


def _annotate(network: Network, source: Path, drawn: Path, boxes: Path) -> None:
    """Write the video `drawn` and the JSON lines `boxes`. A damaged frame is passed over, with a warning."""
    reader = VideoReader(str(source))
    with (
        closing(VideoFile(str(drawn), str(source))) as video,
        boxes.open("w") as lines,
        Meter(f"annotating {source.name}", reader.declared) as meter,
    ):
        for frame in video_frames(reader, str(source)):
            if isinstance(frame, Unreadable):
                warn(f"{frame.reason}. It is passed over.")
                continue
            found = network.detect(frame.image)
            video.write(annotated(frame.image, found))
            about = {"image": frame.name, "width": frame.image.shape[1], "height": frame.image.shape[0]}
            lines.write(as_line("simulator", about | {"detections": found.as_json()}))
            meter.update(1)
    if not reader.read:
        raise UserError(f"{source} is corrupt, or in a format that OpenCV cannot play. Convert it to MP4.")
    if loss := reader.loss():
        warn(loss)
