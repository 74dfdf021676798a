"""LabelMe's labels: a JSON file for each picture."""

import math
from collections import Counter
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import (
    MALFORMED,
    BoxesBuilder,
    FileLabels,
    Format,
    PictureLabels,
    SetContext,
    number,
    stated_size,
)


def read_labelme(path: Path, _context: SetContext) -> FileLabels:
    """Read the box, in pixels, around each of a picture's rectangles, polygons, circles and masks."""
    boxes = BoxesBuilder()
    left_out = Counter[str]()
    try:
        (content,) = stream_items(path, "")
        for shape in content["shapes"]:
            xs = [number(point[0]) for point in shape["points"]]
            ys = [number(point[1]) for point in shape["points"]]
            kind = shape.get("shape_type") or "polygon"
            if kind == "circle":  # its centre, and a point on it
                radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0])
                xs = [xs[0] - radius, xs[0] + radius]
                ys = [ys[0] - radius, ys[0] + radius]
            if kind in ("rectangle", "polygon", "circle", "mask"):
                boxes.add_around(str(shape["label"]).strip(), xs, ys)
            else:
                left_out[str(kind)] += 1
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    except MALFORMED:
        raise UserError(f"{path} is not as LabelMe writes it, from shape {len(boxes) + 1} on. Correct it.") from None
    return FileLabels([PictureLabels(path.name, boxes.build(), size)], left_out=left_out)


FORMAT = Format("LabelMe", read_labelme, ".json", r'\A\s*\{.*"(shapes|imageData)"\s*:', per_picture=True)
