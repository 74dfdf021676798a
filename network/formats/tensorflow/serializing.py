"""Nodes as the bytes of a GraphDef. Only the few fields that we write are declared, so TensorFlow is not needed."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

from yolo2dpu.network.formats.tensorflow.nodes import Dimensions, Message, Node

FLOAT32 = np.dtype("float32")
FLOAT64 = np.dtype("float64")
INT32 = np.dtype("int32")
TYPE_NUMBERS = {FLOAT32: 1, FLOAT64: 2, INT32: 3}  # in TensorFlow's enumeration DataType

# The parts of TensorFlow's .proto files that we write. A field is its name, number and type, and a star repeats it.
_SCHEMA = {
    "Graph": "node 1 *Node",
    "Node": "name 1 string, op 2 string, input 3 *string, attr 5 *Entry",
    "Entry": "key 1 string, value 2 Attribute",
    "Attribute": "list 1 List, s 2 bytes, i 3 int64, f 4 float, b 5 bool, type 6 int32, shape 7 Shape, tensor 8 Tensor",
    "List": "i 3 *int64, shape 7 *Shape",
    "Shape": "dim 2 *Side",
    "Side": "size 1 int64",
    "Tensor": "dtype 1 int32, tensor_shape 2 Shape, tensor_content 4 bytes, int_val 7 *int32",
}


def serialize(nodes: Iterable[Node]) -> bytes:
    """The bytes of a GraphDef of these nodes. Attributes are sorted, so the same nodes always give the same bytes."""
    graph = _graph_class()()
    for node in nodes:
        message = graph.node.add(name=node.name, op=node.op, input=node.inputs)
        for key, value in sorted(node.attributes.items()):
            attribute = message.attr.add(key=key).value
            if isinstance(value, np.ndarray):
                _fill_tensor(attribute.tensor, value)
            else:
                attribute.MergeFrom(type(attribute)(**_attribute_fields(value)))
    return bytes(graph.SerializeToString())


def _fill_tensor(tensor: Message, values: np.ndarray) -> None:
    """Store an array in an empty TensorProto: a lone int32 as a number, and all else as raw bytes."""
    tensor.MergeFrom(type(tensor)(dtype=TYPE_NUMBERS[values.dtype], tensor_shape=_shape_fields(values.shape)))
    if values.dtype == INT32 and values.ndim == 0:
        tensor.int_val.append(int(values))
    else:
        tensor.tensor_content = values.tobytes()


def _attribute_fields(value: Any) -> dict[str, Any]:
    """The fields of the AttrValue that holds a Python value other than an array."""
    match value:
        case bool():
            return {"b": value}
        case int():
            return {"i": value}
        case str():
            return {"s": value.encode()}
        case float():
            return {"f": value}
        case np.dtype():
            return {"type": TYPE_NUMBERS[value]}
        case Dimensions():
            return {"shape": _shape_fields(value)}
        case [Dimensions(), *_]:
            return {"list": {"shape": [_shape_fields(shape) for shape in value]}}
    return {"list": {"i": list(value)}}


def _shape_fields(sides: Iterable[int | None]) -> dict[str, Any]:
    """The fields of a TensorShapeProto, in which an open side is -1."""
    return {"dim": [{"size": -1 if side is None else side} for side in sides]}


@cache
def _graph_class() -> Any:
    """Build from `_SCHEMA` the protobuf class that stands in for GraphDef."""
    schema = descriptor_pb2.FileDescriptorProto(name="graph.proto", syntax="proto3")
    for message_name, declarations in _SCHEMA.items():
        message = schema.message_type.add(name=message_name)
        for declaration in declarations.split(","):
            _declare_field(message, declaration)
        if message_name == "Attribute":  # its fields are a oneof, so a zero or a false is written too
            message.oneof_decl.add(name="value")
            for field in message.field:
                field.oneof_index = 0
    return message_factory.GetMessages([schema])["Graph"]


def _declare_field(message: Message, declaration: str) -> None:
    """Add a field of `_SCHEMA`, such as "input 3 *string", to the descriptor of a message."""
    enums: Any = descriptor_pb2.FieldDescriptorProto
    name, number, starred_type = declaration.split()
    label = enums.LABEL_REPEATED if starred_type.startswith("*") else enums.LABEL_OPTIONAL
    field = message.field.add(name=name, number=int(number), label=label)
    type_name = starred_type.removeprefix("*")
    if type_name in _SCHEMA:
        field.type = enums.TYPE_MESSAGE
        field.type_name = type_name
    else:
        field.type = getattr(enums, f"TYPE_{type_name.upper()}")
