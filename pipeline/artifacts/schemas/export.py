"""The file of `export`."""

from yolo2dpu.pipeline.artifacts.schemas.base import ModelJson, Part, Stored


class ExportedSize(Part):
    """The files that `export` wrote for one input size."""

    files: list[str]
    model: ModelJson


class Export(Stored):
    """The files that `export` wrote, and the description of the model in them."""

    FILE = "export/export.json"
    files: list[str]
    model: ModelJson  # at the first size
    sizes: list[ExportedSize] = []
