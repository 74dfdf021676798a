"""The official models' cfgs, which we generate, against Darknet's own files."""

import pytest

from yolo2dpu.common.files import read_names
from yolo2dpu.network.cost import total_operations
from yolo2dpu.network.formats.anchors import GivenAnchors
from yolo2dpu.network.formats.darknet.official import COCO_NAMES
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_architecture, read_model


def outline(architecture):
    """What two readings of one network must agree on."""
    graph = architecture.graph
    layers = [(layer.name, layer.inputs, layer.activation, graph.shapes[layer.name]) for layer in graph.layers]
    return layers, architecture.heads, [(stored.shape, stored.normalized) for stored in architecture.stored]


@pytest.mark.parametrize("name", ["yolov3", "yolov3-tiny", "yolov4-tiny"])
def test_an_official_architecture_is_darknets(data, name):
    assert outline(read_architecture(name)) == outline(read_architecture(data / f"models/{name}/{name}.cfg"))


@pytest.mark.parametrize(("name", "report"), [("yolov3", "yolo"), ("yolov3-tiny", "tiny_yolo")])
def test_an_official_architecture_has_the_work_and_outputs_that_dnnc_reports(data, name, report):
    graph = read_architecture(name).graph
    info = (data / f"tutorial/{report}_kernel.info").read_text()
    assert f"{total_operations(graph) / 1e6:.2f}MOPS" in info
    assert all(f"{output.replace('/', '_')}(0)" in info for output in graph.outputs)


def test_the_class_names_are_darknets(data):
    assert read_names(data / "models/yolov3-tiny/coco.names") == COCO_NAMES


def tiny_with_wrong_masks(data, **options):
    folder = data / "models/yolov3-tiny"
    return read_model(identify(folder / "yolov3-tiny.weights"), folder / "yolov3-tiny-mask012.cfg", **options)


def test_the_official_tiny_gets_the_masks_that_it_was_trained_for(data):
    model = tiny_with_wrong_masks(data)
    assert model.heads[1].anchors == ((23, 27), (37, 58), (81, 82))
    assert "mask = 1,2,3" in " ".join(model.notes)


def test_given_masks_override_those_of_the_official_tiny(data):
    model = tiny_with_wrong_masks(data, anchors=GivenAnchors(None, "3,4,5/0,1,2"))
    assert model.heads[1].anchors[0] == (10, 14)
