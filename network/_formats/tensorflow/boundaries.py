"""Where the network proper begins and ends, in a graph with pre-processing, decoding or a loss around it."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from yolo2dpu.common._errors import UserError
from yolo2dpu.network._formats.tensorflow.constants import evaluate
from yolo2dpu.network._formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network._tensorflow import tf

CONVOLUTIONS = {"Conv2D", "DepthwiseConv2dNative", "MatMul"}
BATCH_NORMS = {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
_POOLS = {"MaxPool", "AvgPool", "Mean"}
_ACTIVATIONS = {"Relu", "Relu6", "LeakyRelu"}
_PLAIN_BEFORE = BATCH_NORMS | _POOLS | _ACTIVATIONS | {"Pad", "Reshape"}
_PLAIN_AFTER = BATCH_NORMS | _POOLS | _ACTIVATIONS
_PLAIN_AFTER |= {"BiasAdd", "Add", "AddV2", "Mul", "Pad", "ConcatV2", "ResizeNearestNeighbor"}
_KEEPING_VALUES = ("Placeholder", "Cast", "Resize", "Pad", "Reshape", "ExpandDims", "Squeeze", "Decode")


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


def _convolutions(nodes: Nodes) -> list[str]:
    found = [
        node.name
        for node in nodes.values()
        if node.op in CONVOLUTIONS and not node.name.startswith("gradient") and "/gradients/" not in node.name
        if evaluate(nodes, node.inputs[1]) is not None
    ]
    if not found:
        raise UserError("it has no convolution with constant weights. Freeze the graph, or give its checkpoint.")
    return found


def _census(nodes: Iterable[Node]) -> str:
    counts = Counter(node.op for node in nodes).most_common()
    return ", ".join(f"{count} {op}" for op, count in counts[:6]) + (", ..." if len(counts) > 6 else "")


def find_outputs(nodes: Nodes) -> tuple[list[str], list[str]]:
    """The graph's own ends if only plain layers follow its last convolutions, else their raw results."""
    convolutions = _convolutions(nodes)
    earlier = upstream(nodes, [nodes[name].inputs[0] for name in convolutions])
    last = [name for name in convolutions if name not in earlier]
    tail = downstream(nodes, last)
    used = {name for node in tail for name in node.sources}
    if all(node.op in _PLAIN_AFTER for node in tail):
        ends = {*last, *(node.name for node in tail)} - used
        return [name for name in nodes if name in ends], []
    heads = [_with_bias(nodes, tail, name) for name in last]
    cut = downstream(nodes, heads)
    return heads, [f"Cut {len(cut)} node(s) after {', '.join(heads)}, up to {cut[-1].name} ({_census(cut)})."]


def _with_bias(nodes: Nodes, tail: list[Node], name: str) -> str:
    added = False
    for node in tail:
        if name not in node.sources:
            continue
        vectors = [value for source in node.inputs if (value := evaluate(nodes, source)) is not None]
        per_channel = len(vectors) == 1 and vectors[0].shape[-1:] == (vectors[0].size,)
        adds = node.op in ("BiasAdd", "Add", "AddV2") and per_channel
        sole = sum(name in other.sources for other in tail) == 1
        normalizes = sole and node.op in ("Add", "AddV2", "Sub", "Mul") and per_channel and vectors[0].size > 1
        if node.op in BATCH_NORMS or (adds and not added) or normalizes:
            name, added = node.name, added or adds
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
    while start.op == "Pad":
        start = nodes[start.sources[0]]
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
            "a scale and offset, give input_nodes= a node that holds RGB in 0..1."
        ],
    )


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
