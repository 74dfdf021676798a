"""Where an exported graph's network ends and its decoding begins: at the last convolutions."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from onnx import NodeProto

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.onnx.loading import attributes

_READS_NO_VALUES = "Shape", "Size"
_REARRANGES = "Transpose", "Reshape", "Cast"
_TO_NCHW = [0, 3, 1, 2]


class Cut(NamedTuple):
    body: list[NodeProto]
    heads: list[str]  # tensors
    tail: list[NodeProto]


def depending_on(nodes: Sequence[NodeProto], tensors: Collection[str], shapes_too: bool = False) -> set[str]:
    """Those tensors, and all that follow from their values."""
    found = set(tensors)
    for node in nodes:
        if node.op_type == "If" or (
            (shapes_too or node.op_type not in _READS_NO_VALUES) and not found.isdisjoint(node.input)
        ):
            found.update(node.output)
    return found


def leading_to(nodes: Sequence[NodeProto], tensors: Collection[str]) -> list[NodeProto]:
    needed, found = set(tensors), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(filter(None, node.input))
            found.append(node)
    return found[::-1]


def feeding(nodes: Sequence[NodeProto], op: str) -> set[str]:
    """The tensors whose values reach such an op with no convolution between."""
    found: set[str] = set()
    for node in reversed(nodes):
        passes = node.op_type not in ("Conv", *_READS_NO_VALUES) and not found.isdisjoint(node.output)
        if node.op_type == op or passes:
            found.update(node.input)
    return found


def channels_first(nodes: Sequence[NodeProto], image: str, sides: list[int]) -> tuple[str, list[int]]:
    """The picture as NCHW, and its sides. A file that takes NHWC begins by transposing it."""
    readers = [node for node in nodes if image in node.input]
    if [node.op_type for node in readers] == ["Transpose"] and attributes(readers[0]).get("perm") == _TO_NCHW:
        return readers[0].output[0], [sides[axis] for axis in _TO_NCHW]
    return image, sides


def cut(nodes: Sequence[NodeProto], image: str, named: Sequence[str]) -> Cut:
    """`named` are the user's own ends, after which nothing counts."""
    producers = {name: node for node in nodes for name in node.output}
    if named:
        by_node = {node.name: node.output[0] for node in nodes}
        heads = [name if name in producers else by_node.get(name, "") for name in named]
        if not all(heads):
            raise UserError(f"it has no node or tensor {named[heads.index('')]}. Check output_nodes=.")
        return Cut(leading_to(nodes, heads), heads, [])
    live = depending_on(nodes, [image])
    convs = [node for node in nodes if node.op_type == "Conv" and node.output[0] in live]
    convs = [conv for conv in convs if not _weighs_bins(conv, producers)]
    inner = {name for node in leading_to(nodes, [conv.input[0] for conv in convs]) for name in node.output}
    heads = [_with_bias(conv.output[0], nodes, live) for conv in convs if conv.output[0] not in inner]
    if not heads:
        raise UserError("it has no convolution in float. Give a YOLO model that is not quantized yet.")
    body = leading_to(nodes, heads)
    made = {name for node in body for name in node.output}
    return Cut(body, heads, [node for node in nodes if made.isdisjoint(node.output)])


def _weighs_bins(conv: NodeProto, producers: dict[str, NodeProto]) -> bool:
    """YOLOv8 takes the mean of a softmax with a convolution."""
    source = producers.get(conv.input[0])
    for _ in range(4):
        source = producers.get(source.input[0]) if source and source.op_type in _REARRANGES else source
    return source is not None and source.op_type == "Softmax"


def _with_bias(tensor: str, nodes: Sequence[NodeProto], live: set[str]) -> str:
    """Paddle adds a bias in a node of its own, and an unfused YOLOv7 multiplies by a learnt gain."""
    readers = [node for node in nodes if tensor in node.input and node.output[0] in live]
    if len(readers) == 1 and readers[0].op_type in ("Add", "Mul") and not live.issuperset(readers[0].input):
        return _with_bias(readers[0].output[0], nodes, live)
    return tensor
