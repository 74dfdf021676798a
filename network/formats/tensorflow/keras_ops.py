"""Functions called directly on Keras tensors, which each generation of Keras saves as layers in its own way."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import json_format

from yolo2dpu.network.formats.tensorflow.keras_files import Config
from yolo2dpu.network.formats.tensorflow.nodes import Node, constant, from_proto
from yolo2dpu.network.lazy_tensorflow import tf

LayerOutputs = Mapping[str, list[str]]  # by a layer's name, the node that gives each of its outputs


class _Signature(NamedTuple):
    """The op that a function stands for, and the function's parameters in TensorFlow's order."""

    op: str
    inputs: tuple[str, ...]  # these become the node's inputs
    options: tuple[str, ...] = ()  # these may follow, and become its attributes


# By a function's name in lower case, without its module or underscores.
_FUNCTIONS = {
    "add": _Signature("Add", ("x", "y")),
    "subtract": _Signature("Sub", ("x", "y")),
    "multiply": _Signature("Mul", ("x", "y")),
    "truediv": _Signature("RealDiv", ("x", "y")),
    "truedivide": _Signature("RealDiv", ("x", "y")),
    "divide": _Signature("RealDiv", ("x", "y")),
    "floordiv": _Signature("FloorDiv", ("x", "y")),
    "maximum": _Signature("Maximum", ("x", "y")),
    "identity": _Signature("Identity", ("input",)),
    "shape": _Signature("Shape", ("input",), ("out_type",)),
    "relu": _Signature("Relu", ("features",)),
    "relu6": _Signature("Relu6", ("features",)),
    "leakyrelu": _Signature("LeakyRelu", ("features",), ("alpha",)),
    "concat": _Signature("ConcatV2", ("values", "axis")),
    "concatenate": _Signature("ConcatV2", ("values", "axis")),
    "pad": _Signature("Pad", ("tensor", "paddings"), ("mode", "constant_values")),
    "transpose": _Signature("Transpose", ("a", "perm")),
    "resize": _Signature("ResizeNearestNeighbor", ("images", "size"), ("method",)),
    "resizenearestneighbor": _Signature(
        "ResizeNearestNeighbor", ("images", "size"), ("align_corners", "half_pixel_centers")
    ),
}
# TensorFlow's name for each parameter that Keras 3 calls otherwise.
_TENSORFLOW_NAMES = {
    "x1": "x",
    "x2": "y",
    "negative_slope": "alpha",
    "pad_width": "paddings",
    "axes": "perm",
    "interpolation": "method",
}
_IGNORED_KEYWORDS = {"name", "trainable", "dtype", "function", "antialias", "fill_mode", "fill_value"}
_OP_LAYER_CLASSES = ("TensorFlowOpLayer", "TFOpLambda", "SlicingOpLambda")  # of Keras 2


@dataclass(frozen=True)
class _Tensor:
    """An argument that is a node's result, and not a plain value."""

    node: str


def is_op_layer(layer: Config) -> bool:
    """Whether an entry in a model's list of layers stands for a function that was called on tensors."""
    module = layer.get("module") or ""
    return layer["class_name"] in _OP_LAYER_CLASSES or module.startswith("keras.src.ops")


def op_nodes(layer: Config, name: str, outputs: LayerOutputs) -> list[Node]:
    """The nodes that compute a function's call, given the outputs of earlier layers. The last is called `name`.

    A call that is not supported becomes one node named for the function, which is later either cut off or refused.
    """
    config = layer["config"]
    (call,) = layer["inbound_nodes"]
    if layer["class_name"] == "TensorFlowOpLayer":
        return _node_def_nodes(config, name, _decode(call, outputs))
    positional, keywords = _arguments(call, outputs)
    function = config.get("function", layer["class_name"])
    if nodes := _function_nodes(function, name, positional, config | keywords):
        return nodes
    sources = tuple(tensor.node for tensor in _tensors([positional, keywords]))
    return [Node(name, f"Keras {function}", sources)]


def _node_def_nodes(config: Config, name: str, arguments: Any) -> list[Node]:
    """The nodes of a TensorFlowOpLayer, which holds a NodeDef and its constant inputs (up to TensorFlow 2.3)."""
    operands: list[Any] = list(_tensors(arguments))
    constants = {int(index): value for index, value in config["constants"].items()}
    for index, value in sorted(constants.items()):
        operands.insert(index, value["value"] if isinstance(value, dict) else value)
    try:
        node = from_proto(json_format.ParseDict(config["node_def"], tf.compat.v1.NodeDef()))
    except json_format.ParseError as error:
        raise ValueError(str(error)) from None
    return _with_operands(replace(node, name=name), operands)


def _arguments(call: Any, outputs: LayerOutputs) -> tuple[list[Any], Config]:
    """The positional and the keyword arguments of a saved call, decoded."""
    if isinstance(call, dict):  # Keras 3
        return _decode(call["args"], outputs), _decode(call["kwargs"], outputs)
    # Keras 2 saves the first argument, and repeats the keywords in each [layer, call, output, keywords] of it.
    entry = call
    while isinstance(entry[0], list):
        entry = entry[0]
    keywords = entry[3] if len(entry) > 3 else {}
    return [_decode(call, outputs)], _decode(keywords, outputs)


def _decode(value: Any, outputs: LayerOutputs) -> Any:
    """Turn Keras's JSON for an argument into plain values, with a `_Tensor` for each reference to a layer's output."""
    match value:
        case ["_CONSTANT_VALUE", -1, number, *_]:
            return number
        case [str(layer), int(), int(port), *_]:
            return _Tensor(outputs[layer][port])
        case {"config": {"keras_history": history}}:
            return _decode(history, outputs)
        case {"class_name": "__tuple__" | "__tensor__" | "__numpy__"}:
            return _decode(value["items"] if "items" in value else value["config"]["value"], outputs)
        case dict():
            return {key: _decode(item, outputs) for key, item in value.items()}
        case list():
            return [_decode(item, outputs) for item in value]
    return value


def _tensors(value: Any) -> Iterator[_Tensor]:
    """Every `_Tensor` in a decoded argument, however deep in lists and dictionaries."""
    if isinstance(value, _Tensor):
        yield value
    elif isinstance(value, dict):
        yield from _tensors(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _tensors(item)


def _function_nodes(function: str, name: str, positional: list[Any], keywords: Config) -> list[Node]:
    """The nodes that compute a function with those arguments, or none if the call is not supported."""
    key = function.rpartition(".")[2].replace("_", "").lower()
    if key == "getitem":
        return _slice_nodes(name, positional[0], keywords.get("slice_spec"))
    if key not in _FUNCTIONS:
        return []
    signature = _FUNCTIONS[key]
    arguments = _bind(signature, positional, keywords)
    if not _is_supported(signature, arguments):
        return []
    op = signature.op
    if key == "resize" and arguments.get("method") != "nearest":
        op = "ResizeBilinear"  # which stands for every method that computes new values
    operands = [arguments[parameter] for parameter in signature.inputs]
    if op == "ConcatV2":
        values, axis = operands
        operands = [*values, axis]
    attributes = {option: arguments[option] for option in signature.options if option in arguments}
    return _with_operands(Node(name, op, (), attributes), operands)


def _bind(signature: _Signature, positional: list[Any], keywords: Config) -> Config:
    """A call's arguments by TensorFlow's names for the parameters, without those that do not change the result."""
    named = {_TENSORFLOW_NAMES.get(key, key): value for key, value in keywords.items() if key not in _IGNORED_KEYWORDS}
    return named | dict(zip(signature.inputs + signature.options, positional, strict=False))


def _is_supported(signature: _Signature, arguments: Config) -> bool:
    """Whether a call gives every input, sets no option that the op lacks, and pads with nothing but zeros."""
    others = [value for key, value in arguments.items() if key not in signature.inputs + signature.options]
    others_are_defaults = all(not value or value == "channels_last" for value in others)
    has_all_inputs = arguments.keys() >= set(signature.inputs)
    pads_with_constant = str(arguments.get("mode", "constant")).lower() == "constant"
    return others_are_defaults and has_all_inputs and pads_with_constant and not arguments.get("constant_values")


def _slice_nodes(name: str, source: Any, index: Any) -> list[Node]:
    """The nodes of `source[index]` for one number or one slice, and none for any other index.

    That is enough to take sides from a shape, as upsampling to `tf.shape(x)[1] * 2` does.
    """
    match index:
        case int():
            bounds = (index, index + 1, 1)
            masks = {"shrink_axis_mask": 1}
        case {"start": start, "stop": stop, "step": step}:
            bounds = (start or 0, stop or 0, step or 1)
            masks = {"begin_mask": 1 if start is None else 0, "end_mask": 1 if stop is None else 0}
        case _:
            return []
    vectors = [[bound] for bound in bounds]
    return _with_operands(Node(name, "StridedSlice", (), masks), [source, *vectors])


def _with_operands(node: Node, operands: list[Any]) -> list[Node]:
    """The nodes that make those decoded operands which are not tensors yet, and last `node`, reading all of them."""
    nodes = []
    inputs = []
    for index, operand in enumerate(operands):
        if isinstance(operand, _Tensor):
            inputs.append(operand.node)
        else:
            name = f"{node.name}/operand_{index}"
            nodes += _operand_nodes(name, operand)
            inputs.append(name)
    return [*nodes, replace(node, inputs=tuple(inputs))]


def _operand_nodes(name: str, operand: Any) -> list[Node]:
    """The nodes that make a tensor called `name` of numbers, or of a list with tensors in it."""
    if isinstance(operand, list) and any(_tensors(operand)):
        return _with_operands(Node(name, "Pack"), operand)
    match np.asarray(operand).dtype.kind:
        case "f":
            return [constant(name, operand)]
        case "i" | "b":
            return [constant(name, operand, np.int64)]
    return [Node(name, "Keras argument")]  # no constant, so whatever reads it is cut off or refused
