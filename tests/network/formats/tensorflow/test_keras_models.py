"""Keras's .h5 and .keras files read as the networks that Keras itself runs."""

import json
from pathlib import Path

import h5py
import keras
import pytest
from keras import layers, ops

from support.tensorflow_models import UNIT_IMAGES, assert_reads_as, keras_network, read
from yolo2dpu import UserError


@pytest.mark.parametrize("path", ["model.h5", "model.keras"])
def test_a_model_of_keras_3_reads_with_no_notes(path):
    model, expected = keras_network()
    model.save(path)
    assert assert_reads_as(path, expected).notes == ()


@pytest.mark.parametrize("path", ["model.h5", "model.keras"])
def test_a_lambda_is_cut_off_and_never_runs(path):
    model, expected = keras_network(layers.Lambda(lambda x: (open("ran", "w").close(), x)[1]))
    model.save(path)
    Path("ran").unlink()
    assert "Keras Lambda" in assert_reads_as(path, expected).notes[0]
    assert not Path("ran").exists()


def test_keras_3_ops_called_on_tensors():
    image = keras.Input((16, 16, 3))
    padded = ops.pad(image, ((0, 0), (1, 0), (1, 0), (0, 0)))
    deep = ops.leaky_relu(layers.Conv2D(4, 3, 2)(padded), 0.1)
    larger = ops.image.resize(2 * deep + 0.5 + ops.relu(deep), (16, 16), "nearest")
    model = keras.Model(image, layers.Conv2D(14, 1)(ops.concatenate([larger, image], -1)))
    model.save("model.keras")
    assert_reads_as("model.keras", model(UNIT_IMAGES).numpy())


def op_layer(name, op, sources, constants, **attributes):
    """The JSON in which TensorFlow 2.3 saves an op that was called on Keras tensors."""
    config = {"name": name, "node_def": {"name": name, "op": op, "attr": attributes}, "constants": constants}
    call = [[source, 0, 0, {}] for source in sources]
    return {"class_name": "TensorFlowOpLayer", "name": f"op_{name}", "config": config, "inbound_nodes": [call]}


def op_lambda(name, function, call, kind="TFOpLambda"):
    """The JSON in which TensorFlow 2.4 saves a function that was called on Keras tensors."""
    return {"class_name": kind, "name": name, "config": {"name": name, "function": function}, "inbound_nodes": [call]}


@pytest.mark.parametrize(
    "op_layers",
    [
        [
            op_layer("leaky", "LeakyRelu", ["norm"], {}, alpha={"f": 0.1}),
            op_layer("half", "Mul", ["op_leaky"], {"0": 0.5}),
            op_layer("up", "ResizeNearestNeighbor", ["op_half"], {"1": [16, 16]}, half_pixel_centers={"b": True}),
            op_layer("join", "ConcatV2", ["op_up", "image"], {"2": -1}, N={"i": "2"}),
        ],
        [
            op_lambda("leaky", "nn.leaky_relu", ["norm", 0, 0, {"alpha": 0.1}]),
            op_lambda("half", "math.multiply", ["_CONSTANT_VALUE", -1, 0.5, {"y": ["leaky", 0, 0], "name": None}]),
            op_lambda("shape", "compat.v1.shape", ["image", 0, 0, {"name": None, "out_type": "int32"}]),
            op_lambda("side", "__operators__.getitem", ["shape", 0, 0, {"slice_spec": 1}], "SlicingOpLambda"),
            op_lambda("up", "image.resize", ["half", 0, 0, {"size": [["side", 0, 0], 16], "method": "nearest"}]),
            op_lambda("op_join", "concat", [["up", 0, 0, {"axis": -1}], ["image", 0, 0, {"axis": -1}]]),
        ],
    ],
    ids=["TensorFlow 2.3", "TensorFlow 2.4"],
)
def test_keras_2_op_layers_after_a_synchronized_batch_norm(op_layers):
    image = keras.Input((16, 16, 3), name="image")
    normalized = layers.BatchNormalization(name="norm")(layers.Conv2D(4, 3, 2, "same")(image))
    halved = layers.Rescaling(0.5)(layers.LeakyReLU(0.1)(normalized))
    joined = layers.Concatenate()([layers.UpSampling2D()(halved), image])
    model = keras.Model(image, layers.Conv2D(14, 1)(joined))
    model.save("model.h5")
    # Keras 3 cannot write these, so they take the place of the layers that compute the same.
    with h5py.File("model.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        image_layer, convolution, batch_norm, *_, head = config["config"]["layers"]
        batch_norm["class_name"] = "SyncBatchNormalization"
        head["inbound_nodes"] = [[["op_join", 0, 0, {}]]]
        config["config"]["layers"] = [image_layer, convolution, batch_norm, *op_layers, head]
        file.attrs["model_config"] = json.dumps(config)
    assert_reads_as("model.h5", model(UNIT_IMAGES).numpy())


def test_every_obstacle_is_listed_once():
    image = keras.Input((16, 16, 3))
    deep = layers.Conv2D(4, 3, 2, "same", activation="elu")(layers.Conv2D(4, 1, activation="elu")(image))
    dilated = layers.Conv2D(4, 3, padding="same", dilation_rate=2)(deep)
    larger = layers.UpSampling2D(interpolation="bilinear")(dilated)
    shared = layers.Conv2D(7, 1)
    keras.Model(image, shared(shared(layers.Concatenate()([larger, image])))).save("model.keras")
    listed = r"(?s)model\.keras.* 4 obstacles.*elu.*1 more.*dilated.*UpSampling2D.*more than once"
    with pytest.raises(UserError, match=listed):
        read("model.keras")
