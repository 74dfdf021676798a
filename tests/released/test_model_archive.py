"""The stored model is a format of its own, held to a stored file of each version."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from support.models import everything, read, write_model
from yolo2dpu import UserError
from yolo2dpu.network import model_archive as archive
from yolo2dpu.network.graph import Graph, Input, Layer, Pad, Pool, Shape
from yolo2dpu.network.model import Model
from yolo2dpu.network.pixels import Pixels
from yolo2dpu.network.runner import runner

pytestmark = pytest.mark.usefixtures("release_1_1")

VERSION_2 = Path(__file__).with_name("archive_version_2.npz")


def rewritten(path, change):
    """Write a copy of an archive after `change(header, arrays)` has edited it, and return the copy's path."""
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez("changed.npz", **arrays)
    return Path("changed.npz")


def test_every_kind_of_layer_computes_what_it_did_then():
    graph = archive.read_archive(Path("every_layer.npz")).graph
    then = np.load("every_layer_results.npz")
    for index, output in enumerate(runner(graph)(then["image"])):
        np.testing.assert_array_equal(output, then[f"arr_{index}"])


def as_written_today(path):
    """Read an archive, write it as again.npz, and return that file's bytes."""
    archive.write_archive(Path("again.npz"), archive.read_archive(Path(path)))
    return Path("again.npz").read_bytes()


@pytest.mark.parametrize("name", ["every_layer.npz", "out/model.npz", "finished/quantized.npz"])
def test_an_archive_of_version_1_keeps_every_value_in_todays_version(name):
    def values(path):
        return [array.tobytes() for key, array in np.load(path).items() if key != "header"]

    as_written_today(name)
    assert values("again.npz") == values(name)


def test_an_archive_of_version_2_is_written_again_to_the_byte():
    assert as_written_today(VERSION_2) == VERSION_2.read_bytes()


def test_an_archive_of_version_2_has_every_kind_of_layer():
    assert {type(layer) for layer in archive.read_archive(VERSION_2).graph.layers} == set(get_args(Layer))


def as_version_1(header, _):
    header["version"] = 1
    for layer in header["layers"]:
        layer.pop("identity", None)
        layer.pop("of_average", None)


@pytest.mark.parametrize(("name", "is_of_average"), [("pool/padding", True), ("other/padding", False)])
def test_version_1_marks_an_average_pools_own_padding_by_its_name(name, is_of_average):
    pad = Pad(name=name, inputs=("image",), rows=(1, 1), columns=(1, 1))
    pool = Pool(name="pool", inputs=(name,), kind="average", size=(3, 3), stride=(1, 1), padding="VALID")
    archive.write_archive(
        Path("new.npz"), Model(Graph((Input(name="image", shape=Shape(4, 4, 3)), pad, pool), ("pool",)))
    )
    assert archive.read_archive(rewritten("new.npz", as_version_1)).graph[name].is_of_average == is_of_average


def test_the_identity_convolutions_of_version_1_are_marked(tmp_path):
    model = read(write_model(tmp_path, everything()))
    archive.write_archive(Path("new.npz"), model)
    graph = archive.read_archive(rewritten("new.npz", as_version_1)).graph
    assert [conv.is_identity for conv in graph.convs] == [conv.is_identity for conv in model.graph.convs]
    assert any(conv.is_identity for conv in graph.convs)


@pytest.mark.parametrize("kind", get_args(Layer))
def test_the_table_has_every_field_of_every_layer(kind):
    record = archive._LAYERS[archive._STORED_TYPES[kind]]
    assert {field.attribute for field in record.fields} == {field.name for field in fields(kind)}


def test_absent_fields_take_their_defaults():
    def strip(header, _):
        for layer in header["layers"]:
            for name in "knees", "position", "weights_position", "bias_position":
                layer.pop(name, None)

    assert as_written_today(rewritten("out/model.npz", strip)) == as_written_today("out/model.npz")


@pytest.mark.parametrize("lost", ["2.weights", "2.bias"])
def test_a_lost_array_is_damage(lost):
    with pytest.raises(UserError, match="damaged"):
        archive.read_archive(rewritten("out/model.npz", lambda _, arrays: arrays.pop(lost)))


def test_a_newer_archive_is_refused():
    with pytest.raises(UserError, match="newer yolo2dpu"):
        archive.read_archive(rewritten("out/model.npz", lambda header, _: header.update(version=99)))


def test_an_archive_with_names_stands_alone():
    model = archive.read_archive(Path("out/model.npz"))
    model = replace(model, classes=("chat", "chien"), trained_on=Pixels("bgr", 255, (1, 2, 3), (4,)))
    archive.write_archive(Path("alone.npz"), model, with_names=True)
    assert archive.read_archive(Path("alone.npz")).describe() == model.describe()
