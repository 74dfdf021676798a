"""What a graph does to its pixels before the first convolution is kept in the model, or else refused."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support.tensorflow_models import IMAGES, assert_reads_as, freeze, read, tf1_network, tf1_session, v1
from yolo2dpu import UserError


def sum_of_channels(image):
    return tf.nn.conv2d(image, np.ones((1, 1, 3, 2), "f"), 1, "SAME")


@pytest.mark.parametrize(
    "preprocess",
    [
        lambda x: x / 255,
        lambda x: (x - 127.5) / 127.5,
        lambda x: (x - 120) / [58, 57, 56],
        lambda x: 1 - x * (2 / 255),
        lambda x: (x[..., ::-1] - [103.9, 116.8, 123.7]) / 64,
        lambda x: tf.reverse(x - [123.7, 116.8, 103.9], [-1])[..., ::-1] / 64,
    ],
    ids=["0..1", "-1..1", "for each colour", "negated", "BGR", "reversed twice"],
)
def test_arithmetic_on_pixels_in_0_to_255_is_kept(preprocess):
    with tf1_session() as session:
        network = tf1_network(session, preprocess=preprocess)
        freeze(session, network.decoded)
    assert_reads_as("model.pb", network.expected)
    assert_reads_as("model.pb", network.expected, input_node="image")


@pytest.mark.parametrize("input_node", [None, "image", "as_float"])
@pytest.mark.parametrize("preprocess", [lambda x: x, lambda x: x / 127.5 - 1], ids=["0..255", "-1..1"])
def test_a_cast_from_uint8_shows_that_pixels_are_in_0_to_255(preprocess, input_node):
    with tf1_session() as session:
        image = v1.placeholder(tf.uint8, [None, *IMAGES.shape[1:]], "image")
        pixels = preprocess(tf.cast(image, tf.float32, "as_float"))
        sums = tf.nn.conv2d(pixels, np.ones((3, 3, 3, 2), "f") / 255, 1, "SAME")
        expected = session.run(sums, {image: IMAGES})
        freeze(session, sums)
    assert_reads_as("model.pb", expected, input_node=input_node)


@pytest.mark.parametrize(
    ("preprocess", "size"),
    [(lambda x: x / 255, (24, 40)), (lambda x: tf.image.resize(x, (8, 12)) / 255, (8, 12))],
    ids=["the placeholder's", "a resize's"],
)
def test_the_declared_size_is_kept_when_the_preprocessing_is_cut_off(preprocess, size):
    with tf1_session() as session:
        image = v1.placeholder(tf.float32, [None, 24, 40, 3])
        freeze(session, sum_of_channels(preprocess(image)))
    assert read("model.pb").graph.input.shape == (*size, 3)


def write_graph_with_square_root():
    """Write a model.pb whose node `root` takes the pixels' square root. Returns its output for -1..1 at that node."""
    with tf1_session() as session:
        root = tf.sqrt(v1.placeholder(tf.float32, [None, *IMAGES.shape[1:]], "image"), "root")
        sums = sum_of_channels(root)
        freeze(session, sums)
        return session.run(sums, {root: IMAGES / 127.5 - 1})


def test_preprocessing_that_cannot_be_kept_is_refused_with_the_node_to_start_at():
    write_graph_with_square_root()
    with pytest.raises(UserError, match=r"model\.pb.*root \(Sqrt\).*input_nodes=root"):
        read("model.pb")


def test_a_named_input_skips_preprocessing_that_cannot_be_kept():
    expected = write_graph_with_square_root()
    assert_reads_as("model.pb", expected, input_node="root", pixels={"mean": (127.5,), "std": (127.5,)})


def test_preprocessing_that_reads_its_own_result_is_refused():
    with tf1_session() as session:
        sum_of_channels(tf.divide(v1.placeholder(tf.float32, [1, 8, 8, 3]), 255, "scaled"))
        graph_def = session.graph_def
    (scaled,) = [node for node in graph_def.node if node.name == "scaled"]
    scaled.input[0] = "scaled"
    Path("model.pb").write_bytes(graph_def.SerializeToString())
    with pytest.raises(UserError, match=r"model\.pb.*scaled depends on itself"):
        read("model.pb")
