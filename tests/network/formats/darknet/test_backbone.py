"""Weights files that end after a layer, as `darknet partial` writes them."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from support.models import conv, head, net, pool, route, seeded_weights
from yolo2dpu import UserError
from yolo2dpu.network.formats.darknet.reader import read_darknet
from yolo2dpu.network.formats.model_files import ModelFile
from yolo2dpu.network.formats.reading import read_architecture, read_model
from yolo2dpu.network.runner import runner

BACKBONE = conv(16, 3, 2), pool(2, 2), conv(32, 3)
CFG = net(*BACKBONE, conv(32, 3), head("2,3"), route(-3), conv(32, 3, normalize=0), head("0,1"))


def read(content, seed=0):
    Path("model.cfg").write_text(CFG)
    Path("model.conv.3").write_bytes(content)
    return read_darknet(read_architecture(Path("model.cfg")), Path("model.conv.3"), seed)


def partial(old_header=False):
    """The start of the whole model's file, as long as that of a cfg which ends with the backbone."""
    length = len(seeded_weights(net(*BACKBONE, pool(1, 1)), old_header=old_header))
    return seeded_weights(CFG, old_header=old_header)[:length]


@pytest.mark.parametrize("old_header", [False, True])
def test_its_layers_are_the_whole_models_and_the_others_are_marked(old_header):
    whole = read(seeded_weights(CFG))
    model = read(partial(old_header))
    for ours, theirs in zip(model.graph.convs[:2], whole.graph.convs, strict=False):
        np.testing.assert_array_equal(ours.weights, theirs.weights)
    assert model.untrained == tuple(layer.name for layer in whole.graph.convs[2:])
    assert whole.untrained == ()


def test_the_seed_decides_the_new_layers():
    first, again, other = (read(partial(), seed).graph.convs[2].weights for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_file_that_ends_inside_a_layer_is_refused_even_for_training():
    with pytest.raises(UserError, match="truncated"):
        read(partial()[:-4])


@pytest.mark.parametrize(
    ("name", "file", "length"),
    [("yolov3-tiny", "yolov3-tiny.conv.15", 30_973_396), ("yolov4-tiny", "yolov4-tiny.conv.29", 19_789_716)],
)
def test_the_new_layers_after_a_published_backbone_neither_vanish_nor_explode(data, name, file, length):
    Path(file).write_bytes((data / "models" / name / f"{name}.weights").read_bytes()[:length])
    backbone = ModelFile("darknet", Path(file))
    with pytest.raises(UserError, match=f"backbone of {file[-2:]} layers"):
        read_model(backbone, name)
    model = read_model(backbone, name, size=(160, 160), backbone_seed=0)
    hidden = tuple(layer for layer in model.untrained if layer not in model.graph.outputs)
    photo = model.preprocessor.preprocess(cv2.imread(str(min((data / "coco").rglob("*.jpg")))))
    sizes = [np.sqrt(np.square(values).mean()) for values in runner(replace(model.graph, outputs=hidden))(photo[None])]
    assert len(sizes) == 2
    assert all(0.2 < size < 5 for size in sizes)
