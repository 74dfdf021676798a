"""What is in a model file as it stands, YOLO or not: inputs, outputs, op counts and work."""

import math
import struct
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.board.model.preprocessing import Size
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes, refuse_failed_download
from yolo2dpu.network.cost import total_operations
from yolo2dpu.network.formats.tensorflow.constant_folding import MOST_AXES
from yolo2dpu.network.formats.tensorflow.deploy import translate_deploy
from yolo2dpu.network.formats.tensorflow.graph_def_writer import graph_def_nodes
from yolo2dpu.network.formats.tensorflow.guards import MALFORMED, MOST_NODES, check_file_size, well_formed
from yolo2dpu.network.formats.tensorflow.nodes import Message, Node, from_proto, node_of, read_graph_def
from yolo2dpu.network.formats.tensorflow.op_families import CONVOLUTIONS
from yolo2dpu.network.formats.tensorflow.serializing import TYPE_NUMBERS
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.lazy_tensorflow import tf

_NOT_OUTPUTS = ("Const", "Assign", "NoOp", "Placeholder")  # even where nothing reads them
_TENSORFLOW_TYPE_NAMES = {"float32": "float", "float64": "double"}

_MOST_TFLITE_BYTES = 1 << 30
_MOST_TFLITE_OPERATORS = MOST_NODES // 4
_MOST_TFLITE_ENDS = 100
_LONGEST_TFLITE_NAME = 1000
_TFLITE_IDENTIFIER = b"TFL3"  # it follows the first four bytes
_TFLITE_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


@dataclass(frozen=True)
class Summary:
    """What `inspect` says of a model file's nodes. The fields' names are keys of inspect.json."""

    inputs: list[dict[str, Any]]  # name, type and shape
    outputs: list[dict[str, str]]  # name and op
    op_counts: dict[str, int]  # the commonest first
    operations: int | None  # multiplications and additions for one image, or None if shapes cannot be inferred

    def lines(self) -> list[str]:
        """The summary as text in the format of `decent_q inspect`, which scripts parse."""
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
    """A shape as `decent_q inspect` prints it, such as [?,416,416,3]."""
    if shape is None:
        return "None"
    sides = ["?" if side is None else str(side) for side in shape]
    return f"[{','.join(sides)}]"


def _type_text(dtype: int | np.dtype) -> str:
    """A type as `decent_q inspect` prints it, such as float(1). A file gives TensorFlow's number, our nodes a dtype."""
    if isinstance(dtype, np.dtype):
        name = dtype.name
        number = TYPE_NUMBERS[dtype]
    else:
        name = tf.as_dtype(dtype).name
        number = dtype
    return f"{_TENSORFLOW_TYPE_NAMES.get(name, name)}({number})"


def _op_counts(ops: Iterable[str]) -> dict[str, int]:
    """How often each op occurs, the commonest first, and equally common ones by name."""
    return dict(Counter(sorted(ops)).most_common())


def _convolution_operations(output_shape: list[int], weights_shape: list[int]) -> int:
    """The multiplications and additions of a convolution for one image. `output_shape` begins with the batch."""
    pixels = math.prod(output_shape[1:-1])
    return 2 * pixels * math.prod(weights_shape)


def summarize_graph_def(path: Path, size: Size = (416, 416)) -> Summary:
    """Summarize a float or quantized GraphDef file. The width and height `size` stand in for sides left open."""
    with well_formed(path):
        graph_def = read_graph_def(path)
        # Only the placeholders' attributes are needed, so no weights are decoded.
        nodes = [
            from_proto(node) if node.op == "Placeholder" else Node(node.name, node.op, tuple(node.input))
            for node in graph_def.node
        ]
        return _summarize_nodes(nodes, _count_operations(graph_def, size))


def summarize_as_frozen(graph: Graph) -> Summary:
    """Summarize the frozen.pb that would be written for a graph."""
    return _summarize_nodes(graph_def_nodes(graph), total_operations(graph))


def _summarize_nodes(nodes: list[Node], operations: int | None) -> Summary:
    """Summarize a graph whose inputs are its placeholders, and whose outputs are the nodes that nothing reads."""
    used = {node_of(name.lstrip("^")) for node in nodes for name in node.inputs}
    inputs = [
        {"name": node.name, "type": _type_text(node.attributes["dtype"]), "shape": node.attributes.get("shape")}
        for node in nodes
        if node.op == "Placeholder"
    ]
    unread = [node for node in nodes if node.name not in used]
    outputs = [{"name": node.name, "op": node.op} for node in unread if node.op not in _NOT_OUTPUTS]
    return Summary(inputs, outputs, _op_counts(node.op for node in nodes), operations)


def _count_operations(graph_def: Message, size: Size) -> int | None:
    """The multiplications and additions of a GraphDef for one image, or None if its shapes cannot be inferred."""
    try:
        if any("opos" in node.attr for node in graph_def.node):  # a deploy model, which TensorFlow cannot load
            return total_operations(translate_deploy(map(from_proto, graph_def.node)))
        graph = _with_inferred_shapes(graph_def, size)
        return sum(
            _convolution_operations(op.outputs[0].shape.as_list(), op.inputs[1].shape.as_list())
            for op in graph.get_operations()
            if op.type in CONVOLUTIONS
        )
    except (UserError, tf.errors.OpError, *MALFORMED):
        return None


def _with_inferred_shapes(original: Message, size: Size) -> Any:
    """Import a GraphDef as a `tf.Graph`, which infers its shapes and runs nothing. Open sides are taken from `size`."""
    width, height = size
    graph_def = tf.compat.v1.GraphDef()
    graph_def.CopyFrom(original)
    for node in graph_def.node:
        node.attr.pop("_output_shapes", None)
        if node.op == "FixNeuron":  # the vendor's rounding, which TensorFlow lacks
            node.op = "Identity"
            node.ClearField("attr")
            node.attr["T"].type = tf.float32.as_datatype_enum
        elif node.op == "Placeholder":
            for dimension, side in zip(node.attr["shape"].shape.dim, (1, height, width), strict=False):
                if dimension.size < 0:
                    dimension.size = side
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(graph_def, name="")
    return graph


def summarize_tflite(path: Path) -> Summary:
    """Summarize the first subgraph of a TensorFlow Lite file."""
    refuse_failed_download(path)
    check_file_size(path, _MOST_TFLITE_BYTES)
    try:
        if not first_bytes(path).startswith(_TFLITE_IDENTIFIER, 4):
            raise ValueError("it lacks TensorFlow Lite's identifier")
        return _TfliteGraph(path).summarize()
    except (struct.error, *MALFORMED):
        raise UserError(f"{path} is truncated, or is not a TensorFlow Lite model. Export it again.") from None


class _TfliteGraph:
    """The first subgraph of a TensorFlow Lite file, whose tensors are known by their indices.

    Only what is needed is unpacked, since the entries of a flat buffer can all share one large table.
    """

    def __init__(self, path: Path) -> None:
        from tensorflow.lite.python import schema_py_generated as schema

        self._model = schema.Model.GetRootAs(path.read_bytes(), 0)
        self._graph = self._model.Subgraphs(0)
        self._op_names = _enum_names(schema.BuiltinOperator)
        self._type_names = _enum_names(schema.TensorType)
        fix = "Is it the right file?"
        limits.enforce(self._graph.OperatorsLength(), _MOST_TFLITE_OPERATORS, f"{path}, operators", fix)
        end_count = self._graph.InputsLength() + self._graph.OutputsLength()
        limits.enforce(end_count, _MOST_TFLITE_ENDS, f"{path}, inputs and outputs", fix)

    def summarize(self) -> Summary:
        """List the subgraph's inputs and outputs, and count its ops and their work."""
        graph = self._graph
        ops = []
        op_of_tensor = {}
        operations = 0
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            op = self._op_name(operator)
            ops.append(op)
            for port in range(min(operator.OutputsLength(), MOST_AXES)):
                op_of_tensor[operator.Outputs(port)] = op
            if op in _TFLITE_CONVOLUTIONS:
                operations += _convolution_operations(self._shape(operator.Outputs(0)), self._shape(operator.Inputs(1)))
        inputs = [
            {"name": self._name(tensor), "type": self._type_name(tensor), "shape": self._shape(tensor)}
            for tensor in map(graph.Inputs, range(graph.InputsLength()))
        ]
        outputs = [
            {"name": self._name(tensor), "op": op_of_tensor.get(tensor, "INPUT")}
            for tensor in map(graph.Outputs, range(graph.OutputsLength()))
        ]
        return Summary(inputs, outputs, _op_counts(ops), operations)

    def _op_name(self, operator: Any) -> str:
        """What an operator does, such as CONV_2D. Old files and new ones have its code in different fields."""
        code = self._model.OperatorCodes(operator.OpcodeIndex())
        return self._op_names.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "UNKNOWN")

    def _name(self, tensor: int) -> str:
        """A tensor's name, cut short if it is very long."""
        name: bytes = self._graph.Tensors(tensor).Name() or b""
        return name[:_LONGEST_TFLITE_NAME].decode(errors="replace")

    def _type_name(self, tensor: int) -> str:
        """The type of a tensor's values, such as float32."""
        return self._type_names[self._graph.Tensors(tensor).Type()].lower()

    def _shape(self, tensor: int) -> list[int]:
        """A tensor's sides, up to `MOST_AXES` of them."""
        table = self._graph.Tensors(tensor)
        return [table.Shape(axis) for axis in range(min(table.ShapeLength(), MOST_AXES))]


def _enum_names(enum: type) -> dict[int, str]:
    """The name of each member of an enumeration that flatbuffers generated, by its number."""
    return {number: name for name, number in vars(enum).items() if name.isupper()}
