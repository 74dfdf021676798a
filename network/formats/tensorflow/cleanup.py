"""From the nodes that TensorFlow saves to those that matter at inference."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yolo2dpu.network.formats.tensorflow.activation_patterns import as_single_activation
from yolo2dpu.network.formats.tensorflow.attention_pattern import as_attention
from yolo2dpu.network.formats.tensorflow.constant_folding import constant_value
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes, constant, output_reference
from yolo2dpu.network.formats.tensorflow.traversal import in_running_order
from yolo2dpu.network.lazy_tensorflow import tf

# Gives, for a reference to a tensor from before a cleanup, the one that has the same value after it.
Resolver = Callable[[str], str]

_PASS_THROUGH = {"Identity", "IdentityN", "CheckNumerics", "StopGradient", "Snapshot", "ReadVariableOp", "EnsureShape"}
_SWITCHES = {"Switch", "RefSwitch"}
_MOST_PORTS = 6  # FusedBatchNormV3 has that many outputs
_DEAD = ""  # what a tensor in a branch that is not taken resolves to


def simplify(nodes: Nodes) -> tuple[Nodes, Resolver]:
    """Drop pass-through nodes and training branches, and fuse each activation or head of attention into one node.

    Returns the nodes that remain, in running order, and a function that finds the dropped ones' tensors among them.
    """
    kept, resolve = _inference_nodes(nodes)
    fused = Nodes(as_single_activation(kept, node) or as_attention(kept, node) or node for node in kept.values())
    return _without_orphans(kept, fused), resolve


def _inference_nodes(nodes: Nodes) -> tuple[Nodes, Resolver]:
    """Drop the pass-through nodes, and the branch of each Switch and Merge that does not run at inference."""
    kept = Nodes()
    moved: dict[str, str] = {}

    def resolve(reference: str) -> str:
        """The tensor that stands for `reference` among the kept nodes, or `_DEAD`."""
        return moved.get(reference, reference)

    for node in in_running_order(nodes):
        live_inputs = tuple(name for name in map(resolve, node.inputs) if name != _DEAD)
        outputs = _stand_ins(kept, node, live_inputs)
        if outputs is not None:
            moved |= {output_reference(node.name, port): name for port, name in enumerate(outputs)}
        elif node.op.startswith("Placeholder") and node.attributes["dtype"] == tf.bool:
            kept.add(constant(node.name, False, np.bool_))  # the "is training" flag
        else:
            kept.add(replace(node, inputs=live_inputs))
    return kept, resolve


def _stand_ins(kept: Nodes, node: Node, live_inputs: tuple[str, ...]) -> tuple[str, ...] | None:
    """The tensor that replaces each output of a node that can be dropped. None if the node must stay.

    `live_inputs` are the node's inputs among the `kept` nodes, without those from a branch that is not taken.
    """
    if node.op == "Merge" and len(live_inputs) == 1:
        return live_inputs
    if len(live_inputs) < len(node.inputs):
        return (_DEAD,) * _MOST_PORTS
    if node.op in _PASS_THROUGH or _casts_to_same_type(node):
        return live_inputs
    if node.op in _SWITCHES:
        predicate = constant_value(kept, live_inputs[1])
        if predicate is not None:  # the first output is for false, and the second for true
            return (_DEAD, live_inputs[0]) if predicate else (live_inputs[0], _DEAD)
    return None


def _casts_to_same_type(node: Node) -> bool:
    return node.op == "Cast" and node.attributes["SrcT"] == node.attributes["DstT"]


def _without_orphans(before: Nodes, after: Nodes) -> Nodes:
    """Drop the nodes that had consumers before a rewrite and have none after it."""
    had_consumers = {name for node in before.values() for name in node.sources}
    needed: set[str] = set()
    for node in reversed(after.values()):
        if node.name in needed or node.name not in had_consumers:
            needed.update([node.name, *node.sources])
    return Nodes(node for node in after.values() if node.name in needed)
