"""LabelMe's labels: a JSON file for each picture."""

import math
from collections import Counter
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import MALFORMED, Labelled, Sheet, between, number, stated_size


def read_labelme(path: Path, *_: object) -> Sheet:
    boxes, left_out = [], Counter[str]()
    try:
        (content,) = stream_items(path, "")
        for shape in content["shapes"]:
            xs, ys = ([number(point[axis]) for point in shape["points"]] for axis in range(2))
            kind = shape.get("shape_type") or "polygon"
            if kind == "circle":  # its centre, and a point on it
                radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0])
                xs, ys = ([centre - radius, centre + radius] for centre in (xs[0], ys[0]))
            if kind in ("rectangle", "polygon", "circle", "mask"):
                boxes.append(between(str(shape["label"]).strip(), xs, ys))
            else:
                left_out[str(kind)] += 1
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    except MALFORMED:
        raise UserError(f"{path} is not as LabelMe writes it, from shape {len(boxes) + 1} on. Correct it.") from None
    return Sheet([Labelled(path.name, boxes, size)], left_out=left_out)
