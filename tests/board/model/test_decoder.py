"""The decoder against one that takes a box at a time."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import read_description

HEAD = {"shape": [6, 8, 16], "anchors": [[10, 14], [30, 20]], "scale_x_y": 1.1}
MODEL = read_description({"width": 64, "height": 48, "channels": 3, "classes": ["a", "b", "c"], "heads": [HEAD]})


def slow_decode(logits, threshold, voting=False):
    """One box at a time, for a 128x64 picture: halved, and 8 rows below the top of the input."""

    def sigmoid(value):
        return 1 / (1 + math.exp(-value))

    def overlap(a, b):
        shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
        return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)

    def voted(box):
        later = boxes[boxes.index(box) :]
        voters = np.array([b for b in later if b[5] == box[5] and b[4] >= box[4] / 2 and overlap(box, b) > 0.7])
        return *np.average(voters[:, :4], axis=0, weights=voters[:, 4]), *box[4:]

    boxes = []
    for row, column, anchor, label in np.ndindex(6, 8, 2, 3):
        tx, ty, tw, th, objectness, *classes = logits[row, column, 8 * anchor : 8 * anchor + 8]
        x = 8 * (column + sigmoid(tx) * 1.1 - 0.05)
        y = 8 * (row + sigmoid(ty) * 1.1 - 0.05)
        w = HEAD["anchors"][anchor][0] * math.exp(tw)
        h = HEAD["anchors"][anchor][1] * math.exp(th)
        score = sigmoid(objectness) * sigmoid(classes[label])
        if voting or score >= threshold:
            boxes.append((2 * x - w, 2 * (y - 8) - h, 2 * x + w, 2 * (y - 8) + h, round(score, 9), label))
    kept = []
    boxes.sort(key=lambda box: -box[4])
    for box in boxes:
        if box[4] >= threshold and all(other[5] != box[5] or overlap(box, other) <= 0.45 for other in kept):
            kept.append(box)
    if voting:
        kept = list(map(voted, kept))
    return np.clip(np.reshape(kept[:100], (-1, 6)), 0, [128, 64, 128, 64, 1, 2])


@pytest.mark.parametrize("threshold", [0.005, 0.3])
def test_with_voting_the_decoder_agrees_with_a_slow_one_in_which_no_threshold_stops_a_voter(threshold):
    model = MODEL._replace(heads=(MODEL.heads[0]._replace(voting=True),))
    integers = np.random.default_rng(0).integers(-8, 8, HEAD["shape"]).astype(np.int8)
    integers[..., [10, 11]] += 10  # so that neighbours overlap
    found = as_rows(Decoder(model, threshold).decode([integers], [1 / 16], (128, 64)))
    np.testing.assert_allclose(found, slow_decode(integers / 16, threshold, voting=True), atol=1e-6)
    assert not np.allclose(found, slow_decode(integers / 16, threshold), atol=0.5)


def as_rows(found):
    return np.column_stack([found.corners, found.scores, found.class_indices])


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.005, 0.3, 0.9]), st.sampled_from([8, 40]))
def test_the_decoder_agrees_with_a_slow_one(seed, threshold, spread):
    integers = np.random.default_rng(seed).integers(-spread, spread, HEAD["shape"]).astype(np.int8)
    decoder = Decoder(MODEL, threshold)
    expected = slow_decode(integers / 16, threshold)
    np.testing.assert_allclose(as_rows(decoder.decode([integers], [1 / 16], (128, 64))), expected, atol=1e-6)
    np.testing.assert_allclose(
        as_rows(decoder.decode([integers / np.float32(16)], [1], (128, 64))), expected, atol=1e-6
    )
