"""One network, built by TensorFlow and Keras themselves and saved in every way, reads back the same."""

import json
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import yolo2dpu
from support.models import pictures
from support.reference import run_tensorflow
from yolo2dpu import UserError
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.formats.tensorflow.summary import summarize_graph_def
from yolo2dpu.network.runner import runner

v1 = tf.compat.v1
IMAGES = pictures(2, (16, 16, 3))
LEAKY = {
    "maximum": lambda x: tf.maximum(x * 0.1, x),
    "two relus": lambda x: tf.nn.relu(x) - 0.1 * tf.nn.relu(-x),
    "single op": lambda x: tf.nn.leaky_relu(x, 0.1),
}


def assert_reads_as(path, expected, **options):
    model = read_model(identify(Path(path)), size=(16, 16), **options)
    (found,) = runner(model.graph)(IMAGES)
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


def test_a_scale_and_offset_are_kept_wherever_the_ends_are_named(session):
    image, training, logits, decoded = tf1_network(LEAKY["maximum"], lambda x: (x - 0.45) / 0.22)
    session.run(v1.global_variables_initializer())
    expected = session.run(logits, {image: IMAGES / 255, training: False})
    freeze(session, decoded)
    with tf.__internal__.eager_context.eager_mode():
        assert_reads_as("model.pb", expected)
        assert_reads_as("model.pb", expected, input_node="image", output_nodes=["BiasAdd:0"])
        for named, note in ("pred_multi_scale/concat", "after BiasAdd"), ("Conv2D_1", "lacks its bias"):
            assert note in assert_reads_as("model.pb", expected, input_node="image", output_nodes=[named]).notes[1]
        with pytest.raises(UserError, match="Did you mean BiasAdd"):
            read_model(identify(Path("model.pb")), output_nodes=["BiasAd"])


@pytest.mark.parametrize(
    "before",
    [
        lambda x: x / 255,
        lambda x: (x - 127.5) / 127.5,
        lambda x: (x - 120) / [58, 57, 56],
        lambda x: 1 - x * (2 / 255),
        lambda x: (x[..., ::-1] - [103.9, 116.8, 123.7]) / 64,
        lambda x: tf.reverse(x - [123.7, 116.8, 103.9], [-1])[..., ::-1] / 64,
    ],
)
def test_a_graph_that_takes_bytes_gets_them(session, before):
    image, training, logits, decoded = tf1_network(LEAKY["maximum"], before)
    session.run(v1.global_variables_initializer())
    expected = session.run(logits, {image: IMAGES, training: False})
    freeze(session, decoded)
    with tf.__internal__.eager_context.eager_mode():
        assert_reads_as("model.pb", expected)
        assert_reads_as("model.pb", expected, input_node="image")


def test_a_caller_that_feeds_the_graph_itself_gets_it_from_the_named_node(session):
    freeze(
        session,
        tf.nn.conv2d(v1.placeholder(tf.float32, [1, 8, 8, 3], "image") / 255, np.ones((1, 1, 3, 2), "f"), 1, "SAME"),
    )
    with tf.__internal__.eager_context.eager_mode():
        model = read_model(identify(Path("model.pb")), input_node="image", images_only=False)
        assert model.graph.input.name == "image"
        np.testing.assert_allclose(runner(model.graph)(np.full((1, 8, 8, 3), 255, "f"))[0], 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("before", "size"), [(lambda x: x / 255, (24, 40)), (lambda x: tf.image.resize(x, (8, 12)) / 255, (8, 12))]
)
def test_the_declared_size_outlives_the_preprocessing(session, before, size):
    image = before(v1.placeholder(tf.float32, [None, 24, 40, 3]))
    freeze(session, tf.nn.conv2d(image, np.ones((1, 1, 3, 2), "f"), 1, "SAME"))
    assert read_model(identify(Path("model.pb"))).graph.input.shape == (*size, 3)


@pytest.mark.parametrize("placeholder_too", [False, True])
def test_a_channels_first_graph_reads_as_its_channels_last_twin(session, placeholder_too):
    def network(x, order):
        random, first = np.random.default_rng(0), order == "NCHW"

        def values(*shape):
            return random.uniform(0.1, 0.4, shape).astype("f")

        def turned(x, axes):
            return tf.transpose(x, axes) if first else x

        early = v1.nn.conv2d(x, values(3, 3, 3, 4) - 0.25, 1, "SAME", data_format=order)
        early = v1.nn.fused_batch_norm(early, *values(4, 4), data_format=order, is_training=False)[0]
        early = tf.maximum(0.1 * early, early) * values(4).reshape((4, 1, 1) if first else 4)
        padded = tf.pad(early, [[0, 0], [0, 0], [1, 0], [0, 1]] if first else [[0, 0], [1, 0], [0, 1], [0, 0]])
        deep = tf.nn.conv2d(padded, values(3, 3, 4, 4), 2, "VALID", order) + tf.nn.max_pool2d(
            early, 2, 2, "SAME", order
        )
        sides = tf.shape(early)[2:] if first else tf.shape(early)[1:3]
        larger = turned(v1.image.resize_nearest_neighbor(turned(deep, [0, 2, 3, 1]), sides), [0, 3, 1, 2])
        sums = tf.nn.conv2d(tf.concat([larger, early], 1 if first else 3), values(1, 1, 8, 14), 1, "SAME", order)
        return tf.nn.bias_add(sums, values(14), order)

    image = v1.placeholder(tf.float32, [None, None, None, 3])
    expected = session.run(network(image, "NHWC"), {image: IMAGES / 255})
    first = v1.placeholder(tf.float32, [1, 3, 16, 16]) if placeholder_too else tf.transpose(image, [0, 3, 1, 2])
    freeze(session, tf.sigmoid(tf.reshape(network(first, "NCHW"), [-1, 14, 256])))
    with tf.__internal__.eager_context.eager_mode():
        assert not assert_reads_as("model.pb", expected).warnings


def test_channels_first_keras():
    def built(order):
        layers, axis, options = keras.layers, 1 if order == "channels_first" else -1, {"data_format": order}
        image = keras.Input((3, 16, 16) if axis == 1 else (16, 16, 3))
        padded = layers.ZeroPadding2D(((1, 0), (0, 1)), **options)(image)
        deep = layers.LeakyReLU(0.1)(layers.BatchNormalization(axis)(layers.Conv2D(4, 3, 2, **options)(padded)))
        larger = layers.UpSampling2D(4, **options)(layers.MaxPooling2D(**options)(deep))
        return keras.Model(image, layers.Conv2D(14, 1, **options)(layers.Concatenate(axis)([larger, image])))

    first, last = built("channels_first"), built("channels_last")
    last.set_weights([values + 0.1 for values in last.get_weights()])
    first.set_weights(last.get_weights())
    first.save("model.keras")
    assert_reads_as("model.keras", last(IMAGES / np.float32(255)).numpy())


def test_keras_3_ops_called_on_tensors():
    image, ops = keras.Input((16, 16, 3)), keras.ops
    deep = ops.leaky_relu(keras.layers.Conv2D(4, 3, 2)(ops.pad(image, ((0, 0), (1, 0), (1, 0), (0, 0)))), 0.1)
    larger = ops.image.resize(2 * deep + 0.5 + ops.relu(deep), (16, 16), "nearest")
    model = keras.Model(image, keras.layers.Conv2D(14, 1)(ops.concatenate([larger, image], -1)))
    model.save("model.keras")
    assert_reads_as("model.keras", model(IMAGES / np.float32(255)).numpy())


def op_layer(name, op, sources, constants, **attributes):
    config = {"name": name, "node_def": {"name": name, "op": op, "attr": attributes}, "constants": constants}
    call = [[source, 0, 0, {}] for source in sources]
    return {"class_name": "TensorFlowOpLayer", "name": f"op_{name}", "config": config, "inbound_nodes": [call]}


def op_lambda(name, function, call, kind="TFOpLambda"):
    return {"class_name": kind, "name": name, "config": {"name": name, "function": function}, "inbound_nodes": [call]}


@pytest.mark.parametrize(
    "middle",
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
def test_keras_2_op_layers_and_synchronized_batch_norm(middle):
    image, layers = keras.Input((16, 16, 3), name="image"), keras.layers
    normalized = layers.BatchNormalization(name="norm")(layers.Conv2D(4, 3, 2, "same")(image))
    joined = layers.Concatenate()(
        [layers.UpSampling2D()(layers.Rescaling(0.5)(layers.LeakyReLU(0.1)(normalized))), image]
    )
    model = keras.Model(image, layers.Conv2D(14, 1)(joined))
    model.save("model.h5")
    with h5py.File("model.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        saved = config["config"]["layers"]
        saved[2]["class_name"], saved[-1]["inbound_nodes"] = "SyncBatchNormalization", [[["op_join", 0, 0, {}]]]
        saved[3:-1] = middle
        file.attrs["model_config"] = json.dumps(config)
    assert_reads_as("model.h5", model(IMAGES / np.float32(255)).numpy())


def test_every_obstacle_is_listed_once():
    image, layers = keras.Input((16, 16, 3)), keras.layers
    deep = layers.Conv2D(4, 3, 2, "same", activation="elu")(layers.Conv2D(4, 1, activation="elu")(image))
    larger = layers.UpSampling2D(interpolation="bilinear")(layers.Conv2D(4, 3, padding="same", dilation_rate=2)(deep))
    shared = layers.Conv2D(7, 1)
    keras.Model(image, shared(shared(layers.Concatenate()([larger, image])))).save("model.keras")
    listed = r"(?s)model\.keras.* 4 obstacles.*elu.*1 more.*dilated.*UpSampling2D.*more than once"
    with pytest.raises(UserError, match=listed):
        read_model(identify(Path("model.keras")))


@pytest.mark.parametrize("named", [None, "image", "as_float"])
@pytest.mark.parametrize("before", [lambda x: x, lambda x: x / 127.5 - 1])
def test_a_cast_from_bytes(session, before, named):
    image = v1.placeholder(tf.uint8, [None, *IMAGES.shape[1:]], "image")
    sums = tf.nn.conv2d(before(tf.cast(image, tf.float32, "as_float")), np.ones((3, 3, 3, 2), "f") / 255, 1, "SAME")
    expected = session.run(sums, {image: IMAGES})
    freeze(session, sums)
    with tf.__internal__.eager_context.eager_mode():
        assert_reads_as("model.pb", expected, input_node=named)


def test_preprocessing_that_cannot_be_kept_stops_and_names_the_node_to_give(session):
    image = v1.placeholder(tf.float32, [None, *IMAGES.shape[1:]], "image")
    ready = tf.sqrt(image, "root")
    sums = tf.nn.conv2d(ready, np.ones((1, 1, 3, 2), "f"), 1, "SAME")
    expected = session.run(sums, {ready: IMAGES / 127.5 - 1})
    freeze(session, sums)
    with tf.__internal__.eager_context.eager_mode():
        with pytest.raises(UserError, match=r"model\.pb.*root \(Sqrt\).*input_nodes=root"):
            read_model(identify(Path("model.pb")))
        assert_reads_as("model.pb", expected, input_node="root", pixels={"mean": (127.5,), "std": (127.5,)})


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
