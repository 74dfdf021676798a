"""Keras .h5 and .keras files as TensorFlow nodes, named as Keras 2.2 would name them.

Keras itself is never loaded, so a Lambda layer's code cannot run. A layer that is not known here becomes a
node of its own class name, which is then either cut off or refused.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.network.formats.tensorflow.channels_first import TO_FIRST, TO_LAST
from yolo2dpu.network.formats.tensorflow.keras_files import KerasFile, listed_names, open_keras
from yolo2dpu.network.formats.tensorflow.keras_ops import Config, is_op_layer, op_nodes
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes, constant
from yolo2dpu.network.lazy_tensorflow import tf

# A layer's weights, from the names of the layers that lead to it and from its place in a .keras archive.
WeightSource = Callable[[list[str], str], list[np.ndarray]]

_MODELS = ("Model", "Functional", "Sequential")
_IDLE_AT_INFERENCE = ("Dropout", "SpatialDropout2D", "GaussianNoise", "GaussianDropout", "Identity")
_ACTIVATION_OPS = {"relu": "Relu", "relu6": "Relu6", "leaky_relu": "LeakyRelu"}
_BATCH_NORMS = ("BatchNormalization", "SyncBatchNormalization", "BatchNormalizationV1", "BatchNormalizationV2")
_MOST_OUTPUTS = 16  # of a layer that is not known here
_MOST_LAYERS = 4 * limits.LAYERS  # a convolution, its batch norm, its activation and its padding count as one in a cfg


def read_keras(path: Path) -> Nodes:
    with open_keras(path) as file:
        return _Builder(_archive_weights(file) if file.zipped else _legacy_weights(file)).build(file.config())


def _archive_weights(file: KerasFile) -> WeightSource:
    return lambda _, place: [file.values(values) for _, values in sorted(file.root[f"{place}/vars"].items())]


def _legacy_weights(file: KerasFile) -> WeightSource:
    groups = file.root["model_weights"]
    names_in = cache(lambda outer: listed_names(groups[outer], "weight_names"))

    def weights(path: list[str], _: str) -> list[np.ndarray]:
        names = [name for name in names_in(path[0]) if len(path) == 1 or f"/{path[-1]}/" in f"/{name}"]
        return [file.values(groups[path[0]][name]) for name in names]

    return weights


def _references(value: Any) -> Iterator[tuple[str, int]]:
    """Every [layer, call, output] in a layer's arguments, in the spelling of either major version."""
    if isinstance(value, dict):
        yield from _references(list(value.values()))
    elif isinstance(value, list):
        if [type(item) for item in value[:3]] == [str, int, int]:
            yield value[0], value[2]
        else:
            for item in value:
                yield from _references(item)


def _snake_case(name: str) -> str:
    return re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", name)).lower()


class _Builder:
    def __init__(self, weights: WeightSource) -> None:
        self._weights = weights
        self._nodes = Nodes()
        self._count = 0

    def build(self, model: Config) -> Nodes:
        self._model(model["config"], [], [], "layers")
        return self._nodes

    def _model(self, config: Config, inputs: list[str], path: list[str], place: str) -> list[str]:
        entries = {name: index for index, (name, _) in enumerate(_references(config.get("input_layers")))}
        results: dict[str, list[str]] = {}
        seen: Counter[str] = Counter()
        previous = inputs
        for layer in config["layers"]:
            kind, name = layer["class_name"], layer["config"]["name"]
            calls = layer.get("inbound_nodes", [])
            self._count += 1
            limits.enforce(self._count, _MOST_LAYERS, "Keras layers", "Is it the right file?")
            sources = [results[source][port] for source, port in _references(calls) if source in results] or previous
            slot = f"{place}/{_snake_case(kind)}" + (f"_{seen[kind]}" if seen[kind] else "")
            seen[kind] += 1
            if len(calls) > 1:
                op = f"Keras {kind}, called more than once"
                previous = [self._node(op, "/".join([*path, name]), *sources, of_network=True)] * _MOST_OUTPUTS
            elif is_op_layer(layer):
                nodes = op_nodes(layer, "/".join([*path, name]), results)
                self._nodes.update((node.name, node) for node in nodes)
                previous = [nodes[-1].name]
            elif kind == "InputLayer" and inputs:
                previous = [inputs[entries.get(name, 0)]]
            elif kind in _MODELS:
                previous = self._model(layer["config"], sources, [*path, name], f"{slot}/layers")
            else:
                if not sources and kind != "InputLayer":  # an old Sequential keeps its input in its first layer
                    sources = [self._layer("InputLayer", layer["config"], f"{name}_input", [], list)]
                where = [*path, name]
                load = lambda where=where, slot=slot: self._weights(where, slot)  # noqa: E731
                previous = [self._layer(kind, layer["config"], "/".join(where), sources, load)]
            results[layer.get("name", name)] = previous if kind in _MODELS else previous[:1] * _MOST_OUTPUTS
        return [results[name][port] for name, port in _references(config.get("output_layers"))] or previous

    def _layer(
        self, kind: str, config: Config, name: str, sources: list[str], load: Callable[[], list[np.ndarray]]
    ) -> str:
        match kind:
            case "InputLayer":
                shape = config.get("batch_shape") or config.get("batch_input_shape")
                return self._node("Placeholder", name, dtype=tf.as_dtype(config["dtype"]), shape=shape)
            case "Conv2D" | "DepthwiseConv2D" | "Dense":
                return self._convolution(kind, config, name, sources[0], load())
            case _ if kind in _BATCH_NORMS and config["axis"] in (-1, 3, 1, -3, [-1], [3], [1], [-3]):
                return self._batch_norm(config, name, sources[0], load())
            case "LeakyReLU":
                slope = config.get("negative_slope", config.get("alpha"))
                return self._node("LeakyRelu", f"{name}/LeakyRelu", *sources, alpha=slope)
            case "ReLU" if not config["threshold"] and config["max_value"] is None and config["negative_slope"]:
                return self._node("LeakyRelu", f"{name}/LeakyRelu", *sources, alpha=config["negative_slope"])
            case "ReLU" if not (config["threshold"] or config["negative_slope"]) and config["max_value"] in (None, 6):
                return self._activation("relu6" if config["max_value"] else "relu", name, sources[0])
            case "Activation":
                return self._activation(config["activation"], name, sources[0])
            case "ZeroPadding2D":
                sides = self._integers(f"{name}/Pad/paddings", _per_axis(config, config["padding"], (0, 0)))
                return self._node("Pad", f"{name}/Pad", *sources, sides)
            case "MaxPooling2D" | "AveragePooling2D":
                op = "MaxPool" if kind == "MaxPooling2D" else "AvgPool"
                size = _per_axis(config, config["pool_size"], 1)
                return self._node(op, f"{name}/{op}", *sources, ksize=size, **_window(config))
            case "GlobalAveragePooling2D":
                axes = self._integers(f"{name}/axes", [2, 3] if _layout(config) else [1, 2])
                return self._node("Mean", f"{name}/Mean", *sources, axes, keep_dims=config.get("keepdims"))
            case "UpSampling2D" if config.get("interpolation", "nearest") == "nearest":
                op, (rows, columns) = "ResizeNearestNeighbor", config["size"]
                return self._node(op, f"{name}/{op}", *sources, scale_h=rows, scale_w=columns, **_layout(config))
            case "Resizing":
                op = "ResizeNearestNeighbor" if config["interpolation"] == "nearest" else "ResizeBilinear"
                size_node = self._integers(f"{name}/size", [config["height"], config["width"]])
                return self._node(op, f"{name}/{op}", *sources, size_node, **_layout(config))
            case "Permute":
                order = self._integers(f"{name}/order", [0, *config["dims"]])
                return self._node("Transpose", f"{name}/transpose", *sources, order)
            case "Add":
                return self._node("Add", f"{name}/add", *sources)
            case "Concatenate":
                return self._node(
                    "ConcatV2", f"{name}/concat", *sources, self._integers(f"{name}/axis", config["axis"])
                )
            case "Flatten" | "Reshape" if kind == "Flatten" or "target_shape" in config:
                if _layout(config):  # Keras flattens in the order of channels_last
                    order = self._integers(f"{name}/order", TO_LAST)
                    sources = [self._node("Transpose", f"{name}/transpose", *sources, order)]
                shape = self._integers(f"{name}/shape", [-1, *config.get("target_shape", [-1])])
                return self._node("Reshape", f"{name}/Reshape", *sources, shape)
            case "Rescaling":
                result = self._node("Mul", f"{name}/mul", *sources, self._floats(f"{name}/scale", config["scale"]))
                if np.any(config["offset"]):
                    return self._node("Add", f"{name}/add", result, self._floats(f"{name}/offset", config["offset"]))
                return result
            case idle if idle in _IDLE_AT_INFERENCE:
                return sources[0]
        return self._node(f"Keras {kind}", name, *sources, of_network="Conv" in kind)

    def _convolution(self, kind: str, config: Config, name: str, source: str, weights: list[np.ndarray]) -> str:
        kernel = self._floats(f"{name}/kernel", weights[0])
        if kind == "Dense":
            result = self._node("MatMul", f"{name}/MatMul", source, kernel)
        else:
            op, suffix = ("Conv2D", "convolution") if kind == "Conv2D" else ("DepthwiseConv2dNative", "depthwise")
            result = self._node(
                op, f"{name}/{suffix}", source, kernel, dilations=config["dilation_rate"], **_window(config)
            )
        if config["use_bias"]:
            bias = self._floats(f"{name}/bias", weights[1])
            result = self._node("BiasAdd", f"{name}/BiasAdd", result, bias, **_layout(config))
        return self._activation(config["activation"], name, result)

    def _batch_norm(self, config: Config, name: str, source: str, weights: list[np.ndarray]) -> str:
        *learnt, mean, variance = weights
        gamma = learnt[0] if config["scale"] else np.ones_like(mean)
        beta = learnt[-1] if config["center"] else np.zeros_like(mean)
        terms = {"gamma": gamma, "beta": beta, "moving_mean": mean, "moving_variance": variance}
        inputs = [self._floats(f"{name}/{key}", values) for key, values in terms.items()]
        layout = "NHWC" if config["axis"] in (-1, 3, [-1], [3]) else "NCHW"
        attributes = {"epsilon": config["epsilon"], "is_training": False, "data_format": layout}
        return self._node("FusedBatchNorm", f"{name}/FusedBatchNorm", source, *inputs, **attributes)

    def _activation(self, function: Any, name: str, source: str) -> str:
        if isinstance(function, dict) and function.get("class_name") == "LeakyReLU":
            return self._layer("LeakyReLU", function["config"], name, [source], list)
        if function == "linear":
            return source
        label = function if isinstance(function, str) else "custom"
        op = _ACTIVATION_OPS.get(label)
        return self._node(op or f"Keras activation {label}", f"{name}/{op or label}", source)

    def _node(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        self._nodes[name] = Node(name, op, inputs, attributes)
        return name

    def _floats(self, name: str, values: Any) -> str:
        self._nodes[name] = constant(name, values)
        return name

    def _integers(self, name: str, values: Any) -> str:
        self._nodes[name] = constant(name, values, np.int32)
        return name


def _layout(config: Config) -> dict[str, Any]:
    return {"data_format": "NCHW"} if config.get("data_format") == "channels_first" else {}


def _per_axis(config: Config, spatial: list[Any], others: Any) -> list[Any]:
    values = [others, *spatial, others]
    return [values[axis] for axis in TO_FIRST] if _layout(config) else values


def _window(config: Config) -> dict[str, Any]:
    return {"strides": _per_axis(config, config["strides"], 1), "padding": config["padding"].upper(), **_layout(config)}
