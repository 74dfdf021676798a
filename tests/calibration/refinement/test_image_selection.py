from functools import partial

import numpy as np
import pytest

from support import ROOT, exports
from support.models import read
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.calibration import recipe
from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.refinement import refine
from yolo2dpu.calibration.refinement.image_selection import total_scores
from yolo2dpu.datasets import scenes
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.simulator import Fixed


@pytest.mark.parametrize("export", [exports.yolov5, exports.yolov8])
def test_the_total_score_is_that_of_the_boards_own_decoder(export, tmp_path):
    model = read_model(identify(export(tmp_path / "model.onnx")))
    random = np.random.default_rng(0)
    outputs = [Fixed(random.integers(-60, 60, (2, *shape), np.int8), 4) for shape in model.description.shapes]
    for image, total in enumerate(total_scores(model, outputs)):
        integers = [output.integers[image] for output in outputs]
        found = Decoder(model.description, 1e-6).unsuppressed(integers, [1 / 16] * len(integers))
        _, best = np.unique(found.corners, axis=0, return_index=True)
        assert total == pytest.approx(found.scores[best].sum(), rel=1e-4)


def test_refinement_learns_from_images_with_objects_even_where_batches_repeat(monkeypatch):
    model = read(ROOT / "demo/demo.cfg")
    pictures = [scenes.scene(scenes.VALIDATION, index)[0] for index in range(160)]
    images = np.stack([model.preprocessor.preprocess(picture) for picture in pictures])
    images[:40:2] = 128  # blank
    first, *rest = np.split(images, 10)
    batches = [first, 0, *rest]
    selected = []

    def note_images(state):
        selected.extend(state.context.images)
        return state

    monkeypatch.setattr(recipe, "refine", partial(refine, steps=[note_images]))
    recipe.Recipe().calibrated(model, Feed(batches.__getitem__, len(batches)))
    assert len(selected) == 112
    assert all(image.std() > 0 for image in selected)
