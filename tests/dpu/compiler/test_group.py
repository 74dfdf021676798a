"""Which layers share a node, and what the nodes are called."""

from dataclasses import replace

from support.graphs import Builder, small_detector
from support.kernels import B1152, compiled
from support.programs import assert_compiles_correctly
from yolo2dpu.dpu.compiler.group import group
from yolo2dpu.dpu.kernel import boundary_nodes


def node_names(graph):
    return [node.name for node in group(graph, B1152).nodes]


def test_fourteen_layers_become_eight_nodes_with_code_and_a_virtual_concat():
    kernel = compiled(small_detector())
    assert [bool(node.code) for node in kernel.nodes] == [True] * 6 + [False, True, True]


def test_an_add_of_two_convolutions_is_fused_with_the_later():
    build = Builder((4, 4, 3))
    source = build.relu("image")
    total = build.add(build.conv(source, 5), build.conv(source, 5))
    _, earlier, later, _ = group(build.graph(build.relu(total)), B1152).nodes
    assert earlier.jobs[0].shortcut is None
    assert later.jobs[0].shortcut.source == earlier.outputs[0].view


def test_a_depthwise_layer_is_fused_through_its_pad():
    build = Builder((8, 8, 3))
    padded = build.pad(build.conv("image", 5), (1, 0), (1, 0))
    depthwise = build.conv(padded, 0, (3, 3), (2, 2), "VALID", kind="depthwise")
    assert node_names(build.graph(build.relu(depthwise))) == ["conv1_convolution", "Activate_4"]


def test_an_output_keeps_its_own_node():
    build = Builder((8, 8, 3))
    pool = build.pool(build.conv("image", 5), (2, 2), (2, 2))
    assert node_names(build.graph(pool)) == ["conv1_convolution", "Pool_2"]


def test_names_that_the_board_would_confuse_are_made_unique():
    build = Builder((4, 4, 3))
    layer = build.layers[build.relu("image")]
    graph = build.graph(*(build.put(replace(layer, name=name)) for name in ("a/b", "a_b", "A_B")))
    names = [node.name for node in assert_compiles_correctly(graph).nodes]
    assert names == ["a_b", "a_b_", "A_B__"]
    assert names == boundary_nodes(graph)[1:]
