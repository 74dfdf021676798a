"""Each box coding against its family's published formula, in numpy and in TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

from yolo2dpu.board.model.codings import CODINGS, NUMPY
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import MERGED, Description, Head, separate_roles
from yolo2dpu.board.model.preprocessing import Preprocessor
from yolo2dpu.network.differentiable import TENSORFLOW

PREPROCESSOR = Preprocessor(64, 32, 3, "letterbox", 0)
STRIDE = 16
CELL = np.array([3, 1])  # column and row
ANCHOR = 20.0, 10.0


def around(centre, size):
    return np.concatenate([centre - size / 2, centre + size / 2])


def by_distances(logits):
    cells = softmax(logits.reshape(4, -1), axis=1) @ np.arange(len(logits) // 4)
    return np.concatenate([CELL + 0.5 - cells[:2], CELL + 0.5 + cells[2:]]) * STRIDE


# The channels of a box, scale_x_y, and the corners that its logits stand for.
FORMULAE = {
    "exp": (4, 1, lambda t: around((CELL + expit(t[:2])) * STRIDE, np.exp(t[2:]) * ANCHOR)),
    "square": (4, 2, lambda t: around((CELL + 2 * expit(t[:2]) - 0.5) * STRIDE, (2 * expit(t[2:])) ** 2 * ANCHOR)),
    "offset": (4, 1, lambda t: around((CELL + t[:2]) * STRIDE, np.exp(t[2:]) * STRIDE)),
    "distances": (24, 1, by_distances),
}


def one_head(name, merged=False):
    """A description with one head of 2x4 cells, and three classes."""
    coding = CODINGS[name]
    channels, scale_x_y, _ = FORMULAE[name]
    widths = [channels, 1, 3] if coding.has_objectness else [channels, 3]
    anchors = (ANCHOR,) if coding.has_anchors else ((STRIDE, STRIDE),)
    head = Head(anchors, scale_x_y, coding, (MERGED,) if merged else separate_roles(coding))
    shapes = [(2, 4, sum(widths))] if merged else [(2, 4, width) for width in widths]
    return Description(PREPROCESSOR, (head,), tuple(shapes), ("a", "b", "c"))


def box_logits(name, seed=0):
    return np.random.default_rng(seed).normal(size=(1, FORMULAE[name][0])).astype("f")


@pytest.mark.parametrize("ops", [NUMPY, TENSORFLOW], ids=["numpy", "tensorflow"])
@pytest.mark.parametrize("name", CODINGS)
def test_corners_follow_the_formula(name, ops):
    priors = one_head(name).priors(0)[CELL[1], CELL[0]].astype("f")
    logits = box_logits(name)
    (corners,) = CODINGS[name].corners(ops, logits if ops is NUMPY else tf.constant(logits), priors)
    np.testing.assert_allclose(corners, FORMULAE[name][2](logits[0]), atol=1e-4)


@pytest.mark.parametrize("ops", [NUMPY, TENSORFLOW], ids=["numpy", "tensorflow"])
@pytest.mark.parametrize("name", CODINGS)
def test_edges_change_by_as_much_as_the_corners_move_in_units_of_the_box(name, ops):
    (head,) = one_head(name).heads
    before = box_logits(name) / 2
    after = before + box_logits(name, seed=1) / 200
    _, _, formula = FORMULAE[name]
    corners = formula(before[0].astype(float))
    moved = formula(after[0].astype(float))
    expected = np.square((moved - corners) / np.tile(corners[2:] - corners[:2], 2)).sum()

    def edges(logits):
        anchors = np.array(head.anchors, "f")
        return np.asarray(head.coding.edge_features(ops, logits[None], before[None], anchors, head.scale_x_y * STRIDE))

    assert np.square(edges(after) - edges(before)).sum() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("name", CODINGS)
def test_separate_outputs_at_their_own_scales_give_the_boxes_of_a_merged_one(name):
    separate = one_head(name)
    random = np.random.default_rng(0)
    integers = [random.integers(-40, 40, shape, np.int8) for shape in separate.shapes]
    scales = [2.0 ** -(3 + index) for index in range(len(integers))]
    merged = np.concatenate([values * scale for values, scale in zip(integers, scales, strict=True)], axis=2)
    found = Decoder(separate).decode(integers, scales, (64, 32))
    assert len(found) > 2
    assert found == Decoder(one_head(name, merged=True)).decode([merged], [1], (64, 32))


def test_a_distance_without_bins_can_be_any_number_of_cells():
    head = Head(((STRIDE, STRIDE),), 1, CODINGS["distances"], ("box", "classes"))
    model = Description(PREPROCESSOR, (head,), ((1, 1, 4), (1, 1, 1)), ("a",))
    (found,) = Decoder(model).unsuppressed([np.full((1, 1, 4), 50.0), np.ones((1, 1, 1))], [1, 1])
    assert found.box[2] - found.box[0] == 100 * PREPROCESSOR.width


@pytest.mark.parametrize("logit", [-1e4, 1e4])
@pytest.mark.parametrize("name", CODINGS)
def test_wild_logits_give_finite_boxes(name, logit):
    model = one_head(name)
    outputs = [np.full(shape, 1e4) for shape in model.shapes]
    outputs[0][:] = logit
    with np.errstate(over="raise", invalid="raise"):
        found = Decoder(model).unsuppressed(outputs, [1] * len(outputs))
    assert len(found) == 2 * 4 * 3
    assert np.isfinite(found.corners).all()
