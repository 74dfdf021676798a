"""What is in a model file as it stands, YOLO or not: inputs, outputs, op counts and work."""

import math
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes, refuse_failed_download
from yolo2dpu.network.cost import total_operations
from yolo2dpu.network.formats.tensorflow.boundaries import CONVOLUTIONS
from yolo2dpu.network.formats.tensorflow.constant_folding import MOST_AXES
from yolo2dpu.network.formats.tensorflow.deploy import translate_deploy
from yolo2dpu.network.formats.tensorflow.guards import MALFORMED, NODES, check_file_size, well_formed
from yolo2dpu.network.formats.tensorflow.nodes import Message, Node, from_proto, node_of, read_graph_def
from yolo2dpu.network.formats.tensorflow.serializing import TYPE_NUMBERS
from yolo2dpu.network.formats.tensorflow.stock_writer import stock_nodes
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.lazy_tensorflow import tf

_MOST_TFLITE_BYTES = 1 << 30
_MOST_TFLITE_ENDS = 100


@dataclass(frozen=True)
class Summary:
    inputs: list[dict[str, Any]]  # name, type and shape
    outputs: list[dict[str, str]]  # name and op
    op_counts: dict[str, int]
    operations: int | None  # None where shapes cannot be inferred

    def lines(self) -> list[str]:
        """In the format of `decent_q inspect`, which scripts parse."""
        inputs = [
            f"(name={item['name']}, type={item['type']}, shape={_shape_text(item['shape'])}) " for item in self.inputs
        ]
        outputs = [f"(name={item['name']}, op={item['op']}) " for item in self.outputs]
        return [
            "Op types used: " + ", ".join(f"{count} {op}" for op, count in self.op_counts.items()),
            "",
            f"Found {len(inputs)} possible inputs: {''.join(inputs)}" if inputs else "No inputs found.",
            f"Found {len(outputs)} possible outputs: {''.join(outputs)}" if outputs else "No outputs found.",
        ]


def _shape_text(shape: list[int | None] | None) -> str:
    return "None" if shape is None else f"[{','.join('?' if side is None else str(side) for side in shape)}]"


def _type_text(kind: int | np.dtype) -> str:
    """A file has TensorFlow's number for it, and our own nodes have numpy's type."""
    name, number = (kind.name, TYPE_NUMBERS[kind]) if isinstance(kind, np.dtype) else (tf.as_dtype(kind).name, kind)
    return f"{ {'float32': 'float', 'float64': 'double'}.get(name, name) }({number})"


def summarize_graph_def(path: Path, size: tuple[int, int] = (416, 416)) -> Summary:
    """Work is counted for one image, with `size` standing in for sides that the graph leaves open."""
    with well_formed(path):
        graph_def = read_graph_def(path)
        outline = [
            from_proto(node) if node.op == "Placeholder" else Node(node.name, node.op, tuple(node.input))
            for node in graph_def.node
        ]
        return _summary(outline, _operations(graph_def, size))


def summarize_as_frozen(graph: Graph) -> Summary:
    """What its frozen.pb holds."""
    return _summary(stock_nodes(graph), total_operations(graph))


def _summary(nodes: list[Node], operations: int | None) -> Summary:
    used = {node_of(name.lstrip("^")) for node in nodes for name in node.inputs}
    placeholders = [node for node in nodes if node.op == "Placeholder"]
    ends = [node for node in nodes if node.name not in used]
    return Summary(
        [
            {"name": node.name, "type": _type_text(node.attributes["dtype"]), "shape": node.attributes.get("shape")}
            for node in placeholders
        ],
        [
            {"name": node.name, "op": node.op}
            for node in ends
            if node.op not in ("Const", "Assign", "NoOp", "Placeholder")
        ],
        dict(Counter(sorted(node.op for node in nodes)).most_common()),
        operations,
    )


def _operations(graph_def: Message, size: tuple[int, int]) -> int | None:
    try:
        if any("opos" in node.attr for node in graph_def.node):
            return total_operations(translate_deploy(map(from_proto, graph_def.node)))
        graph = _with_inferred_shapes(graph_def, size)
        return sum(
            _work(op.outputs[0].shape.as_list()[1:], op.inputs[1].shape.as_list())
            for op in graph.get_operations()
            if op.type in CONVOLUTIONS
        )
    except (UserError, tf.errors.OpError, *MALFORMED):
        return None


def _work(output: list[int], weights: list[int]) -> int:
    return 2 * math.prod(output[:-1]) * math.prod(weights)


def _with_inferred_shapes(original: Message, size: tuple[int, int]) -> Any:
    """Importing a graph infers its shapes and runs nothing."""
    graph_def = tf.compat.v1.GraphDef()
    graph_def.CopyFrom(original)
    for node in graph_def.node:
        node.attr.pop("_output_shapes", None)
        if node.op == "FixNeuron":
            node.op = "Identity"
            node.ClearField("attr")
            node.attr["T"].type = tf.float32.as_datatype_enum
        elif node.op == "Placeholder":
            for dimension, side in zip(node.attr["shape"].shape.dim, (1, size[1], size[0]), strict=False):
                dimension.size = side if dimension.size < 0 else dimension.size
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(graph_def, name="")
    return graph


def summarize_tflite(path: Path) -> Summary:
    refuse_failed_download(path)
    check_file_size(path, _MOST_TFLITE_BYTES)
    try:
        if first_bytes(path)[4:8] != b"TFL3":
            raise ValueError
        return _tflite_summary(path)
    except (struct.error, *MALFORMED):
        raise UserError(f"{path} is truncated, or is not a TensorFlow Lite model. Export it again.") from None


def _tflite_summary(path: Path) -> Summary:
    """Only what is needed is unpacked, since the entries of a flat buffer can all share one large table."""
    from tensorflow.lite.python import schema_py_generated as schema

    model = schema.Model.GetRootAs(path.read_bytes(), 0)
    graph = model.Subgraphs(0)
    fix = "Is it the right file?"
    limits.enforce(graph.OperatorsLength(), NODES // 4, f"{path}, operators", fix)
    limits.enforce(graph.InputsLength() + graph.OutputsLength(), _MOST_TFLITE_ENDS, f"{path}, inputs and outputs", fix)
    op_names, type_names = (
        {number: name for name, number in vars(enum).items() if name.isupper()}
        for enum in (schema.BuiltinOperator, schema.TensorType)
    )

    def kind(op: Any) -> str:
        code = model.OperatorCodes(op.OpcodeIndex())
        return str(op_names.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "UNKNOWN"))

    def shape(index: int) -> list[int]:
        tensor = graph.Tensors(index)
        return [tensor.Shape(axis) for axis in range(min(tensor.ShapeLength(), MOST_AXES))]

    def name(index: int) -> str:
        return str((graph.Tensors(index).Name() or b"")[:1000].decode(errors="replace"))

    ops = [(kind(op), op) for op in map(graph.Operators, range(graph.OperatorsLength()))]
    makers = {op.Outputs(port): made for made, op in ops for port in range(min(op.OutputsLength(), MOST_AXES))}
    return Summary(
        [
            {"name": name(index), "type": type_names[graph.Tensors(index).Type()].lower(), "shape": shape(index)}
            for index in map(graph.Inputs, range(graph.InputsLength()))
        ],
        [
            {"name": name(index), "op": makers.get(index, "INPUT")}
            for index in map(graph.Outputs, range(graph.OutputsLength()))
        ],
        dict(Counter(sorted(made for made, _ in ops)).most_common()),
        sum(
            _work(shape(op.Outputs(0))[1:], shape(op.Inputs(1)))
            for made, op in ops
            if made in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
        ),
    )
