"""AP in float, after plain min-diffs and after refinement, for three seeds. Name models, or none for all."""

import sys

import numpy as np
from harness import ap, feed, prepared, row

from yolo2dpu.calibration.recipe import Recipe

MODELS = (
    "yolov3-tiny",
    "yolov8n-coco",
    "yolov5n-coco",
    "yolo26n-coco",
    "yolox-nano-coco",
    "yolo11n-coco",
    "yolov10n-coco",
    "yolov4-tiny",
    "yolo-fastest-1.1-xl",
    "mobilenetv2-yolov3-nano-coco",
)


def compare_quantizers(name: str) -> None:
    """Print the row of the model `name`."""
    refined = {}
    for seed in 2, 1, 0:  # 0 is last, so that its images are the ones left for min-diffs
        model, images = prepared(name, seed)
        refined[seed] = ap(name, Recipe(seed=seed).run(model, feed(images)))
    exact = ap(name, model)
    plain = ap(name, Recipe(refine=False).run(model, feed(images)))
    by_seed = [refined[seed] for seed in sorted(refined)]
    row(name, exact, plain, ", ".join(f"{value:.2f}" for value in by_seed), exact - float(np.mean(by_seed)))


if __name__ == "__main__":
    row("model", "float", "min-diffs, seed 0", "refined, seeds 0, 1, 2", "mean loss")
    for name in sys.argv[1:] or MODELS:
        compare_quantizers(name)
