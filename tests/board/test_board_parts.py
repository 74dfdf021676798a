import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolo2dpu.board import BoardError
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.description import read_description
from yolo2dpu.board.model.preprocessing import Preprocessor, input_table
from yolo2dpu.board.sources.frames import latest_frames
from yolo2dpu.network.arithmetic import as_float, round_activations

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
        x, y = (8 * (cell + sigmoid(t) * 1.1 - 0.05) for cell, t in ((column, tx), (row, ty)))
        w, h = (side * math.exp(t) for side, t in zip(HEAD["anchors"][anchor], (tw, th), strict=True))
        if (score := sigmoid(objectness) * sigmoid(classes[label])) >= threshold:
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
    decoder, expected = Decoder(MODEL, threshold), slow_decode(integers / 16, threshold)
    np.testing.assert_allclose(as_rows(decoder.decode([integers], [1 / 16], (128, 64))), expected, atol=1e-6)
    np.testing.assert_allclose(
        as_rows(decoder.decode([integers / np.float32(16)], [1], (128, 64))), expected, atol=1e-6
    )


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([1, 3]), st.sampled_from([5, 6, 7]))
def test_the_boards_table_gives_the_simulators_input(height, width, channels, position):
    image = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    out = np.full((48, 64, channels), -1, np.int8)
    preprocessor = Preprocessor(64, 48, channels, "stretch" if position == 5 else "letterbox", 128)
    preprocessor.preprocess_int8(image, input_table(2.0**position), out)
    np.testing.assert_array_equal(out, round_activations(as_float(preprocessor.preprocess(image)), position))


def test_the_letterbox_is_centred_rgb_on_grey():
    boxed = Preprocessor(16, 16, 3, "letterbox", 128).preprocess(np.full((10, 40, 3), (1, 2, 3), np.uint8))
    assert (boxed[6:10] == (3, 2, 1)).all() and (boxed[:6] == 128).all() and (boxed[10:] == 128).all()


def test_a_slow_reader_gets_the_cameras_newest_frame():
    class Camera:
        taken, plugged_in = 0, True

        def grab(self):
            time.sleep(0.001)
            self.taken += 1
            return self.plugged_in

        def retrieve(self):
            return True, np.array(self.taken)

        def release(self):
            pass

    frames = latest_frames(camera := Camera())
    first = next(frames).image
    while camera.taken < first + 20:
        time.sleep(0.001)
    assert next(frames).image >= first + 20
    camera.plugged_in = False
    with pytest.raises(BoardError, match="camera stopped"):
        list(frames)
