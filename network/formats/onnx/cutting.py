"""Where an exported graph's network ends and its decoding begins: at the last convolutions."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from onnx import NodeProto

from yolo2dpu.common.errors import UserError

_READS_NO_VALUES = "Shape", "Size"
_REARRANGES = "Transpose", "Reshape", "Cast"
_MOST_REARRANGEMENTS = 4  # between a softmax and the convolution that takes its mean
_ACTIVATIONS = "Relu", "LeakyRelu", "HardSwish", "Swish", "Mish"
_GATES = "Sigmoid", "HardSigmoid"  # a tensor times one of these of itself is a SiLU or a Hardswish


class Cut(NamedTuple):
    """A graph's nodes in two parts: the network's body, and the tail that decodes the body's `outputs`."""

    body: list[NodeProto]
    outputs: list[str]  # the tensors that are the body's outputs
    tail: list[NodeProto]


def depending_on(nodes: Sequence[NodeProto], tensors: Collection[str], shapes_too: bool = False) -> set[str]:
    """The given tensors, and all that are computed from their values, or with `shapes_too` from their shapes.

    The results of an If always count, since its branches may read anything.
    """
    found = set(tensors)
    for node in nodes:
        passes_on = shapes_too or node.op_type not in _READS_NO_VALUES
        if node.op_type == "If" or (passes_on and not found.isdisjoint(node.input)):
            found.update(node.output)
    return found


def leading_to(nodes: Sequence[NodeProto], tensors: Collection[str]) -> list[NodeProto]:
    """The nodes that are needed to compute those tensors, in running order."""
    needed = set(tensors)
    found = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(filter(None, node.input))
            found.append(node)
    return found[::-1]


def cut(nodes: Sequence[NodeProto], image: str, named: Sequence[str]) -> Cut:
    """Cut a graph after its last convolutions, or after the nodes or tensors that the user `named`.

    What follows the user's own ends does not count, so then there is no tail.
    """
    producers = {name: node for node in nodes for name in node.output}
    if named:
        by_node = {node.name: node.output[0] for node in nodes}
        outputs = [name if name in producers else by_node.get(name, "") for name in named]
        if not all(outputs):
            raise UserError(f"it has no node or tensor {named[outputs.index('')]}. Check output_nodes=.")
        return Cut(leading_to(nodes, outputs), outputs, [])
    live = depending_on(nodes, [image])
    convs = [node for node in nodes if node.op_type == "Conv" and node.output[0] in live]
    convs = [conv for conv in convs if not _weighs_bins(conv, producers)]
    before_a_conv = {name for node in leading_to(nodes, [conv.input[0] for conv in convs]) for name in node.output}
    last = [conv.output[0] for conv in convs if conv.output[0] not in before_a_conv]
    outputs = [_with_activation(_with_bias(tensor, nodes, live), nodes, live) for tensor in last]
    if not outputs:
        raise UserError("it has no convolution in float. Give a YOLO model that is not quantized yet.")
    body = leading_to(nodes, outputs)
    in_body = {name for node in body for name in node.output}
    return Cut(body, outputs, [node for node in nodes if in_body.isdisjoint(node.output)])


def _weighs_bins(conv: NodeProto, producers: dict[str, NodeProto]) -> bool:
    """Whether a convolution reads a softmax, and so is YOLOv8's mean over the bins of an edge: part of its decoding."""
    source = producers.get(conv.input[0])
    for _ in range(_MOST_REARRANGEMENTS):
        if source is not None and source.op_type in _REARRANGES:
            source = producers.get(source.input[0])
    return source is not None and source.op_type == "Softmax"


def _with_bias(tensor: str, nodes: Sequence[NodeProto], live: set[str]) -> str:
    """Follow a convolution's result through any constant offsets and gains that alone read it, to the last tensor.

    Paddle adds a bias in a node of its own, and an unfused YOLOv7 multiplies by a learnt gain.
    """
    readers = _readers(tensor, nodes, live)
    is_affine = len(readers) == 1 and readers[0].op_type in ("Add", "Mul", "BatchNormalization")
    if is_affine and not live.issuperset(readers[0].input):
        return _with_bias(readers[0].output[0], nodes, live)
    return tensor


def _with_activation(tensor: str, nodes: Sequence[NodeProto], live: set[str]) -> str:
    """Follow a tensor through any activation, as the prototypes of masks have. A sigmoid alone is decoding."""
    match _readers(tensor, nodes, live):
        case [only] if only.op_type in _ACTIVATIONS:
            return str(only.output[0])
        case [gate, product] if gate.op_type in _GATES and product.op_type == "Mul" and gate.output[0] in product.input:
            return str(product.output[0])
    return tensor


def _readers(tensor: str, nodes: Sequence[NodeProto], live: set[str]) -> list[NodeProto]:
    """The nodes that read a tensor's values, and not only its shape."""
    return [node for node in nodes if tensor in node.input and node.output[0] in live]
