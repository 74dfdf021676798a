"""A board's results that cannot be scored as they are."""

import json
from pathlib import Path

import pytest

import yolo2dpu
from support import sets
from yolo2dpu import UserError


def evaluate(part, text):
    """Score the JSON lines `text` by the labels of a part."""
    sets.save("val", part)
    sets.coco("labels.json", part)
    Path("d.jsonl").write_text(text)
    yolo2dpu.build("evaluate", detections="d.jsonl", val="val", labels="labels.json", out="scores")


def test_results_that_nest_too_deep_are_refused(scenes):
    with pytest.raises(UserError, match=r"d\.jsonl, depth of nesting"):
        evaluate(scenes[:4], '{"detections":' + "[" * 100_000 + "]" * 100_000 + "}")


def test_boxes_of_a_class_that_the_labels_lack_are_counted_in_a_warning(scenes, capsys):
    boxes = [{"label": label, "score": 0.9, "box": [1, 1, 9, 9]} for label in ("square", "disc")]
    records = [{"version": 1, "image": f"val/{name}.png", "detections": boxes} for name, _, _ in scenes[:4]]
    evaluate(scenes[:4], "".join(json.dumps(record) + "\n" for record in records))
    assert "4 of 'square'" in capsys.readouterr().err
