"""Small networks that TensorFlow and Keras themselves build, and a check that a file of one reads back the same."""

from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import tensorflow as tf

from support.models import pictures
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.runner import runner

v1 = tf.compat.v1

IMAGES = pictures(2, (16, 16, 3))
UNIT_IMAGES = IMAGES / np.float32(255)
# The ways in which graphs spell a leaky ReLU.
LEAKY_RELUS = {
    "maximum": lambda x: tf.maximum(x * 0.1, x),
    "two relus": lambda x: tf.nn.relu(x) - 0.1 * tf.nn.relu(-x),
    "single op": lambda x: tf.nn.leaky_relu(x, 0.1),
}


def read(path, **options):
    """Read the model file at `path`, of whatever kind."""
    return read_model(identify(Path(path)), **options)


def assert_reads_as(path, expected, **options):
    """Check that the model at `path` gives `expected` for `IMAGES`, and return it."""
    model = read(path, size=(16, 16), **options)
    (found,) = runner(model.graph)(IMAGES)
    np.testing.assert_allclose(found, np.reshape(expected, found.shape), atol=2e-5)
    return model


def keras_network(ending=lambda x: x):
    """A Keras model with a nested model and the usual layers, and its logits for `IMAGES`, which `ending` follows."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    inner_image = keras.Input((None, None, 3))
    sums = layers.Conv2D(4, 3, padding="same", use_bias=False)(inner_image)
    inner = keras.Model(inner_image, layers.LeakyReLU(0.1)(layers.BatchNormalization()(sums)))
    image = keras.Input((16, 16, 3))
    early = inner(image)
    deep = layers.Conv2D(4, 3, 2, activation="relu")(layers.ZeroPadding2D(((1, 0), (1, 0)))(early))
    deep = layers.Add()([deep, layers.Dropout(0.5)(layers.MaxPooling2D()(early))])
    joined = layers.Concatenate()([layers.UpSampling2D()(deep), early])
    logits = layers.Conv2D(14, 1)(layers.ReLU(6.0)(layers.DepthwiseConv2D(3, padding="same")(joined)))
    model = keras.Model(image, ending(logits))
    model.set_weights(
        [values + np.random.default_rng(0).uniform(0, 0.3, values.shape) for values in model.get_weights()]
    )
    return model, keras.Model(image, logits)(UNIT_IMAGES).numpy()


@contextmanager
def tf1_session():
    """A session on a new graph, whose conditionals are TensorFlow 1's Switch and Merge."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            yield session
    finally:
        v1.enable_control_flow_v2()


def tf1_network(session, leaky_relu=LEAKY_RELUS["maximum"], preprocess=lambda x: x / 255, images=IMAGES):
    """Build a network as TensorFlow 1 training scripts do: with a training flag, decoding, a loss and an optimizer.

    Returns its placeholders `image` and `training`, its `decoded` output, and its `expected` logits for `images`.
    """
    random = np.random.default_rng(0)

    def variable(*shape):
        values = random.uniform(0.1, 0.6, shape).astype("f")
        signs = random.choice([-1, 1], shape) if len(shape) > 1 else 1
        return v1.Variable(values * signs, dtype="float32", use_resource=False)

    image = v1.placeholder(tf.float32, [None, None, None, 3], "image")
    training = v1.placeholder(tf.bool, [], "training")
    sums = tf.nn.conv2d(preprocess(image), variable(3, 3, 3, 4), 2, "SAME")
    terms = [variable(4) for _ in range(4)]
    normalized = v1.cond(
        training,
        lambda: v1.nn.fused_batch_norm(sums, *terms[:2])[0],
        lambda: v1.nn.fused_batch_norm(sums, *terms, is_training=False)[0],
    )
    larger = v1.image.resize_nearest_neighbor(leaky_relu(normalized), tf.shape(sums)[1:3] * 2)
    logits = tf.nn.bias_add(tf.nn.conv2d(larger, variable(1, 1, 4, 14), 1, "SAME"), variable(14))
    boxes = tf.reshape(logits, [-1, 7])
    decoded = tf.concat([tf.sigmoid(boxes[:, :2]), tf.exp(boxes[:, 2:])], 1, name="pred_multi_scale/concat")
    v1.train.AdamOptimizer().minimize(tf.reduce_sum(decoded))
    session.run(v1.global_variables_initializer())
    expected = session.run(logits, {image: images, training: False})
    return SimpleNamespace(image=image, training=training, decoded=decoded, expected=expected)


def freeze(session, output, path="model.pb"):
    """Write the session's graph up to `output`, with its variables as constants."""
    frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, [output.op.name])
    Path(path).write_bytes(frozen.SerializeToString())
