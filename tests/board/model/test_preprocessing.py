import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from yolo2dpu.board.model.preprocessing import Preprocessor, input_table
from yolo2dpu.network.arithmetic import as_float, round_activations


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([1, 3]), st.sampled_from([5, 6, 7]))
def test_the_boards_table_gives_the_simulators_input(height, width, channels, position):
    image = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    out = np.full((48, 64, channels), -1, np.int8)
    preprocessor = Preprocessor(64, 48, channels, "stretch" if position == 5 else "letterbox", 128)
    preprocessor.preprocess_int8(image, input_table(2.0**position), out)
    np.testing.assert_array_equal(out, round_activations(as_float(preprocessor.preprocess(image)), position))


def test_the_letterbox_is_centred_rgb_on_grey():
    boxed = Preprocessor(16, 16, 3, "letterbox", 128).preprocess(np.full((10, 40, 3), (1, 2, 3), np.uint8))
    assert (boxed[6:10] == (3, 2, 1)).all()
    assert (boxed[:6] == 128).all()
    assert (boxed[10:] == 128).all()
