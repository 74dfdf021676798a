"""The joining of tiles: its AP on COCO beside plain NMS's, and its millions of ARM instructions, counted under qemu.

COCO is a hard case, since most of its objects are larger than the overlap. The whole picture, at the size at which its
objects are as large as in the tiles, shows what perfect joining would give. It needs the ARM Python of .ci/install-arm.

The score that a piece needs is chosen on the training pictures. They have no labels, so the whole picture's boxes stand
in for the truth there.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import redirect_stdout
from unittest.mock import patch

import numpy as np
from harness import ROOT, model_settings, row, validation
from instructions import ARM_PYTHON, TOOLS, build_tools

import yolo2dpu
from yolo2dpu.board.model import joining
from yolo2dpu.board.model.decoder import DEFAULT_NMS, DEFAULT_SCORE, EVALUATION_SCORE
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.joining import LEAST_PIECE_SCORE, join_tiles
from yolo2dpu.board.model.preprocessing import size_of
from yolo2dpu.board.model.suppression import kept_rows
from yolo2dpu.board.model.tiling import Tile, Tiling
from yolo2dpu.datasets.images import Photo
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import calibration_set, load_float
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.inference import BatchDetector

TILING = Tiling(2, 2, 0.25)
TILE_SIDE = 256
WHOLE_SIDE = round(TILE_SIDE * TILING.span(2))
COUNTED_PICTURES = 20
PIECE_SCORES = 0.005, 0.01, 0.02, 0.05, 0.1, 0.3

Tiled = tuple[list[Detections], list[Tile]]  # the arguments of `join_tiles`


def detect(model: Model, photos: Sequence[Photo]) -> tuple[list[Tiled], list[Detections]]:
    """Each picture's boxes in its tiles, and its boxes when it is seen whole."""
    tile_detector = BatchDetector(model.resized(TILE_SIDE, TILE_SIDE), EVALUATION_SCORE)
    whole_detector = BatchDetector(model.resized(WHOLE_SIDE, WHOLE_SIDE), EVALUATION_SCORE)
    tiled = []
    whole = []
    for photo in photos:
        picture = photo.pixels()
        tiles = TILING.tiles(size_of(picture))
        tiled.append((tile_detector.detect([tile.cut(picture) for tile in tiles]), tiles))
        whole += whole_detector.detect([picture])
    return tiled, whole


def compare_piece_scores(tiled: list[Tiled], whole: list[Detections]) -> None:
    """For each score that a piece may need, print how well the joined boxes agree with the whole picture's."""
    evaluator = CocoEvaluator.from_detections(Detections.of_images(whole), len(whole))
    row("score of a piece", "agreement", "boxes in the tiles")
    for score in PIECE_SCORES:
        decoded = [([boxes[boxes.scores >= score] for boxes in found], tiles) for found, tiles in tiled]
        with patch.object(joining, "LEAST_PIECE_SCORE", score):
            joined = Detections.of_images([join_tiles(*picture, DEFAULT_SCORE) for picture in decoded])
        row(str(score), 100 * evaluator.score(joined).ap, np.mean([sum(map(len, found)) for found, _ in decoded]))


def by_nms(found: list[Detections], tiles: list[Tile]) -> Detections:
    """A picture's boxes, if its tiles' boxes only go through NMS once more."""
    boxes = Detections.of_images(found)
    origins = np.array(tiles)[boxes.image_indices, :2]
    boxes = boxes.replace(corners=boxes.corners + np.tile(origins, 2))[np.argsort(-boxes.scores, stable=True)]
    return boxes[kept_rows(boxes.corners, boxes.class_indices, DEFAULT_NMS)]


def count(pictures: list[Tiled], score: float) -> dict[str, float]:
    """Count the boxes that are decoded for a threshold and the instructions that join them, as means over pictures."""
    portable = []  # plain lists, since the guest has another numpy
    for found, tiles in pictures:
        strong = [boxes[boxes.scores >= min(score, LEAST_PIECE_SCORE)] for boxes in found]
        columns = [(boxes.corners.tolist(), boxes.scores.tolist(), boxes.class_indices.tolist()) for boxes in strong]
        portable.append((columns, [tuple(tile) for tile in tiles]))
    with tempfile.TemporaryDirectory() as counters:
        environment = {"QEMU_PLUGIN": f"{TOOLS / 'counter.so'},folder={counters}", "PYTHONPATH": str(ROOT)}
        guest = [ARM_PYTHON, "-B", ROOT / "benchmarks/joining_guest.py", counters, str(score)]
        return json.loads(subprocess.check_output(guest, input=pickle.dumps(portable), env=environment))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="yolov8n-coco")
    parser.add_argument("--pictures", type=int, default=250)
    options = parser.parse_args()
    with redirect_stdout(sys.stderr):
        out = yolo2dpu.build(
            "freeze", "dataset", "validation", val_count=options.pictures, **model_settings(options.model)
        )
    model = load_float(out)
    compare_piece_scores(*detect(model, calibration_set(out).photos))

    sample, evaluator = validation(options.model, model)
    tiled, whole = detect(model, sample.photos)
    row("boxes", "AP", "AP50")
    results = {
        "of the whole picture": whole,
        "joined": [join_tiles(*picture) for picture in tiled],
        "by NMS": [by_nms(*picture) for picture in tiled],
    }
    for name, found in results.items():
        scores = evaluator.score(Detections.of_images(found))
        row(name, 100 * scores.ap, 100 * scores.ap50)

    build_tools()
    row("score", "boxes in the tiles", "M instructions")
    for score in DEFAULT_SCORE, EVALUATION_SCORE:
        row(str(score), *count(tiled[:COUNTED_PICTURES], score).values())


if __name__ == "__main__":
    main()
