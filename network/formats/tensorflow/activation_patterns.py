"""The activations that TensorFlow graphs spell in several ops, each recognised and made a single node."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.formats.tensorflow.constant_folding import constant_value
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes


class _Step(NamedTuple):
    """One op of a pattern, with the constant that its second input must be, if it has one."""

    op: str
    operand: int | None = None


# The activations of the form x * gate(x). Each gate is listed from its outermost op inwards.
_GATES = {
    "Silu": [_Step("Sigmoid")],
    "Mish": [_Step("Tanh"), _Step("Softplus")],
    "HardSwish": [_Step("RealDiv", 6), _Step("Relu6"), _Step("Add", 3)],
}


def as_single_activation(nodes: Nodes, node: Node) -> Node | None:
    """The one node that computes the activation of which `node` is the last op, or None if it ends no activation."""
    match node.op:
        case "Maximum":
            return _leaky_relu_from_maximum(nodes, node)
        case "Sub":
            return _leaky_relu_from_relus(nodes, node)
        case "Mul":
            return _gated_activation(nodes, node)
    return None


def _leaky_relu_from_maximum(nodes: Nodes, node: Node) -> Node | None:
    """Recognise Maximum(slope * x, x), with the operands in any order, as a LeakyRelu."""
    for product, source in node.inputs, node.inputs[::-1]:
        for slope, scaled in _scalar_products(nodes, product):
            if scaled == source and slope < 1:
                return Node(node.name, "LeakyRelu", (source,), {"alpha": slope})
    return None


def _leaky_relu_from_relus(nodes: Nodes, node: Node) -> Node | None:
    """Recognise Relu(x) - slope * Relu(-x) as a LeakyRelu."""
    source = _innermost_argument(nodes, node.inputs[0], [_Step("Relu")])
    if not source:
        return None
    for slope, scaled in _scalar_products(nodes, node.inputs[1]):
        if _innermost_argument(nodes, scaled, [_Step("Relu"), _Step("Neg")]) == source:
            return Node(node.name, "LeakyRelu", (source,), {"alpha": slope})
    return None


def _gated_activation(nodes: Nodes, node: Node) -> Node | None:
    """Recognise x * gate(x), in either order, as SiLU, Mish or Hardswish."""
    for source, gate in node.inputs, node.inputs[::-1]:
        for op, steps in _GATES.items():
            if _innermost_argument(nodes, gate, steps) == source:
                return Node(node.name, op, (source,))
    return None


def _scalar_products(nodes: Nodes, name: str) -> Iterator[tuple[float, str]]:
    """Each way to read the tensor `name` as a constant number times a tensor: that number and that tensor."""
    if name not in nodes or nodes[name].op != "Mul":
        return
    operands = nodes[name].inputs
    for factor, other in operands, operands[::-1]:
        value = constant_value(nodes, factor)
        if value is not None and value.size == 1:
            yield float(value.item()), other


def _innermost_argument(nodes: Nodes, name: str, steps: Sequence[_Step]) -> str | None:
    """The x for which the tensor `name` is steps[0](steps[1](...(x))), or None if other ops make it."""
    for step in steps:
        if name not in nodes or nodes[name].op.removesuffix("V2") != step.op:
            return None
        if step.operand is not None:
            operand = constant_value(nodes, nodes[name].inputs[1])
            if operand is None or not np.array_equal(operand, step.operand):
                return None
        name = nodes[name].inputs[0]
    return name
