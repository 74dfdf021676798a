"""Exact int8 products, on any processor."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from support import need
from yolo2dpu.network import convolvers
from yolo2dpu.network.graph import new_conv


def test_signed_weights_are_chosen_where_the_processor_has_dot_products():
    processor = Path("/proc/cpuinfo")
    need(processor.exists(), "only Linux says what the processor has", "cpuinfo")
    assert convolvers.has_dot_products() or not re.search(r"avx512_vnni|avx_vnni", processor.read_text())


def test_signed_weights_are_not_chosen_where_pairs_of_products_saturate(monkeypatch):
    def as_avx2_does(matrix, signed):
        def product(patches):
            pairs = (patches[:, :, None] * matrix).reshape(len(patches), -1, 2, matrix.shape[1]).sum(axis=2)
            return pairs.clip(-32768, 32767).sum(axis=1) - 128 * matrix.sum(axis=0)

        return product

    monkeypatch.setattr(convolvers, "_product", as_avx2_does)
    assert not convolvers.has_dot_products.__wrapped__()


def test_a_sum_past_int32_is_exact():
    layer = new_conv("dense", "x", np.full((16, 16, 600, 2), -128, "f"), None)
    sums = convolvers.convolver(replace(layer, padding="VALID"))(np.full((1, 16, 16, 600), -128, np.int8))
    assert sums.tolist() == [[[[16 * 16 * 600 * 128 * 128] * 2]]]
