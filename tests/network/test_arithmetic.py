"""The DPU's rounding rules."""

import numpy as np

from yolo2dpu.network.arithmetic import round_activations, round_parameters

VALUES = np.array([-2.5, 2.5, -0.2, 0.49999997, 200, -200], np.float32)


def test_parameters_round_ties_away_from_zero_and_saturate():
    assert round_parameters(VALUES, 0).tolist() == [-3, 3, 0, 0, 127, -128]


def test_activations_round_ties_up_and_saturate():
    assert round_activations(VALUES, 0).tolist() == [-2, 3, 0, 0, 127, -128]
