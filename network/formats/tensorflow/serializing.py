"""Nodes as the bytes of a GraphDef. Only the few fields that we write are declared, so TensorFlow is not needed."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

from yolo2dpu.network.formats.tensorflow.nodes import Dimensions, Node

FLOAT32, FLOAT64, INT32 = (np.dtype(name) for name in ("float32", "float64", "int32"))
TYPE_NUMBERS = {FLOAT32: 1, FLOAT64: 2, INT32: 3}

# Each message's fields: the name, number and type. A star marks a repeated one.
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


@cache
def _graph_class() -> Any:
    schema = descriptor_pb2.FileDescriptorProto(name="graph.proto", syntax="proto3")
    kinds: Any = descriptor_pb2.FieldDescriptorProto
    for title, fields in _SCHEMA.items():
        message = schema.message_type.add(name=title)
        for name, number, kind in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if kind[0] == "*" else kinds.LABEL_OPTIONAL
            field, kind = message.field.add(name=name, number=int(number), label=label), kind.lstrip("*")
            if kind in _SCHEMA:
                field.type, field.type_name = kinds.TYPE_MESSAGE, kind
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            if title == "Attribute":
                field.oneof_index = 0
        if title == "Attribute":
            message.oneof_decl.add(name="value")
    return message_factory.GetMessages([schema])["Graph"]


def serialize(nodes: Iterable[Node]) -> bytes:
    graph = _graph_class()()
    for node in nodes:
        message = graph.node.add(name=node.name, op=node.op, input=node.inputs)
        for key, value in sorted(node.attributes.items()):
            _encode(value, message.attr.add(key=key).value)
    return bytes(graph.SerializeToString())


def _shape(sides: Iterable[int | None]) -> dict[str, Any]:
    return {"dim": [{"size": -1 if side is None else side} for side in sides]}


def _encode(value: Any, attribute: Any) -> None:
    fields: dict[str, Any]
    match value:
        case bool():
            fields = {"b": value}
        case int():
            fields = {"i": value}
        case str():
            fields = {"s": value.encode()}
        case float():
            fields = {"f": value}
        case np.dtype():
            fields = {"type": TYPE_NUMBERS[value]}
        case Dimensions():
            fields = {"shape": _shape(value)}
        case np.ndarray():
            tensor = attribute.tensor
            tensor.MergeFrom(type(tensor)(dtype=TYPE_NUMBERS[value.dtype], tensor_shape=_shape(value.shape)))
            if value.dtype == INT32 and not value.shape:
                tensor.int_val.append(int(value))
            else:
                tensor.tensor_content = value.tobytes()
            return
        case [Dimensions(), *_]:
            fields = {"list": {"shape": list(map(_shape, value))}}
        case _:
            fields = {"list": {"i": list(value)}}
    attribute.MergeFrom(type(attribute)(**fields))
