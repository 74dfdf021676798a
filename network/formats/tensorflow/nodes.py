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
    MOST_EXPANDED_BYTES,
    MOST_NODES,
    check_file_size,
    check_protobuf,
    check_text,
)
from yolo2dpu.network.lazy_tensorflow import tf

Message = Any  # a protobuf message

IMAGE_RANK = 4  # the axes of a batch of images

_MOST_BYTES = 1 << 30  # YOLOv3 has 248 MB
_LONGEST_LINE = 8_000_000  # protobuf's text parser takes a hundred bytes for each character of a string
_MOST_NUMPY_AXES = 64
_MOST_BYTES_PER_VALUE = 8


@dataclass(frozen=True, eq=False)
class Node:
    """One op of a TensorFlow graph, with its attributes as Python values.

    An input is `name` for a node's first output and `name:n` for another. Control inputs are dropped.
    """

    name: str
    op: str
    inputs: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sources(self) -> list[str]:
        """The names of the nodes that make the inputs."""
        return [node_of(reference) for reference in self.inputs]

    @property
    def declared_shape(self) -> list[int | None]:
        """A placeholder's shape, with None for an open side. It is empty if not even the rank is declared."""
        return self.attributes.get("shape") or []

    @property
    def may_take_images(self) -> bool:
        """Whether a placeholder has four axes, or leaves their number open."""
        return len(self.declared_shape) in (0, IMAGE_RANK)


class Dimensions(tuple[int | None, ...]):
    """An attribute that is written as a shape, and not as a list of numbers."""


class Nodes(dict[str, Node]):
    """A graph's nodes by name. `folded` caches the values that constant folding has found for them."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        super().__init__((node.name, node) for node in nodes)
        self.folded: dict[str, np.ndarray | None] = {}
        self._reserved_bytes = 0

    def add(self, node: Node) -> str:
        """Store a node, and return its name."""
        self[node.name] = node
        return node.name

    def reserve(self, byte_count: int, name: str) -> None:
        """Count the bytes about to be computed for the node `name`, and refuse a graph that needs too many in all."""
        self._reserved_bytes += byte_count
        what = f"bytes of constants that are computed, not stored, up to {name}"
        limits.enforce(self._reserved_bytes, MOST_EXPANDED_BYTES, what, "Export the model with its constants folded.")


def node_of(reference: str) -> str:
    """The node's name in a reference to one of its outputs, such as `split:1`."""
    return reference.partition(":")[0]


def output_reference(name: str, port: int | str) -> str:
    """The text by which `Node.inputs` refers to the output number `port` of the node `name`."""
    return f"{name}:{port}".removesuffix(":0")


def constant(name: str, value: Any, dtype: Any = np.float32) -> Node:
    """A Const node that holds `value` as an array of that type."""
    return Node(name, "Const", (), {"value": np.asarray(value, dtype), "dtype": np.dtype(dtype)})


def parse_file(path: Path, message: Message, expected: str) -> Message:
    """Fill an empty `message` from a binary or .pbtxt file, and return it. `expected` names the format in an error."""
    refuse_failed_download(path)
    check_file_size(path, _MOST_BYTES)
    try:
        if path.suffix.lower() == ".pbtxt":
            text = read_text(path)
            check_text(text, path)
            if re.search(f"^.{{{_LONGEST_LINE + 1}}}", text, re.MULTILINE):
                raise UserError(f"{path} has a line over the limit of {_LONGEST_LINE:,} characters. Save it as a .pb.")
            text_format.Parse(text, message)
        else:
            data = path.read_bytes()
            check_protobuf(data, message.DESCRIPTOR, path)
            message.ParseFromString(data)
    except (DecodeError, text_format.ParseError, IndexError, OverflowError, ValueError):
        raise UserError(f"{path} is truncated, or is not {expected}. Export or copy it again.") from None
    return message


def read_graph_def(path: Path) -> Message:
    """Read the GraphDef in a .pb or .pbtxt file. An empty or a huge one is refused."""
    graph_def = parse_file(path, tf.compat.v1.GraphDef(), "a frozen TensorFlow graph")
    if not graph_def.node:
        raise UserError(f"{path} has no nodes. Is it a frozen TensorFlow graph?")
    check_graph_def(graph_def, path)
    return graph_def


def check_graph_def(graph_def: Message, path: Path) -> None:
    """Refuse a GraphDef that has too many nodes, or whose constants would expand to too many bytes."""
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    limits.enforce(sum(map(len, bodies)), MOST_NODES, f"{path}, nodes", "Export the inference graph alone.")
    attributes = (attribute for body in bodies for node in body for attribute in node.attr.values())
    implied = sum(_implied_count(attribute.tensor) for attribute in attributes if attribute.HasField("tensor"))
    what = f"{path}, bytes of constants left out"
    limits.enforce(_MOST_BYTES_PER_VALUE * implied, MOST_EXPANDED_BYTES, what, "Export the model again.")


def _implied_count(tensor: Message) -> int:
    """How many values must be filled in to read a TensorProto, in which the last one listed stands for the rest."""
    listed = _listed_count(tensor)
    if listed <= 1:  # a lone value is broadcast, which costs nothing until it is used
        return 0
    return max(math.prod(_tensor_shape(tensor)) - listed, 0)


def _tensor_shape(tensor: Message) -> list[int]:
    """The sides of a TensorProto, cut off where there are already more than numpy accepts."""
    return [dimension.size for dimension in tensor.tensor_shape.dim[: _MOST_NUMPY_AXES + 1]]


def _listed_count(tensor: Message) -> int:
    """How many values a TensorProto lists one by one, in `float_val`, `int_val` and their like."""
    return sum(len(getattr(tensor, field.name)) for field in tensor.DESCRIPTOR.fields if field.name.endswith("_val"))


def _tensor_values(tensor: Message) -> np.ndarray:
    """A TensorProto as an array. A lone value is broadcast to the shape, and so takes no memory."""
    if tensor.tensor_content or _listed_count(tensor) > 1:
        return np.asarray(tf.make_ndarray(tensor))
    single = type(tensor)()
    single.CopyFrom(tensor)
    single.ClearField("tensor_shape")
    return np.broadcast_to(tf.make_ndarray(single), _tensor_shape(tensor))


def from_proto(node: Message) -> Node:
    """Convert a NodeDef to a `Node`, dropping its control inputs."""
    inputs = tuple(name.removesuffix(":0") for name in node.input if not name.startswith("^"))
    return Node(node.name, node.op, inputs, {key: _attribute_value(value) for key, value in node.attr.items()})


def _attribute_value(attribute: Message) -> Any:
    """An AttrValue as a Python value, or None if it is of a kind that no layer needs. A list keeps only integers."""
    match attribute.WhichOneof("value"):
        case "tensor":
            try:
                return _tensor_values(attribute.tensor)
            except (TypeError, ValueError, KeyError):  # handles and variants
                return None
        case "shape":
            if attribute.shape.unknown_rank:
                return None
            return [None if dimension.size < 0 else dimension.size for dimension in attribute.shape.dim]
        case "list":
            return list(attribute.list.i)
        case "s":
            return attribute.s.decode(errors="replace")
        case "func":
            return attribute.func.name
        case "i" | "f" | "b" | "type" as kind:
            return getattr(attribute, kind)
    return None
