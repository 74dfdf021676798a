"""The digest by which a report knows whether a size search was of its model."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from yolo2dpu.network.graph import PiecewiseLinear
from yolo2dpu.network.model_archive import write_archive
from yolo2dpu.pipeline.artifacts.loaders import load_float
from yolo2dpu.pipeline.search.subject import subject_of
from yolo2dpu.pipeline.settings import load_settings


@pytest.fixture
def model(demo):
    """The demo's float model, in a copy of its output folder."""
    shutil.copytree(demo["out"], "out")
    return load_float(Path("out"))


def subject(model, **settings):
    write_archive(Path("out/model.npz"), model)
    return subject_of(load_float(Path("out")), load_settings(settings))


def with_activation(model, slope):
    """The model with a piecewise-linear activation on its first output."""
    first, *others = model.graph.outputs
    channels = model.graph.shapes[first].channels
    breakpoints = np.zeros((1, channels), np.float32)
    slopes = np.full((1, channels), slope, np.float32)
    layer = PiecewiseLinear(name="added", inputs=(first,), breakpoints=breakpoints, slopes=slopes)
    return model.with_graph(replace(model.graph, layers=(*model.graph.layers, layer), outputs=("added", *others)))


def test_what_a_search_chooses_leaves_the_digest_alone(model):
    assert subject(model.resized(64, 96), prune=0.3, widen=0.1) == subject(model)


def test_the_recipe_changes_the_digest(model):
    assert subject(model, method="non-overflow") != subject(model)


def test_a_piecewise_linear_activations_slopes_change_the_digest(model):
    assert subject(with_activation(model, 1)) != subject(with_activation(model, 0.5))
