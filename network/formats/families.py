"""What no exported file records: how each family of YOLO preprocesses pictures, and how its heads code boxes."""

from dataclasses import dataclass, field

from yolo2dpu.board.model.codings import BoxCoding, DistanceCoding, ExpCoding, OffsetCoding, SquareCoding
from yolo2dpu.board.model.preprocessing import CORNER, GREY, LETTERBOX, STRETCH
from yolo2dpu.network.pixels import Pixels


@dataclass(frozen=True)
class Family:
    """The box coding and the preprocessing that the models of one YOLO project share."""

    coding: type[BoxCoding]
    resize: str
    padding: int
    scale_x_y: float = 1
    pixels: Pixels = field(default_factory=Pixels)


IMAGENET = Pixels(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
FAMILIES = {
    "yolov3": Family(ExpCoding, LETTERBOX, 0),  # eriklindernoren's
    "paddle": Family(ExpCoding, STRETCH, GREY),  # its infer_cfg.yml has the rest
    "yolov5": Family(SquareCoding, LETTERBOX, 114, scale_x_y=2),  # also Ultralytics' yolov3, and YOLOv7
    "yolox": Family(OffsetCoding, CORNER, 114, pixels=Pixels("bgr", 255)),
    "yolov8": Family(DistanceCoding, LETTERBOX, 114),  # also v3u and v5u
}
