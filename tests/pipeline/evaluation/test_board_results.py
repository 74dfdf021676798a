"""A board's results: the tutorial's text, and those that cannot be scored as they are."""

import json
from pathlib import Path

import pytest

import yolo2dpu
from support import sets
from support.labels import PART, read
from yolo2dpu import UserError
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.evaluation.board_results import read_board_results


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


def write_text_results(part, order=sets.ORDER):
    """Write a labelled part, and its true boxes as the tutorial's program would."""
    sets.save("val", part)
    sets.coco("labels.json", part)
    for name, _, boxes in part:
        lines = [f"{order.index(label)} 0.90 {x} {y} {w} {h}\n" for label, x, y, w, h in boxes]
        sets.put(f"found/{name}.txt", "".join(lines))


def read_text_results():
    return read_board_results(Path("found"), read("val", "labels.json"), sets.ORDER)


@pytest.mark.parametrize("has_names", [False, True])
def test_the_tutorials_text_gives_its_boxes(has_names):
    order = sets.ORDER[::-1] if has_names else sets.ORDER
    write_text_results(PART, order)
    if has_names:
        sets.put("found/classes.txt", "\n".join(order))
    found = read_text_results()
    assert [(each.label, *each.box) for each in found] == [
        (label, x, y, x + w, y + h) for _, _, boxes in PART for label, x, y, w, h in boxes
    ]
    assert found.image_indices.tolist() == sorted(2 * list(range(len(PART))))
    assert found.scores == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 4 8 16 12", "is not `class score left top width height`"),
        ("0 4 8 16 12 0.9", "is not `class score left top width height`"),
        ("0 0.5 0.5 0.2 0.2 0.9", "is in fractions"),
        ("3 0.9 4 8 16 12", "class 3 is not among the 3 names"),
    ],
)
def test_a_bad_line_of_text_is_refused_by_its_place(line, message):
    write_text_results(PART)
    sets.put("found/p1.txt", line)
    with pytest.raises(UserError, match=rf"found/p1\.txt, line 1.*{message}"):
        read_text_results()


def test_a_folder_of_text_is_scored_and_scored_again_when_it_changes(scenes):
    def ap():
        yolo2dpu.build("evaluate", detections="found", val="val", labels="labels.json", out="scores")
        return Evaluation.read(Path("scores")).results["board"].ap

    write_text_results(scenes[:4])
    assert ap() == pytest.approx(1)
    Path(f"found/{scenes[0][0]}.txt").write_text("")
    assert ap() < 0.95
