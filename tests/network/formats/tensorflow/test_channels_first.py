"""A network that works on NCHW tensors reads as the same network on NHWC ones."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from support.tensorflow_models import UNIT_IMAGES, assert_reads_as, freeze, tf1_session, v1

TO_NCHW = [0, 3, 1, 2]
TO_NHWC = [0, 2, 3, 1]


def tf1_logits(image, layout):
    """Build a network in the layout "NCHW" or "NHWC", with the same weights in both."""
    random = np.random.default_rng(0)
    is_nchw = layout == "NCHW"

    def values(*shape):
        return random.uniform(0.1, 0.4, shape).astype("f")

    def transposed_if_nchw(tensor, permutation):
        return tf.transpose(tensor, permutation) if is_nchw else tensor

    early = v1.nn.conv2d(image, values(3, 3, 3, 4) - 0.25, 1, "SAME", data_format=layout)
    early = v1.nn.fused_batch_norm(early, *values(4, 4), data_format=layout, is_training=False)[0]
    early = tf.maximum(0.1 * early, early) * values(4).reshape((4, 1, 1) if is_nchw else 4)
    padded = tf.pad(early, [[0, 0], [0, 0], [1, 0], [0, 1]] if is_nchw else [[0, 0], [1, 0], [0, 1], [0, 0]])
    strided = tf.nn.conv2d(padded, values(3, 3, 4, 4), 2, "VALID", layout)
    deep = strided + tf.nn.max_pool2d(early, 2, 2, "SAME", layout)
    sides = tf.shape(early)[2:] if is_nchw else tf.shape(early)[1:3]
    larger = v1.image.resize_nearest_neighbor(transposed_if_nchw(deep, TO_NHWC), sides)
    joined = tf.concat([transposed_if_nchw(larger, TO_NCHW), early], 1 if is_nchw else 3)
    sums = tf.nn.conv2d(joined, values(1, 1, 8, 14), 1, "SAME", layout)
    return tf.nn.bias_add(sums, values(14), layout)


@pytest.mark.parametrize("placeholder_layout", ["NHWC", "NCHW"])
def test_a_frozen_graph(placeholder_layout):
    with tf1_session() as session:
        image = v1.placeholder(tf.float32, [None, None, None, 3])
        expected = session.run(tf1_logits(image, "NHWC"), {image: UNIT_IMAGES})
        if placeholder_layout == "NCHW":
            nchw_image = v1.placeholder(tf.float32, [1, 3, 16, 16])
        else:
            nchw_image = tf.transpose(image, TO_NCHW)
        freeze(session, tf.sigmoid(tf.reshape(tf1_logits(nchw_image, "NCHW"), [-1, 14, 256])))
    assert not assert_reads_as("model.pb", expected).warnings


def keras_model(data_format, image_shape, channel_axis):
    options = {"data_format": data_format}
    image = keras.Input(image_shape)
    padded = layers.ZeroPadding2D(((1, 0), (0, 1)), **options)(image)
    sums = layers.Conv2D(4, 3, 2, **options)(padded)
    deep = layers.LeakyReLU(0.1)(layers.BatchNormalization(channel_axis)(sums))
    larger = layers.UpSampling2D(4, **options)(layers.MaxPooling2D(**options)(deep))
    return keras.Model(image, layers.Conv2D(14, 1, **options)(layers.Concatenate(channel_axis)([larger, image])))


def test_a_keras_model():
    nchw = keras_model("channels_first", (3, 16, 16), channel_axis=1)
    nhwc = keras_model("channels_last", (16, 16, 3), channel_axis=-1)
    nhwc.set_weights([values + 0.1 for values in nhwc.get_weights()])
    nchw.set_weights(nhwc.get_weights())
    nchw.save("model.keras")
    assert_reads_as("model.keras", nhwc(UNIT_IMAGES).numpy())
