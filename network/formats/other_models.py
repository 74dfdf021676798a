"""The well-known kinds of model that cannot be read: what each is, and the nearest one that can."""

from typing import NamedTuple

from yolo2dpu.board.model.tasks import OBB, POSE, SEGMENT

NAME_ENDINGS = {POSE: "-pose", SEGMENT: "-seg", OBB: "-obb"}


class OtherModel(NamedTuple):
    """A kind of model that cannot be read."""

    what: str  # to follow "it is"
    nearest: str  # the name of a model that works

    def for_task(self, task: str | None) -> "OtherModel":
        """The same kind, whose nearest model finds poses, masks or rotated boxes if that is the `task`."""
        family, _, _ = self.nearest.partition("-")
        return self._replace(nearest=family + NAME_ENDINGS[task]) if task in NAME_ENDINGS else self


YOLO12 = OtherModel("YOLO12, whose area attention cannot be read", "yolo11n")
CLASSIFIER = OtherModel("a classifier, and only detectors can be read", "yolov8n")
TRANSFORMER = OtherModel("a transformer, such as RT-DETR, DETR or ViT, which the DPU cannot run", "yolo26n")
OPEN_VOCABULARY = OtherModel(
    "an open-vocabulary model, such as YOLO-World or YOLOE, whose matching of pixels with texts cannot be read "
    "(a YOLOE can be, if set_classes() is called before its export)",
    "yolo26n",
)
SEMANTIC = OtherModel("a model for semantic segmentation, which finds no boxes", "yolo26n-seg")
DEPTH = OtherModel("a model that estimates depth, which finds no boxes", "yolo26n")
