"""Constant folding, in numpy. Only the pure ops listed here are ever evaluated."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from yolo2dpu.network._formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network._tensorflow import tf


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


def evaluate(nodes: Nodes, name: str, shapes: Mapping[str, tuple[int, ...]] | None = None) -> np.ndarray | None:
    """The node's value, or None if it is not constant. `shapes` has those of the tensors that are not."""
    node = nodes.get(name)
    if node is None:
        return None
    if node.op == "Shape":
        return np.array(shapes[node.inputs[0]], np.int32) if shapes and node.inputs[0] in shapes else None
    if node.op not in _PLAIN and node.op not in _WITH_NODE:
        return None
    arguments = []
    for source in node.inputs:
        if (value := evaluate(nodes, source, shapes)) is None:
            return None
        arguments.append(value)
    with np.errstate(all="ignore"):
        result = _PLAIN[node.op](*arguments) if node.op in _PLAIN else _WITH_NODE[node.op](node, *arguments)
    return None if result is None else np.asarray(result)
