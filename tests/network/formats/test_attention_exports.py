"""Attention and depth-to-space in the files for other tools, run by those tools and read back."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from support.attention_models import attention_model
from support.graphs import Builder
from support.models import pictures
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.onnx.writer import write_onnx
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def
from yolo2dpu.network.formats.tensorflow.tflite import write_tflite
from yolo2dpu.network.model_archive import as_metadata
from yolo2dpu.network.runner import runner

MODEL = attention_model(masks=True, one_to_one=True)
IMAGES = as_float(pictures(2, MODEL.graph.input.shape))


def in_tensorflow(graph, images):
    """The outputs of a graph's GraphDef."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.graph_util.import_graph_def(tf.compat.v1.GraphDef.FromString(write_graph_def(graph)), name="")
        return session.run(
            [f"{graph[name].output_node}:0" for name in graph.outputs], {f"{graph.input.name}:0": images}
        )


def in_onnx_runtime(graph, images):
    """The outputs of a graph's ONNX file."""
    session = onnxruntime.InferenceSession(write_onnx(graph))
    each_image = [session.run(None, {graph.input.name: image[None]}) for image in images]
    return [np.concatenate(parts) for parts in zip(*each_image, strict=True)]


def test_the_frozen_graph_gives_our_outputs():
    for found, wanted in zip(in_tensorflow(MODEL.graph, IMAGES), runner(MODEL.graph)(IMAGES), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize(("calibration", "tolerance"), [(None, 1e-5), (IMAGES, 0.08)], ids=["float", "int8"])
def test_tflite_gives_our_outputs(calibration, tolerance):
    interpreter = Interpreter(model_content=write_tflite(MODEL.graph, calibration))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], IMAGES[:1])
    interpreter.invoke()
    for details, wanted in zip(interpreter.get_output_details(), runner(MODEL.graph)(IMAGES[:1]), strict=True):
        assert np.linalg.norm(interpreter.get_tensor(details["index"]) - wanted) < tolerance * np.linalg.norm(wanted)


@pytest.mark.parametrize(("name", "write"), [("frozen.pb", write_graph_def), ("float.onnx", write_onnx)])
def test_a_float_export_reads_back_at_another_size(name, write):
    Path(name).write_bytes(write(MODEL.graph, as_metadata(MODEL)))
    read = read_model(identify(Path(name)), size=(64, 40))
    wanted = MODEL.resized(64, 40)
    assert read.description == wanted.description
    assert len(read.graph.layers) == len(wanted.graph.layers)
    images = pictures(1, wanted.graph.input.shape)
    for ours, theirs in zip(runner(wanted.graph)(images), runner(read.graph)(images), strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-4)


@pytest.mark.parametrize("run", [in_tensorflow, in_onnx_runtime])
@pytest.mark.parametrize(
    ("sides", "positions", "rescale"),
    [
        ((2, 2), (7, 4, 4), 0),  # one band of probabilities
        ((13, 13), (7, 4, 4), 1),  # two
        ((16, 18), (6, 4, 5), 3),  # three, and a result that saturates
        ((5, 7), (10, 9, 8), -7),  # the queries, keys and values all lose bits
        ((5, 7), (1, 2, 4), 0),  # huge scores, whose maximum takes several rounds
    ],
)
def test_an_int8_export_gives_exactly_the_simulators_values(run, sides, positions, rescale):
    build = Builder((*sides, 3), position=7)
    attended = build.attention_head(build.conv("image", 16), positions=positions, rescale=rescale)
    graph = build.graph(attended, build.depth_to_space(*(build.conv(attended, 3) for _ in range(4))))
    images = np.random.default_rng(0).random((2, *sides, 3), np.float32)
    wanted = runner(graph)(images)
    assert wanted[0].any()
    for found, simulated in zip(run(graph, images), wanted, strict=True):
        np.testing.assert_array_equal(found, simulated)
