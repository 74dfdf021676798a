"""A head of attention as graph_def_writer.py spells it in float, recognised and made a single node."""

from yolo2dpu.network.formats.tensorflow.constant_folding import MOST_AXES, constant_value
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network.formats.tensorflow.op_families import ATTENTION


def as_attention(nodes: Nodes, node: Node) -> Node | None:
    """The one node for Reshape(Softmax(Reshape(q) Reshape(k)^T) Reshape(v)), or None if `node` ends no such ops.

    Its attribute `sides` has what those Reshapes make of one image: of q, of k, of v, and of the result.
    """
    attended = _source(nodes, node, 0) if node.op == "Reshape" else None
    if not attended or not _is_product(attended, transposes_second=False):
        return None
    shares = _source(nodes, attended, 0)
    scores = _source(nodes, shares, 0) if shares and shares.op == "Softmax" else None
    if not scores or not _is_product(scores, transposes_second=True):
        return None
    operands = [_source(nodes, scores, 0), _source(nodes, scores, 1), _source(nodes, attended, 1)]
    reshapes = [operand for operand in operands if operand and operand.op == "Reshape"]
    if len(reshapes) < len(operands):
        return None
    sides = [_sides(nodes, reshape) for reshape in (*reshapes, node)]
    return Node(node.name, ATTENTION, tuple(reshape.inputs[0] for reshape in reshapes), {"sides": sides})


def _source(nodes: Nodes, node: Node, index: int) -> Node | None:
    """The node whose first output is the input number `index` of `node`, if there is one."""
    return nodes.get(node.inputs[index])


def _is_product(node: Node, transposes_second: bool) -> bool:
    """Whether a node multiplies two batches of matrices, the first as it is and the second as stated."""
    transposes = bool(node.attributes.get("adj_x")), bool(node.attributes.get("adj_y"))
    return node.op.startswith("BatchMatMul") and transposes == (False, transposes_second)


def _sides(nodes: Nodes, reshape: Node) -> list[int] | None:
    """The sides that a Reshape gives to each image, or None if they are not constant."""
    shape = constant_value(nodes, reshape.inputs[1])
    return None if shape is None or shape.size > MOST_AXES else list(shape.ravel()[1:].tolist())
