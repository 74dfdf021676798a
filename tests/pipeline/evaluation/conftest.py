"""The demo's pictures and boxes, for tests that score them."""

import shutil

import numpy as np
import pytest

from support import sets
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.scenes import CLASSES
from yolo2dpu.pipeline.evaluation.box_rows import from_rows


@pytest.fixture
def demo_sample(demo):
    """The demo's 60 validation images, with their labels."""
    return ImageSet.read(demo["out"] / "validation.json")


@pytest.fixture
def demo_boxes(demo):
    """Each form's boxes on the demo's validation images."""
    with np.load(demo["out"] / "evaluation_boxes.npz") as stored:
        return {form: from_rows(rows, CLASSES) for form, rows in stored.items()}


@pytest.fixture
def scenes(demo, demo_sample):
    """24 of the demo's validation images as a part for `support.sets`. The built demo is copied to out/."""
    shutil.copytree(demo["out"], "out")
    return sets.examples_of(demo_sample.entries[:24])
