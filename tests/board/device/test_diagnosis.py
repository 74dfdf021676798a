"""Which forms are blamed, given those of the right probes and of the wrong ones."""

from yolo2dpu.board.device.diagnosis import blamed_forms


def test_a_form_that_is_right_in_another_probe_is_cleared():
    assert blamed_forms([{"a"}], [{"a", "b"}]) == ["b"]


def test_one_form_that_explains_every_wrong_probe_is_blamed_alone():
    assert blamed_forms([], [{"a", "b"}, {"a", "c"}]) == ["a"]


def test_separate_faults_are_all_named():
    assert blamed_forms([{"a"}], [{"a", "b"}, {"b", "c"}, {"a", "d"}]) == ["b", "d"]


def test_forms_that_fail_only_together_are_all_named():
    assert blamed_forms([{"a"}, {"b"}], [{"a", "b"}]) == ["a", "b"]


def test_nothing_is_blamed_if_every_probe_is_right():
    assert blamed_forms([{"a"}], []) == []
