import pytest

from yolo2dpu.board.model.description import read_description


def stored_with(*outputs):
    head = {"shape": [2, 4, 11], "anchors": [[16, 16]], "scale_x_y": 1, "kind": "distances"}
    head["outputs"] = [{"role": role, "shape": shape} for role, shape in outputs]
    return {"width": 64, "height": 32, "channels": 3, "heads": [head], "classes": ["a", "b", "c"]}


def test_a_head_is_read_with_its_roles():
    (head,) = read_description(stored_with(("box", [2, 4, 8]), ("classes", [2, 4, 3]))).heads
    assert head.roles == ("box", "classes")


@pytest.mark.parametrize(
    "outputs",
    [
        [("box", [2, 4, 8])],
        [("classes", [2, 4, 3]), ("box", [2, 4, 8])],
        [("box", [2, 4, 7]), ("classes", [2, 4, 3])],
        [("box", [2, 4, 8]), ("classes", [2, 4, 4])],
        [("box", [2, 4, 8]), ("classes", [4, 2, 3])],
        [],
    ],
)
def test_outputs_that_do_not_make_a_head_are_refused(outputs):
    with pytest.raises(ValueError):
        read_description(stored_with(*outputs))
