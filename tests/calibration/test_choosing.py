import numpy as np
import pytest

from support import ROOT, exports
from support.models import read
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.calibration import recipe
from yolo2dpu.calibration.recipe import Feed, Recipe
from yolo2dpu.calibration.refinement import refine
from yolo2dpu.calibration.refinement.image_selection import total_scores
from yolo2dpu.datasets import scenes
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.simulator import Fixed


@pytest.mark.parametrize("export", [exports.yolov5, exports.yolov8])
def test_the_total_is_that_of_the_boards_own_decoder(export, tmp_path):
    export(tmp_path / "model.onnx")
    model, random = read_model(identify(tmp_path / "model.onnx")), np.random.default_rng(0)
    shapes = (model.graph.shapes[name] for name in model.graph.outputs)
    outputs = [Fixed(random.integers(-60, 60, (2, *shape), np.int8), 4) for shape in shapes]
    for image, total in enumerate(total_scores(model, outputs)):
        heads = [output.integers[image] for output in outputs]
        found = Decoder(model.description, 1e-6).unsuppressed(heads, [1 / 16] * len(heads))
        _, best = np.unique(found.corners, axis=0, return_index=True)
        assert total == pytest.approx(found.scores[best].sum(), rel=1e-4)


def test_refinement_learns_from_pictures_with_objects_even_where_batches_repeat(monkeypatch):
    model, taught = read(ROOT / "demo/demo.cfg"), []
    images = np.stack(
        [model.preprocessor.preprocess(scenes.scene(scenes.VALIDATION, index)[0]) for index in range(160)]
    )
    images[:40:2] = 128

    def watched(*arguments, **options):
        return refine(*arguments, **options, steps=[lambda state: taught.append(state.images) or state])

    monkeypatch.setattr(recipe, "refine", watched)
    first, *rest = np.split(images, 10)
    Recipe().calibrated(model, Feed([first, 0, *rest], 11))
    assert len(taught[0]) == 112
    assert taught[0].std(axis=(1, 2, 3)).min() > 0
