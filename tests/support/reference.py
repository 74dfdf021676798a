"""A slow reading of deploy_model.pb in plain integers, and stock TensorFlow on the other graphs."""

import numpy as np
import tensorflow as tf

FRACTION_BITS = 8  # room below the accumulator for the leaky slope


def parse(data):
    """The GraphDef in those bytes."""
    return tf.compat.v1.GraphDef.FromString(data)


def run_tensorflow(data, feed, names):
    """The values of the nodes `names` in the bytes of a graph, from a TensorFlow 1 session."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(parse(data), name="")
        return session.run([f"{name}:0" for name in names], {f"{name}:0": value for name, value in feed.items()})


def _position(node, key, index=0):
    """One of the positions in a node's attribute, which lists a bit width before each."""
    assert node.attr[key].list.i[2 * index] == 8
    return node.attr[key].list.i[2 * index + 1]


def _integers(node, key, position_key):
    """The int8 values of a node's weights or bias, which it stores as real values."""
    scaled = tf.make_ndarray(node.attr[key].tensor).astype(float) * 2.0 ** _position(node, position_key)
    assert (scaled == np.round(scaled)).all()
    assert -128 <= scaled.min() <= scaled.max() <= 127
    return scaled.astype(np.int64)


def _windows(node, image, size, fill):
    """A node's windows on an image that is padded with `fill`, as [rows, columns, height, width, channels]."""
    stride = node.attr["strides"].list.i[1:3]
    if node.attr["padding"].s == b"SAME":
        total = [max((-(-n // s) - 1) * s + k - n, 0) for n, s, k in zip(image.shape[:2], stride, size, strict=True)]
        image = np.pad(image, [*((t // 2, t - t // 2) for t in total), (0, 0)], constant_values=fill)
    rows = range(0, image.shape[0] - size[0] + 1, stride[0])
    columns = range(0, image.shape[1] - size[1] + 1, stride[1])
    return np.array([[image[y : y + size[0], x : x + size[1]] for x in columns] for y in rows])


def _weighted(node, source):
    """The sums of a node that has weights, with FRACTION_BITS more bits, and the position that they are at."""
    weights = _integers(node, "weights", "wpos")
    if node.op in ("MatMul", "Scale"):
        sums = source @ weights if node.op == "MatMul" else source * weights
    else:
        pattern = "yxijc,ijco->yxo" if node.op == "Conv2D" else "yxijc,ijcm->yxc"
        sums = np.einsum(pattern, _windows(node, source, weights.shape[:2], 0), weights)
    position = _position(node, "ipos") + _position(node, "wpos")
    assert 0 <= position - _position(node, "opos") <= 16
    if "bias" in node.attr:
        shift = position - _position(node, "bpos")
        assert shift <= 16
        bias = _integers(node, "bias", "bpos")
        sums += bias << shift if shift >= 0 else bias >> -shift
    return sums << FRACTION_BITS, position + FRACTION_BITS


def _exact(node, inputs):
    """A layer's unrounded result for its int8 inputs, as integers and the position that they are at."""
    source = inputs[0]
    position = _position(node, "ipos")
    if "weights" in node.attr:
        return _weighted(node, source)
    if node.op == "Add":
        coarser = min(position, _position(node, "ipos", 1))
        operands = [(4 * value) >> (_position(node, "ipos", index) - coarser) for index, value in enumerate(inputs)]
        return sum(operands), coarser + 2
    if node.op == "AvgPool":
        side = node.attr["ksize"].list.i[1]
        times, bits = {2: (1, 2), 3: (7, 6), 4: (1, 4), 5: (10, 8), 6: (7, 8), 7: (21, 10), 8: (1, 6)}[side]
        return _windows(node, source, (side, side), 0).sum(axis=(2, 3)) * times, position + bits
    assert set(node.attr["ipos"].list.i[1::2]) == {_position(node, "opos")}, f"{node.name} would have to rescale"
    if node.op == "MaxPool":
        return _windows(node, source, node.attr["ksize"].list.i[1:3], -128).max(axis=(2, 3)), position
    if node.op == "ConcatV2":
        return np.concatenate(inputs, axis=2), position
    if node.op == "Pad":
        return np.pad(source, tf.make_ndarray(node.attr["paddings"].tensor)[1:]), position
    if node.op == "Reshape":
        return source.reshape(tf.make_ndarray(node.attr["shape"].tensor)[1:]), position
    assert node.op == "DeephiResize", node.op
    return source.repeat(node.attr["scale_h"].i, 0).repeat(node.attr["scale_w"].i, 1), position


def _activated(node, value, position):
    """Apply an activation's node to unrounded integers at `position`."""
    if node.op == "LeakyReLU":
        assert tf.make_ndarray(node.attr["alpha"].tensor) == 26 / 256
        return np.where(value < 0, (value * 26) >> 8, value)
    if node.op == "Relu6" and _position(node, "opos") <= 4:
        return np.clip(value, 0, 96 << (position - _position(node, "opos")))
    return np.maximum(value, 0)


def run_deploy(data, image):
    """Every node's int8 values in the bytes of a deploy model, for one image of real values."""
    exact = {}
    rounded = {}
    for node in parse(data).node:
        if "opos" not in node.attr:
            continue
        if node.op == "Placeholder":
            position = _position(node, "opos")
            value = np.floor(image.astype(float) * 2.0**position + 0.5).astype(np.int64)
        elif node.op in ("Relu", "Relu6", "LeakyReLU"):
            value, position = exact[node.input[0]]  # an activation sees its layer's sums before they are rounded
            value = _activated(node, value, position)
        else:
            value, position = _exact(node, [rounded[name] for name in node.input])
        exact[node.name] = value, position
        cut = position - _position(node, "opos")
        shifted = (value + (1 << (cut - 1))) >> cut if cut > 0 else value << -cut
        rounded[node.name] = np.clip(shifted, -128, 127)
    return rounded
