"""Where the network proper begins and ends, in a graph with pre-processing, decoding or a loss around it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.tensorflow.constant_folding import evaluate
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network.lazy_tensorflow import tf

CONVOLUTIONS = {"Conv2D", "DepthwiseConv2dNative", "MatMul"}
BATCH_NORMS = {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
GATED_ACTIVATIONS: dict[str, Literal["silu", "mish", "hardswish"]] = {
    "Silu": "silu",
    "Mish": "mish",
    "HardSwish": "hardswish",
}
_POOLS = {"MaxPool", "AvgPool", "Mean"}
_ACTIVATIONS = {"Relu", "Relu6", "LeakyRelu", *GATED_ACTIVATIONS}
_PLAIN_BEFORE = BATCH_NORMS | _POOLS | _ACTIVATIONS | {"Pad", "Reshape"}
_PLAIN_AFTER = BATCH_NORMS | _POOLS | _ACTIVATIONS
_PLAIN_AFTER |= {"BiasAdd", "Add", "AddV2", "Mul", "Pad", "ConcatV2", "ResizeNearestNeighbor"}
_CHANGING_SIZE = ("Pad", "Crop", "Pool", "Reshape", "Transpose", "Resize", "SpaceTo", "Decode")


def downstream(nodes: Nodes, starts: Iterable[str]) -> list[Node]:
    """The nodes whose values, and not just their shapes, depend on `starts`. `nodes` is in running order."""
    origins, reached = set(starts), {}
    for node in nodes.values():
        if node.op != "Shape" and any(name in origins or name in reached for name in node.sources):
            reached[node.name] = node
    return list(reached.values())


def upstream(nodes: Nodes, ends: Iterable[str], stop: str = "") -> set[str]:
    """`ends` and all whose values they depend on, as far back as `stop`."""
    needed = set(ends)
    for node in reversed(nodes.values()):
        if node.name in needed and node.name != stop and node.op != "Shape":
            needed.update(node.sources)
    return needed


def _is_convolution(nodes: Nodes, node: Node) -> bool:
    """With the Keras layers that are not read, but that must be refused and not cut off."""
    if node.op not in CONVOLUTIONS or node.name.startswith("gradient") or "/gradients/" in node.name:
        return bool(node.attributes.get("of_network"))
    return evaluate(nodes, node.inputs[1]) is not None


def _convolutions(nodes: Nodes) -> list[str]:
    found = [node.name for node in nodes.values() if _is_convolution(nodes, node)]
    if not found:
        raise UserError("it has no convolution with constant weights. Freeze the graph, or give its checkpoint.")
    return found


def _census(nodes: Iterable[Node]) -> str:
    counts = Counter(node.op for node in nodes).most_common()
    return ", ".join(f"{count} {op}" for op, count in counts[:6]) + (", ..." if len(counts) > 6 else "")


def find_outputs(nodes: Nodes, end: str | None = None) -> tuple[list[str], list[str]]:
    """The graph's own ends if only plain layers follow its last convolutions, else their raw results.

    With `end`, only what leads to that node counts. Also returns notes.
    """
    within = upstream(nodes, [end]) if end else nodes.keys()
    convolutions = [name for name in _convolutions(nodes) if name in within]
    earlier = upstream(nodes, [nodes[name].inputs[0] for name in convolutions])
    last = [name for name in convolutions if name not in earlier]
    tail = [node for node in downstream(nodes, last) if node.name in within]
    used = {name for node in tail for name in node.sources}
    if all(node.op in _PLAIN_AFTER for node in tail):
        ends = {*last, *(node.name for node in tail)} - used
        return [end] if end else [name for name in nodes if name in ends], []
    consumers = _consumers(tail)
    heads = [_with_bias(nodes, consumers, name) for name in last]
    cut = [node for node in downstream(nodes, heads) if node.name in within]
    return heads, [f"Cut {len(cut)} node(s) after {', '.join(heads)}, up to {cut[-1].name} ({_census(cut)})."]


def with_their_biases(nodes: Nodes, named: list[str]) -> tuple[list[str], list[str]]:
    """An output that was named before its bias or batch norm would give wrong scores. Also returns notes."""
    consumers = _consumers(downstream(nodes, named))
    moved = {
        name: _with_bias(nodes, consumers, name)
        for name in named
        if nodes[name].op in CONVOLUTIONS
        or [node.op in {"BiasAdd", *BATCH_NORMS} for node in consumers[name]] == [True]
    }
    notes = [f"Took {new} as the output, since {old} lacks its bias." for old, new in moved.items() if new != old]
    return list(dict.fromkeys(moved.get(name, name) for name in named)), notes


def _consumers(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    consumers = defaultdict(list)
    for node in nodes:
        for name in set(node.sources):
            consumers[name].append(node)
    return consumers


def _with_bias(nodes: Nodes, consumers: dict[str, list[Node]], name: str) -> str:
    added, seen = False, {name}
    pending = consumers[name][::-1]
    while pending:
        node = pending.pop()
        vectors = [value for source in node.inputs if (value := evaluate(nodes, source)) is not None]
        per_channel = len(vectors) == 1 and vectors[0].shape[-1:] == (vectors[0].size,)
        adds = node.op in ("BiasAdd", "Add", "AddV2") and per_channel
        sole = len(consumers[name]) == 1
        normalizes = sole and node.op in ("Add", "AddV2", "Sub", "Mul") and per_channel and vectors[0].size > 1
        if node.name not in seen and (node.op in BATCH_NORMS or (adds and not added) or normalizes):
            name, added, pending = node.name, added or adds, consumers[node.name][::-1]
            seen.add(name)
    return name


def find_input(nodes: Nodes, outputs: list[str], named: str = "") -> tuple[str, list[str]]:
    """Where the network starts, at or after `named`. It is the placeholder if only plain layers follow that.

    Also returns notes.
    """
    needed = upstream(nodes, outputs, stop=named) - {named}
    first = next((nodes[name] for name in _convolutions(nodes) if name in needed), None)
    before = upstream(nodes, [first.inputs[0]] if first else outputs, stop=named)
    placeholders = [node for node in nodes.values() if node.name in before and node.op.startswith("Placeholder")]
    origins = [nodes[named]] if named else placeholders
    lead = [node for node in downstream(nodes, [node.name for node in origins]) if node.name in before]
    is_plain = all(node.op in _PLAIN_BEFORE for node in lead)
    if named and (is_plain or first is None):
        return named, []
    if len(placeholders) == 1 and is_plain:
        attributes = placeholders[0].attributes
        if attributes["dtype"] == tf.float32 and len(attributes.get("shape") or [0] * 4) == 4:
            return placeholders[0].name, []
    if first is None:
        raise UserError("no convolution comes before its outputs. Check output_nodes=.")
    start = nodes[first.sources[0]]
    for node in reversed(nodes.values()):
        if node is start and node.op == "Pad":
            start = nodes[node.sources[0]]
    before = upstream(nodes, [start.name])
    cut = [node for node in origins + lead if node.name in before]
    return start.name, [f"Cut {len(cut)} node(s) of pre-processing, up to {start.name} ({_census(cut) or start.op})."]


def declared_size(nodes: Nodes, start: str) -> tuple[int | None, int | None]:
    """The height and width at `start`: the placeholder's, or those that the pre-processing resizes to."""
    before = upstream(nodes, [start])
    for node in reversed(nodes.values()):
        if node.name not in before:
            continue
        if node.op.startswith("Placeholder") and len(shape := node.attributes.get("shape") or []) in (3, 4):
            return shape[-3], shape[-2]
        if any(word in node.op for word in _CHANGING_SIZE) and evaluate(nodes, node.name) is None:
            sides = evaluate(nodes, node.inputs[-1]) if node.op.startswith(("Resize", "Reshape")) else None
            if sides is not None and sides.shape in ((2,), (4,)):
                height, width = (sides if node.op.startswith("Resize") else sides[1:3]).tolist()
                return (height, width) if min(height, width) > 0 else (None, None)
            break
    return None, None
