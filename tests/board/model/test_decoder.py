"""The decoder against one that takes a box at a time."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import read_description

HEAD = {"shape": [6, 8, 16], "anchors": [[10, 14], [30, 20]], "scale_x_y": 1.1}
MODEL = read_description({"width": 64, "height": 48, "channels": 3, "classes": ["a", "b", "c"], "heads": [HEAD]})


def slow_decode(logits, threshold):
    """One box at a time, for a 128x64 picture: halved, and 8 rows below the top of the input."""

    def sigmoid(value):
        return 1 / (1 + math.exp(-value))

    def overlap(a, b):
        shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
        return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)

    boxes = []
    for row, column, anchor, label in np.ndindex(6, 8, 2, 3):
        tx, ty, tw, th, objectness, *classes = logits[row, column, 8 * anchor : 8 * anchor + 8]
        x = 8 * (column + sigmoid(tx) * 1.1 - 0.05)
        y = 8 * (row + sigmoid(ty) * 1.1 - 0.05)
        w = HEAD["anchors"][anchor][0] * math.exp(tw)
        h = HEAD["anchors"][anchor][1] * math.exp(th)
        score = sigmoid(objectness) * sigmoid(classes[label])
        if score >= threshold:
            boxes.append((2 * x - w, 2 * (y - 8) - h, 2 * x + w, 2 * (y - 8) + h, round(score, 9), label))
    kept = []
    for box in sorted(boxes, key=lambda box: -box[4]):
        if all(other[5] != box[5] or overlap(box, other) <= 0.45 for other in kept):
            kept.append(box)
    return np.clip(np.reshape(kept[:100], (-1, 6)), 0, [128, 64, 128, 64, 1, 2])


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
