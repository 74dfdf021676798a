"""The ends of the network in a frozen graph are found, or taken from the names that the user gives."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from support.tensorflow_models import UNIT_IMAGES, assert_reads_as, freeze, read, tf1_network, tf1_session, v1
from yolo2dpu import UserError
from yolo2dpu.network.runner import runner


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    """The path of a frozen graph that normalizes its input and decodes its output, and its logits."""
    path = tmp_path_factory.mktemp("frozen") / "model.pb"
    with tf1_session() as session:
        network = tf1_network(session, preprocess=lambda x: (x - 0.45) / 0.22, images=UNIT_IMAGES)
        freeze(session, network.decoded, path)
    return SimpleNamespace(path=path, expected=network.expected)


@pytest.mark.parametrize("ends", [{}, {"input_node": "image", "output_nodes": ["BiasAdd:0"]}], ids=["found", "named"])
def test_the_normalization_is_kept_whether_the_ends_are_found_or_named(frozen, ends):
    assert_reads_as(frozen.path, frozen.expected, **ends)


def test_an_output_named_past_the_decoding_moves_back_to_the_logits(frozen):
    model = assert_reads_as(frozen.path, frozen.expected, input_node="image", output_nodes=["pred_multi_scale/concat"])
    assert "after BiasAdd" in model.notes[1]


def test_an_output_named_before_its_bias_moves_past_it(frozen):
    model = assert_reads_as(frozen.path, frozen.expected, input_node="image", output_nodes=["Conv2D_1"])
    assert "lacks its bias" in model.notes[1]


def test_a_misspelt_output_is_refused_with_the_nearest_name(frozen):
    with pytest.raises(UserError, match="Did you mean BiasAdd"):
        read(frozen.path, output_nodes=["BiasAd"])


def test_a_caller_that_feeds_the_graph_itself_gets_it_from_the_named_node():
    with tf1_session() as session:
        image = v1.placeholder(tf.float32, [1, 8, 8, 3], "image")
        freeze(session, tf.nn.conv2d(image / 255, np.ones((1, 1, 3, 2), "f"), 1, "SAME"))
    model = read("model.pb", input_node="image", images_only=False)
    assert model.graph.input.name == "image"
    (sums,) = runner(model.graph)(np.full((1, 8, 8, 3), 255, "f"))
    np.testing.assert_allclose(sums, 3, rtol=1e-5)
