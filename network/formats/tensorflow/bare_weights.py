"""A file of weights with no graph, matched to the layers of a Darknet cfg. A match that is in doubt is refused."""

import re
import string
from collections import Counter
from dataclasses import replace
from enum import StrEnum
from itertools import pairwise

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.darknet.architecture import Architecture
from yolo2dpu.network.formats.darknet.reader import Parameters, with_parameters
from yolo2dpu.network.formats.model_files import ModelFile
from yolo2dpu.network.formats.tensorflow.guards import well_formed
from yolo2dpu.network.formats.tensorflow.weight_files import (
    BATCH_NORM_ROLES,
    SavedLayer,
    SavedLayers,
    read_checkpoint_weights,
    read_keras_weights,
)
from yolo2dpu.network.graph import Graph, Pad
from yolo2dpu.network.model import Model

_KERAS_EPSILON = 1e-3  # the default, which the ports of Darknet's models to Keras keep
_WHOLE_MODEL = "save the whole model, as a SavedModel or with model.save() as .h5 or .keras"
_MOST_SHAPES_IN_MESSAGE = 4

_Shape = tuple[int, ...]
_WantedShapes = dict[str, _Shape]  # by the name of a convolution of the cfg, in the cfg's order


class _Kind(StrEnum):
    """The kinds of Keras layer whose weights a cfg has a place for. The values are words for messages."""

    CONVOLUTION = "convolution"
    DEPTHWISE = "depthwise convolution"
    BATCH_NORM = "batch norm"


_KIND_BY_ROLES = {
    frozenset(["kernel"]): _Kind.CONVOLUTION,
    frozenset(["depthwise_kernel"]): _Kind.DEPTHWISE,
    frozenset(BATCH_NORM_ROLES): _Kind.BATCH_NORM,
}


def read_bare_weights(file: ModelFile, architecture: Architecture | None) -> Model:
    """Fill a cfg's layers from a Keras weights file or a TensorFlow 2 checkpoint. Without a cfg, ask for one."""
    is_checkpoint = file.kind == "bare_checkpoint"
    if architecture is None:
        found = "is a TensorFlow 2 checkpoint, or one that lacks its .meta file: it " if is_checkpoint else ""
        raise UserError(
            f"{file.path} {found}holds weights but no graph. Add cfg= with the Darknet cfg of its network "
            f"(or yolov3, yolov3-tiny), or {_WHOLE_MODEL}."
        )
    with well_formed(file.path):
        saved = read_checkpoint_weights(file.path) if is_checkpoint else read_keras_weights(file.path)
        model = with_parameters(architecture, _parameters(saved, architecture), _KERAS_EPSILON, file.path)
    note = (
        f"{file.path} holds weights alone, so activations, joins and padding (top and left before a stride) are "
        f"those of {architecture.source}, and batch norms use Keras's epsilon of {_KERAS_EPSILON}."
    )
    warning = (
        f"{file.path} lists no padding layer, but {architecture.source} pads the top and left before a stride. If the "
        f"model had padding='same' there, its boxes will be shifted: {_WHOLE_MODEL}."
    )
    warnings = (warning,) if _lacks_padding(saved, model.graph) else ()
    return replace(model.with_graph(model.graph, note), warnings=warnings)


def _lacks_padding(saved: SavedLayers, graph: Graph) -> bool:
    """Whether the cfg's graph has a padding layer, while the file names all its layers and none that could pad."""
    if not saved.all_names or not any(isinstance(layer, Pad) for layer in graph.layers):
        return False
    return not any(re.search("pad|lambda", name.lower()) for name in saved.all_names)


def _parameters(saved: SavedLayers, architecture: Architecture) -> list[Parameters]:
    """The weights, bias and batch norm for each convolution of the cfg, in its order, taken from the saved layers."""
    layers: dict[_Kind, list[SavedLayer]] = {kind: [] for kind in _Kind}
    for layer in saved.layers:
        layers[_kind_of(layer)].append(layer)
    wanted = _wanted_shapes(architecture, has_depthwise=bool(layers[_Kind.DEPTHWISE]))
    matches = {}
    for kind in _Kind:
        _check_shapes(kind, layers[kind], wanted[kind], architecture.source)
        matches[kind] = _match(layers[kind], wanted[kind], saved.in_running_order, architecture)
    convolutions = matches[_Kind.CONVOLUTION] | matches[_Kind.DEPTHWISE]
    parameters = []
    for stored in architecture.stored:
        convolution = convolutions[stored.layer]
        batch_norm = matches[_Kind.BATCH_NORM].get(stored.layer)
        terms = [batch_norm.arrays[role] for role in BATCH_NORM_ROLES] if batch_norm else []
        parameters.append(Parameters(_main_array(convolution), convolution.arrays.get("bias"), terms))
    return parameters


def _wanted_shapes(architecture: Architecture, has_depthwise: bool) -> dict[_Kind, _WantedShapes]:
    """The shapes that the cfg needs of each kind of saved layer, as `_main_array` gives them.

    Unless the file `has_depthwise` layers, the cfg's depthwise convolutions are looked for among its grouped ones.
    """
    wanted: dict[_Kind, _WantedShapes] = {kind: {} for kind in _Kind}
    per_channel = {conv.name for conv in architecture.graph.convs if conv.per_channel}
    for stored in architecture.stored:
        outputs, inputs, height, width = stored.shape
        kind = _Kind.DEPTHWISE if has_depthwise and stored.layer in per_channel else _Kind.CONVOLUTION
        wanted[kind][stored.layer] = (height, width, inputs, outputs)
        if stored.normalized:
            wanted[_Kind.BATCH_NORM][stored.layer] = (outputs,)
    return wanted


def _main_array(layer: SavedLayer) -> np.ndarray:
    """The array by whose shape a layer is matched: its weights, laid out as a `Conv`'s, or a batch norm's gamma."""
    if "depthwise_kernel" in layer.arrays:
        weights = layer.arrays["depthwise_kernel"]
        return weights.reshape(*weights.shape[:2], 1, -1)
    if "kernel" in layer.arrays:
        return layer.arrays["kernel"]
    return layer.arrays["gamma"]


def _kind_of(layer: SavedLayer) -> _Kind:
    """Tell a saved layer's kind from the roles of its arrays. A layer of any other kind is refused."""
    kind = _KIND_BY_ROLES.get(frozenset(layer.arrays) - {"bias"})
    vectors = [array for role, array in layer.arrays.items() if "kernel" not in role]
    if kind is None or any(vector.shape != _main_array(layer).shape[-1:] for vector in vectors):
        raise UserError(
            f"its layer {layer.name or 'without a name'} is no plain convolution or batch norm, so no cfg describes "
            f"it. Instead, {_WHOLE_MODEL}."
        )
    return kind


def _check_shapes(kind: _Kind, layers: list[SavedLayer], wanted: _WantedShapes, cfg: str) -> None:
    """Refuse the saved layers of one kind unless they have the wanted shapes, in any order."""
    found = Counter(_main_array(layer).shape for layer in layers)
    needed = Counter(wanted.values())
    if found != needed:
        raise UserError(
            f"it has {len(layers)} {kind}(s), and {cfg} has {len(wanted)}. Shapes that only the weights have: "
            f"{_first_shapes(found - needed)}. Only the cfg: {_first_shapes(needed - found)}. Give the cfg of this "
            "very network, with its own classes= and filters=."
        )


def _first_shapes(shapes: Counter[_Shape]) -> str:
    """The first few of some shapes, as text for a message."""
    return ", ".join(_shape_text(shape) for shape in list(shapes)[:_MOST_SHAPES_IN_MESSAGE]) or "none"


def _shape_text(shape: _Shape) -> str:
    return "x".join(map(str, shape))


def _match(
    layers: list[SavedLayer], wanted: _WantedShapes, in_running_order: bool, architecture: Architecture
) -> dict[str, SavedLayer]:
    """Find the saved layer for each wanted one: by the numbers in their names, or else by their shapes and order.

    Keras stores layers by depth, which mixes the heads. But the ports create them, and so number them, as the cfg does.
    """
    numbered = _in_creation_order(layers)
    if [_main_array(layer).shape for layer in numbered] == list(wanted.values()):
        return dict(zip(wanted, numbered, strict=True))
    matches: dict[str, SavedLayer] = {}
    for shape in dict.fromkeys(wanted.values()):
        names = [name for name in wanted if wanted[name] == shape]
        # Layers of which each feeds the next come in the same order however the network is walked.
        if len(names) > 1 and not (in_running_order and _is_chain(architecture.graph, names)):
            raise UserError(
                f"{len(names)} of its layers have the shape {_shape_text(shape)}, and neither their names nor "
                f"their order tell which is which in {architecture.source}. Instead, {_WHOLE_MODEL}."
            )
        candidates = [layer for layer in layers if _main_array(layer).shape == shape]
        matches.update(zip(names, candidates, strict=True))
    return matches


def _in_creation_order(layers: list[SavedLayer]) -> list[SavedLayer]:
    """Sort layers named conv2d, conv2d_1, conv2d_2 and so on. Returns none if their names are not one such series."""
    stems = set()
    by_number = {}
    for layer in layers:
        stem = layer.name.rstrip(string.digits)
        digits = layer.name.removeprefix(stem)
        number = int(digits) if digits else -1
        stems.add(stem.rstrip("_"))
        by_number[number] = layer
    if len(stems) > 1 or len(by_number) < len(layers):
        return []
    return [by_number[number] for number in sorted(by_number)]


def _is_chain(graph: Graph, names: list[str]) -> bool:
    """Whether each of the named layers feeds the next."""
    return all(_feeds(graph, source, target) for source, target in pairwise(names))


def _feeds(graph: Graph, source: str, target: str) -> bool:
    """Whether the layer `target` depends on the layer `source`, directly or not."""
    reached = {source}
    for layer in graph.layers:
        if not reached.isdisjoint(layer.inputs):
            reached.add(layer.name)
    return target in reached
