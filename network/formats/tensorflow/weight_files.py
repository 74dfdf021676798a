"""The layers in a file of weights alone: Keras's save_weights() in either HDF5 layout, or a TF2 checkpoint."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.tensorflow.keras_files import KerasFile, as_text, listed_names, open_keras

BATCH_NORM_ROLES = "gamma", "beta", "moving_mean", "moving_variance"
_MOST_ENTRIES = 10 * limits.LAYERS


@dataclass(frozen=True, eq=False)
class SavedLayer:
    name: str  # the layer's own, whose number tells when it was created; empty if the file has lost it
    values: dict[str, np.ndarray]  # by role: kernel, depthwise_kernel, bias, or one of a batch norm's


@dataclass(frozen=True)
class SavedLayers:
    layers: list[SavedLayer]
    in_running_order: bool  # whether each comes after all that feed it. That need not be the cfg's order
    all_names: list[str] = field(default_factory=list)  # with the layers that have no weights, if the file tells


def _naturally(text: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def _role(variable: str, layer: str) -> str:
    """Keras 3 calls a depthwise kernel just a kernel."""
    role = re.sub(r"^_|_\d+$", "", variable)
    return "depthwise_kernel" if role == "kernel" and "depthwise" in layer.split("/")[-1] else role


def _count(entries: int, path: Path) -> None:
    limits.enforce(entries, _MOST_ENTRIES, f"{path}, layers and arrays", "Is it the right file?")


def read_keras_weights(path: Path) -> SavedLayers:
    with open_keras(path) as file:
        root = file.root.get("model_weights", file.root)
        names = listed_names(root, "layer_names")
        return _by_listed_names(file, root, names, path) if names else _by_position(file, path)


def _by_listed_names(file: KerasFile, root: Any, names: list[str], path: Path) -> SavedLayers:
    """Keras 2. A nested model is one group, which lists its trainable weights first."""
    found: dict[tuple[str, str], dict[str, np.ndarray]] = {}
    entries = 0
    for outer in names:
        weights = listed_names(root[outer], "weight_names")
        _count(entries := entries + 1 + len(weights), path)
        for weight in weights:
            scope, _, role = weight.partition(":")[0].rpartition("/")
            found.setdefault((outer, scope), {})[_role(role, scope)] = file.values(root[outer][weight])
    flat = len({outer for outer, _ in found}) == len(found)
    # A second model in one session has scopes such as conv2d_1_1, so the layer's own name is the better one.
    layers = [SavedLayer(outer if flat else scope.split("/")[-1], values) for (outer, scope), values in found.items()]
    return SavedLayers(layers, flat, names if flat else [])


def _by_position(file: KerasFile, path: Path) -> SavedLayers:
    """Keras 3. Groups are named by class, and numbered in the order of `model.layers`."""
    places: list[str] = []

    def visit(place: str) -> None:
        places.append(place)
        _count(len(places), path)

    file.root.visit(visit)
    owners = [
        place[:-5] for place in places if place.endswith("/vars") and not re.match("_?(optimizer|metrics)", place)
    ]
    layers, parents = [], set()
    for owner in sorted(owners, key=_naturally):
        group = file.root[owner]["vars"]
        arrays = [file.values(group[key]) for key in sorted(group, key=_naturally)]
        if any(array.ndim for array in arrays):
            roles = BATCH_NORM_ROLES if arrays[0].ndim == 1 else (_role("kernel", owner), "bias", "other")
            layers.append(SavedLayer(as_text(group.attrs.get("name", "")), dict(zip(roles, arrays, strict=False))))
            parents.add(owner.rpartition("/")[0])
    flat = parents == {"layers"}
    return SavedLayers(layers, flat, owners if flat else [])


def read_checkpoint_weights(index: Path) -> SavedLayers:
    from yolo2dpu.network.formats.tensorflow.saved_models import StoredTensors

    stored = StoredTensors(index.with_suffix(""))
    variables = sorted(_variables(stored.object_graph()), key=lambda variable: _naturally(variable[0]))
    _count(len(variables), index)
    arrays = stored.floats([key for key, _ in variables])
    found: dict[str, SavedLayer] = {}
    # Keras 3 may reach a variable through a list, and then only its own name tells its layer.
    by_name = len({full_name for _, full_name in variables}) == len(variables)
    for key, full_name in variables:
        owner, _, role = (full_name if by_name else key.partition("/.ATTRIBUTES")[0]).rpartition("/")
        if key in arrays and arrays[key].ndim:
            name = full_name.rpartition("/")[0].split("/")[-1]
            found.setdefault(owner, SavedLayer(name, {})).values[_role(role, name)] = arrays[key]
    if not found:
        raise UserError(f"{index} has no layers of a Keras model. If it is of TensorFlow 1, copy its .meta file too.")
    place = re.compile(r"(\w+/)?(layer_with_weights-\d+/)+\w+/\.ATTRIBUTES")
    ordered = all(place.match(key) for key, values in arrays.items() if values.ndim)
    return SavedLayers(list(found.values()), ordered)


def _variables(object_graph: Any) -> Iterator[tuple[str, str]]:
    for node in object_graph.nodes:
        for attribute in node.attributes:
            # Keras 3 reaches the model's own variables through its optimizer's list of them.
            of_optimizer = re.search("optimizer(?!/_trainable_variables/)", attribute.checkpoint_key.lower())
            if attribute.name == "VARIABLE_VALUE" and not of_optimizer:
                yield attribute.checkpoint_key, attribute.full_name
