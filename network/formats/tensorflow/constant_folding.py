"""Constant folding, in numpy. Only the pure ops listed here are ever computed."""

import math
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np

from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network.lazy_tensorflow import tf

MOST_AXES = 8
_LEAST_BYTES_PER_NODE = 2048  # what each node counts for, so that the limit on bytes limits time too


def _strided_slice(node: Node, values: np.ndarray, begin: np.ndarray, end: np.ndarray, step: np.ndarray) -> Any:
    """Compute TensorFlow's StridedSlice, each of whose `*_mask` attributes has a bit for each entry of the index."""
    index: list[Any] = []
    for axis in range(len(begin)):
        flags = {key for key, mask in node.attributes.items() if key.endswith("_mask") and mask & (1 << axis)}
        if "ellipsis_mask" in flags:
            index.append(...)
        elif "new_axis_mask" in flags:
            index.append(np.newaxis)
        elif "shrink_axis_mask" in flags:
            index.append(begin[axis])
        else:
            start = None if "begin_mask" in flags else begin[axis]
            stop = None if "end_mask" in flags else end[axis]
            index.append(slice(start, stop, step[axis]))
    return values[tuple(index)]


# Each takes the values of the node's inputs.
_OPS_WITHOUT_ATTRIBUTES: dict[str, Callable[..., Any]] = {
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
# Each takes the node, and then the values of its inputs.
_OPS_WITH_ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "Const": lambda node: node.attributes["value"],
    "Cast": lambda node, values: values.astype(tf.as_dtype(node.attributes["DstT"]).as_numpy_dtype),
    "Pack": lambda node, *parts: np.stack(parts, node.attributes.get("axis", 0)),
    "Squeeze": lambda node, values: np.squeeze(values, tuple(node.attributes.get("squeeze_dims", ())) or None),
    "StridedSlice": _strided_slice,
}
_FOLDABLE = {*_OPS_WITHOUT_ATTRIBUTES, *_OPS_WITH_ATTRIBUTES}
_VIEWS = {"Transpose", "ExpandDims", "Squeeze", "StridedSlice"}  # numpy copies nothing for these


def constant_value(nodes: Nodes, name: str, shapes: Mapping[str, tuple[int, ...]] | None = None) -> np.ndarray | None:
    """The value of the node `name`, or None if it is not constant.

    `shapes` may give the shapes of tensors that are not constant. A Shape op of one of those then is.
    """
    value = _fold_up_to(nodes, name, {}, nodes.folded)
    if value is not None or not shapes:
        return value
    return _fold_up_to(nodes, name, shapes, {})  # these values hold for one input size only, so they are not cached


def _fold_up_to(
    nodes: Nodes, end: str, shapes: Mapping[str, tuple[int, ...]], known: MutableMapping[str, np.ndarray | None]
) -> np.ndarray | None:
    """Compute the node `end` and all that it needs, each once and without recursion, and record them in `known`.

    Returns the value of `end`. There and in `known`, None means that a node is not constant.
    """
    stack = [(end, False)]
    while stack:
        name, inputs_are_done = stack.pop()
        node = nodes.get(name)
        if node is None:
            continue
        if inputs_are_done:
            values = [known.get(source) for source in node.inputs]
            arguments = [value for value in values if value is not None]
            known[name] = _fold(nodes, node, arguments) if len(arguments) == len(values) else None
        elif name not in known:
            known[name] = nodes.folded.get(name)  # None until it is computed, which also ends a loop
            if node.op == "Shape" and node.inputs[0] in shapes:
                known[name] = np.array(shapes[node.inputs[0]], np.int32)
            elif known[name] is None and node.op in _FOLDABLE:
                nodes.reserve(_LEAST_BYTES_PER_NODE, name)
                stack.append((name, True))
                stack += [(source, False) for source in node.inputs]
    return known.get(end)


def _fold(nodes: Nodes, node: Node, arguments: list[np.ndarray]) -> np.ndarray | None:
    """Compute one node from the values of its inputs. Returns None for text, and for too many axes."""
    if any(argument.dtype == object for argument in arguments):  # text grows without a change of shape
        return None
    if any(argument.size > MOST_AXES for argument in _axis_arguments(node, arguments)):
        return None
    nodes.reserve(_result_bytes(node, arguments), node.name)
    with np.errstate(all="ignore"):
        if node.op in _OPS_WITH_ATTRIBUTES:
            result = _OPS_WITH_ATTRIBUTES[node.op](node, *arguments)
        else:
            result = _OPS_WITHOUT_ATTRIBUTES[node.op](*arguments)
    return None if result is None else np.asarray(result)


def _axis_arguments(node: Node, arguments: list[np.ndarray]) -> list[np.ndarray]:
    """Those of a node's arguments that have a number for each axis, such as a shape or a permutation."""
    if node.op == "Fill":
        return arguments[:1]
    if node.op in _VIEWS or node.op in ("Reshape", "Prod"):
        return arguments[1:]
    return []


def _result_bytes(node: Node, arguments: list[np.ndarray]) -> int:
    """An upper bound on the bytes that computing a node allocates.

    A lone value that is broadcast to a whole tensor counts in full, since whatever reads it will expand it.
    """
    match node.op:
        case "Const":
            value = node.attributes["value"]
            is_broadcast = value is not None and not any(value.strides)
            return int(value.nbytes) if is_broadcast else 0
        case "Cast":
            return int(arguments[0].size * tf.as_dtype(node.attributes["DstT"]).size)
        case op if op in _VIEWS:
            return 0
        case "Fill":
            count = abs(math.prod(arguments[0].tolist()))
        case "GatherV2":
            values, indices, axis = arguments
            values_per_index = values.size // max(values.shape[int(axis)], 1)
            count = values_per_index * indices.size
        case "ConcatV2" | "Pack" | "Reshape" | "Prod":
            count = sum(argument.size for argument in arguments)
        case _:
            count = math.prod(np.broadcast_shapes(*(argument.shape for argument in arguments)))
    return int(count) * max(argument.itemsize for argument in arguments)
