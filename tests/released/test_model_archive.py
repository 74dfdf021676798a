"""The stored model is a format of its own, held to the files that release 1.1 wrote."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from yolo2dpu import UserError
from yolo2dpu.network import model_archive as archive
from yolo2dpu.network.graph import Layer
from yolo2dpu.network.pixels import Pixels
from yolo2dpu.network.runner import runner

pytestmark = pytest.mark.usefixtures("release_1_1")


def rewritten(path, change):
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


@pytest.mark.parametrize("name", ["every_layer.npz", "out/model.npz", "finished/quantized.npz"])
def test_an_archive_is_written_again_to_the_byte(name):
    archive.write_archive(Path("again.npz"), archive.read_archive(Path(name)))
    assert Path("again.npz").read_bytes() == Path(name).read_bytes()


@pytest.mark.parametrize("kind", get_args(Layer))
def test_the_table_has_every_field_of_every_layer(kind):
    record = archive._LAYERS[archive._STORED_TYPES[kind]]
    assert {field.attribute for field in record.fields} == {field.name for field in fields(kind)}


def test_absent_fields_take_their_defaults():
    def strip(header, _):
        for layer in header["layers"]:
            for name in "knees", "position", "weights_position", "bias_position":
                layer.pop(name, None)

    archive.write_archive(Path("again.npz"), archive.read_archive(rewritten("out/model.npz", strip)))
    assert Path("again.npz").read_bytes() == Path("out/model.npz").read_bytes()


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
