"""Millions of ARM instructions that five poses, masks or rotated boxes add to a frame, counted as in instructions.py.

Name reference models or output folders. Each gets a validation picture, at 640x480, on which it finds five objects
whose boxes together are at least as large as half the frame. What a model adds is counted against its own boxes and
classes alone, with NMS. No trained model of rotated boxes is at hand, so a pose model's boxes get random angles.
"""

import json
import os
import pickle
import subprocess
import tempfile
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from harness import IMAGES, ROOT, row
from instructions import ARM_PYTHON, COMPILERS, TOOLS, build_tools
from scenes import built, staged_package

from yolo2dpu.board.model.angles import SigmoidAngle
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import ANGLE, Description, Head
from yolo2dpu.board.model.tasks import POSE
from yolo2dpu.network.model import Model
from yolo2dpu.network.simulator import Simulator
from yolo2dpu.pipeline.artifacts.loaders import load_quantized

FRAME = 640, 480
OBJECTS = 5
COLUMNS = {
    "area": "boxes' share of the frame",
    "boxes": "decode the boxes alone",
    "copy": "adds: copy the outputs",
    "decode": "decode",
    "read": "read every result",
    "all": "in all",
    "json": "a JSON line adds",
}

Answer = tuple[Description, list[np.ndarray], list[float]]  # a model, its int8 outputs, and their scales


def answer_with_five(model: Model) -> Answer:
    """The model's outputs for the first suitable picture, of those with the most large objects in their labels."""
    labels = json.loads(IMAGES["labels"].read_text())
    names = {image["id"]: image["file_name"] for image in labels["images"]}
    counts = Counter(box["image_id"] for box in labels["annotations"] if box["area"] > 5000 and box["category_id"] == 1)
    simulator = Simulator(model.graph)
    for image, _ in counts.most_common():
        frame = cv2.resize(cv2.imread(str(IMAGES["val"] / names[image])), FRAME)
        fixed = list(simulator(model.preprocessor.preprocess(frame)[None]))
        outputs = [output.integers[0].astype(np.int8) for output in fixed]
        scales = [2.0**-output.position for output in fixed]
        found = Decoder(model.description).decode(outputs, scales, FRAME)
        if len(found) == OBJECTS and found.sizes.prod(axis=1).sum() >= np.prod(FRAME) / 2:
            return model.description, outputs, scales
    raise SystemExit(f"No picture has {OBJECTS} large objects for this model.")


def boxes_alone(answer: Answer) -> Answer:
    """An answer with only each head's box and classes, as a head that needs NMS."""
    model, outputs, scales = answer
    kept = [output for head in range(len(model.heads)) for output in model.outputs_of(head)[:2]]
    heads = [Head(head.anchors, head.scale_x_y, head.coding, head.roles[:2]) for head in model.heads]
    plain = model._replace(heads=tuple(heads), shapes=tuple(model.shapes[index] for index in kept))
    return plain, [outputs[index] for index in kept], [scales[index] for index in kept]


def with_angles(answer: Answer) -> Answer:
    """A pose model's answer with small random angles in place of its keypoints."""
    model, outputs, scales = answer
    random = np.random.default_rng(0)
    outputs = list(outputs)
    for head in range(len(model.heads)):
        outputs[model.outputs_of(head)[-1]] = random.integers(-2, 2, (*model.grid(head), 1), np.int8)
    heads = [
        head._replace(roles=(*head.roles[:2], ANGLE), keypoint_coding=None, angle_coding=SigmoidAngle)
        for head in model.heads
    ]
    return model._replace(heads=tuple(heads), shapes=tuple(output.shape for output in outputs)), outputs, scales


def count(package: Path, answer: Answer, language: str) -> dict[str, float]:
    """Count what an answer adds to its boxes alone, with the runtime of a package."""
    portable = [  # plain tuples and bytes, since the guest has another numpy, and only the runtime
        (model._replace(shapes=[output.shape for output in outputs]), [output.tobytes() for output in outputs], scales)
        for model, outputs, scales in (answer, boxes_alone(answer))
    ]
    with tempfile.TemporaryDirectory() as counters:
        environment = {
            "PATH": os.environ["PATH"],
            "CC": COMPILERS[language],
            "QEMU_PLUGIN": f"{TOOLS / 'counter.so'},folder={counters}",
        }
        guest = [ARM_PYTHON, ROOT / "benchmarks/instructions_tasks_guest.py", package, counters]
        return json.loads(subprocess.check_output(guest, input=pickle.dumps([FRAME, *portable]), env=environment))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["yolo11n-pose-coco", "yolo11n-seg-coco", "yolo26n-coco"])
    options = parser.parse_args()
    build_tools()
    row("model", "in", *COLUMNS.values())
    for name in options.models:
        out = built(name)
        package = staged_package(out, FRAME)
        model = load_quantized(out)
        answer = answer_with_five(model)
        answers = {Path(name).name: answer}
        if model.description.task == POSE:
            answers["its boxes, rotated"] = with_angles(answer)
        for title, answer in answers.items():
            for language in "C", "Python":
                counts = count(package, answer, language)
                row(title, language, *(counts[key] for key in COLUMNS))


if __name__ == "__main__":
    main()
