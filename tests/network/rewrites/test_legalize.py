"""All the rewrites together, on a model that needs several."""

import numpy as np
import pytest

from support.models import (
    everything,
    pictures,
    write_model,
)
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.formats.darknet.reader import read_darknet
from yolo2dpu.network.formats.reading import read_architecture
from yolo2dpu.network.rewrites import legalize
from yolo2dpu.network.runner import runner


@pytest.fixture
def raw(tmp_path):
    cfg = write_model(tmp_path, everything())
    return read_darknet(read_architecture(cfg), cfg.with_suffix(".weights"))


def test_legalizing_leaves_nothing_that_the_dpu_cannot_run(raw):
    assert len(find_problems(raw.graph, Dpu())) == 2
    assert find_problems(legalize(raw).graph, Dpu()) == []


def test_the_notes_say_what_was_rewritten(raw):
    notes = " ".join(legalize(raw).notes)
    assert all(word in notes for word in ("grouped", "max pool", "leaky ReLU"))


def test_legalizing_changes_no_output(raw):
    images = pictures(2, raw.graph.input.shape)
    for before, after in zip(runner(raw.graph)(images), runner(legalize(raw).graph)(images), strict=True):
        np.testing.assert_allclose(before, after, atol=1e-5)
