"""What the nodes that are cut off before the first convolution do to a pixel."""

from typing import NamedTuple

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.preprocessing import Preprocessing
from yolo2dpu.network.formats.tensorflow.constant_folding import constant_value
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network.formats.tensorflow.op_families import ARITHMETIC
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.pixels import Pixels

# How the names of ops begin: those at which pictures enter a graph, and those that leave a pixel's value as it is.
_PICTURE_SOURCES = ("Placeholder", "Decode", "Iterator", "QueueDequeue")
_KEEPING_VALUES = ("Cast", "Resize", "Pad", "Reshape", "ExpandDims", "Squeeze")
_COLOURS = 3
_UNIT_RANGE_TOLERANCE = 0.01  # so that dividing by 256 counts as dividing by 255


class _AffineStep(NamedTuple):
    """A node that computes `source * gain + offset`. Each array has one value, or one for each colour."""

    source: str
    gain: np.ndarray
    offset: np.ndarray


def pixels_at(nodes: Nodes, start: str, origin: str | None = None) -> Pixels | Node:
    """Describe the pixels that the node `start` holds, if pictures enter at `origin` or else at the graph's own source.

    If a node between them does more than scale, shift, reverse the channels or move pixels, the last such is returned.
    """
    # The walk goes backwards, and these always describe the way from `node` to `start`.
    gain = np.ones(1)
    offset = np.zeros(1)
    reverses = False
    node = nodes[start]
    seen = set()
    while node.name != origin and not node.op.startswith(_PICTURE_SOURCES):
        if node.name in seen:
            raise UserError(f"its node {node.name} depends on itself. Export the model again.")
        seen.add(node.name)
        source = node.sources[0] if node.sources else ""
        if step := _as_affine_step(nodes, node):
            source = step.source
            direction = -1 if reverses else 1
            offset = gain * step.offset[::direction] + offset
            gain = gain * step.gain[::direction]
        elif _reverses_channels(nodes, node):
            reverses = not reverses
        elif not node.op.startswith(_KEEPING_VALUES):
            return node
        node = nodes[source]
    pixels = Preprocessing(gain, offset, reverses).pixels(Pixels(), _holds_bytes(node))
    is_unit_range = not any(pixels.mean) and np.allclose(pixels.std, pixels.input_range, rtol=_UNIT_RANGE_TOLERANCE)
    return Pixels() if is_unit_range else pixels


def _as_affine_step(nodes: Nodes, node: Node) -> _AffineStep | None:
    """Describe arithmetic with a constant that has one value, or one for each colour. None for any other node."""
    if node.op not in ARITHMETIC:
        return None
    left, right = [constant_value(nodes, name) for name in node.inputs]
    image_is_left = left is None
    source = node.sources[0] if image_is_left else node.sources[1]
    operand = right if image_is_left else left
    if operand is None or not (operand.size == 1 or operand.size == operand.shape[-1] == _COLOURS):
        return None
    vector = operand.ravel().astype(np.float64)
    one = np.ones(1)
    zero = np.zeros(1)
    match node.op:
        case "Sub":
            return _AffineStep(source, one, -vector) if image_is_left else _AffineStep(source, -one, vector)
        case "Mul":
            return _AffineStep(source, vector, zero) if vector.all() else None
        case "RealDiv":
            return _AffineStep(source, 1 / vector, zero) if image_is_left and vector.all() else None
    return _AffineStep(source, one, vector)


def _reverses_channels(nodes: Nodes, node: Node) -> bool:
    """Whether a node turns RGB into BGR, by `tf.reverse`, `tf.gather` or `image[..., ::-1]`."""
    values = [constant_value(nodes, name) for name in node.inputs[1:]]
    arguments = [np.asarray(value).ravel().tolist() for value in values]
    match node.op, arguments:
        case ("ReverseV2", [[-1 | 3]]) | ("GatherV2", [[2, 1, 0], [-1 | 3]]):
            return True
        case "StridedSlice", [begin, end, [*other_steps, -1]]:
            return not any(begin + end) and set(other_steps) == {1}
    return False


def _holds_bytes(node: Node) -> bool:
    """Whether a node gives pixels in 0..255: it decodes a picture, has the type uint8, or casts from that."""
    dtype = node.attributes.get("SrcT", node.attributes.get("dtype"))
    return node.op.startswith("Decode") or dtype == tf.uint8
