"""The joining of tiles: its AP on COCO beside plain NMS's, and its millions of ARM instructions, counted under qemu.

COCO is a hard case, since most of its objects are larger than the overlap. The whole picture, at the size at which its
objects are as large as in the tiles, shows what perfect joining would give. It needs the ARM Python of .ci/install-arm.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from contextlib import redirect_stdout

import numpy as np
from harness import ROOT, model_settings, row, validation
from instructions import ARM_PYTHON, TOOLS, build_tools

import yolo2dpu
from yolo2dpu.board.model.decoder import DEFAULT_NMS, DEFAULT_SCORE, EVALUATION_SCORE
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.joining import LEAST_PIECE_SCORE, join_tiles
from yolo2dpu.board.model.preprocessing import size_of
from yolo2dpu.board.model.suppression import kept_rows
from yolo2dpu.board.model.tiling import Tile, Tiling
from yolo2dpu.pipeline.artifacts.loaders import load_float
from yolo2dpu.pipeline.inference import BatchDetector

TILING = Tiling(2, 2, 0.25)
TILE_SIDE = 256
WHOLE_SIDE = round(TILE_SIDE * TILING.span(2))
COUNTED_PICTURES = 20

Tiled = tuple[list[Detections], list[Tile]]  # the arguments of `join_tiles`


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
        out = yolo2dpu.build("freeze", "validation", val_count=options.pictures, **model_settings(options.model))
    model = load_float(out)
    sample, evaluator = validation(options.model, model)
    tile_detector = BatchDetector(model.resized(TILE_SIDE, TILE_SIDE), EVALUATION_SCORE)
    whole_detector = BatchDetector(model.resized(WHOLE_SIDE, WHOLE_SIDE), EVALUATION_SCORE)
    tiled = []
    whole = []
    for photo in sample.photos:
        picture = photo.pixels()
        tiles = TILING.tiles(size_of(picture))
        tiled.append((tile_detector.detect([tile.cut(picture) for tile in tiles]), tiles))
        whole += whole_detector.detect([picture])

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
