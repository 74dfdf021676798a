"""What is in a model file as it stands, YOLO or not: inputs, outputs, op counts and work."""

import math
import struct
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import first_bytes, refuse_failed_download
from yolo2dpu.network._cost import total_operations
from yolo2dpu.network._formats.tensorflow.boundaries import CONVOLUTIONS
from yolo2dpu.network._formats.tensorflow.deploy import translate_deploy
from yolo2dpu.network._formats.tensorflow.nodes import Message, from_proto, node_of, read_graph_def, to_graph_def
from yolo2dpu.network._formats.tensorflow.stock_writer import stock_nodes
from yolo2dpu.network._graph import Graph
from yolo2dpu.network._tensorflow import tf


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


def _type_text(number: int) -> str:
    name = tf.as_dtype(number).name
    return f"{ {'float32': 'float', 'float64': 'double'}.get(name, name) }({number})"


def summarize_graph_def(path: Path, size: tuple[int, int] = (416, 416)) -> Summary:
    """Work is counted for one image, with `size` standing in for sides that the graph leaves open."""
    graph_def = read_graph_def(path)
    return _summary(graph_def, _operations(graph_def, size))


def summarize_as_frozen(graph: Graph) -> Summary:
    """What its frozen.pb holds."""
    nodes = (replace(node, attributes={}) if node.op == "Const" else node for node in stock_nodes(graph))
    return _summary(to_graph_def(nodes), total_operations(graph))


def _summary(graph_def: Message, operations: int | None) -> Summary:
    used = {node_of(name.lstrip("^")) for node in graph_def.node for name in node.input}
    placeholders = [from_proto(node) for node in graph_def.node if node.op == "Placeholder"]
    ends = [node for node in graph_def.node if node.name not in used]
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
        dict(Counter(sorted(node.op for node in graph_def.node)).most_common()),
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
    except (UserError, ValueError, TypeError, tf.errors.OpError):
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
    from tensorflow.lite.python import schema_py_generated as schema

    refuse_failed_download(path)
    try:
        if first_bytes(path)[4:8] != b"TFL3":
            raise ValueError
        model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    except (ValueError, IndexError, TypeError, struct.error):
        raise UserError(f"{path} is truncated, or is not a TensorFlow Lite model. Export it again.") from None
    op_names, type_names = (
        {number: name for name, number in vars(enum).items() if name.isupper()}
        for enum in (schema.BuiltinOperator, schema.TensorType)
    )
    kinds = [op_names.get(max(code.builtinCode, code.deprecatedBuiltinCode), "UNKNOWN") for code in model.operatorCodes]
    graph = model.subgraphs[0]
    shapes: list[list[int]] = [[] if tensor.shape is None else tensor.shape.tolist() for tensor in graph.tensors]
    names = [(tensor.name or b"").decode(errors="replace") for tensor in graph.tensors]
    makers = {index: kinds[op.opcodeIndex] for op in graph.operators for index in op.outputs}
    return Summary(
        [
            {"name": names[index], "type": type_names[graph.tensors[index].type].lower(), "shape": shapes[index]}
            for index in graph.inputs
        ],
        [{"name": names[index], "op": makers.get(index, "INPUT")} for index in graph.outputs],
        dict(Counter(sorted(kinds[op.opcodeIndex] for op in graph.operators)).most_common()),
        sum(
            _work(shapes[op.outputs[0]][1:], shapes[op.inputs[1]])
            for op in graph.operators
            if kinds[op.opcodeIndex] in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
        ),
    )
