"""Constant folding, in numpy. Only the pure ops listed here are ever evaluated."""

import math
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np

from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network.lazy_tensorflow import tf

MOST_AXES = 8
_STEP_BYTES = 2048  # what each node counts for at least, so that the limit on bytes limits time too


def _strided_slice(node: Node, values: np.ndarray, begin: np.ndarray, end: np.ndarray, step: np.ndarray) -> Any:
    index: list[Any] = []
    for axis in range(len(begin)):
        flags = {key for key, mask in node.attributes.items() if key.endswith("_mask") and mask >> axis & 1}
        start, stop = (None if "begin_mask" in flags else begin[axis], None if "end_mask" in flags else end[axis])
        special = {"ellipsis_mask": ..., "new_axis_mask": None, "shrink_axis_mask": begin[axis]}
        index.append(next((special[key] for key in special if key in flags), slice(start, stop, step[axis])))
    return values[tuple(index)]


_PLAIN: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "AddV2": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "FloorDiv": np.floor_divide,
    "Maximum": np.maximum,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda values: 1 / np.sqrt(values),
    "Reshape": np.reshape,
    "Transpose": np.transpose,
    "ExpandDims": lambda values, axis: np.expand_dims(values, int(axis)),
    "Prod": lambda values, axes: np.prod(values, tuple(np.ravel(axes))),
    "ConcatV2": lambda *parts: np.concatenate(parts[:-1], int(parts[-1])),
    "GatherV2": lambda values, indices, axis: np.take(values, indices, int(axis)),
    "Fill": lambda shape, value: np.broadcast_to(value, tuple(shape)),
}
_WITH_NODE: dict[str, Callable[..., Any]] = {
    "Const": lambda node: node.attributes["value"],
    "Cast": lambda node, values: values.astype(tf.as_dtype(node.attributes["DstT"]).as_numpy_dtype),
    "Pack": lambda node, *parts: np.stack(parts, node.attributes.get("axis", 0)),
    "Squeeze": lambda node, values: np.squeeze(values, tuple(node.attributes.get("squeeze_dims", ())) or None),
    "StridedSlice": _strided_slice,
}


_VIEWS = {"Transpose", "ExpandDims", "Squeeze", "StridedSlice"}
_TAKING_AXES = _VIEWS | {"Reshape", "Prod"}


def evaluate(nodes: Nodes, name: str, shapes: Mapping[str, tuple[int, ...]] | None = None) -> np.ndarray | None:
    """The node's value, or None if it is not constant. `shapes` has those of the tensors that are not."""
    value = _evaluate(nodes, name, {}, nodes.folded)
    if value is not None or not shapes:
        return value
    return _evaluate(nodes, name, shapes, {})  # these hold for one input size only, so they are not kept


def _evaluate(
    nodes: Nodes, end: str, shapes: Mapping[str, tuple[int, ...]], known: MutableMapping[str, np.ndarray | None]
) -> np.ndarray | None:
    """Each node once, and without recursion."""
    stack = [(end, False)]
    while stack:
        name, ready = stack.pop()
        if (node := nodes.get(name)) is None:
            continue
        if ready:
            values = [known.get(source) for source in node.inputs]
            arguments = [value for value in values if value is not None]
            known[name] = _fold(nodes, node, arguments) if len(arguments) == len(values) else None
        elif name not in known:
            known[name] = nodes.folded.get(name)  # None for now, which also ends a loop
            if node.op == "Shape" and node.inputs[0] in shapes:
                known[name] = np.array(shapes[node.inputs[0]], np.int32)
            elif known[name] is None and (node.op in _PLAIN or node.op in _WITH_NODE):
                nodes.allow(_STEP_BYTES, name)
                stack += [(name, True), *((source, False) for source in node.inputs)]
    return known.get(end)


def _fold(nodes: Nodes, node: Node, arguments: list[np.ndarray]) -> np.ndarray | None:
    if any(argument.dtype == object for argument in arguments):  # text, which grows without a change of shape
        return None
    axes = arguments[1:] if node.op in _TAKING_AXES else arguments[:1] if node.op == "Fill" else []
    if any(argument.size > MOST_AXES for argument in axes):
        return None
    nodes.allow(_bytes_made(node, arguments), node.name)
    with np.errstate(all="ignore"):
        result = _PLAIN[node.op](*arguments) if node.op in _PLAIN else _WITH_NODE[node.op](node, *arguments)
    return None if result is None else np.asarray(result)


def _bytes_made(node: Node, arguments: list[np.ndarray]) -> int:
    """At most. One value that stands for a whole tensor counts in full, since whatever reads it will expand it."""
    match node.op:
        case "Const":
            value = node.attributes["value"]
            return int(value.nbytes) if value is not None and not any(value.strides) else 0
        case "Cast":
            return int(arguments[0].size * tf.as_dtype(node.attributes["DstT"]).size)
        case op if op in _VIEWS:
            return 0
        case "Fill":
            count = abs(math.prod(arguments[0].tolist()))
        case "GatherV2":
            count = arguments[0].size // max(arguments[0].shape[int(arguments[2])], 1) * arguments[1].size
        case "ConcatV2" | "Pack" | "Reshape" | "Prod":
            count = sum(argument.size for argument in arguments)
        case _:
            count = math.prod(np.broadcast_shapes(*(argument.shape for argument in arguments)))
    return int(count) * max(argument.itemsize for argument in arguments)
