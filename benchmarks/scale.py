"""Time and memory at the usual size and at ten times it, on links to the reference images.

The model is YOLOv3-tiny at 160x160, so that what grows with the data is not hidden behind the convolutions.
"""

import json
import shutil
from pathlib import Path
from typing import Any

from harness import IMAGES, WORK, cli, model_settings, row, timed

FOLDER = WORK / "scale"


def linked(name: str, sources: list[Path], count: int) -> Path:
    """Make a folder of `count` numbered links that go round the images `sources`."""
    (FOLDER / name).mkdir(parents=True)
    for number in range(count):
        (FOLDER / name / f"{number:012}.jpg").symlink_to(sources[number % len(sources)])
    return FOLDER / name


def annotations(truth: dict[str, Any], count: int, megabytes: int) -> Path:
    """Write COCO annotations for `count` links, and return the file.

    It has each link's real boxes, and then `megabytes` of outlines on absent images, as the bulk of COCO's files is.
    """
    boxes_of: dict[int, list[dict[str, Any]]] = {}
    for box in truth["annotations"]:
        boxes_of.setdefault(box["image_id"], []).append(box)
    originals = [truth["images"][number % len(truth["images"])] for number in range(count)]
    images = [image | {"id": number, "file_name": f"{number:012}.jpg"} for number, image in enumerate(originals)]
    boxes = [
        box | {"image_id": number} for number, image in enumerate(originals) for box in boxes_of.get(image["id"], [])
    ]
    filler = "," + json.dumps(boxes[0] | {"image_id": -1, "segmentation": [[100.25 + step for step in range(50)]]})
    path = FOLDER / f"labels{count}.json"
    with path.open("w") as file:
        content = json.dumps({"images": images, "categories": truth["categories"], "annotations": boxes})
        file.write(content.removesuffix("]}"))
        file.writelines([filler] * (megabytes * 10**6 // len(filler)))
        file.write("]}")
    return path


shutil.rmtree(FOLDER, ignore_errors=True)
truth = json.loads(IMAGES["labels"].read_text())
row("step", "seconds", "peak GB")
for times in 1, 10:
    settings = model_settings("yolov3-tiny") | {
        "size": 160,
        "out": FOLDER / f"out{times}",
        "calib": linked(f"calib{times}", sorted(IMAGES["calib"].iterdir()), 11_800 * times),
        "calib_count": 128 * times,
        "val": linked(f"val{times}", [IMAGES["val"] / image["file_name"] for image in truth["images"]], 500 * times),
        "labels": annotations(truth, 500 * times, 45 * times),
    }
    timed(cli("inspect", **settings))
    steps = {
        f"sample {128 * times:,} of {11_800 * times:,} files": "dataset",
        f"calibrate and refine on {128 * times:,} images": "quantize",
        "find that up to date": "quantize",
        f"read {45 * times} MB of annotations and {500 * times:,} images": "validation",
        f"evaluate three models on {500 * times:,} images": "evaluate",
    }
    for title, task in steps.items():
        row(title, *timed(cli(task, **settings)))
shutil.rmtree(FOLDER)
