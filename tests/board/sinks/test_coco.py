import json
from pathlib import Path

import numpy as np
import pycocotools.mask
import pytest

from support.board import cats
from support.task_heads import random_detections
from yolo2dpu.board import BoardError
from yolo2dpu.board.sinks.coco import CocoSink
from yolo2dpu.board.sinks.records import as_line


@pytest.fixture(autouse=True)
def _journal(_isolated):
    found = as_line("run", {"image": "val/0042.jpg", "detections": cats(0.5).as_json()})
    Path("r.jsonl").write_text(found + as_line("run", {"image": "bad.jpg", "error": "bad.jpg is corrupt"}))


def test_the_journals_boxes_become_coco_results():
    CocoSink("coco.json", "r.jsonl", [3, 17]).finish()
    assert json.loads(Path("coco.json").read_text()) == [
        {
            "image_id": 42,
            "file_name": "val/0042.jpg",
            "category_id": 17,
            "category_name": "cat",
            "bbox": [1, 2, 10, 20],
            "score": 0.5,
        }
    ]


def test_a_run_that_does_not_finish_leaves_no_results():
    CocoSink("coco.json", "r.jsonl", [3, 17]).close()
    assert not Path("coco.json").exists()


def test_a_class_that_the_model_lacks_is_refused_plainly():
    with pytest.raises(BoardError, match=r"r\.jsonl has classes of another model"):
        CocoSink("coco.json", "r.jsonl", [3]).finish()


def results_of(found):
    Path("r.jsonl").write_text(as_line("run", {"image": "7.jpg", "detections": found.as_json()}))
    CocoSink("coco.json", "r.jsonl", [3, 17]).finish()
    return json.loads(Path("coco.json").read_text())


def test_keypoints_reach_the_results():
    found = random_detections("pose")
    keypoints = [result["keypoints"] for result in results_of(found)]
    np.testing.assert_allclose(keypoints, found.keypoints.reshape(-1, 51), atol=0.005)


def test_masks_reach_the_results():
    found = random_detections("segment")
    masks = [pycocotools.mask.decode(result["segmentation"]) for result in results_of(found)]
    np.testing.assert_array_equal(masks, list(found.masks))


def test_rotated_boxes_reach_the_results():
    found = random_detections("obb")
    np.testing.assert_allclose([result["rotated"] for result in results_of(found)], found.rotated, atol=0.005)
