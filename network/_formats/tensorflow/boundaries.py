"""Where the network proper begins and ends, in a graph with pre-processing, decoding or a loss around it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from yolo2dpu.common._errors import UserError
from yolo2dpu.network._formats.tensorflow.constants import evaluate
from yolo2dpu.network._formats.tensorflow.nodes import Node, Nodes, constant
from yolo2dpu.network._tensorflow import tf

CONVOLUTIONS = {"Conv2D", "DepthwiseConv2dNative", "MatMul"}
BATCH_NORMS = {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
_POOLS = {"MaxPool", "AvgPool", "Mean"}
_ACTIVATIONS = {"Relu", "Relu6", "LeakyRelu"}
_PLAIN_BEFORE = BATCH_NORMS | _POOLS | _ACTIVATIONS | {"Pad", "Reshape"}
_PLAIN_AFTER = BATCH_NORMS | _POOLS | _ACTIVATIONS
_PLAIN_AFTER |= {"BiasAdd", "Add", "AddV2", "Mul", "Pad", "ConcatV2", "ResizeNearestNeighbor"}
_KEEPING_VALUES = ("Placeholder", "Cast", "Resize", "Pad", "Reshape", "ExpandDims", "Squeeze", "Decode")
_CHANGING_SIZE = ("Pad", "Crop", "Pool", "Reshape", "Transpose", "Resize", "SpaceTo", "Decode")
_GAIN_FOR_BYTES = 1 / 32  # dividing bytes by ImageNet's deviation is 1/58, and nothing shrinks 0..1 so much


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


def find_input(nodes: Nodes, outputs: list[str]) -> tuple[str, list[str], list[str]]:
    """The placeholder if only plain layers precede the first convolution. Also returns notes and warnings."""
    needed = upstream(nodes, outputs)
    first = next((nodes[name] for name in _convolutions(nodes) if name in needed), None)
    before = upstream(nodes, [first.inputs[0]] if first else outputs)
    placeholders = [node for node in nodes.values() if node.name in before and node.op.startswith("Placeholder")]
    lead = [node for node in downstream(nodes, [node.name for node in placeholders]) if node.name in before]
    if len(placeholders) == 1 and all(node.op in _PLAIN_BEFORE for node in lead):
        attributes = placeholders[0].attributes
        if attributes["dtype"] == tf.float32 and len(attributes.get("shape") or [0] * 4) == 4:
            return placeholders[0].name, [], []
    if first is None:
        raise UserError("no convolution comes before its outputs. Check output_nodes=.")
    start = nodes[first.sources[0]]
    for node in reversed(nodes.values()):
        if node is start and node.op == "Pad":
            start = nodes[node.sources[0]]
    before = upstream(nodes, [start.name])
    cut = [node for node in placeholders + lead if node.name in before]
    notes = [f"Cut {len(cut)} node(s) of pre-processing, up to {start.name} ({_census(cut) or start.op})."]
    if _leaves_unit_range(nodes, cut):
        return start.name, notes, []
    return (
        start.name,
        notes,
        [
            f"The pre-processing that was cut ({_census(cut)}) does not just bring the picture to 0..1, and the "
            f"network now gets RGB in 0..1 at {start.name}. Boxes will be wrong unless it expects that. To keep "
            "a scale and offset, give input_nodes= a node that holds RGB in 0..1 or 0..255."
        ],
    )


def fed_unit_range(nodes: Nodes, named: str, outputs: list[str]) -> tuple[Nodes, str, list[str], list[str]]:
    """Pictures come in 0..1, but the node that the user named may take 0..255. Returns as `find_input` does."""
    needed = upstream(nodes, outputs, stop=named)
    gain, last = 1.0, named
    for node in downstream(nodes, [named]):
        if node.name not in needed or last not in node.sources:
            continue
        if node.op in CONVOLUTIONS:
            break
        values = [evaluate(nodes, name) for name in node.inputs]
        if node.op in ("Mul", "RealDiv") and (factors := [value for value in values if value is not None]):
            gain *= float(np.abs(factors[0]).mean()) ** (1 if node.op == "Mul" else -1)
        last = node.name
    if gain > _GAIN_FOR_BYTES:
        return nodes, named, [], []
    found = f"{named} takes 0..255, since it is then divided by {1 / gain:.4g}, and pictures come in 0..1"
    start, notes, doubts = find_input(nodes, outputs)
    if not doubts and start != named:
        return nodes, start, notes, [f"{found}. So the network starts at {start}. Leave input_nodes= out."]
    factor = constant(f"{named}/times_255/factor", 255)
    scaled = Node(f"{named}/times_255", "Mul", (named, factor.name))
    rewired = Nodes()
    for node in nodes.values():
        rewired[node.name] = replace(node, inputs=tuple(scaled.name if name == named else name for name in node.inputs))
        if node.name == named:
            rewired.update({factor.name: factor, scaled.name: scaled})
    return rewired, named, [f"{found}. So they are multiplied by 255 first."], []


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


def _leaves_unit_range(nodes: Nodes, cut: list[Node]) -> bool:
    from_bytes = any(
        node.op.startswith("Decode") or node.attributes.get("dtype", tf.float32) != tf.float32 for node in cut
    )
    gain = 1.0
    for node in cut:
        scalars = [value for name in node.inputs if (value := evaluate(nodes, name)) is not None]
        if node.op in ("Mul", "RealDiv") and len(scalars) == 1 and scalars[0].size == 1 and scalars[0].all():
            gain *= float(scalars[0].item()) ** (1 if node.op == "Mul" else -1)
        elif node.op in ("Add", "AddV2") and len(scalars) == 1 and not scalars[0].any():
            continue
        elif not node.op.startswith(_KEEPING_VALUES):
            return False
    return bool(np.isclose(gain * 255, 1, rtol=0.01) or (gain == 1 and not from_bytes))
