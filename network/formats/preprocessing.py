"""The preprocessing that a graph does itself, and what it tells of the pixels that the graph takes."""

from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.network.formats.families import IMAGENET
from yolo2dpu.network.graph import ChannelSlice, Concat, Conv, Graph, Layer
from yolo2dpu.network.pixels import Pixels, range_of

_Affine = tuple[np.ndarray, np.ndarray]  # a matrix from the input's channels to a layer's, and an offset


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The channels are reversed or not, then multiplied by `gain`, and `offset` is added."""

    gain: np.ndarray
    offset: np.ndarray
    reverses: bool = False

    def pixels(self, usual: Pixels, takes_bytes: bool) -> Pixels:
        """What the network behind it was trained on. `usual` gives whatever the graph does not tell."""
        if np.allclose(self.gain, 1) and not self.offset.any():
            return replace(usual, input_range=255) if takes_bytes else usual
        mean = _rounded(-self.offset / self.gain + 0)
        std = _rounded(1 / self.gain)
        input_range = 255 if takes_bytes else range_of(mean, std)
        order = _order_of(np.divide(mean, input_range)) or usual.channel_order
        return Pixels(order, input_range, mean, std)


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in values)


def _order_of(mean: np.ndarray) -> str | None:
    """ImageNet's mean is redder than it is blue, so it tells the order of the channels."""
    for order, known in ("rgb", IMAGENET.mean), ("bgr", IMAGENET.mean[::-1]):
        if len(mean) == len(known) and np.allclose(mean, known, atol=0.02):
            return order
    return None


def split_preprocessing(graph: Graph) -> tuple[Preprocessing, Graph]:
    """Take off the gains, offsets and reversal of channels that come before everything else."""
    image, channels = graph.input.name, graph.input.shape.channels
    affines = {image: (np.eye(channels), np.zeros(channels))}
    found, end = Preprocessing(np.ones(channels), np.zeros(channels)), image
    unread = len(graph.consumers[image])  # links from these layers to others that have not joined them
    for layer in graph.layers[1:]:
        is_small = graph.shapes[layer.name].channels <= channels and layer.name not in graph.outputs
        if not (is_small and affines.keys() >= set(layer.inputs) and (affine := _affine(layer, affines))):
            continue
        affines[layer.name] = affine
        unread -= sum(reader is layer for name in set(layer.inputs) for reader in graph.consumers[name])
        if not unread and (preprocessing := _as_preprocessing(*affine)):
            found, end = preprocessing, layer.name
        unread += len(graph.consumers[layer.name])
    rewired = (
        replace(layer, inputs=tuple(image if name == end else name for name in layer.inputs))
        for layer in graph.consumers[end]
    )
    return found, graph.replacing(rewired).without_dead_layers()


def _affine(layer: Layer, affines: dict[str, _Affine]) -> _Affine | None:
    """The map from the input to a layer that joins, scales or selects channels. None for any other layer."""
    matrices, offsets = zip(*(affines[name] for name in layer.inputs), strict=True)
    if isinstance(layer, Concat):
        return np.hstack(matrices), np.concatenate(offsets)
    if isinstance(layer, ChannelSlice):
        return matrices[0][:, list(layer.channels)], offsets[0][list(layer.channels)]
    if not isinstance(layer, Conv) or layer.activation or layer.size + layer.stride != (1, 1, 1, 1):
        return None
    weights = np.diag(layer.weights.ravel()) if layer.per_channel else layer.weights[0, 0]
    selects = layer.kind == "conv" and np.isin(weights, (0, 1)).all() and not layer.bias_or_zeros.any()
    if layer.kind != "scale" and not selects:
        return None
    return matrices[0] @ weights, offsets[0] @ weights + layer.bias_or_zeros


def _as_preprocessing(matrix: np.ndarray, offset: np.ndarray) -> Preprocessing | None:
    for reverses, ordered in (False, matrix), (True, matrix[::-1]):
        gain = np.diag(ordered)
        if gain.all() and np.array_equal(ordered, np.diag(gain)):
            return Preprocessing(gain, offset, reverses)
    return None
