"""Loading an ONNX file within limits on its size."""

import heapq
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, external_data_helper, helper, inliner

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import refuse_failed_download

_MOST_BYTES = 1 << 30
_MOST_NODES = 20_000  # an unsimplified YOLOv3 has about 1,200


def load_onnx(path: Path) -> ModelProto:
    """Load an ONNX file, with its functions inlined and any weights from the files beside it."""
    refuse_failed_download(path)
    limits.enforce(path.stat().st_size, _MOST_BYTES, "its size in bytes", "Is it the right file?")
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        raise UserError("it is cut short, or is not ONNX. Export or copy it again.") from None
    if model.functions:
        model = _inlined(model)
    limits.enforce(len(model.graph.node) + len(model.graph.initializer), _MOST_NODES, "its nodes", "Simplify it.")
    _sort_nodes(model.graph)
    _check_external_data(model, path.parent)
    onnx.load_external_data_for_model(model, str(path.parent))
    return model


def _inlined(model: ModelProto) -> ModelProto:
    """The model with the nodes of its functions in place of their calls, unless that could make it huge."""
    defined = {(function.domain, function.name) for function in model.functions}
    if any((node.domain, node.op_type) in defined for function in model.functions for node in function.node):
        raise UserError("its functions call each other. Export it with the default options, or simplify it.")
    at_worst = len(model.graph.node) * max(len(function.node) for function in model.functions)
    limits.enforce(at_worst, 50 * _MOST_NODES, "its nodes, with functions inlined", "Simplify it.")
    return inliner.inline_local_functions(model)


def _sort_nodes(graph: GraphProto) -> None:
    """Put a graph's nodes in running order, and otherwise leave them as they are.

    ONNX demands that order, but the conversion to half precision puts the input's Cast last.
    """
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for index, node in enumerate(graph.node):
        sorter.add(index, *(producers[name] for name in _names_read(node) if name in producers))
    sorter.prepare()
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    if order != sorted(order):
        nodes = [graph.node[index] for index in order]
        graph.ClearField("node")
        graph.node.extend(nodes)


def _names_read(node: NodeProto) -> list[str]:
    """The tensors that a node reads, itself or in its subgraphs."""
    inner = [name for attribute in node.attribute for each in attribute.g.node for name in _names_read(each)]
    return [*node.input, *inner]


def _check_external_data(model: ModelProto, folder: Path) -> None:
    """Refuse a model whose weights are in other files that are missing from `folder`, or are too large."""
    total = 0
    for tensor in filter(external_data_helper.uses_external_data, model.graph.initializer):
        stored = external_data_helper.ExternalDataInfo(tensor)
        file = folder / stored.location
        if not file.is_file():
            raise UserError(f"its weights are in {stored.location}, which is not beside it. Copy that file too.")
        total += stored.length or file.stat().st_size
    limits.enforce(total, _MOST_BYTES, "its weights, in bytes", "Is it the right file?")


def attributes(node: NodeProto) -> dict[str, Any]:
    """A node's attributes by their names, with strings decoded."""
    values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
