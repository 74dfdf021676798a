"""How many boxes need correcting in each quarter of a batch of drafts: YOLOX-Nano's, on 150 pictures of COCO."""

from dataclasses import replace

import numpy as np
from harness import IMAGES, WORK, model_settings, row

from yolo2dpu.board.model.decoder import DEFAULT_NMS, DEFAULT_SCORE
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.datasets.choosing import choose_validation
from yolo2dpu.datasets.drafts.candidates import Candidate
from yolo2dpu.pipeline.drafting import draft_pictures
from yolo2dpu.pipeline.evaluation.mistakes import find_mistakes
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.reading import given_model
from yolo2dpu.pipeline.settings import Settings

PICTURES = 150


def main() -> None:
    """Draft labelled pictures, and print the missed and wrong boxes of a picture, by quarter of the order."""
    model = given_model(Settings(model=model_settings("yolox-nano-coco")["model"]))
    labelled = choose_validation(str(IMAGES["val"]), IMAGES["labels"], PICTURES, model.classes, WORK)
    entries = {entry.photo: entry for entry in labelled.entries}
    candidates = [Candidate(photo, str(photo.path), photo.sha256) for photo in entries]
    drafted = draft_pictures(model, candidates, DEFAULT_SCORE, DEFAULT_NMS)
    in_order = replace(labelled, entries=[entries[each.picture.photo] for each in drafted])
    found = Detections.of_images([each.boxes for each in drafted])
    mistakes = find_mistakes(found, CocoEvaluator.from_labels(in_order, model.classes))
    row("quarter", "missed or wrong boxes a picture")
    for quarter, counts in enumerate(np.array_split(mistakes.missed + mistakes.wrong, 4), 1):
        row(str(quarter), float(counts.mean()))


if __name__ == "__main__":
    main()
