"""A start for the convolutions that a backbone lacks: a weights file that `darknet partial` has cut after a layer."""

import math

import numpy as np

from yolo2dpu.board.model.description import FIELDS_BEFORE_CLASSES
from yolo2dpu.network.formats.darknet.architecture import Architecture, StoredConv

_OBJECTNESS = FIELDS_BEFORE_CLASSES - 1  # its place among an anchor's channels
_UNLIKELY = -4.0  # a logit


def starting_values(architecture: Architecture, stored: StoredConv, random: np.random.Generator) -> np.ndarray:
    """The floats that a weights file would hold for an untrained convolution of the cfg."""
    heads = dict(zip(architecture.graph.outputs, architecture.heads, strict=True))
    filters = stored.shape[0]
    bias = np.zeros(filters)
    if stored.layer in heads:  # it finds nothing, and each box is its anchor
        bias.reshape(len(heads[stored.layer].anchors), -1)[:, _OBJECTNESS] = _UNLIKELY
        weights = np.zeros(stored.shape)
    else:
        weights = _he_weights(stored, random)
    # The scales, means and variances of a batch norm that changes nothing.
    batch_norm = [np.ones(filters), np.zeros(filters), np.ones(filters)] if stored.normalized else []
    return np.concatenate([bias, *batch_norm, weights.ravel()], dtype=np.float32)


def _he_weights(stored: StoredConv, random: np.random.Generator) -> np.ndarray:
    """Random weights that keep the size of the values from one rectified layer to the next, by He's initialization."""
    fan_in = math.prod(stored.shape[1:])
    return random.normal(0, math.sqrt(2 / fan_in), stored.shape)
