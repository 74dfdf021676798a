"""What a model's input and outputs mean: all of model.json that the runtime needs."""

from typing import Any, Dict, NamedTuple, Tuple

from .preprocessing import GREY, LETTERBOX, RESIZES, Preprocessor

BOX_FIELDS = 5  # x, y, w, h and objectness come before the classes of each anchor
DESCRIPTION_VERSION = 2  # which added `resize`, `padding` and the kinds of head
_LARGEST_SIDE = 8192

Shape = Tuple[int, ...]
# How a head gives a box, from its raw values t, their sigmoids s, its cell g, its stride k and an anchor a.
EXP = "exp"  # YOLOv3 and v4: the centre is (g + s) k, widened by scale_x_y, and the size exp(t) a
SQUARE = "square"  # YOLOv5 and v7: the same centre, and the size (2 s)^2 a
OFFSET = "offset"  # YOLOX: the centre is (g + t) k, and the size exp(t) k
DISTANCES = "distances"  # YOLOv8: each edge's distance from the cell, as it is or over bins. It has no objectness
KINDS = EXP, SQUARE, OFFSET, DISTANCES

# An anchor is a width and a height, in input pixels. The last two kinds have one, which is a cell.
Head = NamedTuple("Head", [("anchors", Tuple[Tuple[float, float], ...]), ("scale_x_y", float), ("kind", str)])
Description = NamedTuple(
    "Description",
    [
        ("preprocessor", Preprocessor),
        ("heads", Tuple[Head, ...]),
        ("shapes", Tuple[Shape, ...]),
        ("classes", Tuple[str, ...]),
    ],
)


def read_description(stored: Dict[str, Any]) -> Description:
    """Raises ValueError, KeyError or TypeError unless all that the decoder relies on holds."""
    sides = stored["width"], stored["height"], stored["channels"]
    preprocessor = Preprocessor(*sides, resize=stored.get("resize", LETTERBOX), padding=stored.get("padding", GREY))
    heads = tuple(
        Head(tuple((w, h) for w, h in head["anchors"]), head["scale_x_y"], head.get("kind", EXP))
        for head in stored["heads"]
    )
    shapes, classes = tuple(tuple(head["shape"]) for head in stored["heads"]), stored["classes"]
    checks = [type(classes) is list and all(type(name) is str for name in classes), preprocessor.channels in (1, 3)]
    checks += [preprocessor.resize in RESIZES, type(preprocessor.padding) is int and 0 <= preprocessor.padding < 256]
    for shape in (preprocessor.shape,) + shapes:
        checks.append(len(shape) == 3 and all(type(side) is int and 0 < side <= _LARGEST_SIDE for side in shape))
    for head, shape in zip(heads, shapes):
        checks += [head.kind in KINDS, head.kind == heads[0].kind, 0 < head.scale_x_y < 100]
        if head.kind == DISTANCES:
            checks += [shape[2] == shapes[0][2], len(head.anchors) == 1, shape[2] - len(classes) in range(4, 1024, 4)]
        else:
            checks.append(shape[2] == (BOX_FIELDS + len(classes)) * len(head.anchors))
        checks += [0 < width < 1e6 and 0 < height < 1e6 for width, height in head.anchors]
    if not all(checks):
        raise ValueError
    return Description(preprocessor, heads, shapes, tuple(classes))
