"""Exact int8 products, on any processor."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support import need
from yolo2dpu.network import convolvers, integer_products
from yolo2dpu.network.graph import new_conv


def test_signed_weights_are_chosen_where_the_processor_has_dot_products():
    processor = Path("/proc/cpuinfo")
    need(processor.exists(), "only Linux says what the processor has", "cpuinfo")
    assert integer_products.has_dot_products() or not re.search(r"avx512_vnni|avx_vnni", processor.read_text())


def test_signed_weights_are_not_chosen_where_pairs_of_products_saturate(monkeypatch):
    def as_avx2_does(signed, matrix):
        def product(patches):
            pairs = (patches[:, :, None] * matrix).reshape(len(patches), -1, 2, matrix.shape[1]).sum(axis=2)
            return [pairs.clip(-32768, 32767).sum(axis=1) - 128 * matrix.sum(axis=0)]

        return product

    monkeypatch.setattr(integer_products, "_session", as_avx2_does)
    assert not integer_products.has_dot_products.__wrapped__()


@pytest.mark.parametrize("unsigned", [False, True])
def test_a_product_of_two_byte_matrices_is_exact_with_either_kind_of_operand(unsigned, monkeypatch):
    if unsigned:
        monkeypatch.setattr(integer_products, "has_dot_products", lambda: False)
    left, right = np.random.default_rng(0).choice([-128, -1, 127], (2, 300, 300))
    found = integer_products.product((left + 128).astype(np.uint8), right.astype(np.int8))
    np.testing.assert_array_equal(found, left @ right)


def test_a_sum_past_int32_is_exact():
    layer = new_conv("dense", "x", np.full((16, 16, 600, 2), -128, "f"), None)
    sums = convolvers.convolver(replace(layer, padding="VALID"))(np.full((1, 16, 16, 600), -128, np.int8))
    assert sums.tolist() == [[[[16 * 16 * 600 * 128 * 128] * 2]]]
