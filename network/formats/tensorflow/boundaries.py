"""Where the network proper begins and ends, in a graph with preprocessing, decoding or a loss around it.

Every function here takes nodes in running order.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.spelling import setting
from yolo2dpu.network.formats.tensorflow.constant_folding import constant_value
from yolo2dpu.network.formats.tensorflow.nodes import IMAGE_RANK, Node, Nodes
from yolo2dpu.network.formats.tensorflow.op_families import (
    ACTIVATIONS,
    ADDITIONS,
    BATCH_NORMS,
    CONVOLUTIONS,
    PART_OF_NETWORK,
    POOLS,
)
from yolo2dpu.network.formats.tensorflow.traversal import consumers_among, downstream, upstream
from yolo2dpu.network.lazy_tensorflow import tf

DeclaredSize = tuple[int | None, int | None]  # height and width, each None if it is left open

# The ops that count as layers before the first convolution, and after the last. Any other op there is cut off.
_LEADING_LAYERS = BATCH_NORMS | POOLS | ACTIVATIONS | {"Pad", "Reshape"}
_TRAILING_LAYERS = BATCH_NORMS | POOLS | ACTIVATIONS | ADDITIONS | {"Mul", "Pad", "ConcatV2", "ResizeNearestNeighbor"}
_UNFUSED_BATCH_NORM_OPS = {"Add", "AddV2", "Sub", "Mul"}
# An op that has one of these in its name may change an image's size.
_RESIZING_WORDS = ("Pad", "Crop", "Pool", "Reshape", "Transpose", "Resize", "SpaceTo", "Decode")
_MOST_OPS_IN_NOTE = 6


def find_outputs(nodes: Nodes, end: str | None = None) -> tuple[list[str], list[str]]:
    """Find the network's outputs. Returns their names, and a note on what was cut off after them, if anything was.

    They are the graph's own ends if only layers follow its last convolutions, and else those convolutions with their
    biases. With `end`, only what leads to that node counts.
    """
    within = upstream(nodes, [end]) if end else nodes.keys()
    convolutions = [name for name in _convolutions(nodes) if name in within]
    feeding_convolutions = upstream(nodes, [nodes[name].inputs[0] for name in convolutions])
    last = [name for name in convolutions if name not in feeding_convolutions]
    tail = [node for node in downstream(nodes, last) if node.name in within]
    if all(node.op in _TRAILING_LAYERS for node in tail):
        if end:
            return [end], []
        used = {name for node in tail for name in node.sources}
        unread = {*last, *(node.name for node in tail)} - used
        return [name for name in nodes if name in unread], []
    consumers = consumers_among(tail)
    heads = [_after_bias(nodes, consumers, name) for name in last]
    cut = [node for node in downstream(nodes, heads) if node.name in within]
    return heads, [f"Cut {len(cut)} node(s) after {', '.join(heads)}, up to {cut[-1].name} ({_op_counts(cut)})."]


def move_past_biases(nodes: Nodes, outputs: list[str]) -> tuple[list[str], list[str]]:
    """Move each output that lies before its bias or batch norm past them, since its scores would be wrong.

    Returns the outputs, and a note for each that moved.
    """
    consumers = consumers_among(downstream(nodes, outputs))
    moved = {}
    for name in outputs:
        readers = consumers[name]
        feeds_only_bias = len(readers) == 1 and readers[0].op in {"BiasAdd", *BATCH_NORMS}
        may_lack_bias = nodes[name].op in CONVOLUTIONS or feeds_only_bias
        moved[name] = _after_bias(nodes, consumers, name) if may_lack_bias else name
    notes = [f"Took {new} as the output, since {old} lacks its bias." for old, new in moved.items() if new != old]
    return list(dict.fromkeys(moved.values())), notes


def _after_bias(nodes: Nodes, consumers: defaultdict[str, list[Node]], name: str) -> str:
    """The last node of the bias and the batch norms, fused or not, that follow the node `name`, or else `name`."""
    has_bias = False
    seen = {name}
    pending = consumers[name][::-1]
    while pending:
        node = pending.pop()
        vector = _channel_vector(nodes, node)
        adds = node.op in ADDITIONS and vector is not None
        is_bias = adds and not has_bias
        is_unfused_batch_norm = (
            node.op in _UNFUSED_BATCH_NORM_OPS and vector is not None and vector.size > 1 and len(consumers[name]) == 1
        )
        if node.name not in seen and (node.op in BATCH_NORMS or is_bias or is_unfused_batch_norm):
            name = node.name
            has_bias = has_bias or adds
            seen.add(name)
            pending = consumers[name][::-1]
    return name


def _channel_vector(nodes: Nodes, node: Node) -> np.ndarray | None:
    """A node's only constant input, if all of its values lie along the last axis. Otherwise None."""
    values = [constant_value(nodes, source) for source in node.inputs]
    constants = [value for value in values if value is not None]
    if len(constants) == 1 and constants[0].shape[-1:] == (constants[0].size,):
        return constants[0]
    return None


def find_input(nodes: Nodes, outputs: list[str], named: str = "") -> tuple[str, list[str]]:
    """Find the node whose result the network takes. Returns its name, and a note on what was cut off, if anything was.

    It is `named`, or else the placeholder, if only layers lie between that and the first convolution. Otherwise it is
    what the first convolution reads, before any padding.
    """
    needed = upstream(nodes, outputs, stop=named) - {named}
    first_convolution = next((nodes[name] for name in _convolutions(nodes) if name in needed), None)
    before = upstream(nodes, [first_convolution.inputs[0]] if first_convolution else outputs, stop=named)
    placeholders = [node for node in nodes.values() if node.name in before and node.op.startswith("Placeholder")]
    origins = [nodes[named]] if named else placeholders
    leading = [node for node in downstream(nodes, [node.name for node in origins]) if node.name in before]
    only_layers_lead = all(node.op in _LEADING_LAYERS for node in leading)
    if named and (only_layers_lead or first_convolution is None):
        return named, []
    if only_layers_lead and len(placeholders) == 1 and _takes_float_images(placeholders[0]):
        return placeholders[0].name, []
    if first_convolution is None:
        raise UserError(f"no convolution comes before its outputs. Check {setting('output_nodes')}.")
    start = _before_padding(nodes, nodes[first_convolution.sources[0]])
    preprocessing = upstream(nodes, [start.name])
    cut = [node for node in origins + leading if node.name in preprocessing]
    note = f"Cut {len(cut)} node(s) of preprocessing, up to {start.name} ({_op_counts(cut) or start.op})."
    return start.name, [note]


def _takes_float_images(placeholder: Node) -> bool:
    return placeholder.attributes["dtype"] == tf.float32 and placeholder.may_take_images


def _before_padding(nodes: Nodes, start: Node) -> Node:
    """The nearest node, going back from `start` and counting it, that is no Pad."""
    for node in reversed(nodes.values()):  # one pass, so that a loop of Pads ends
        if node is start and node.op == "Pad":
            start = nodes[node.sources[0]]
    return start


def declared_size(nodes: Nodes, start: str) -> DeclaredSize:
    """The height and width of the node `start`: the placeholder's, or those that the preprocessing resizes to."""
    before = upstream(nodes, [start])
    for node in reversed(nodes.values()):
        if node.name not in before:
            continue
        if node.op.startswith("Placeholder") and len(node.declared_shape) in (IMAGE_RANK - 1, IMAGE_RANK):
            height, width, _ = node.declared_shape[-3:]
            return height, width
        if any(word in node.op for word in _RESIZING_WORDS) and constant_value(nodes, node.name) is None:
            return _size_after(nodes, node)
    return None, None


def _size_after(nodes: Nodes, node: Node) -> DeclaredSize:
    """The height and width that a resize or a reshape to constant sides gives. After any other op they are open."""
    if not node.op.startswith(("Resize", "Reshape")):
        return None, None
    sides = constant_value(nodes, node.inputs[-1])
    if sides is None or sides.shape not in ((2,), (IMAGE_RANK,)):
        return None, None
    if node.op.startswith("Reshape"):
        sides = sides[1:3]
    height, width = sides.tolist()
    return (height, width) if min(height, width) > 0 else (None, None)


def _convolutions(nodes: Nodes) -> list[str]:
    """The names of the network's convolutions, in running order. A graph that has none is refused."""
    found = [node.name for node in nodes.values() if _is_convolution(nodes, node)]
    if not found:
        raise UserError("it has no convolution with constant weights. Freeze the graph, or give its checkpoint.")
    return found


def _is_convolution(nodes: Nodes, node: Node) -> bool:
    """Whether a node is a convolution of the forward pass with constant weights.

    An unsupported Keras layer that is part of the network counts as one, so that it is refused and not cut off.
    """
    is_gradient = node.name.startswith("gradient") or "/gradients/" in node.name
    if node.op not in CONVOLUTIONS or is_gradient:
        return bool(node.attributes.get(PART_OF_NETWORK))
    return constant_value(nodes, node.inputs[1]) is not None


def _op_counts(nodes: Iterable[Node]) -> str:
    """The commonest ops among some nodes as text for a note, such as "3 Reshape, 1 Sigmoid"."""
    counts = [f"{count} {op}" for op, count in Counter(node.op for node in nodes).most_common()]
    if len(counts) > _MOST_OPS_IN_NOTE:
        counts = [*counts[:_MOST_OPS_IN_NOTE], "..."]
    return ", ".join(counts)
