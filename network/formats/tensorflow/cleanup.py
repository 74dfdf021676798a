"""From a GraphDef as TensorFlow saves it to a flat list of the nodes that matter at inference."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.network.formats.tensorflow.constant_folding import evaluate
from yolo2dpu.network.formats.tensorflow.guards import NODES
from yolo2dpu.network.formats.tensorflow.nodes import Message, Node, Nodes, constant, from_proto
from yolo2dpu.network.lazy_tensorflow import tf

_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
_PASS_THROUGH = {"Identity", "CheckNumerics", "StopGradient", "Snapshot", "ReadVariableOp", "EnsureShape"}
_LONGEST_NAME = 1_000  # each call adds a scope, so this also ends a function that calls itself
_MOST_PORTS = 6  # FusedBatchNormV3 has that many outputs
# An activation that multiplies its input by a gate: the gate's ops, last first, each with any constant.
_GATES: dict[str, list[tuple[str, int | None]]] = {
    "Silu": [("Sigmoid", None)],
    "Mish": [("Tanh", None), ("Softplus", None)],
    "HardSwish": [("RealDiv", 6), ("Relu6", None), ("Add", 3)],
}
_DEAD = ""  # what a tensor in a branch that is not taken refers to


def inlined_nodes(graph_def: Message) -> Nodes:
    """Every function call is replaced by the function's body, and an IdentityN of its results."""
    library = {function.signature.name: function for function in graph_def.library.function}
    decoded = cache(lambda name: list(map(from_proto, library[name].node_def)))
    nodes = Nodes()
    pending = [from_proto(node) for node in reversed(graph_def.node)]
    while pending:
        node = pending.pop()
        if node.op in _CALLS:
            limits.enforce(len(node.name), _LONGEST_NAME, "characters in a nested call's name", "Export it again.")
            pending += reversed(list(_body(node, library[node.attributes["f"]], decoded(node.attributes["f"]))))
        else:
            nodes[node.name] = node
        limits.enforce(len(nodes) + len(pending), NODES, "nodes", "Export the inference graph alone.")
    return nodes


def _body(call: Node, function: Message, body: list[Node]) -> Iterator[Node]:
    names = (argument.name for argument in function.signature.input_arg)
    arguments = dict(zip(names, call.inputs, strict=True))

    def outside(reference: str) -> str:
        if reference in arguments:
            return arguments[reference]
        name, output, index = [*reference.split(":"), "0"][:3]
        return f"{call.name}/{name}:{1 if output == 'output_true' else index}".removesuffix(":0")

    for node in body:
        yield replace(node, name=f"{call.name}/{node.name}", inputs=tuple(map(outside, node.inputs)))
    yield Node(call.name, "IdentityN", tuple(outside(function.ret[out.name]) for out in function.signature.output_arg))


def in_running_order(nodes: Nodes) -> list[Node]:
    """Depth first from each node in turn, so an order that already works is kept. Loops are cut anywhere."""
    ordered, seen = [], set()
    stack = [(name, False) for name in reversed(nodes)]
    while stack:
        name, ready = stack.pop()
        if ready:
            ordered.append(nodes[name])
        elif name not in seen and name in nodes:
            seen.add(name)
            stack += [(name, True), *((source, False) for source in reversed(nodes[name].sources))]
    return ordered


def simplified(nodes: Nodes) -> tuple[Nodes, Callable[[str], str]]:
    """Drop pass-through nodes and training branches. Also returns what each old name now refers to."""
    kept = Nodes()
    moved: dict[str, str] = {}

    def resolve(reference: str) -> str:
        return moved.get(reference, reference)

    for node in in_running_order(nodes):
        inputs = tuple(name for name in map(resolve, node.inputs) if name != _DEAD)
        if node.op == "Merge" and len(inputs) == 1:
            moved[node.name] = inputs[0]
        elif len(inputs) < len(node.inputs):
            moved |= {f"{node.name}:{port}".removesuffix(":0"): _DEAD for port in range(_MOST_PORTS)}
        elif node.op in _PASS_THROUGH or node.op == "IdentityN" or _is_idle_cast(node):
            moved |= {f"{node.name}:{port}".removesuffix(":0"): name for port, name in enumerate(inputs)}
        elif node.op.startswith("Placeholder") and node.attributes["dtype"] == tf.bool:
            kept[node.name] = constant(node.name, False, np.bool_)  # the "is training" flag
        elif node.op in ("Switch", "RefSwitch") and (taken := evaluate(kept, inputs[1])) is not None:
            ports = node.name, f"{node.name}:1"
            moved[ports[bool(taken)]] = inputs[0]
            moved[ports[not taken]] = _DEAD
        else:
            kept[node.name] = replace(node, inputs=inputs)
    fused = Nodes(_as_leaky_relu(kept, node) or _as_gated(kept, node) or node for node in kept.values())
    return _without_orphans(kept, fused), resolve


def _without_orphans(before: Nodes, after: Nodes) -> Nodes:
    """Drop the nodes that had consumers before a rewrite and have none after it."""
    had_consumers = {name for node in before.values() for name in node.sources}
    needed = set[str]()
    for node in reversed(after.values()):
        if node.name in needed or node.name not in had_consumers:
            needed.update([node.name, *node.sources])
    return Nodes(node for node in after.values() if node.name in needed)


def _is_idle_cast(node: Node) -> bool:
    return node.op == "Cast" and node.attributes["SrcT"] == node.attributes["DstT"]


def _as_leaky_relu(nodes: Nodes, node: Node) -> Node | None:
    """Maximum(alpha * x, x) and Relu(x) - alpha * Relu(-x) both become the single op."""

    def argument_of(op: str, name: str | None) -> str | None:
        return nodes[name].inputs[0] if name and name in nodes and nodes[name].op == op else None

    def scalar_products(name: str) -> Iterator[tuple[float, str]]:
        if argument_of("Mul", name):
            for factor, other in nodes[name].inputs, nodes[name].inputs[::-1]:
                if (value := evaluate(nodes, factor)) is not None and value.size == 1:
                    yield float(value.item()), other

    found = []
    if node.op == "Maximum":
        for product, source in node.inputs, node.inputs[::-1]:
            found += [(alpha, source) for alpha, other in scalar_products(product) if other == source and alpha < 1]
    elif node.op == "Sub" and (positive := argument_of("Relu", node.inputs[0])):
        for alpha, other in scalar_products(node.inputs[1]):
            if argument_of("Neg", argument_of("Relu", other)) == positive:
                found.append((alpha, positive))
    return Node(node.name, "LeakyRelu", (found[0][1],), {"alpha": found[0][0]}) if found else None


def _as_gated(nodes: Nodes, node: Node) -> Node | None:
    """SiLU, Mish and Hardswish each become a single op."""

    def argument_of(name: str, steps: Sequence[tuple[str, int | None]]) -> str | None:
        for op, operand in steps:
            if name not in nodes or nodes[name].op.removesuffix("V2") != op:
                return None
            if operand and not np.array_equal(np.asarray(evaluate(nodes, nodes[name].inputs[1])), operand):
                return None
            name = nodes[name].inputs[0]
        return name

    if node.op != "Mul":
        return None
    for source, gate in node.inputs, node.inputs[::-1]:
        for op, steps in _GATES.items():
            if argument_of(gate, steps) == source:
                return Node(node.name, op, (source,))
    return None
