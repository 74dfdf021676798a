"""One network, built by TensorFlow and Keras themselves and saved in every way, reads back the same."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import yolo2dpu
from support.models import pictures
from support.reference import run_tensorflow
from yolo2dpu import UserError
from yolo2dpu.network._float import run_eagerly
from yolo2dpu.network._formats.tensorflow.summary import summarize_graph_def
from yolo2dpu.network._model_files import identify
from yolo2dpu.network._reading import read_model

v1 = tf.compat.v1
IMAGES = pictures(2, (16, 16, 3))
LEAKY = {
    "maximum": lambda x: tf.maximum(x * 0.1, x),
    "two relus": lambda x: tf.nn.relu(x) - 0.1 * tf.nn.relu(-x),
    "single op": lambda x: tf.nn.leaky_relu(x, 0.1),
}


def assert_reads_as(path, expected, **options):
    model = read_model(identify(Path(path)), size=(16, 16), **options)
    (found,) = run_eagerly(model.graph, IMAGES)
    np.testing.assert_allclose(found, np.reshape(expected, found.shape), atol=2e-5)
    return model


def keras_model(ending=lambda x: x):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    inner = keras.Input((None, None, 3))
    block = layers.LeakyReLU(0.1)(
        layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same", use_bias=False)(inner))
    )
    image = keras.Input((16, 16, 3))
    early = keras.Model(inner, block)(image)
    deep = layers.Conv2D(4, 3, 2, activation="relu")(layers.ZeroPadding2D(((1, 0), (1, 0)))(early))
    deep = layers.Add()([deep, layers.Dropout(0.5)(layers.MaxPooling2D()(early))])
    joined = layers.Concatenate()([layers.UpSampling2D()(deep), early])
    logits = layers.Conv2D(14, 1)(layers.ReLU(6.0)(layers.DepthwiseConv2D(3, padding="same")(joined)))
    model = keras.Model(image, ending(logits))
    model.set_weights(
        [values + np.random.default_rng(0).uniform(0, 0.3, values.shape) for values in model.get_weights()]
    )
    return model, keras.Model(image, logits)(IMAGES / np.float32(255)).numpy()


@pytest.mark.parametrize("path", ["model.h5", "model.keras", "saved"])
def test_current_keras(path):
    model, expected = keras_model()
    model.export(path, verbose=False) if path == "saved" else model.save(path)
    assert assert_reads_as(path, expected).notes == ()


@pytest.mark.parametrize("path", ["model.h5", "model.keras"])
def test_a_lambda_is_cut_off_and_never_runs(path):
    model, expected = keras_model(keras.layers.Lambda(lambda x: (open("ran", "w").close(), x)[1]))
    model.save(path)
    Path("ran").unlink()
    assert "Keras Lambda" in assert_reads_as(path, expected).notes[0]
    assert not Path("ran").exists()


def tf1_network(leaky, before=lambda x: x / 255):
    """As TF1 training scripts build it: a training flag, decoding, a loss and an optimizer."""
    random = np.random.default_rng(0)

    def variable(*shape):
        return v1.Variable(
            random.uniform(0.1, 0.6, shape).astype("f") * (random.choice([-1, 1], shape) if len(shape) > 1 else 1),
            dtype="float32",
            use_resource=False,
        )

    image, training = (
        v1.placeholder(tf.float32, [None, None, None, 3], "image"),
        v1.placeholder(tf.bool, [], "training"),
    )
    sums = tf.nn.conv2d(before(image), variable(3, 3, 3, 4), 2, "SAME")
    terms = [variable(4) for _ in range(4)]
    normalized = v1.cond(
        training,
        lambda: v1.nn.fused_batch_norm(sums, *terms[:2])[0],
        lambda: v1.nn.fused_batch_norm(sums, *terms, is_training=False)[0],
    )
    larger = v1.image.resize_nearest_neighbor(leaky(normalized), tf.shape(sums)[1:3] * 2)
    logits = tf.nn.bias_add(tf.nn.conv2d(larger, variable(1, 1, 4, 14), 1, "SAME"), variable(14))
    boxes = tf.reshape(logits, [-1, 7])
    decoded = tf.concat([tf.sigmoid(boxes[:, :2]), tf.exp(boxes[:, 2:])], 1, name="pred_multi_scale/concat")
    v1.train.AdamOptimizer().minimize(tf.reduce_sum(decoded))
    return image, training, logits, decoded


@pytest.fixture
def session():
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        yield session
    v1.enable_control_flow_v2()


def freeze(session, *outputs):
    frozen = v1.graph_util.convert_variables_to_constants(
        session, session.graph_def, [output.op.name for output in outputs]
    )
    Path("model.pb").write_bytes(frozen.SerializeToString())


@pytest.mark.parametrize("leaky", LEAKY)
def test_tf1_checkpoint_saved_model_and_frozen_graph(session, leaky):
    image, training, logits, decoded = tf1_network(LEAKY[leaky])
    session.run(v1.global_variables_initializer())
    expected = session.run(logits, {image: IMAGES, training: False})
    v1.train.Saver().save(session, "run/model.ckpt-7")
    v1.saved_model.simple_save(session, "saved", {"image": image, "training": training}, {"boxes": decoded})
    freeze(session, decoded)
    with tf.__internal__.eager_context.eager_mode():
        for path in "run/model.ckpt-7.meta", "run/model.ckpt-7", "run", "saved", "model.pb":
            model = assert_reads_as(path, expected)
            assert "pre-processing" in model.notes[0] and "after BiasAdd" in model.notes[1] and not model.warnings
            assert model.graph.convs[0].activation.kind == "leaky"
        Path("run/model.ckpt-7.index").unlink()
        with pytest.raises(UserError, match=r"model\.ckpt-7\.index"):
            read_model(identify(Path("run")))


def test_other_preprocessing_is_warned_of_and_can_be_kept(session):
    image, training, logits, decoded = tf1_network(LEAKY["maximum"], lambda x: (x - 0.45) / 0.22)
    session.run(v1.global_variables_initializer())
    expected = session.run(logits, {image: IMAGES / 255, training: False})
    freeze(session, decoded)
    with tf.__internal__.eager_context.eager_mode():
        assert "input_nodes=" in read_model(identify(Path("model.pb"))).warnings[0]
        assert_reads_as("model.pb", expected, input_node="image", output_nodes=["BiasAdd:0"])
        with pytest.raises(UserError, match=r"model\.pb: node .*is not supported"):
            read_model(identify(Path("model.pb")), output_nodes=["pred_multi_scale/concat"])
        with pytest.raises(UserError, match="Did you mean BiasAdd"):
            read_model(identify(Path("model.pb")), output_nodes=["BiasAd"])


def test_a_network_that_takes_bytes_is_warned_of(session):
    image = tf.cast(v1.placeholder(tf.uint8, [1, 16, 16, 3]), tf.float32)
    freeze(session, tf.nn.conv2d(image, np.ones((1, 1, 3, 2), "f"), 1, "SAME"))
    assert "0..1" in read_model(identify(Path("model.pb"))).warnings[0]


@pytest.mark.parametrize("name", ["model.pb", "model.h5", "model.keras"])
@pytest.mark.parametrize(("content", "message"), [(b"<html>", "HTML page"), (b"\x0a\xff\xff\x01half", "truncated")])
def test_damaged_files(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_model(identify(Path(name)))


@pytest.mark.parametrize("name", ["yolov3-narrow", "yolov3-tiny-narrow"])
@pytest.mark.parametrize(("suffix", "tolerance"), [("pb", 5e-5), ("h5", 5e-5), ("weights", 0.1)])
def test_the_tutorials_files_freeze_to_tensorflow_112s_outputs(data, name, suffix, tolerance):
    stem = data / "tutorial" / name
    expected = dict(np.load(f"{stem}.expected.npz"))
    image = expected.pop("image")
    out = yolo2dpu.build(
        "freeze", model=f"{stem}.{suffix}", cfg=f"{stem}.cfg", size=f"{image.shape[2]}x{image.shape[1]}"
    )
    outputs = [f"{head}/BiasAdd" for head in expected]
    assert json.loads((out / "model.json").read_text())["outputs"] == outputs
    found = run_tensorflow((out / "frozen.pb").read_bytes(), {"input_1": image / 255}, outputs)
    for ours, theirs in zip(found, expected.values(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)  # Darknet's epsilon is not Keras's


def test_inspect_finds_the_tutorials_nodes(data, capsys):
    yolo2dpu.build("inspect", model=data / "tutorial/yolov3-narrow.pb")
    printed = capsys.readouterr().out
    assert "Found 1 possible inputs: (name=input_1, type=float(1), shape=[?,?,?,3]) \n" in printed
    assert (
        "Found 3 possible outputs: " + "".join(f"(name=conv2d_{n}/BiasAdd, op=BiasAdd) " for n in (59, 67, 75))
        in printed
    )
    with pytest.raises(UserError, match=r"narrow\.pb has outputs of .* describes"):
        yolo2dpu.build("freeze", model=data / "tutorial/yolov3-narrow.pb", cfg="yolov3")


def test_inspect_summarizes_what_it_cannot_freeze(data, capsys):
    yolo2dpu.build("inspect", model=data / "vendor/miniresnet_dnndk31/deploy_model.pb")
    assert "Work: 267.23 MOPS" in capsys.readouterr().out  # as dnnc's report has it
    folder = data / "vendor/cfgflow_vai1x"
    assert (
        summarize_graph_def(folder / "deploy_model.pb").operations
        == summarize_graph_def(folder / "quantize_eval_model.pb").operations
    )
    with pytest.raises(UserError, match="already quantized"):
        yolo2dpu.build("freeze", model=data / "vendor/miniresnet_dnndk31/deploy_model.pb")
