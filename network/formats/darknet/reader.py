"""Darknet's weights file, and the model that it makes with a cfg."""

import math
import struct
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.description import FIELDS_BEFORE_CLASSES
from yolo2dpu.common.errors import UserError, blaming
from yolo2dpu.common.files import first_bytes, refuse_failed_download
from yolo2dpu.network.formats.darknet.architecture import Architecture, StoredConv
from yolo2dpu.network.formats.darknet.backbone import starting_values
from yolo2dpu.network.formats.folding import batch_norm_terms, fold_affine, ungrouped, usable_variance
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.channel_slices import selecting_conv

BATCH_NORM_EPSILON = 1e-5

_FLOAT_BYTES = 4
# The header has three numbers of a version, and a count of images that grew to 64 bits in version 0.2.
_SHORT_HEADER_BYTES = 16
_LONG_HEADER_BYTES = 20


class Parameters(NamedTuple):
    """The trained values of one [convolutional] section."""

    weights: np.ndarray  # height, width, inputs per group, outputs
    bias: np.ndarray | None
    batch_norm: list[np.ndarray]  # gamma, beta, mean and variance, or none


def read_darknet(architecture: Architecture, weights: Path, backbone_seed: int | None = None) -> Model:
    """Read a Darknet weights file into the layers of its cfg. A file of another length is refused.

    With `backbone_seed`, it may end after any convolution. The later ones are then drawn by that seed, to be trained.
    """
    refuse_failed_download(weights)
    header = _header_bytes(architecture, weights)
    count = _convolutions_in(architecture, weights, weights.stat().st_size - header)
    present = architecture.stored[:count]
    missing = architecture.stored[count:]
    if missing and backbone_seed is None:
        raise UserError(
            f"{weights} is a backbone of {present[-1].section + 1} layers, with the first {count} of the "
            f"{len(architecture.stored)} convolutions of {architecture.source}, so it detects nothing yet. "
            "Add data= to train from it, or give the weights of a whole model."
        )
    random = np.random.default_rng(backbone_seed)
    with weights.open("rb") as file:
        file.seek(header)
        read = (np.fromfile(file, "<f4", stored.count) for stored in present)
        drawn = (starting_values(architecture, stored, random) for stored in missing)
        parameters = map(_unpacked, architecture.stored, chain(read, drawn))
        model = with_parameters(architecture, parameters, BATCH_NORM_EPSILON, weights)
    return replace(model, untrained=tuple(stored.layer for stored in missing))


def _ends_of_convolutions(architecture: Architecture) -> list[int]:
    """The place where each convolution ends in a cfg's weights file, in bytes after its header."""
    return list(accumulate(_FLOAT_BYTES * stored.count for stored in architecture.stored))


def _header_bytes(architecture: Architecture, weights: Path) -> int:
    """The length of a weights file's header, which its version tells. An implausible version is refused."""
    major, minor = struct.unpack("<2i", first_bytes(weights, 8).ljust(8, b"\0"))
    if not (0 <= major < 1000 and 0 <= minor < 1000):
        raise UserError(f"{weights} does not start as Darknet weights do. Is it the right file?")
    # PyTorch-YOLOv3 writes the long header with any version.
    has_room_for_long = weights.stat().st_size - _LONG_HEADER_BYTES in _ends_of_convolutions(architecture)
    return _LONG_HEADER_BYTES if (major, minor) >= (0, 2) or has_room_for_long else _SHORT_HEADER_BYTES


def _convolutions_in(architecture: Architecture, weights: Path, found: int) -> int:
    """How many of the cfg's convolutions fill the `found` bytes after a file's header. If none do, it says why."""
    ends = _ends_of_convolutions(architecture)
    needed = ends[-1]
    if found in ends:
        return ends.index(found) + 1
    if classes := _class_count_for(architecture, found - needed):
        filters = len(architecture.heads[0].anchors) * (FIELDS_BEFORE_CLASSES + classes)
        raise UserError(
            f"{weights} would fit {classes} classes, but {architecture.source} has {architecture.class_count}. "
            f"Set classes={classes} in each [yolo] section and filters={filters} in the convolution before it."
        )
    sizes = f"{weights} holds {max(found, 0):,} bytes of weights, and {architecture.source} needs {needed:,}."
    if found < needed:
        raise UserError(f"{sizes} It is truncated, or of a smaller model. Copy it again, or use its own cfg.")
    raise UserError(f"{sizes} It belongs to a larger model. Use the cfg that it was trained with.")


def _class_count_for(architecture: Architecture, extra_bytes: int) -> int | None:
    """The number of classes with which the cfg's weights would be longer by `extra_bytes`, if there is one."""
    heads = dict(zip(architecture.graph.outputs, architecture.heads, strict=True))
    bytes_per_class = 0
    for stored in architecture.stored:
        if stored.layer in heads:
            floats_per_filter = stored.count // stored.shape[0]
            bytes_per_class += _FLOAT_BYTES * floats_per_filter * len(heads[stored.layer].anchors)
    if not bytes_per_class or extra_bytes % bytes_per_class:
        return None
    classes = architecture.class_count + extra_bytes // bytes_per_class
    return classes if classes > 0 else None


def _unpacked(stored: StoredConv, values: np.ndarray) -> Parameters:
    """Split one convolution's floats in the weights file: its bias or batch norm comes first, then its weights."""
    vectors, weights = np.split(values, [stored.count - math.prod(stored.shape)])
    weights = weights.reshape(stored.shape).transpose(2, 3, 1, 0)
    if not stored.normalized:
        return Parameters(weights, vectors.copy(), [])
    beta, gamma, mean, variance = vectors.reshape(4, -1)
    return Parameters(weights, None, [gamma, beta, mean, variance])


def with_parameters(architecture: Architecture, parameters: Iterable[Parameters], epsilon: float, path: Path) -> Model:
    """The cfg's model, with the parameters that were read from `path` for each of `architecture.stored`.

    Batch norms are folded in with `epsilon`, and grouped convolutions become ordinary ones.
    """
    convs = {layer.name: layer for layer in architecture.graph.convs}
    notes = []
    for stored, (weights, bias, batch_norm) in zip(architecture.stored, parameters, strict=True):
        weights = ungrouped(np.ascontiguousarray(weights), stored.groups)
        layer = replace(convs[stored.layer], weights=weights, bias=bias)
        place = f"{layer.name} ({architecture.source}, line {stored.line})"
        if batch_norm:
            gamma, beta, mean, variance = batch_norm
            with blaming(path):
                variance, variance_notes = usable_variance(variance, epsilon, place)
            layer = fold_affine(layer, *batch_norm_terms(gamma, beta, mean, variance, epsilon))
            notes += variance_notes
        if not (np.isfinite(layer.weights).all() and np.isfinite(layer.bias_or_zeros).all()):
            raise UserError(
                f"{path} has NaN or infinite values in {place}. Training diverged: use an earlier backup, or a lower "
                "learning rate."
            )
        convs[layer.name] = layer
    for name in architecture.widening:
        _, _, inputs, outputs = convs[name].weights.shape
        copying = selecting_conv(name, convs[name].inputs[0], inputs, range(outputs))
        convs[name] = replace(convs[name], weights=copying.weights, bias=copying.bias)
    graph = architecture.graph.replacing(convs.values()).without_dead_layers()
    notes += _notes_on_layers(architecture)
    return Model(graph, tuple(architecture.heads), notes=tuple(notes), resize=architecture.resize)


def _notes_on_layers(architecture: Architecture) -> list[str]:
    """Notes for the user on the layers that are not as the cfg has them: grouped convolutions and unequal shortcuts."""
    notes = []
    if grouped := [stored for stored in architecture.stored if stored.groups > 1]:
        notes.append(f"Rewrote {len(grouped)} grouped convolution(s) as ordinary ones, for the DPU.")
    if unequal := architecture.unequal_shortcuts:
        notes.append(f"Gave {unequal} shortcut(s) between unequal channel counts a 1x1 convolution that evens them.")
    return notes
