"""What no exported file records: how each family of YOLO preprocesses pictures, and how its heads code boxes."""

from dataclasses import dataclass, field

from yolo2dpu.board.model.angles import AngleCoding, PlainAngle, SigmoidAngle
from yolo2dpu.board.model.codings import BoxCoding, DistanceCoding, ExpCoding, OffsetCoding, SquareCoding
from yolo2dpu.board.model.keypoints import KeypointCoding
from yolo2dpu.board.model.preprocessing import CORNER, GREY, LETTERBOX, STRETCH
from yolo2dpu.network.pixels import Pixels


@dataclass(frozen=True)
class Family:
    """The codings and the preprocessing that the models of one YOLO project share."""

    coding: type[BoxCoding]
    resize: str
    padding: int
    scale_x_y: float = 1
    pixels: Pixels = field(default_factory=Pixels)
    keypoint_codings: tuple[KeypointCoding, ...] = ()  # with a visibility and without
    angle_coding: type[AngleCoding] | None = None


def _ultralytics(gain: float, offset: float, angle_coding: type[AngleCoding]) -> Family:
    """One of Ultralytics' anchor-free families, which differ in the gain and offset of keypoints, and in angles."""
    keypoint_codings = KeypointCoding(True, gain, offset), KeypointCoding(False, gain, offset)
    return Family(DistanceCoding, LETTERBOX, 114, keypoint_codings=keypoint_codings, angle_coding=angle_coding)


IMAGENET = Pixels(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
FAMILIES = {
    "yolov3": Family(ExpCoding, LETTERBOX, 0),  # eriklindernoren's
    "paddle": Family(ExpCoding, STRETCH, GREY),  # its infer_cfg.yml has the rest
    "yolov5": Family(SquareCoding, LETTERBOX, 114, scale_x_y=2),  # also Ultralytics' yolov3, and YOLOv7
    "yolox": Family(OffsetCoding, CORNER, 114, pixels=Pixels("bgr", 255)),
    "yolov8": _ultralytics(2.0, 0.0, SigmoidAngle),  # also v3u and v5u
    "yolov10": _ultralytics(2.0, 0.0, SigmoidAngle),
    "yolo11": _ultralytics(2.0, 0.0, SigmoidAngle),
    "yolo26": _ultralytics(1.0, 0.5, PlainAngle),
}
