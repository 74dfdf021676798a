"""Small heads with keypoints, masks or angles, and random outputs for them."""

import numpy as np

from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import read_description

SCALE = 1 / 16
_EXTRAS = {
    "detect": ([], {}),
    "pose": ([("keypoints", 51)], {"keypoint_coding": {"has_visibility": True, "gain": 2, "offset": 0}}),
    "segment": ([("coefficients", 32)], {}),
    "obb": ([("angle", 1)], {"angle_coding": "sigmoid"}),
}


def task_model(task, resize="letterbox", classes="ab", **members):
    """A description with an input of 64x48, and heads at strides 8 and 16 whose box channels are distances."""
    extra, coding = _EXTRAS[task]
    heads = []
    for stride in 8, 16:
        grid = [48 // stride, 64 // stride]
        roles = [("box", 4), ("classes", len(classes)), *extra]
        outputs = [{"role": role, "shape": [*grid, channels]} for role, channels in roles]
        head = {"shape": grid, "anchors": [[stride, stride]], "scale_x_y": 1, "kind": "distances", "outputs": outputs}
        heads.append(head | coding | members)
    stored = {"width": 64, "height": 48, "channels": 3, "classes": list(classes), "heads": heads, "resize": resize}
    return read_description(stored | ({"prototypes": {"shape": [12, 16, 32]}} if task == "segment" else {}))


def random_outputs(model, seed=0):
    """int8 outputs at SCALE, in which every distance is positive."""
    random = np.random.default_rng(seed)
    outputs = [random.integers(-40, 40, shape).astype(np.int8) for shape in model.shapes]
    for head in range(len(model.heads)):
        box = model.outputs_of(head)[0]
        outputs[box] = np.abs(outputs[box]) + 2
    return outputs


def decoded(model, outputs, size, score=0.8, **options):
    return Decoder(model, score, **options).decode(outputs, [SCALE] * len(outputs), size)


def random_detections(task, size=(128, 64), seed=0):
    model = task_model(task)
    return decoded(model, random_outputs(model, seed), size)
