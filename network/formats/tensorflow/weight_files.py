"""The layers in a file of weights alone: Keras's save_weights() in either HDF5 layout, or a TensorFlow 2 checkpoint."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.tensorflow.checkpoints import Checkpoint
from yolo2dpu.network.formats.tensorflow.keras_files import KerasFile, as_text, listed_names, open_keras
from yolo2dpu.network.formats.tensorflow.nodes import Message

BATCH_NORM_ROLES = ("gamma", "beta", "moving_mean", "moving_variance")
_MOST_ENTRIES = 10 * limits.LAYERS
_LONGEST_NUMBER = 12  # digits, in a name that is sorted
# The key of a variable in a checkpoint of Keras 2, which numbers the layers in running order.
_NUMBERED_KEY = re.compile(r"(\w+/)?(layer_with_weights-\d+/)+\w+/\.ATTRIBUTES")


@dataclass(frozen=True, eq=False)
class SavedLayer:
    """The weights of one Keras layer."""

    name: str  # the layer's own, whose number tells when it was created; empty if the file has lost it
    arrays: dict[str, np.ndarray]  # by role: kernel, depthwise_kernel, bias, or one of a batch norm's


@dataclass(frozen=True)
class SavedLayers:
    """All the layers that have weights in a file, and what it tells of their order."""

    layers: list[SavedLayer]
    in_running_order: bool  # whether each comes after all that feed it. That need not be the cfg's order
    all_names: list[str] = field(default_factory=list)  # with the layers that have no weights, if the file tells


def read_keras_weights(path: Path) -> SavedLayers:
    """Read an HDF5 file that `save_weights` of Keras 2 or 3 wrote."""
    with open_keras(path) as file:
        root = file.root.get("model_weights", file.root)
        layer_names = listed_names(root, "layer_names")
        return _keras_2_layers(file, root, layer_names) if layer_names else _keras_3_layers(file)


def _keras_2_layers(file: KerasFile, root: Any, layer_names: list[str]) -> SavedLayers:
    """Read Keras 2's layout, in which `root` has a group for each of `layer_names`.

    A nested model is one group, which lists its trainable weights first, and so not in running order.
    """
    found: dict[tuple[str, str], dict[str, np.ndarray]] = {}  # by the group, and the scope of the variables in it
    entry_count = 0
    for group in layer_names:
        weight_names = listed_names(root[group], "weight_names")
        entry_count += 1 + len(weight_names)
        _check_entry_count(entry_count, file.path)
        for weight_name in weight_names:
            scope, _, variable = weight_name.partition(":")[0].rpartition("/")
            arrays = found.setdefault((group, scope), {})
            arrays[_role(variable, scope)] = file.read_array(root[group][weight_name])
    is_nested = len({group for group, _ in found}) < len(found)
    if is_nested:
        layers = [SavedLayer(_last_part(scope), arrays) for (_, scope), arrays in found.items()]
        return SavedLayers(layers, in_running_order=False)
    # A second model in one session has scopes such as conv2d_1_1, so the group's name is the better one.
    layers = [SavedLayer(group, arrays) for (group, _), arrays in found.items()]
    return SavedLayers(layers, in_running_order=True, all_names=layer_names)


def _keras_3_layers(file: KerasFile) -> SavedLayers:
    """Read Keras 3's layout, in which groups are named by class, and numbered in the order of `model.layers`."""
    owners = _groups_with_variables(file)
    layers = []
    parents = set()
    for owner in sorted(owners, key=_natural_sort_key):
        variables = file.root[owner]["vars"]
        arrays = [file.read_array(variables[key]) for key in sorted(variables, key=_natural_sort_key)]
        if any(array.ndim for array in arrays):
            roles = BATCH_NORM_ROLES if arrays[0].ndim == 1 else (_role("kernel", owner), "bias", "other")
            layers.append(SavedLayer(as_text(variables.attrs.get("name", "")), dict(zip(roles, arrays, strict=False))))
            parents.add(owner.rpartition("/")[0])
    is_nested = parents != {"layers"}
    if is_nested:
        return SavedLayers(layers, in_running_order=False)
    return SavedLayers(layers, in_running_order=True, all_names=owners)


def _groups_with_variables(file: KerasFile) -> list[str]:
    """The paths of the groups in a file of Keras 3 that have `vars`, without those of the optimizer and metrics."""
    entries: list[str] = []

    def visit(entry: str) -> None:
        """Record the path of one group or dataset."""
        entries.append(entry)
        _check_entry_count(len(entries), file.path)

    file.root.visit(visit)
    of_model = [entry for entry in entries if not re.match("_?(optimizer|metrics)", entry)]
    return [entry.removesuffix("/vars") for entry in of_model if entry.endswith("/vars")]


class _Variable(NamedTuple):
    """One variable in a TensorFlow 2 checkpoint."""

    key: str  # the attributes that lead to it, such as layer_with_weights-0/kernel/.ATTRIBUTES/VARIABLE_VALUE
    name: str  # its own, such as conv2d/kernel


def read_checkpoint_weights(index: Path) -> SavedLayers:
    """Read the layers of a Keras model from the TensorFlow 2 checkpoint that has this .index file."""
    checkpoint = Checkpoint(index.with_suffix(""))
    variables = list(_model_variables(checkpoint.read_object_graph()))
    variables.sort(key=lambda variable: _natural_sort_key(variable.key))
    _check_entry_count(len(variables), index)
    stored = checkpoint.read_floats([variable.key for variable in variables])
    arrays = {key: values for key, values in stored.items() if values.ndim}
    # Keras 3 may reach a variable through a list, and then only its own name tells its layer.
    names_are_unique = len({variable.name for variable in variables}) == len(variables)
    layers: dict[str, SavedLayer] = {}
    for variable in variables:
        if variable.key not in arrays:
            continue
        place = variable.name if names_are_unique else variable.key.partition("/.ATTRIBUTES")[0]
        owner, _, attribute = place.rpartition("/")
        layer_name = _last_part(variable.name.rpartition("/")[0])
        layer = layers.setdefault(owner, SavedLayer(layer_name, {}))
        layer.arrays[_role(attribute, layer_name)] = arrays[variable.key]
    if not layers:
        raise UserError(f"{index} has no layers of a Keras model. If it is of TensorFlow 1, copy its .meta file too.")
    return SavedLayers(list(layers.values()), in_running_order=all(_NUMBERED_KEY.match(key) for key in arrays))


def _model_variables(object_graph: Message) -> Iterator[_Variable]:
    """The variables in a checkpoint's object graph, without the optimizer's own."""
    for node in object_graph.nodes:
        for attribute in node.attributes:
            # Keras 3 reaches the model's own variables through its optimizer's list of them.
            is_of_optimizer = re.search("optimizer(?!/_trainable_variables/)", attribute.checkpoint_key.lower())
            if attribute.name == "VARIABLE_VALUE" and not is_of_optimizer:
                yield _Variable(attribute.checkpoint_key, attribute.full_name)


def _role(variable: str, layer: str) -> str:
    """The key in `SavedLayer.arrays` for a layer's variable: its name, without a leading underscore or a number."""
    role = re.sub(r"^_|_\d+$", "", variable)
    if role == "kernel" and "depthwise" in _last_part(layer):  # Keras 3 calls those just kernels
        return "depthwise_kernel"
    return role


def _last_part(path: str) -> str:
    """What follows the last slash of a scope or of a path in a file."""
    return path.rpartition("/")[2]


def _natural_sort_key(text: str) -> list[str]:
    """A key by which conv2d_2 sorts before conv2d_10."""
    return [part.zfill(_LONGEST_NUMBER) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def _check_entry_count(count: int, path: Path) -> None:
    """Refuse a file that has far more layers and arrays than any model."""
    limits.enforce(count, _MOST_ENTRIES, f"{path}, layers and arrays", "Is it the right file?")
