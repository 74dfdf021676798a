import numpy as np
import pytest

from yolo2dpu.network.graph import new_conv
from yolo2dpu.training.backprop.network import Filters
from yolo2dpu.training.muon import LayerOptimizer, Rates, orthogonalized


@pytest.mark.parametrize("shape", [(40, 12), (9, 30)])
def test_a_step_is_near_the_orthogonal_factor_of_the_gradient(shape):
    left, values, right = np.linalg.svd(np.random.default_rng(0).standard_normal(shape), full_matrices=False)
    gradient = left * np.geomspace(1, 0.02, len(values)) @ right
    in_that_basis = left.T @ orthogonalized(np.float32(gradient)) @ right.T
    diagonal = np.diag(in_that_basis)
    assert diagonal.min() > diagonal.max() / 2
    np.testing.assert_allclose(in_that_basis, np.diag(diagonal), atol=1e-3)


def test_with_no_gradient_the_weights_decay_toward_their_first_values():
    conv = new_conv("conv", "image", np.ones((1, 1, 3, 2), np.float32), np.ones(2, np.float32))
    optimizer = LayerOptimizer(conv, is_output=False, rates=Rates(0.1, decay=0.5))
    optimizer.variable = optimizer.variable + 4
    optimizer.update(Filters(np.zeros((3, 2), np.float32), np.zeros(2, np.float32)), step=1, rate_factor=0.5)
    np.testing.assert_allclose(optimizer.variable, 1 + 3)
