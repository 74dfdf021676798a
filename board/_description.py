"""What a model's input and outputs mean: all of model.json that the runtime needs."""

from typing import Any, Dict, NamedTuple, Tuple

from ._fitting import LETTERBOX, STRETCH, Fitting

BOX_FIELDS = 5  # x, y, w, h and objectness come before the classes of each anchor
DESCRIPTION_VERSION = 2  # which added `resize`
_LARGEST_SIDE = 8192

Shape = Tuple[int, ...]
# An anchor is a width and a height, in input pixels.
Head = NamedTuple("Head", [("anchors", Tuple[Tuple[float, float], ...]), ("scale_x_y", float)])
Description = NamedTuple(
    "Description",
    [("fitting", Fitting), ("heads", Tuple[Head, ...]), ("shapes", Tuple[Shape, ...]), ("classes", Tuple[str, ...])],
)


def read_description(stored: Dict[str, Any]) -> Description:
    """Raises ValueError, KeyError or TypeError unless all that the decoder relies on holds."""
    fitting = Fitting(stored["width"], stored["height"], stored["channels"], stored.get("resize", LETTERBOX))
    heads = tuple(Head(tuple((w, h) for w, h in head["anchors"]), head["scale_x_y"]) for head in stored["heads"])
    shapes, classes = tuple(tuple(head["shape"]) for head in stored["heads"]), stored["classes"]
    checks = [type(classes) is list and all(type(name) is str for name in classes), fitting.channels in (1, 3)]
    checks.append(fitting.resize in (LETTERBOX, STRETCH))
    for shape in (fitting.shape,) + shapes:
        checks.append(len(shape) == 3 and all(type(side) is int and 0 < side <= _LARGEST_SIDE for side in shape))
    for head, shape in zip(heads, shapes):
        checks.append(shape[2] == (BOX_FIELDS + len(classes)) * len(head.anchors) and 0 < head.scale_x_y < 100)
        checks += [0 < width < 1e6 and 0 < height < 1e6 for width, height in head.anchors]
    if not all(checks):
        raise ValueError
    return Description(fitting, heads, shapes, tuple(classes))
