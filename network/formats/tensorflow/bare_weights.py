"""A file of weights with no graph, poured into the layers of a cfg. Where the match is in doubt, it is refused."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.darknet.reader import Architecture, Parameters, filled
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

_PORTS_EPSILON = 1e-3  # Keras's default, which the ports keep
_WHOLE_MODEL = "save the whole model, as a SavedModel or with model.save() as .h5 or .keras"

Shape = tuple[int, ...]


def read_bare_weights(file: ModelFile, architecture: Architecture | None) -> Model:
    checkpoint = file.kind == "bare_checkpoint"
    if architecture is None:
        found = "is a TensorFlow 2 checkpoint, or one that lacks its .meta file: it " if checkpoint else ""
        raise UserError(
            f"{file.path} {found}holds weights but no graph. Add cfg= with the Darknet cfg of its network "
            f"(or yolov3, yolov3-tiny), or {_WHOLE_MODEL}."
        )
    with well_formed(file.path):
        saved = read_checkpoint_weights(file.path) if checkpoint else read_keras_weights(file.path)
        model = filled(architecture, _parameters(saved, architecture), _PORTS_EPSILON, file.path)
    note = (
        f"{file.path} holds weights alone, so activations, joins and padding (top and left before a stride) are "
        f"those of {architecture.source}, and batch norms use Keras's epsilon of {_PORTS_EPSILON}."
    )
    pads = any(isinstance(layer, Pad) for layer in model.graph.layers)
    unpadded = pads and saved.all_names and not any(re.search("pad|lambda", name.lower()) for name in saved.all_names)
    warning = (
        f"{file.path} lists no padding layer, but {architecture.source} pads the top and left before a stride. If the "
        f"model had padding='same' there, its boxes will be shifted: {_WHOLE_MODEL}."
    )
    return replace(model.with_graph(model.graph, note), warnings=(warning,) if unpadded else ())


def _parameters(saved: SavedLayers, architecture: Architecture) -> list[Parameters]:
    families: dict[str, list[SavedLayer]] = {"convolution": [], "depthwise convolution": [], "batch norm": []}
    for layer in saved.layers:
        families[_family(layer)].append(layer)
    wanted: dict[str, dict[str, Shape]] = {family: {} for family in families}
    per_channel = {conv.name for conv in architecture.graph.convs if conv.per_channel}
    for stored in architecture.stored:
        outputs, inputs, height, width = stored.shape
        depthwise = stored.layer in per_channel and families["depthwise convolution"]
        wanted["depthwise convolution" if depthwise else "convolution"][stored.layer] = height, width, inputs, outputs
        if stored.normalized:
            wanted["batch norm"][stored.layer] = (outputs,)
    values: dict[str, dict[str, np.ndarray]] = {stored.layer: {} for stored in architecture.stored}
    for family, layers in families.items():
        _check_shapes(family, layers, wanted[family], architecture.source)
        for name, layer in _matched(layers, wanted[family], saved.in_running_order, architecture).items():
            values[name] |= layer.values | ({} if family == "batch norm" else {"kernel": _main_array(layer)})
    return [
        Parameters(found["kernel"], found.get("bias"), [found[role] for role in BATCH_NORM_ROLES if role in found])
        for found in values.values()
    ]


def _main_array(layer: SavedLayer) -> np.ndarray:
    if (kernel := layer.values.get("depthwise_kernel")) is not None:
        return kernel.reshape(*kernel.shape[:2], 1, -1)
    return layer.values["kernel" if "kernel" in layer.values else "gamma"]


def _family(layer: SavedLayer) -> str:
    family = {
        frozenset(["kernel"]): "convolution",
        frozenset(["depthwise_kernel"]): "depthwise convolution",
        frozenset(BATCH_NORM_ROLES): "batch norm",
    }.get(frozenset(layer.values) - {"bias"})
    vectors = {values.shape for role, values in layer.values.items() if "kernel" not in role}
    if family is None or vectors - {_main_array(layer).shape[-1:]}:
        raise UserError(
            f"its layer {layer.name or 'without a name'} is no plain convolution or batch norm, so no cfg describes "
            f"it. Instead, {_WHOLE_MODEL}."
        )
    return family


def _check_shapes(family: str, layers: list[SavedLayer], wanted: dict[str, Shape], source: str) -> None:
    found, needed = Counter(_main_array(layer).shape for layer in layers), Counter(wanted.values())
    if found == needed:
        return

    def listed(shapes: Counter[Shape]) -> str:
        return ", ".join("x".join(map(str, shape)) for shape in list(shapes)[:4]) or "none"

    raise UserError(
        f"it has {len(layers)} {family}(s), and {source} has {len(wanted)}. Shapes that only the weights have: "
        f"{listed(found - needed)}. Only the cfg: {listed(needed - found)}. Give the cfg of this very network, with "
        "its own classes= and filters=."
    )


def _matched(
    layers: list[SavedLayer], wanted: dict[str, Shape], in_running_order: bool, architecture: Architecture
) -> dict[str, SavedLayer]:
    """Keras stores layers by depth, which mixes the heads. But the ports create, and so number, them as the cfg has."""
    created = _as_created(layers)
    if [_main_array(layer).shape for layer in created] == list(wanted.values()):
        return dict(zip(wanted, created, strict=True))
    matched: dict[str, SavedLayer] = {}
    for shape in dict.fromkeys(wanted.values()):
        names = [name for name in wanted if wanted[name] == shape]
        # Layers of which each feeds the next come in the same order however the network is walked.
        if names[1:] and not (in_running_order and all(_feeds(architecture.graph, *pair) for pair in pairwise(names))):
            raise UserError(
                f"{len(names)} of its layers have the shape {'x'.join(map(str, shape))}, and neither their names nor "
                f"their order tell which is which in {architecture.source}. Instead, {_WHOLE_MODEL}."
            )
        matched |= dict(zip(names, (layer for layer in layers if _main_array(layer).shape == shape), strict=True))
    return matched


def _as_created(layers: list[SavedLayer]) -> list[SavedLayer]:
    """By the numbers of conv2d, conv2d_1 and so on, or none if the names are not one such series."""
    stems = [layer.name.rstrip("0123456789") for layer in layers]
    numbers = [int(layer.name.removeprefix(stem) or -1) for layer, stem in zip(layers, stems, strict=True)]
    if len({stem.rstrip("_") for stem in stems}) > 1 or len(set(numbers)) < len(layers):
        return []
    return [layers[index] for index in np.argsort(numbers)]


def _feeds(graph: Graph, source: str, target: str) -> bool:
    reached = {source}
    for layer in graph.layers:
        if not reached.isdisjoint(layer.inputs):
            reached.add(layer.name)
    return target in reached
