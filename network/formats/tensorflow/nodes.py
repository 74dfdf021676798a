"""TensorFlow nodes as plain Python, and how they are read from protobuf."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_text, refuse_failed_download
from yolo2dpu.network.formats.tensorflow.guards import (
    EXPANDED_BYTES,
    NODES,
    check_file_size,
    check_protobuf,
    check_text,
)
from yolo2dpu.network.lazy_tensorflow import tf

Message = Any

_MOST_BYTES = 1 << 30  # YOLOv3 has 248 MB
_LONGEST_LINE = 8_000_000  # protobuf's text parser takes a hundred bytes for each character of a string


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


class Dimensions(tuple[int | None, ...]):
    """An attribute that is a shape, and not a list of numbers."""


class Nodes(dict[str, Node]):
    """A graph's nodes by name, with what `constants.evaluate` has made of them so far."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        super().__init__((node.name, node) for node in nodes)
        self.folded: dict[str, np.ndarray | None] = {}
        self._expanded = 0

    def allow(self, size: int, name: str) -> None:
        """Call before making that many bytes of values that the file does not store."""
        self._expanded += size
        what = f"bytes of constants that are computed, not stored, up to {name}"
        limits.enforce(self._expanded, EXPANDED_BYTES, what, "Export the model with its constants folded.")


def node_of(reference: str) -> str:
    return reference.partition(":")[0]


def constant(name: str, value: Any, dtype: Any = np.float32) -> Node:
    return Node(name, "Const", (), {"value": np.asarray(value, dtype), "dtype": np.dtype(dtype)})


def parse(path: Path, message: Message, expected: str) -> Message:
    refuse_failed_download(path)
    check_file_size(path, _MOST_BYTES)
    try:
        if path.suffix.lower() == ".pbtxt":
            check_text(text := read_text(path), path)
            if re.search(f"^.{{{_LONGEST_LINE + 1}}}", text, re.MULTILINE):
                raise UserError(f"{path} has a line over the limit of {_LONGEST_LINE:,} characters. Save it as a .pb.")
            text_format.Parse(text, message)
        else:
            check_protobuf(data := path.read_bytes(), message.DESCRIPTOR, path)
            message.ParseFromString(data)
    except (DecodeError, text_format.ParseError, IndexError, OverflowError, ValueError):
        raise UserError(f"{path} is truncated, or is not {expected}. Export or copy it again.") from None
    return message


def read_graph_def(path: Path) -> Message:
    graph_def = parse(path, tf.compat.v1.GraphDef(), "a frozen TensorFlow graph")
    if not graph_def.node:
        raise UserError(f"{path} has no nodes. Is it a frozen TensorFlow graph?")
    check_graph_def(graph_def, path)
    return graph_def


def check_graph_def(graph_def: Message, path: Path) -> None:
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    limits.enforce(sum(map(len, bodies)), NODES, f"{path}, nodes", "Export the inference graph alone.")
    attributes = (attribute for body in bodies for node in body for attribute in node.attr.values())
    tensors = (attribute.tensor for attribute in attributes if attribute.HasField("tensor"))
    # The last value listed stands for all that follow it. A lone one costs nothing until it is used.
    missing = sum(max(math.prod(_shape(tensor)) - count, 0) for tensor in tensors if (count := _listed(tensor)) > 1)
    limits.enforce(8 * missing, EXPANDED_BYTES, f"{path}, bytes of constants left out", "Export the model again.")


def _shape(tensor: Message) -> list[int]:
    return [dimension.size for dimension in tensor.tensor_shape.dim[:65]]  # numpy refuses more than 64


def _listed(tensor: Message) -> int:
    return sum(len(getattr(tensor, field.name)) for field in tensor.DESCRIPTOR.fields if field.name.endswith("_val"))


def _array(tensor: Message) -> np.ndarray:
    if tensor.tensor_content or _listed(tensor) > 1:
        return np.asarray(tf.make_ndarray(tensor))
    single = type(tensor)()
    single.CopyFrom(tensor)
    single.ClearField("tensor_shape")
    return np.broadcast_to(tf.make_ndarray(single), _shape(tensor))


def from_proto(node: Message) -> Node:
    inputs = tuple(name.removesuffix(":0") for name in node.input if not name.startswith("^"))
    return Node(node.name, node.op, inputs, {key: _decoded(value) for key, value in node.attr.items()})


def _decoded(attribute: Message) -> Any:
    match attribute.WhichOneof("value"):
        case "tensor":
            try:
                return _array(attribute.tensor)
            except (TypeError, ValueError, KeyError):  # handles and variants, which no layer reads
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
