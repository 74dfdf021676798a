"""Keras .h5 and .keras files as TensorFlow nodes: the walk through a model's layers and the models nested in it.

Keras itself is never loaded, so a Lambda layer's code cannot run. keras_layers.py and keras_ops.py give the nodes of
each layer.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.network.formats.tensorflow.keras_files import Config, KerasFile, listed_names, open_keras
from yolo2dpu.network.formats.tensorflow.keras_layers import KerasLayer, layer_nodes
from yolo2dpu.network.formats.tensorflow.keras_ops import LayerOutputs, is_op_layer, op_nodes
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network.formats.tensorflow.op_families import PART_OF_NETWORK

_MODELS = ("Model", "Functional", "Sequential")
_MOST_OUTPUTS = 16  # of a layer that is not supported. One node stands for them all
_MOST_LAYERS = 4 * limits.LAYERS  # a convolution, its batch norm, its activation and its padding count as one in a cfg


def read_keras(path: Path) -> Nodes:
    """Read a Keras model as the nodes of a frozen graph."""
    with open_keras(path) as file:
        return _Builder(_Weights(file)).build(file.read_config())


class _Location(NamedTuple):
    """Where a layer lies among nested models, in the two ways in which Keras's files say it."""

    names: tuple[str, ...]  # of the nested models, and then of the layer. A .h5 file stores weights by these
    group: str  # its group in a .keras file, which is named for classes, such as layers/functional/layers/conv2d_1

    @property
    def scope(self) -> str:
        """How the names of the layer's nodes begin."""
        return "/".join(self.names)


class _Weights:
    """The layers' weights in an open Keras file."""

    def __init__(self, file: KerasFile) -> None:
        self._file = file
        self._groups = file.root if file.zipped else file.root["model_weights"]
        self._listed_names: dict[str, list[str]] = {}

    def read(self, location: _Location) -> list[np.ndarray]:
        """Read one layer's weights, in Keras's order."""
        if self._file.zipped:
            datasets = [dataset for _, dataset in sorted(self._groups[f"{location.group}/vars"].items())]
        else:
            datasets = self._h5_datasets(location.names)
        return [self._file.read_array(dataset) for dataset in datasets]

    def _h5_datasets(self, names: tuple[str, ...]) -> list[Any]:
        """A layer's datasets in a .h5 file, where one group holds all those of a nested model."""
        outermost = names[0]
        group = self._groups[outermost]
        if outermost not in self._listed_names:
            self._listed_names[outermost] = listed_names(group, "weight_names")
        weight_names = self._listed_names[outermost]
        if len(names) > 1:
            weight_names = [name for name in weight_names if f"/{names[-1]}/" in f"/{name}"]
        return [group[name] for name in weight_names]


class _Builder:
    """Collects the nodes of a model's layers. Each `_add` method returns the nodes that give its outputs."""

    def __init__(self, weights: _Weights) -> None:
        self._weights = weights
        self._nodes = Nodes()
        self._layer_count = 0

    def build(self, model: Config) -> Nodes:
        """All the nodes of the model that a file's JSON describes."""
        self._add_model(model["config"], [], (), "layers")
        return self._nodes

    def _add_model(self, config: Config, inputs: list[str], names: tuple[str, ...], group: str) -> list[str]:
        """Add a model's layers. A nested model reads the nodes `inputs`, and lies at `names` and `group`."""
        input_indices = {name: index for index, (name, _) in enumerate(_references(config.get("input_layers")))}
        outputs: dict[str, list[str]] = {}  # by the layer's name
        class_counts: Counter[str] = Counter()
        previous = inputs
        for layer in config["layers"]:
            kind = layer["class_name"]
            name = layer["config"]["name"]
            self._layer_count += 1
            limits.enforce(self._layer_count, _MOST_LAYERS, "Keras layers", "Is it the right file?")
            # The layers of a Sequential name no sources.
            sources = _named_sources(layer, outputs) or previous
            location = _Location((*names, name), f"{group}/{_group_name(kind, class_counts[kind])}")
            class_counts[kind] += 1
            if len(layer.get("inbound_nodes", [])) > 1:
                previous = self._add_shared_layer(kind, location, sources)
            elif is_op_layer(layer):
                previous = self._add_nodes(op_nodes(layer, location.scope, outputs))
            elif kind == "InputLayer" and inputs:
                previous = [inputs[input_indices.get(name, 0)]]
            elif kind in _MODELS:
                previous = self._add_model(layer["config"], sources, location.names, f"{location.group}/layers")
            else:
                previous = self._add_layer(kind, layer["config"], location, sources)
            outputs[layer.get("name", name)] = previous if kind in _MODELS else previous[:1] * _MOST_OUTPUTS
        return [outputs[name][port] for name, port in _references(config.get("output_layers"))] or previous

    def _add_shared_layer(self, kind: str, location: _Location, sources: list[str]) -> list[str]:
        """Add one node for a layer that is called more than once, so that the translation refuses it."""
        node = Node(location.scope, f"Keras {kind}, called more than once", tuple(sources), {PART_OF_NETWORK: True})
        return self._add_nodes([node]) * _MOST_OUTPUTS

    def _add_layer(self, kind: str, config: Config, location: _Location, sources: list[str]) -> list[str]:
        """Add the nodes of an ordinary layer, which reads the nodes `sources`."""
        layer = KerasLayer(kind, config, location.scope, tuple(sources), partial(self._weights.read, location))
        if not sources and kind != "InputLayer":  # an old Sequential keeps its input in its first layer
            image = replace(layer, kind="InputLayer", name=f"{config['name']}_input")
            layer = replace(layer, sources=tuple(self._add_nodes(layer_nodes(image))))
        nodes = layer_nodes(layer)
        return self._add_nodes(nodes) if nodes else [layer.sources[0]]

    def _add_nodes(self, nodes: list[Node]) -> list[str]:
        """Add the nodes of one layer, the last of which gives its output."""
        for node in nodes:
            self._nodes.add(node)
        return [nodes[-1].name]


def _named_sources(layer: Config, outputs: LayerOutputs) -> list[str]:
    """The nodes of those earlier layers that a layer's calls refer to."""
    references = _references(layer.get("inbound_nodes", []))
    return [outputs[source][port] for source, port in references if source in outputs]


def _references(value: Any) -> Iterator[tuple[str, int]]:
    """The layer's name and output index of every [layer, call, output] nested in some JSON of Keras 2 or 3."""
    if isinstance(value, dict):
        yield from _references(list(value.values()))
    elif isinstance(value, list):
        if [type(item) for item in value[:3]] == [str, int, int]:
            yield value[0], value[2]
        else:
            for item in value:
                yield from _references(item)


def _group_name(kind: str, index: int) -> str:
    """The group in which a .keras file stores a model's layer number `index` of a class: conv2d, conv2d_1 and so on."""
    words = re.sub("(.)([A-Z][a-z]+)", r"\1_\2", kind)
    snake_case = re.sub("([a-z])([A-Z])", r"\1_\2", words).lower()
    return f"{snake_case}_{index}" if index else snake_case
