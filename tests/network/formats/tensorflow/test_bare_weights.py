"""Weights that Keras saved without a graph fill a cfg's layers, and give what Keras gives."""

from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.src.legacy.saving.legacy_h5_format import save_weights_to_hdf5_group

from support.models import conv, head, net, pictures, route
from yolo2dpu import UserError
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.runner import runner

# The first head's layers come first in the cfg, but are stored after most of the second's, which has the same shapes.
CFG = net(conv(4, 3, 2), conv(4, 3, groups=4), conv(4), head("2,3"), route(1), conv(4), conv(4), conv(4), head())
IMAGES = pictures(2, (32, 32, 3))


@pytest.fixture(scope="module")
def port():
    """The network of `CFG` as a port of Darknet to Keras would build it."""

    def block(layer, source):
        return layers.LeakyReLU(0.1)(layers.BatchNormalization()(layer(source)))

    image = keras.Input((32, 32, 3))
    trunk = block(layers.Conv2D(4, 3, 2, use_bias=False), layers.ZeroPadding2D(((1, 0), (1, 0)))(image))
    trunk = block(layers.DepthwiseConv2D(3, padding="same", use_bias=False), trunk)
    outputs = []
    for depth in 1, 3:
        branch = trunk
        for _ in range(depth):
            branch = block(layers.Conv2D(4, 1, use_bias=False), branch)
        outputs.append(layers.Conv2D(14, 1)(branch))
    model = keras.Model(image, outputs)
    random = np.random.default_rng(0)
    model.set_weights([values + random.uniform(0, 0.3, values.shape) for values in model.get_weights()])
    return model


def read(path, cfg=CFG):
    Path("model.cfg").write_text(cfg)
    return read_model(identify(Path(path)), Path("model.cfg"))


def assert_as_keras(path, port):
    model = read(path)
    for ours, theirs in zip(runner(model.graph)(IMAGES), port(IMAGES / np.float32(255)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert not model.warnings


def save_as_keras_2(port, path):
    with h5py.File(path, "w") as file:
        save_weights_to_hdf5_group(file, port)


def save_checkpoint_as_keras_2(port, prefix):
    """Write a TensorFlow 2 checkpoint laid out as Keras 2's save_weights() does."""
    root = tf.train.Checkpoint()
    for index, layer in enumerate(layer for layer in port.layers if layer.weights):
        role_prefix = "depthwise_" if isinstance(layer, layers.DepthwiseConv2D) else ""
        variables = {}
        for weight in layer.weights:
            role = role_prefix + weight.name
            variables[role] = tf.Variable(weight.numpy(), name=f"{layer.name}/{role}")
        setattr(root, f"layer_with_weights-{index}", tf.train.Checkpoint(**variables))
    root.write(prefix)


def test_weights_of_keras_2(port):
    save_as_keras_2(port, "trained.h5")
    assert_as_keras("trained.h5", port)


def test_a_cfg_with_other_shapes_is_refused_with_those_shapes(port):
    save_as_keras_2(port, "trained.h5")
    with pytest.raises(UserError, match=r"trained\.h5: .*only the weights have: 1x1x4x14.*cfg: 1x1x4x16"):
        read("trained.h5", CFG.replace("filters=14", "filters=16").replace("classes=2", "classes=3"))


def test_weights_without_a_cfg_ask_for_one(port):
    save_as_keras_2(port, "trained.h5")
    with pytest.raises(UserError, match=r"trained\.h5 holds weights but no graph\. Add cfg="):
        read_model(identify(Path("trained.h5")))


def test_weights_of_keras_3(port):
    port.save_weights("trained.weights.h5")
    assert_as_keras("trained.weights.h5", port)


def test_nameless_layers_of_one_shape_are_refused(port):
    port.save_weights("trained.weights.h5")
    with h5py.File("trained.weights.h5", "r+") as file:
        for layer in file["layers"].values():
            del layer["vars"].attrs["name"]
    with pytest.raises(UserError, match="tell which is which"):
        read("trained.weights.h5")


def test_a_training_checkpoint_of_keras_3(port):
    optimizer = keras.optimizers.Adam()
    optimizer.build(port.trainable_variables)
    tf.train.Checkpoint(model=port, optimizer=optimizer).write("step")
    assert_as_keras("step", port)


@pytest.mark.parametrize("path", ["run/net.tf", "run/net.tf.index", "run/net.tf.data-00000-of-00001", "run"])
def test_a_checkpoint_by_any_of_its_names(port, path):
    save_checkpoint_as_keras_2(port, "run/net.tf")
    assert_as_keras(path, port)


def test_a_checkpoint_without_a_cfg_asks_for_one(port):
    save_checkpoint_as_keras_2(port, "run/net.tf")
    with pytest.raises(UserError, match=r"TensorFlow 2 checkpoint.*cfg=.*SavedModel"):
        read_model(identify(Path("run")))


def test_a_truncated_checkpoint_is_refused(port):
    save_checkpoint_as_keras_2(port, "run/net.tf")
    Path("run/net.tf.data-00000-of-00001").write_bytes(b"half")
    with pytest.raises(UserError, match="truncated"):
        read("run")
