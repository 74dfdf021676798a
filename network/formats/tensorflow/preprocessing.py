"""What the nodes that are cut off before the first convolution do to a pixel."""

import numpy as np

from yolo2dpu.network.formats.preprocessing import Preprocessing
from yolo2dpu.network.formats.tensorflow.constant_folding import evaluate
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.pixels import Pixels

_SOURCES = "Placeholder", "Decode", "Iterator", "QueueDequeue"
_KEEPING_VALUES = "Cast", "Resize", "Pad", "Reshape", "ExpandDims", "Squeeze"


def pixels_at(nodes: Nodes, start: str, origin: str | None = None) -> Pixels | Node:
    """What `start` holds if the picture enters at `origin`, or else the first node back that is no plain step."""
    gain, offset, reverses, node = np.ones(1), np.zeros(1), False, nodes[start]
    while node.name != origin and not node.op.startswith(_SOURCES):
        source = node.sources[0] if node.sources else ""
        if step := _as_affine(nodes, node):
            source, factor, term = step
            order = -1 if reverses else 1
            gain, offset = gain * factor[::order], gain * term[::order] + offset
        elif _reverses_channels(nodes, node):
            reverses = not reverses
        elif not node.op.startswith(_KEEPING_VALUES):
            return node
        node = nodes[source]
    pixels = Preprocessing(gain, offset, reverses).pixels(Pixels(), _holds_bytes(node))
    leaves_unit_range = not any(pixels.mean) and np.allclose(pixels.std, pixels.input_range, rtol=0.01)
    return Pixels() if leaves_unit_range else pixels


def _as_affine(nodes: Nodes, node: Node) -> tuple[str, np.ndarray, np.ndarray] | None:
    """The source, gain and offset of arithmetic with a constant that has one value, or one for each colour."""
    if node.op not in ("Add", "AddV2", "BiasAdd", "Sub", "Mul", "RealDiv"):
        return None
    first, second = (evaluate(nodes, name) for name in node.inputs)
    source, value = (node.sources[0], second) if first is None else (node.sources[1], first)
    if value is None or not (value.size == 1 or value.size == value.shape[-1] == 3):
        return None
    vector, one, zero = value.ravel().astype(np.float64), np.ones(1), np.zeros(1)
    match node.op:
        case "Sub":
            return (source, one, -vector) if first is None else (source, -one, vector)
        case "Mul":
            return (source, vector, zero) if vector.all() else None
        case "RealDiv":
            return (source, 1 / vector, zero) if first is None and vector.all() else None
    return source, one, vector


def _reverses_channels(nodes: Nodes, node: Node) -> bool:
    arguments = [np.ravel(np.asarray(evaluate(nodes, name))).tolist() for name in node.inputs[1:]]
    match node.op, arguments:
        case ("ReverseV2", [[-1 | 3]]) | ("GatherV2", [[2, 1, 0], [-1 | 3]]):
            return True
        case "StridedSlice", [begin, end, [*others, -1]]:
            return not any(begin + end) and set(others) == {1}
    return False


def _holds_bytes(node: Node) -> bool:
    return node.op.startswith("Decode") or node.attributes.get("SrcT", node.attributes.get("dtype")) == tf.uint8
