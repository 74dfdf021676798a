"""Small files that stand for huge models are read or refused at once, in little memory."""

import json
import tracemalloc
import zipfile
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from yolo2dpu import UserError
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.formats.tensorflow import guards
from yolo2dpu.network.formats.tensorflow.summary import summarize_graph_def, summarize_tflite


@pytest.fixture(autouse=True)
def _little_memory():
    tracemalloc.start()
    yield
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6


def read(name):
    return read_model(identify(Path(name)), size=(8, 8))


def node(name, op, *inputs, extra=""):
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} {extra} }}"


def filled(name, *shape, values=(2,), kind="float"):
    """The text of a constant of that shape, which stores only `values`."""
    sides = " ".join(f"dim {{ size: {side} }}" for side in shape)
    dtype = "DT_FLOAT" if kind == "float" else "DT_INT32"
    tensor = f"dtype: {dtype} tensor_shape {{ {sides} }} {kind}_val: {list(values)}"
    return node(name, "Const", extra=f"attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }}")


def graph(*nodes):
    """Write m.pb with those nodes and one convolution, whose weights are the node `kernel`."""
    image = node("image", "Placeholder", extra="attr { key: 'dtype' value { type: DT_FLOAT } }")
    window = "attr { key: 'strides' value { list { i: [1, 1, 1, 1] } } } attr { key: 'padding' value { s: 'SAME' } }"
    text = " ".join([image, *nodes, node("conv", "Conv2D", "image", "kernel", extra=window)])
    Path("m.pb").write_bytes(text_format.Parse(text, tf.compat.v1.GraphDef()).SerializeToString())
    return "m.pb"


def test_unused_constants_are_not_expanded():
    unused = (filled(f"unused{index}", 10**8) for index in range(10))
    assert np.array_equal(read(graph(filled("kernel", 1, 1, 3, 2), *unused)).graph.convs[0].weights.ravel(), [2] * 6)


def test_each_node_is_folded_once_however_long_the_chain():
    names = [*(f"n{index}" for index in range(1200)), "kernel"]
    chain = (node(name, "Maximum", before, before) for before, name in pairwise(names))
    assert read(graph(filled("n0", 1, 1, 3, 2), *chain)).graph.convs[0].weights.max() == 2


@pytest.mark.parametrize(
    "nodes",
    [
        [filled("kernel", 1, 1, 3, 10**8)],
        [filled("kernel", 1, 1, 3, 10**8, values=(1, 2))],
        [filled("a", 10**5, 1), filled("b", 10**5), node("kernel", "Mul", "a", "b")],
        [filled("a", 4, values=[999], kind="int"), filled("b"), node("kernel", "Fill", "a", "b")],
        [
            node("kernel", "PartitionedCall", extra="attr { key: 'f' value { func { name: 'f' } } }"),
            "library { function { signature { name: 'f' } "
            "node_def { name: 'again' op: 'PartitionedCall' attr { key: 'f' value { func { name: 'f' } } } } } }",
        ],
    ],
    ids=["one value", "two values", "broadcast", "fill", "recursion"],
)
def test_a_graph_that_would_grow_huge_is_refused(nodes):
    with pytest.raises(UserError, match=r"m\.pb.*over the limit"):
        read(graph(*nodes))


def test_a_loop_of_constants_is_refused():
    with pytest.raises(UserError, match="no convolution with constant weights"):
        read(graph(node("kernel", "Neg", "kernel")))


def test_a_flood_of_empty_nodes_is_refused(monkeypatch):
    monkeypatch.setattr(guards, "_MOST_BINARY_FIELDS", 1000)
    Path("m.pb").write_bytes(b"\n\0" * 4_000_000)
    with pytest.raises(UserError, match=r"m\.pb, fields"):
        read("m.pb")


@pytest.mark.parametrize("reader", [read, summarize_graph_def])
def test_deeply_nested_text_is_refused(reader):
    Path("m.pbtxt").write_text("node { " + 'attr { key: "a" value { func { ' * 500 + "}" * 1501)
    with pytest.raises(UserError, match=r"m\.pbtxt, levels of nesting"):
        reader(Path("m.pbtxt"))


def test_a_long_string_in_text_is_refused():
    Path("m.pbtxt").write_text(node("a" * 8_000_000, "Const"))
    with pytest.raises(UserError, match=r"m\.pbtxt has a line over the limit"):
        read("m.pbtxt")


@pytest.mark.parametrize("name", ["m.pb", "m.h5", "m.keras", "m.tflite", "m.meta", "saved_model.pb"])
def test_a_huge_file_is_refused(name):
    with open(name, "wb") as file:
        file.truncate(2 << 30)
    reader = summarize_tflite if name == "m.tflite" else read
    with pytest.raises(UserError, match=r"size in bytes.*over the limit"):
        reader(Path(name))


def test_a_tflite_file_whose_tables_lead_nowhere_is_refused():
    Path("m.tflite").write_bytes(b"\x08\0\0\0TFL3" + bytes(40))
    with pytest.raises(UserError, match="truncated"):
        summarize_tflite(Path("m.tflite"))


def test_hdf5_that_declares_more_than_it_holds_is_refused():
    layer = {"class_name": "Conv2D", "config": {"name": "conv", "dtype": "float32"}}
    with h5py.File("m.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"config": {"layers": [layer]}})
        file.create_dataset("model_weights/conv/kernel", (1, 1, 3, 10**8), "f4", fillvalue=1)
        file["model_weights/conv"].attrs["weight_names"] = ["kernel"]
    with pytest.raises(UserError, match=r"m\.h5, .*kernel of shape.*over the limit"):
        read("m.h5")


def test_a_deeply_nested_keras_config_is_refused():
    with h5py.File("m.h5", "w") as file:
        file.create_group("model_weights")
        file.attrs["model_config"] = "[" * 5000 + "]" * 5000
    with pytest.raises(UserError, match=r"m\.h5, levels of nesting"):
        read("m.h5")


@pytest.mark.parametrize(("declared", "message"), [(1000, "not a Keras model"), (2000 << 20, "unpacked bytes")])
def test_a_keras_zip_is_checked_before_it_is_unpacked(declared, message):
    with zipfile.ZipFile("m.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("model.weights.h5", bytes(1000))
        archive.getinfo("model.weights.h5").file_size = declared
    with pytest.raises(UserError, match=rf"m\.keras.*{message}"):
        read("m.keras")
