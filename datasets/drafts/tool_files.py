"""The files that CVAT and Label Studio import: for each, the drafts and the list of classes."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from yolo2dpu.datasets.drafts.batch import CVAT_ANNOTATIONS, IMAGES, Draft, DraftBox, Record

# The names of the two tags of Label Studio's config, by which its regions refer to them.
_PICTURE_TAG = "image"
_BOXES_TAG = "label"


def write_cvat(record: Record, folder: Path) -> None:
    """Write cvat/annotations.xml, in the format "CVAT 1.1", and cvat/labels.json, for the Raw tab of a new task."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    SubElement(task, "name").text = record.labelled_by
    SubElement(task, "size").text = str(len(record.drafts))
    SubElement(task, "mode").text = "annotation"
    labels = SubElement(task, "labels")
    for name in record.classes:
        SubElement(SubElement(labels, "label"), "name").text = name
    for index, draft in enumerate(record.drafts):
        width, height = draft.size
        image = SubElement(root, "image", id=str(index), name=draft.name, width=str(width), height=str(height))
        for box in draft.boxes:
            corners = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, box.corners), strict=True))
            SubElement(image, "box", {"label": box.label, "source": "auto", "occluded": "0", **corners, "z_order": "0"})
    _write_xml(folder / CVAT_ANNOTATIONS, root)
    raw_labels = [{"name": name, "type": "any", "attributes": []} for name in record.classes]
    _write_json(folder / "cvat/labels.json", raw_labels)


def write_label_studio(record: Record, folder: Path, batch_name: str) -> None:
    """Write label-studio/tasks.json, with the drafts as predictions, and the config label-studio/interface.xml.

    The pictures' addresses are those of local files, whose root is the folder above the batch's, `batch_name`.
    """
    view = Element("View")
    SubElement(view, "Image", name=_PICTURE_TAG, value="$image", zoom="true", zoomControl="true")
    labels = SubElement(view, "RectangleLabels", name=_BOXES_TAG, toName=_PICTURE_TAG, canRotate="false")
    for name in record.classes:
        SubElement(labels, "Label", value=name)
    _write_xml(folder / "label-studio/interface.xml", view)
    tasks = [_task(draft, record, batch_name) for draft in record.drafts]
    _write_json(folder / "label-studio/tasks.json", tasks)


def _task(draft: Draft, record: Record, batch_name: str) -> dict[str, Any]:
    """One picture as a task of Label Studio."""
    regions = [_region(box, f"draft{index}", draft.size) for index, box in enumerate(draft.boxes)]
    return {
        "data": {"image": "/data/local-files/?d=" + quote(f"{batch_name}/{IMAGES}/{draft.name}")},
        "predictions": [{"model_version": record.labelled_by, "score": draft.certainty, "result": regions}],
    }


def _region(box: DraftBox, region_id: str, size: tuple[int, int]) -> dict[str, Any]:
    """One box as a region of Label Studio, which is in percent of the picture's sides."""
    left, top, right, bottom = box.corners
    width, height = size
    return {
        "id": region_id,
        "type": "rectanglelabels",
        "from_name": _BOXES_TAG,
        "to_name": _PICTURE_TAG,
        "original_width": width,
        "original_height": height,
        "image_rotation": 0,
        "score": box.score,
        "value": {
            "x": 100 * (left / width),
            "y": 100 * (top / height),
            "width": 100 * ((right - left) / width),
            "height": 100 * ((bottom - top) / height),
            "rotation": 0,
            "rectanglelabels": [box.label],
        },
    }


def _write_xml(path: Path, root: Element) -> None:
    """Write an element as indented XML in UTF-8."""
    indent(root)
    path.parent.mkdir(exist_ok=True)
    path.write_text(tostring(root, encoding="unicode") + "\n", "utf-8")


def _write_json(path: Path, content: list[dict[str, Any]]) -> None:
    """Write a list as indented JSON in UTF-8."""
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8")
