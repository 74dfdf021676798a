"""CVAT's own export for images: one XML file for the whole set."""

import re
from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_xml
from yolo2dpu.datasets.labels.base import (
    MALFORMED,
    Author,
    BoxesBuilder,
    FileLabels,
    Format,
    PictureLabels,
    SetContext,
    number,
    stated_size,
)


def read_cvat(path: Path, _context: SetContext) -> FileLabels:
    """Read the upright boxes and the polygons of an export, in pixels, and its list of classes."""
    root = read_xml(path)
    if root.find("track") is not None:
        raise UserError(f"{path} is CVAT's export for video. Export the task as `CVAT for images`, or as COCO.")
    pictures = []
    left_out = Counter[str]()
    for image in root.findall("image"):
        try:
            pictures.append(_read_image(image, left_out))
        except MALFORMED:
            raise UserError(
                f"{path}: image {image.get('name')} lacks a name, a label or a number. Correct it."
            ) from None
    names = [label.findtext("name", "") for label in root.iterfind("meta//labels/label")]
    return FileLabels(pictures, dict(enumerate(filter(None, names))), left_out)


def _read_image(image: Element, left_out: Counter[str]) -> PictureLabels:
    """The labels in one <image>. Shapes that give no upright box are counted in `left_out`."""
    boxes = BoxesBuilder()
    for shape in image:
        if shape.tag == "box" and number(shape.get("rotation", 0)):
            left_out["rotated box"] += 1
        elif shape.tag == "box":
            boxes.add_corners(shape.attrib["label"], [number(shape.get(key)) for key in ("xtl", "ytl", "xbr", "ybr")])
        elif shape.tag == "polygon":
            points = list(map(number, re.split("[,;]", shape.attrib["points"])))
            boxes.add_around(shape.attrib["label"], points[::2], points[1::2])
        elif shape.tag != "tag":  # which labels the whole picture
            left_out[shape.tag] += 1
    size = stated_size(image.get("width"), image.get("height"))
    return PictureLabels(image.attrib["name"], boxes.build(), size, author=_author(image))


def _author(image: Element) -> Author | None:
    """Who answers for an <image>, by the sources of its shapes. One shape that a person drew or moved is enough.

    CVAT gives whatever it imports the source "file", which tells nothing.
    """
    sources = {shape.get("source") for shape in image}
    if sources & {"manual", "semi-auto"}:
        return "person"
    return "model" if "auto" in sources else None


FORMAT = Format("CVAT", read_cvat, ".xml", r"<annotations[\s>]", lists_unlabelled=True)
