"""AP in float, after plain min-diffs and after refinement, for three seeds. Name models, or none for all."""

import sys

import numpy as np
from harness import ap, feed, prepared, row

from yolo2dpu.calibration.recipe import Recipe

row("model", "float", "min-diffs, seed 0", "refined, seeds 0, 1, 2", "mean loss")
for name in sys.argv[1:] or ["yolov3-tiny", "yolo-fastest-1.1-xl", "mobilenetv2-yolov3-nano-coco"]:
    refined = []
    for seed in 2, 1, 0:
        model, images = prepared(name, seed)
        refined.insert(0, ap(name, Recipe(seed=seed).run(model, feed(images))))
    exact, rounded = ap(name, model), ap(name, Recipe(refine=False).run(model, feed(images)))
    row(name, exact, rounded, ", ".join(f"{value:.2f}" for value in refined), exact - float(np.mean(refined)))
