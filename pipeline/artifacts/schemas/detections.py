"""The files of `detect` and `rehearse`."""

from yolo2dpu.pipeline.artifacts.schemas.base import DetectionsJson, Part, Stored


class PictureBoxes(Part):
    """One picture's size, and the boxes that were found on it."""

    image: str
    width: int
    height: int
    detections: DetectionsJson = []  # a rehearsal's. `detect` has the next two
    float: DetectionsJson = []
    int8: DetectionsJson = []


class Detected(Stored):
    """The float and int8 boxes that `detect` found, with the thresholds that it used."""

    FILE = "detect/detections.json"
    score: float
    nms: float
    images: list[PictureBoxes]
    counts: dict[str, list[str]] = {}  # for each video, a sentence on each line and zone


class Rehearsed(Detected):
    """The boxes that the package found on the emulator, with the thresholds that it used."""

    FILE = "rehearsal/detections.json"
    app: str | None = None  # a sentence on how the app's run ended
