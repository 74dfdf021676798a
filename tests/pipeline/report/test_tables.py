"""The report's tables, from counts that are written out here."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yolo2dpu.network.graph import Shape
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Scores
from yolo2dpu.pipeline.evaluation.mistakes import Mistakes
from yolo2dpu.pipeline.report import tables

CATEGORIES = ["person", "sheep", "dog", "kite"]
PERSON, SHEEP, DOG, KITE = range(4)
OUTCOMES = {
    (PERSON, PERSON): 20,
    (PERSON, DOG): 1,
    (PERSON, None): 1,
    (SHEEP, SHEEP): 2,
    (SHEEP, DOG): 3,
    (SHEEP, None): 4,
    (DOG, DOG): 5,
    (None, KITE): 1,
}
MISTAKES = Mistakes.none(0)._replace(confusion=Counter(OUTCOMES))


def test_one_rare_class_taken_for_another_is_off_the_diagonal():
    table = tables.confusion(MISTAKES, CATEGORIES, most=1)
    assert table.header[1:] == ["person", "others, rightly", "others, wrongly", "missed"]
    assert table.rows == [["person", 20, 0, 1, 1], ["others", 0, 7, 3, 4], ["nothing", 0, 0, 1, 0]]


@pytest.mark.parametrize("most", [1, 2, 3, 4, None])
def test_the_diagonal_holds_what_is_right_however_many_classes_are_shown(most):
    counts = np.array([row[1:] for row in tables.confusion(MISTAKES, CATEGORIES, most).rows])
    assert counts[:-1].trace() == 27
    assert counts.sum() == 37


def test_the_classes_with_the_most_mistakes_come_first_with_their_counts():
    scores = Scores(per_class={"person": 0.9, "sheep": 0.2, "dog": 0.5})
    in_float = Scores(per_class={"person": 0.9, "sheep": 0.25, "dog": 0.8})
    assert tables.classes({"int8": scores, "float": in_float}, MISTAKES, CATEGORIES).rows == [
        ["sheep", 9, 2, 7, 0, 20, 25, 5],
        ["dog", 5, 5, 0, 4, 50, 80, 30],
        ["person", 22, 20, 2, 0, 90, 90, 0],
        ["kite", 0, 0, 0, 1, None, None, None],
    ]


def test_a_class_of_one_object_does_not_lead_the_classes_of_shapes():
    scores = Scores(per_class={"kite": 0, "person": 0.7})
    table = tables.shape_classes({"int8": scores, "float": scores}, {"kite": 1, "person": 30})
    assert table.rows == [["person", 30, 70, 70, 0], ["kite", 1, 0, 0, 0]]


@settings(max_examples=30)
@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=40), st.floats(0.01, 5000))
def test_the_layers_times_add_up_to_the_total_as_it_is_printed(cycles, total):
    by_layer = {str(index): each for index, each in enumerate(cycles)}
    rows = tables.layer_times(by_layer, dict.fromkeys(by_layer, Shape(1, 1, 1)), total).rows
    assert f"{sum(row[1] for row in rows):.2f}" == f"{total:.2f}"
    assert f"{sum(row[2] for row in rows):.2f}" == "100.00"
    for name, milliseconds, *_ in rows:
        assert milliseconds == pytest.approx(total * by_layer[name] / sum(cycles), abs=0.015)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-cat", "@x", "\t=1", "007", "1e5", "1-2", "TRUE", "=A1&'.jpg"])
def test_text_that_a_spreadsheet_would_misread_gets_a_quote(text):
    assert tables.Table(["name"], [[text]]).as_csv().decode("utf-8-sig") == f"name\r\n'{text}\r\n"


@pytest.mark.parametrize("text", ["cat", "猫", "000000000139.jpg", "2024/a.PNG"])
def test_words_and_the_names_of_pictures_stay_as_they_are(text):
    assert tables.Table(["name"], [[text]]).as_csv().decode("utf-8-sig") == f"name\r\n{text}\r\n"
