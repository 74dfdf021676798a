"""CVAT's own export for images: one XML file for the whole set."""

import re
from collections import Counter
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_xml
from yolo2dpu.datasets.labels.base import MALFORMED, Labelled, Sheet, between, from_corners, number, stated_size


def read_cvat(path: Path, *_: object) -> Sheet:
    root, pictures, left_out = read_xml(path), [], Counter[str]()
    if root.find("track") is not None:
        raise UserError(f"{path} is CVAT's export for video. Export the task as `CVAT for images`, or as COCO.")
    for image in root.findall("image"):
        boxes = []
        try:
            for shape in image:
                if shape.tag == "box" and not number(shape.get("rotation", 0)):
                    corners = [number(shape.get(key)) for key in ("xtl", "ytl", "xbr", "ybr")]
                    boxes.append(from_corners(shape.attrib["label"], corners))
                elif shape.tag == "polygon":
                    values = list(map(number, re.split("[,;]", shape.attrib["points"])))
                    boxes.append(between(shape.attrib["label"], values[::2], values[1::2]))
                elif shape.tag != "tag":
                    left_out["rotated box" if shape.tag == "box" else shape.tag] += 1
            pictures.append(Labelled(image.attrib["name"], boxes, stated_size(image.get("width"), image.get("height"))))
        except MALFORMED:
            raise UserError(
                f"{path}: image {image.get('name')} lacks a name, a label or a number. Correct it."
            ) from None
    names = (label.findtext("name", "") for label in root.iterfind("meta//labels/label"))
    return Sheet(pictures, dict(enumerate(filter(None, names))), left_out)
