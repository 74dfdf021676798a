"""Attention blocks in the spellings that exporters give them, against ONNX Runtime."""

import numpy as np
import pytest

from support.exports import HEIGHT, WIDTH, Export
from support.models import pictures
from support.onnx_reading import IMAGE, assert_same_output, declare_input, read, read_raw, runtime
from yolo2dpu import UserError
from yolo2dpu.network.graph import Attention, Graph
from yolo2dpu.network.runner import runner

ROWS = HEIGHT // 8
COLUMNS = WIDTH // 8
KEYS = 3  # channels of a head's queries and keys
VALUES = 6
FACTOR = KEYS**-0.5


def swap(net, x):
    return net("Transpose", x, perm=[0, 1, 3, 2])


def stock(net, q, k, v):
    weights = net("Softmax", net("MatMul", swap(net, net("Mul", q, FACTOR)), k), axis=3)
    return net("MatMul", v, swap(net, weights))


def factor_on_scores(net, q, k, v):
    weights = net("Softmax", net("Mul", FACTOR, net("MatMul", swap(net, q), k)), axis=-1)
    return net("MatMul", v, swap(net, weights))


def keys_divided(net, q, k, v):
    weights = net("Softmax", net("MatMul", swap(net, q), net("Div", k, 1 / FACTOR)), axis=-1)
    return net("MatMul", v, swap(net, weights))


def scaled_dot_product(net, q, k, v):
    """As PyTorch exports that function: the root of the factor on both, and a row for each pixel."""
    scores = net("MatMul", net("Mul", swap(net, q), FACTOR**0.5), net("Mul", k, FACTOR**0.5))
    return swap(net, net("MatMul", net("Softmax", scores, axis=-1), swap(net, v)))


def operator(net, q, k, v):
    return swap(net, net("Attention", swap(net, q), swap(net, k), swap(net, v)))


def keys_first(net, q, k, v):
    return net("MatMul", v, net("Softmax", net("Div", net("MatMul", swap(net, k), q), 1 / FACTOR), axis=2))


def flattened(net, q, k, v):
    """As ONNX's version converter spells an old Softmax."""
    scores = net("MatMul", swap(net, q), k)
    weights = net("Reshape", net("Softmax", net("Flatten", scores, axis=3)), net("Shape", scores))
    return net("MatMul", v, swap(net, weights))


def split(net, x):
    if net.opset < 13:
        return net("Split", x, split=[KEYS, KEYS, VALUES], axis=2, outputs=3)
    return net("Split", x, [KEYS, KEYS, VALUES], axis=2, outputs=3)


def sliced(net, x):
    return [net("Slice", x, [start], [stop], [2]) for start, stop in [(0, KEYS), (KEYS, 2 * KEYS), (2 * KEYS, 99)]]


def block(path="a.onnx", attend=stock, heads=2, opset=13, divide=split, after_qkv=lambda net, x: x, sides=None):
    """Write a network around one of Ultralytics' blocks. Its shapes are computed, so it runs at any `sides`."""
    net = Export(opset)
    x = net.silu(net.conv("images", 8, 3, 8))
    qkv = after_qkv(net, net.conv(x, heads * (2 * KEYS + VALUES)))
    shape = net("Shape", qkv)
    batch, rows, columns = (net("Gather", shape, [axis]) for axis in (0, 2, 3))
    by_head = net("Concat", batch, [heads, 2 * KEYS + VALUES], net("Mul", rows, columns), axis=0)
    as_picture = net("Concat", batch, [-1], rows, columns, axis=0)
    q, k, v = divide(net, net("Reshape", qkv, by_head))
    channels = heads * VALUES
    positions = net.conv(net("Reshape", v, as_picture, channels=channels), channels, 3, groups=channels)
    attended = net("Reshape", attend(net, q, k, v), as_picture, channels=channels)
    net.save(path, net.conv(net("Add", attended, positions), 6))
    return declare_input(path, sides) if sides else path


def batch_norm(net, x):
    return net("BatchNormalization", x, *net.random.uniform(0.5, 2, (4, net.channels[x])))


SPELLINGS = {
    "stock": {},
    "factor on the scores": {"attend": factor_on_scores},
    "keys divided": {"attend": keys_divided},
    "scaled dot product": {"attend": scaled_dot_product},
    "keys first": {"attend": keys_first},
    "flattened softmax": {"attend": flattened},
    "opset 11": {"opset": 11},
    "opset 21": {"opset": 21},
    "the operator of opset 23": {"attend": operator, "opset": 23},
    "slices": {"divide": sliced},
    "an unfused batch norm": {"after_qkv": batch_norm},
    "one head": {"heads": 1},
    "five heads": {"heads": 5},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_block_becomes_three_small_convolutions_and_an_attention_for_each_head(spelling):
    model = read_raw(block(**SPELLINGS[spelling]))
    assert_same_output(model, "a.onnx", IMAGE / 255)
    graph = model.graph
    heads = [layer for layer in graph.layers if isinstance(layer, Attention)]
    assert len(heads) == SPELLINGS[spelling].get("heads", 2)
    assert len(graph.convs) == 3 + 3 * len(heads)
    for head in heads:
        assert [graph[name].weights.shape[2:] for name in head.inputs] == [(8, KEYS), (8, KEYS), (8, VALUES)]


def test_a_batch_gives_the_same_heads_as_one_picture():
    model = read_raw(block(sides=[3, 3, HEIGHT, WIDTH]))
    assert_same_output(model, block("single.onnx"), IMAGE / 255)


@pytest.mark.parametrize("attend", [stock, keys_first])
@pytest.mark.parametrize("exported", [(HEIGHT, WIDTH), (8, 8), ("rows", "columns")])
def test_a_block_runs_at_another_size_than_it_was_exported_at(exported, attend):
    model = read_raw(block(attend=attend, sides=[1, 3, *exported]), size=(40, 24))
    image = pictures(1, (24, 40, 3))
    (expected,) = runtime(block("other.onnx", attend, sides=[1, 3, 24, 40]), image / 255)
    np.testing.assert_allclose(runner(model.graph)(image)[0], expected.transpose(0, 2, 3, 1), atol=1e-4)


def among_channels(net, q, k, v):
    return net("MatMul", net("Softmax", net("MatMul", v, swap(net, v)), axis=-1), v)


def normalized_over_queries(net, q, k, v):
    return net("MatMul", v, net("Softmax", net("MatMul", swap(net, q), k), axis=-1))


def with_a_bias(net, q, k, v):
    scores = net("Add", net("MatMul", swap(net, q), k), net.random.normal(size=(ROWS * COLUMNS,) * 2))
    return net("MatMul", v, swap(net, net("Softmax", scores, axis=-1)))


def without_softmax(net, q, k, v):
    return net("MatMul", v, net("MatMul", swap(net, k), q))


def test_weights_that_sum_to_one_over_the_queries_are_refused():
    with pytest.raises(UserError, match=r"MatMul.*no part of a self-attention"):
        read_raw(block(attend=normalized_over_queries))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attend": among_channels}, "no part of a self-attention"),
        ({"attend": without_softmax}, "no part of a self-attention"),
        ({"attend": with_a_bias}, "does more to an attention's scores than scale them"),
        ({"attend": keys_first, "opset": 11}, "Softmax.*no part of a self-attention"),  # which runs over both axes
    ],
)
def test_what_only_resembles_attention_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        read_raw(block(**options))


@pytest.mark.parametrize("family", ["yolo11", "yolo26", "yolov10"])
def test_the_blocks_of_a_real_export_give_pytorchs_values(data, family):
    folder = data / f"exports/ultralytics-{family}-seeded"
    expected = np.load(folder / "expected.npz")
    graph = read(folder / "default.onnx").graph
    heads = [layer for layer in graph.layers if isinstance(layer, Attention)]
    blocks = {head.name.split("/")[0]: graph.consumers[graph.consumers[head.name][0].name][0] for head in heads}
    assert len(blocks) == sum(key.startswith("attended") for key in expected)
    sums = Graph(graph.layers, tuple(add.name for add in blocks.values())).without_dead_layers()
    for index, found in enumerate(runner(sums)(expected["image"][None])):
        np.testing.assert_allclose(found, expected[f"attended{index}"].transpose(0, 2, 3, 1), atol=1e-3)
