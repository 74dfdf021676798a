import json
from pathlib import Path

import pytest

from support.board import cats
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
