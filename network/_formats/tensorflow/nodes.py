"""TensorFlow nodes as plain Python, and their passage to and from protobuf."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from yolo2dpu.common import _limits as limits
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_text, refuse_failed_download
from yolo2dpu.network._tensorflow import tf

Message = Any


@dataclass(frozen=True, eq=False)
class Node:
    """An input is `name` for a node's first output and `name:n` for another. Control inputs are dropped."""

    name: str
    op: str
    inputs: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sources(self) -> list[str]:
        return [node_of(reference) for reference in self.inputs]


Nodes = dict[str, Node]


def node_of(reference: str) -> str:
    return reference.partition(":")[0]


def constant(name: str, value: Any, dtype: Any = np.float32) -> Node:
    return Node(name, "Const", (), {"value": np.asarray(value, dtype), "dtype": tf.as_dtype(dtype)})


def parse(path: Path, message: Message, expected: str) -> Message:
    refuse_failed_download(path)
    try:
        if path.suffix == ".pbtxt":
            text_format.Parse(read_text(path), message)
        else:
            message.ParseFromString(path.read_bytes())
    except (DecodeError, text_format.ParseError):
        raise UserError(f"{path} is truncated, or is not {expected}. Export or copy it again.") from None
    return message


def read_graph_def(path: Path) -> Message:
    graph_def = parse(path, tf.compat.v1.GraphDef(), "a frozen TensorFlow graph")
    if not graph_def.node:
        raise UserError(f"{path} has no nodes. Is it a frozen TensorFlow graph?")
    return graph_def


def from_proto(node: Message) -> Node:
    inputs = tuple(name.removesuffix(":0") for name in node.input if not name.startswith("^"))
    return Node(node.name, node.op, inputs, {key: _decoded(node, value) for key, value in node.attr.items()})


def _decoded(node: Message, attribute: Message) -> Any:
    match attribute.WhichOneof("value"):
        case "tensor":
            size = math.prod(dimension.size for dimension in attribute.tensor.tensor_shape.dim)
            limits.enforce(size, limits.PARAMETERS, f"values in {node.name}", "Export the model again.")
            try:
                return tf.make_ndarray(attribute.tensor)
            except (TypeError, ValueError):  # handles and variants, which no layer reads
                return None
        case "shape":
            shape = attribute.shape
            return None if shape.unknown_rank else [None if dim.size < 0 else dim.size for dim in shape.dim]
        case "list":
            return list(attribute.list.i)
        case "s":
            return attribute.s.decode(errors="replace")
        case "func":
            return attribute.func.name
        case "i" | "f" | "b" | "type" as kind:
            return getattr(attribute, kind)
    return None


def to_graph_def(nodes: Iterable[Node]) -> Message:
    graph_def = tf.compat.v1.GraphDef()
    for node in nodes:
        message = graph_def.node.add(name=node.name, op=node.op, input=node.inputs)
        for key, value in node.attributes.items():
            _encode(value, message.attr[key])
    return graph_def


def serialize(nodes: Iterable[Node]) -> bytes:
    return bytes(to_graph_def(nodes).SerializeToString(deterministic=True))


def _encode(value: Any, attribute: Message) -> None:
    if isinstance(value, bool):
        attribute.b = value
    elif isinstance(value, int):
        attribute.i = value
    elif isinstance(value, str):
        attribute.s = value.encode()
    elif isinstance(value, float):
        attribute.f = value
    elif isinstance(value, tf.DType):
        attribute.type = value.as_datatype_enum
    elif isinstance(value, tf.TensorShape):
        attribute.shape.CopyFrom(value.as_proto())
    elif isinstance(value, np.ndarray):
        attribute.tensor.dtype = tf.as_dtype(value.dtype).as_datatype_enum
        attribute.tensor.tensor_shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
        if value.dtype == np.int32 and not value.shape:
            attribute.tensor.int_val.append(int(value))
        else:
            attribute.tensor.tensor_content = value.tobytes()
    elif isinstance(value[0], tf.TensorShape):
        attribute.list.shape.extend(shape.as_proto() for shape in value)
    else:
        attribute.list.i.extend(value)
