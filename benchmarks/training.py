"""Training YOLOX-Nano for 10 minutes: on BCCD, or with the argument coco on two classes of everyday photographs.

Any name=value is a further setting.
"""

import json
import random
import shutil
import sys
from pathlib import Path

from harness import CYCLES_PER_MS, DATA, IMAGES, WORK, cli, model_settings, row, timed

from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.artifacts.schemas.training import Training

COCO_CLASSES = {"person": "walker", "car": "motor"}  # under other names, so that their heads start afresh


def coco_set(folder: Path) -> Path:
    """Write the validation pictures that show either class as a set, with half to train on and a fifth as valid."""
    labels = json.loads(IMAGES["labels"].read_text())
    categories = [
        each | {"name": COCO_CLASSES[each["name"]]} for each in labels["categories"] if each["name"] in COCO_CLASSES
    ]
    boxes = [box for box in labels["annotations"] if box["category_id"] in {each["id"] for each in categories}]
    images = [image for image in labels["images"] if image["id"] in {box["image_id"] for box in boxes}]
    random.Random(0).shuffle(images)
    valid_start = len(images) // 2
    test_start = valid_start + len(images) // 5
    parts = {"train": images[:valid_start], "valid": images[valid_start:test_start], "test": images[test_start:]}
    for name, part in parts.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for image in part:
            shutil.copy(IMAGES["val"] / image["file_name"], folder / name)
        own_boxes = [box for box in boxes if box["image_id"] in {image["id"] for image in part}]
        content = {"images": part, "annotations": own_boxes, "categories": categories}
        (folder / name / "_annotations.coco.json").write_text(json.dumps(content))
    return folder


def measure(settings: dict[str, object]) -> None:
    """Print the time and memory of the whole command, each evaluation of its training, and the test part's scores."""
    seconds, gigabytes = timed(cli("evaluate", "package", **settings))
    row("evaluate and package, seconds", round(seconds), "GB", gigabytes)
    out = Path(str(settings["out"]))
    row("minutes", "epochs", "AP50 on the valid part", "AP")
    for epoch in Training.read(out).history:
        row(epoch.seconds / 60, epoch.epoch, 100 * epoch.ap50, 100 * epoch.ap)
    row(f"{Compilation.read(out).cycles / CYCLES_PER_MS:.1f} ms", "AP50 on the test part", "AP")
    for form, result in Evaluation.read(out).results.items():
        row(form, 100 * result.ap50, 100 * result.ap)


if __name__ == "__main__":
    name = "coco" if "coco" in sys.argv else "bccd"
    data = coco_set(WORK / "two-classes") if name == "coco" else DATA / "bccd"
    given = dict(argument.split("=", 1) for argument in sys.argv[1:] if "=" in argument)
    start = model_settings("yolox-nano-coco")["model"]
    measure({"model": start, "data": data, "minutes": 10, "out": WORK / f"trained-{name}"} | given)
