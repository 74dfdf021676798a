"""Functions called directly on Keras tensors, which each generation of Keras saves as layers in its own way."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from google.protobuf import json_format

from yolo2dpu.network.formats.tensorflow.nodes import Node, constant, from_proto
from yolo2dpu.network.lazy_tensorflow import tf

Config = dict[str, Any]

# By a function's bare name: its op, the parameters that become inputs, and those that may follow them.
_FUNCTIONS = {
    "add": ("Add", "x y", ""),
    "subtract": ("Sub", "x y", ""),
    "multiply": ("Mul", "x y", ""),
    "truediv": ("RealDiv", "x y", ""),
    "truedivide": ("RealDiv", "x y", ""),
    "divide": ("RealDiv", "x y", ""),
    "floordiv": ("FloorDiv", "x y", ""),
    "maximum": ("Maximum", "x y", ""),
    "identity": ("Identity", "input", ""),
    "shape": ("Shape", "input", "out_type"),
    "relu": ("Relu", "features", ""),
    "relu6": ("Relu6", "features", ""),
    "leakyrelu": ("LeakyRelu", "features", "alpha"),
    "concat": ("ConcatV2", "values axis", ""),
    "concatenate": ("ConcatV2", "values axis", ""),
    "pad": ("Pad", "tensor paddings", "mode constant_values"),
    "transpose": ("Transpose", "a perm", ""),
    "resize": ("ResizeNearestNeighbor", "images size", "method"),
    "resizenearestneighbor": ("ResizeNearestNeighbor", "images size", "align_corners half_pixel_centers"),
}
_KERAS_3_NAMES = {"x1": "x", "x2": "y", "negative_slope": "alpha", "pad_width": "paddings", "axes": "perm"}
_KERAS_3_NAMES |= {"interpolation": "method"}
_WITHOUT_EFFECT = {"name", "trainable", "dtype", "function", "antialias", "fill_mode", "fill_value"}


@dataclass(frozen=True)
class _Tensor:
    node: str


def is_op_layer(layer: Config) -> bool:
    kinds = "TensorFlowOpLayer", "TFOpLambda", "SlicingOpLambda"
    return layer["class_name"] in kinds or (layer.get("module") or "").startswith("keras.src.ops")


def op_nodes(layer: Config, name: str, results: Mapping[str, list[str]]) -> list[Node]:
    """The last has the layer's name. A call that is not understood has an op that is later cut off or refused."""
    config, (call,) = layer["config"], layer["inbound_nodes"]
    if layer["class_name"] == "TensorFlowOpLayer":  # up to TensorFlow 2.3
        operands: list[Any] = list(_tensors(_resolved(call, results)))
        for index, value in sorted((int(index), value) for index, value in config["constants"].items()):
            operands.insert(index, value["value"] if isinstance(value, dict) else value)
        try:
            node = from_proto(json_format.ParseDict(config["node_def"], tf.compat.v1.NodeDef()))
        except json_format.ParseError as error:
            raise ValueError(str(error)) from None
        return _with_operands(replace(node, name=name), operands)
    positional, keywords = _arguments(call, results)
    function = config.get("function", layer["class_name"])
    understood = _understood(function, name, positional, config | keywords)
    tensors = tuple(tensor.node for tensor in _tensors([positional, keywords]))
    return understood or [Node(name, f"Keras {function}", tensors)]


def _arguments(call: Any, results: Mapping[str, list[str]]) -> tuple[list[Any], Config]:
    if isinstance(call, dict):  # Keras 3
        return _resolved(call["args"], results), _resolved(call["kwargs"], results)
    entry = call  # Keras 2 repeats the keywords in each [layer, call, output, keywords] of the first argument
    while isinstance(entry[0], list):
        entry = entry[0]
    return [_resolved(call, results)], _resolved(entry[3] if entry[3:] else {}, results)


def _resolved(value: Any, results: Mapping[str, list[str]]) -> Any:
    match value:
        case ["_CONSTANT_VALUE", -1, number, *_]:
            return number
        case [str(layer), int(), int(port), *_]:
            return _Tensor(results[layer][port])
        case {"config": {"keras_history": history}}:
            return _resolved(history, results)
        case {"class_name": "__tuple__" | "__tensor__" | "__numpy__"}:
            return _resolved(value["items"] if "items" in value else value["config"]["value"], results)
        case dict():
            return {key: _resolved(item, results) for key, item in value.items()}
        case list():
            return [_resolved(item, results) for item in value]
    return value


def _tensors(value: Any) -> Iterator[_Tensor]:
    if isinstance(value, _Tensor):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _understood(function: str, name: str, positional: list[Any], keywords: Config) -> list[Node]:
    bare = function.rpartition(".")[2].replace("_", "").lower()
    if bare == "getitem":
        return _slice(name, positional[0], keywords.get("slice_spec"))
    if bare not in _FUNCTIONS:
        return []
    op, inputs, options = _FUNCTIONS[bare]
    parameters = f"{inputs} {options}".split()
    given = {_KERAS_3_NAMES.get(key, key): value for key, value in keywords.items() if key not in _WITHOUT_EFFECT}
    given |= dict(zip(parameters, positional, strict=False))
    plain = (
        not any(value and value != "channels_last" for key, value in given.items() if key not in parameters)
        and given.keys() >= set(inputs.split())
        and str(given.get("mode", "constant")).lower() == "constant"
        and not given.get("constant_values")
    )
    if not plain:
        return []
    if bare == "resize" and given.get("method") != "nearest":
        op = "ResizeBilinear"  # which stands for every method that computes new values
    operands = [given[key] for key in inputs.split()]
    if op == "ConcatV2":
        operands = [*operands[0], operands[1]]
    return _with_operands(Node(name, op, (), {key: given[key] for key in options.split() if key in given}), operands)


def _slice(name: str, source: Any, index: Any) -> list[Node]:
    """One side of a shape, or a run of them, as upsampling by `tf.shape(x)[1] * 2` takes."""
    match index:
        case int():
            bounds, masks = (index, index + 1, 1), {"shrink_axis_mask": 1}
        case {"start": start, "stop": stop, "step": step}:
            bounds = start or 0, stop or 0, step or 1
            masks = {"begin_mask": int(start is None), "end_mask": int(stop is None)}
        case _:
            return []
    return _with_operands(Node(name, "StridedSlice", (), masks), [source, *([bound] for bound in bounds)])


def _with_operands(node: Node, operands: list[Any]) -> list[Node]:
    nodes, inputs = [], []
    for index, operand in enumerate(operands):
        inputs.append(operand.node if isinstance(operand, _Tensor) else f"{node.name}/operand_{index}")
        if isinstance(operand, list) and any(_tensors(operand)):
            nodes += _with_operands(Node(inputs[-1], "Pack"), operand)
        elif not isinstance(operand, _Tensor):
            kind = np.asarray(operand).dtype.kind
            known = constant(inputs[-1], operand, np.float32 if kind == "f" else np.int64) if kind in "fib" else None
            nodes.append(known or Node(inputs[-1], "Keras argument"))
    return [*nodes, replace(node, inputs=tuple(inputs))]
