"""The file of `quantize`."""

from yolo2dpu.datasets.labels.base import ShapeKind
from yolo2dpu.pipeline.artifacts.schemas.base import ModelJson, Stored


class Quantization(Stored):
    """The int8 model that `quantize` wrote: its description, its size, and how close it is to float."""

    FILE = "quantize.json"
    NEWEST = 3
    version: int = 1  # that of the model's description
    float_bytes: int
    int8_bytes: int
    images: int  # on which the next three compare float with int8
    snr_db: float
    agreement: float | None
    float_boxes: int | None
    shape_kind: ShapeKind | None = None  # what the model gives beside boxes
    shape_agreement: float | None = None  # by that
    model: ModelJson
    float_sha256: str | None = None  # of the model.npz that it was made from
    no_deploy_model: str | None = None  # why deploy_model.pb is left out, if it is
