"""Create ML's labels, which labelImg and Roboflow also write: one JSON file for the whole set."""

from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import MALFORMED, BoxesBuilder, FileLabels, Format, PictureLabels, SetContext, number


def read_createml(path: Path, _context: SetContext) -> FileLabels:
    """Read a list of pictures, whose boxes are each a centre and a size in pixels."""
    pictures = []
    for entry in stream_items(path, "item"):
        boxes = BoxesBuilder()
        try:
            for item in entry["annotations"]:
                x, y, width, height = [number(item["coordinates"][key]) for key in ("x", "y", "width", "height")]
                boxes.add(str(item["label"]), x - width / 2, y - height / 2, width, height)
            pictures.append(PictureLabels(str(entry["image"]), boxes.build()))
        except MALFORMED:
            raise UserError(f"{path}: this entry is not as Create ML has it: {str(entry)[:160]}. Correct it.") from None
    return FileLabels(pictures)


FORMAT = Format("Create ML", read_createml, ".json", r'\A\s*\[.*"coordinates"\s*:|\A\s*\[\s*\{\s*"image".*"verified"')
