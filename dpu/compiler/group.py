"""Pass: from layers to nodes. A node is a convolution with the layers that are fused with it, or one other layer."""

from collections.abc import Iterator
from typing import assert_never

from yolo2dpu.dpu.compiler.fusion import Fusions
from yolo2dpu.dpu.compiler.jobs import JobBuilder
from yolo2dpu.dpu.compiler.plan import Batch, Plan, PlannedNode
from yolo2dpu.dpu.compiler.storage import Storage
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.kernel import is_alias, node_names
from yolo2dpu.network.graph import (
    Activate,
    Add,
    Attention,
    Concat,
    Conv,
    DepthToSpace,
    Graph,
    Input,
    Layer,
    Lowered,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
)


def group(graph: Graph, dpu: Dpu) -> Plan:
    """Group a quantized graph's layers into nodes, each with its jobs and the tensors that it reads and writes."""
    names = node_names(graph)
    graph = graph.without_dead_layers()
    fusions = Fusions(graph, dpu)
    storage = Storage(graph, fusions.fused_pairs())
    builder = JobBuilder(graph, dpu, names, fusions, storage)
    nodes = []
    for layer in _first_layers(graph, fusions):
        batches = _batches(layer, builder)
        if isinstance(layer, Upsample) and not batches:  # dnnc gives it no node, where it gives a concat a virtual one
            continue
        sources, results = _tensors(layer, fusions)
        inputs = dict.fromkeys(map(storage.record, sources))
        outputs = [storage.record(name) for name in results if storage.targets[name]]
        nodes.append(PlannedNode(names[layer.name], batches, tuple(inputs), tuple(outputs)))
    return Plan(tuple(nodes), storage.record(graph.input.name), tuple(map(storage.record, graph.outputs)))


def _first_layers(graph: Graph, fusions: Fusions) -> Iterator[Layer]:
    """Yield the first layer of each node, which gives the node its name, in running order.

    A convolution with a fused add runs where the add stood, since the shortcut may be computed between the two.
    """
    tables = (fusions.piecewise, fusions.depthwise, fusions.pool_or_add)
    fused = {layer.name for table in tables for layer in table.values()}
    conv_of_add = {layer.name: conv for conv, layer in fusions.pool_or_add.items() if isinstance(layer, Add)}
    postponed = set(conv_of_add.values())
    for layer in graph.layers[1:]:
        if layer.name in conv_of_add:
            yield graph[conv_of_add[layer.name]]
        elif layer.name not in fused and layer.name not in postponed and not is_alias(graph, layer):
            yield layer


def _batches(layer: Layer, builder: JobBuilder) -> tuple[Batch, ...]:
    """The batches of the node that starts with a layer. One that its sources are saved into has none."""
    match layer:
        case Conv():
            return (Batch((builder.conv_job(layer),)),)
        case Pool():
            return (Batch((builder.pool_job(layer),)),)
        case Concat() | Upsample() | DepthToSpace():
            return tuple(Batch((job,)) for job in builder.copy_jobs(layer))
        case Add() | Activate() | Pad() | Reshape():
            return (Batch((builder.sum_job(layer),)),)
        case Attention():
            return builder.attention_batches(layer)
        case Input() | PiecewiseLinear() | Lowered():
            raise AssertionError("the input has no node, an activation shares one, and `legalize` removes slices")
        case _:
            assert_never(layer)


def _tensors(layer: Layer, fusions: Fusions) -> tuple[list[str], list[str]]:
    """The names of the tensors that are read by the node that starts with a layer, and of those that it may save."""
    sources = list(layer.inputs)
    if not isinstance(layer, Conv):
        return sources, [layer.name]
    if depthwise := fusions.depthwise.get(layer.name):
        return sources, [fusions.result(depthwise)]
    result = fusions.result(layer)
    if fused := fusions.pool_or_add.get(layer.name):
        shortcuts = [name for name in fused.inputs if name != result]
        return sources + shortcuts, [result, fused.name]
    return sources, [result]
