"""The preprocessing that a graph does itself, and what it tells of the pixels that the graph takes."""

from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.network.formats.families import IMAGENET
from yolo2dpu.network.graph import ChannelSlice, Concat, Conv, Graph, Layer, rewired
from yolo2dpu.network.pixels import Pixels, range_of

_Affine = tuple[np.ndarray, np.ndarray]  # a matrix from the input's channels to a layer's, and an offset


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """What a graph first does to its input: it may reverse the channels, and then computes `x * gain + offset`."""

    gain: np.ndarray
    offset: np.ndarray
    reverses: bool = False

    def pixels(self, usual: Pixels, takes_bytes: bool) -> Pixels:
        """Infer the pixels that the network after this preprocessing was trained on.

        `usual` gives whatever the graph does not tell, and `takes_bytes` says that its input is of type uint8.
        """
        if np.allclose(self.gain, 1) and not self.offset.any():
            return replace(usual, input_range=255) if takes_bytes else usual
        mean = _rounded(-self.offset / self.gain + 0)  # adding 0 turns -0.0 into 0.0
        std = _rounded(1 / self.gain)
        input_range = 255 if takes_bytes else range_of(mean, std)
        order = _order_of(np.divide(mean, input_range)) or usual.channel_order
        return Pixels(order, input_range, mean, std)


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    """The values to six significant digits, which drops the noise of float32."""
    return tuple(float(f"{value:.6g}") for value in values)


def _order_of(mean: np.ndarray) -> str | None:
    """The channel order, if `mean` is ImageNet's, which is redder than it is blue. Otherwise None."""
    for order, known in ("rgb", IMAGENET.mean), ("bgr", IMAGENET.mean[::-1]):
        if len(mean) == len(known) and np.allclose(mean, known, atol=0.02):
            return order
    return None


def split_preprocessing(graph: Graph) -> tuple[Preprocessing, Graph]:
    """Split a graph into the gains, offsets and reversal of channels that come before everything else, and the rest.

    The cut is at the last layer that is such a map of the input, and through which all of the input's values pass.
    """
    image = graph.input.name
    channels = graph.input.shape.channels
    affines = {image: (np.eye(channels), np.zeros(channels))}
    found = Preprocessing(np.ones(channels), np.zeros(channels))
    end = image
    open_edges = len(graph.consumers[image])  # from the layers in `affines` to those that are not
    for layer in graph.layers[1:]:
        is_small = graph.shapes[layer.name].channels <= channels and layer.name not in graph.outputs
        if not (is_small and affines.keys() >= set(layer.inputs)):
            continue
        affine = _affine(layer, affines)
        if affine is None:
            continue
        affines[layer.name] = affine
        open_edges -= len(set(layer.inputs))
        if open_edges == 0 and (preprocessing := _as_preprocessing(*affine)):
            found = preprocessing
            end = layer.name
        open_edges += len(graph.consumers[layer.name])
    readers = [rewired(layer, {end: image}) for layer in graph.consumers[end]]
    return found, graph.replacing(readers).without_dead_layers()


def _affine(layer: Layer, affines: dict[str, _Affine]) -> _Affine | None:
    """The map from the input to a layer that joins, scales or selects channels. None for any other layer."""
    matrices = [affines[name][0] for name in layer.inputs]
    offsets = [affines[name][1] for name in layer.inputs]
    if isinstance(layer, Concat):
        return np.hstack(matrices), np.concatenate(offsets)
    if isinstance(layer, ChannelSlice):
        return matrices[0][:, list(layer.channels)], offsets[0][list(layer.channels)]
    if not isinstance(layer, Conv) or layer.activation or not layer.size == layer.stride == (1, 1):
        return None
    weights = np.diag(layer.weights.ravel()) if layer.per_channel else layer.weights[0, 0]
    selects = layer.kind == "conv" and np.isin(weights, (0, 1)).all() and not layer.bias_or_zeros.any()
    if layer.kind != "scale" and not selects:
        return None
    return matrices[0] @ weights, offsets[0] @ weights + layer.bias_or_zeros


def _as_preprocessing(matrix: np.ndarray, offset: np.ndarray) -> Preprocessing | None:
    """An affine map as a `Preprocessing`, or None unless its matrix is a full diagonal, forwards or reversed."""
    for reverses, ordered in (False, matrix), (True, matrix[::-1]):
        gain = np.diag(ordered)
        if gain.all() and np.array_equal(ordered, np.diag(gain)):
            return Preprocessing(gain, offset, reverses)
    return None
