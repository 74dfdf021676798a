"""What steps.py and causes.py share: a model's refinement on 112 training images, and 48 more that are held aside."""

import sys
from contextlib import redirect_stdout
from functools import partial

import numpy as np
from harness import feed, model_settings

import yolo2dpu
from yolo2dpu.calibration.min_diffs import calibrate_and_score
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.calibration.refinement.image_selection import top_scoring, total_scores
from yolo2dpu.calibration.refinement.state import RefinementContext, RefinementState
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.spare_time import default_widening
from yolo2dpu.network.rewrites.piecewise import with_smooth_activations
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs, load_float
from yolo2dpu.pipeline.settings import Settings

MODELS = "yolov3-tiny", "yolov8n-coco", "yolov5n-coco", "yolo26n-coco", "yolox-nano-coco", "yolo-fastest-1.1-xl"
TRAINING_IMAGES = 112
HOLDOUT_IMAGES = 48
BATCH_SIZE = 16


def start_and_holdout(name: str, seed: int = 0) -> tuple[RefinementState, np.ndarray]:
    """The state in which refinement of the model `name` starts, and the images that it does not see."""
    count = TRAINING_IMAGES + HOLDOUT_IMAGES
    with redirect_stdout(sys.stderr):
        out = yolo2dpu.build("freeze", "dataset", calib_count=count, **model_settings(name))
    original = load_float(out)
    images, holdout = np.split(calibration_inputs(Settings(out=out), original, count), [TRAINING_IMAGES])
    model = Recipe().with_piecewise(original, feed(images))
    batches = np.split(images, TRAINING_IMAGES // BATCH_SIZE)
    plain, scores = calibrate_and_score(model.graph, batches, partial(total_scores, model), "min-diffs", NO_CHECKPOINTS)
    chosen = top_scoring(model.graph, np.arange(TRAINING_IMAGES), scores)
    teacher = model.with_graph(with_smooth_activations(model.graph))
    context = RefinementContext(teacher, images[chosen], seed, widen=default_widening(model, Dpu()))
    return RefinementState.start(model, plain, context), holdout
