"""A labelled set, written as each tool exports it.

A `part` is a list of examples. An example is a name, BGR pixels, and a list of (label, left, top, width, height).
"""

import csv
import json
from pathlib import Path

import cv2

ORDER = ["triangle", "disc", "box"]  # not the demo's own


def put(path, text):
    """Write text, or anything else as JSON, making the folder if need be."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")


def boxes_in(entry):
    """The boxes of an `ImageSet`'s entry, as an example has them."""
    rows = zip(entry.boxes, entry.boxes.sizes.tolist(), strict=True)
    return [(found.label, *found.box[:2], *size) for found, size in rows]


def examples_of(entries, prefix=""):
    """The entries of an `ImageSet` as a part, each named by `prefix` and its id."""
    return [(f"{prefix}{entry.image_id}", entry.photo.pixels(), boxes_in(entry)) for entry in entries]


def save(folder, part):
    """Write a part's pictures as PNG files."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, pixels, _ in part:
        cv2.imwrite(f"{folder}/{name}.png", pixels)


def yolo(folder, part, order=ORDER):
    """Write a YOLO label file for each picture, with the classes numbered by `order`."""
    for name, pixels, boxes in part:
        height, width = pixels.shape[:2]
        rows = [
            (order.index(c), (x + w / 2) / width, (y + h / 2) / height, w / width, h / height)
            for c, x, y, w, h in boxes
        ]
        put(f"{folder}/{name}.txt", "".join(" ".join(map(str, row)) + "\n" for row in rows))


def voc(folder, part):
    """Write a Pascal VOC label file for each picture."""
    for name, pixels, boxes in part:
        size = "<size><height>{}</height><width>{}</width></size>".format(*pixels.shape)
        objects = "".join(
            f"<object><name>{c}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
            "</bndbox></object>"
            for c, x, y, w, h in boxes
        )
        put(f"{folder}/{name}.xml", f"<annotation>{size}{objects}</annotation>")


def coco(path, part):
    """Write one COCO file, with ids that are not indices and a NaN such as Python writes."""
    ids = {"disc": 7, "box": 90, "triangle": 2}
    images = [{"id": 3 * n, "file_name": f"{each[0]}.png"} for n, each in enumerate(part)]
    boxes = [
        {"image_id": 3 * n, "category_id": ids[c], "bbox": box, "area": float("nan")}
        for n, each in enumerate(part)
        for c, *box in each[2]
    ]
    put(path, {"images": images, "annotations": boxes, "categories": [{"id": n, "name": c} for c, n in ids.items()]})


def roboflow(write):
    """An export with a folder for each split, in which `write` puts the labels beside the pictures."""

    def export(train, valid):
        for split, part in ("train", train), ("valid", valid):
            save(f"set/{split}", part)
            write(f"set/{split}", part)
        put("set/README.roboflow.txt", "Exported.")

    return export


def _darknet(folder, part):
    yolo(folder, part)
    put(f"{folder}/_darknet.labels", "\n".join(ORDER))


def _csv(folder, part):
    with Path(folder, "_annotations.csv").open("w", newline="") as file:
        rows = [(f"{n}.png", *p.shape[1::-1], c, x, y, x + w, y + h) for n, p, boxes in part for c, x, y, w, h in boxes]
        csv.writer(file).writerows([("filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"), *rows])


def _keras(folder, part):
    lines = (
        " ".join([f"{name}.png", *(f"{x},{y},{x + w},{y + h},{ORDER.index(c)}" for c, x, y, w, h in boxes)])
        for name, _, boxes in part
    )
    put(f"{folder}/_annotations.txt", "\n".join(lines))
    put(f"{folder}/_classes.txt", "\n".join(ORDER))


def _createml(folder, part):
    def placed(c, x, y, w, h):
        return {"label": c, "coordinates": {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h}}

    entries = [{"image": f"{name}.png", "annotations": [placed(*box) for box in boxes]} for name, _, boxes in part]
    put(f"{folder}/_annotations.createml.json", entries)


def _labelme(folder, part):
    for name, _, boxes in part:
        shapes = [
            {"label": c, "shape_type": "rectangle", "points": [[x + w, y], [x, y + h]]} for c, x, y, w, h in boxes
        ]
        put(f"{folder}/{name}.json", {"version": "5.4.1", "shapes": shapes, "imageData": None})


def _cvat(folder, part):
    def drawn(c, x, y, w, h):
        return f'<box label="{c}" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"/>'

    images = (f'<image name="{n}.png">{"".join(drawn(*box) for box in boxes)}</image>' for n, _, boxes in part)
    put(f"{folder}/annotations.xml", f"<annotations>{''.join(images)}</annotations>")


def _label_studio(folder, part):
    def region(pixels, c, x, y, w, h):
        x_unit = pixels.shape[1] / 100
        y_unit = pixels.shape[0] / 100
        percents = {"x": x / x_unit, "y": y / y_unit, "width": w / x_unit, "height": h / y_unit}
        return {"value": percents | {"rectanglelabels": [c]}}

    tasks = [
        {
            "data": {"image": f"/data/upload/1/0a1b2c3d-{name}.png"},
            "annotations": [{"result": [region(pixels, *box) for box in boxes]}],
        }
        for name, pixels, boxes in part
    ]
    put(f"{folder}/project-1.json", tasks)


def ultralytics(train, valid):
    for split, part in ("train", train), ("val", valid):
        save(f"set/images/{split}", part)
        yolo(f"set/labels/{split}", part)
    names = "".join(f"  {number}: {name}\n" for number, name in enumerate(ORDER))
    put("set/shapes.yaml", f"path: ../datasets/set\ntrain: images/train\nval: images/val\ntest:\nnames:\n{names}")


def roboflow_yolo(train, valid):
    for split, part in ("train", train), ("valid", valid):
        save(f"set/{split}/images", part)
        yolo(f"set/{split}/labels", part)
    put("set/data.yaml", f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: {ORDER}\n")


def darknet_data(train, valid):
    save("set/obj", train + valid)
    yolo("set/obj", train + valid)
    for split, part in ("train", train), ("test", valid):
        put(f"set/{split}.txt", "".join(f"C:\\darknet\\data\\obj\\{each[0]}.png\r\n" for each in part))
    put("set/shapes.names", "\n".join(ORDER))
    put("set/obj.data", "classes= 3\ntrain = data/train.txt\nvalid  = data/test.txt\nnames = data/shapes.names\n")


def voc_kit(train, valid):
    save("set/VOC2007/JPEGImages", train + valid)
    voc("set/VOC2007/Annotations", train + valid)
    for split, part in ("train", train), ("val", valid), ("trainval", train + valid):
        put(f"set/VOC2007/ImageSets/Main/{split}.txt", "\n".join(each[0] for each in part))


def coco_kit(train, valid):
    for split, part in ("train2017", train), ("val2017", valid):
        save(f"set/{split}", part)
        coco(f"set/annotations/instances_{split}.json", part)


def split_by_labels(train, valid):
    """All the pictures in one folder, and a COCO file for each split."""
    save("set/images", train + valid)
    coco("set/annotations/train.json", train)
    coco("set/annotations/val.json", valid)


# Each writes a train and a valid part into the folder set/.
EXPORTS = {
    "roboflow darknet": roboflow(_darknet),
    "roboflow coco": roboflow(lambda folder, part: coco(f"{folder}/_annotations.coco.json", part)),
    "roboflow voc": roboflow(voc),
    "roboflow csv": roboflow(_csv),
    "roboflow keras": roboflow(_keras),
    "create ml": roboflow(_createml),
    "labelme": roboflow(_labelme),
    "cvat": roboflow(_cvat),
    "label studio": roboflow(_label_studio),
    **{each.__name__: each for each in (ultralytics, roboflow_yolo, darknet_data, voc_kit, coco_kit, split_by_labels)},
}
