"""What a model was fed in training. The difference goes into its weights, so that every model takes RGB in 0..1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.graph import Conv, Graph, Layer, Pad, new_conv, rewired

# Beyond these, a normalization is meant for pixels in 0..255.
_LARGEST_UNIT_MEAN = 2
_LARGEST_UNIT_STD = 32  # ImageNet's deviation is 58 in bytes, and nothing shrinks 0..1 so much


@dataclass(frozen=True)
class Pixels:
    """The pixels that a model takes: in `channel_order`, scaled to 0..`input_range`, then (value - mean) / std."""

    channel_order: str = "rgb"
    input_range: float = 1
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)

    def __str__(self) -> str:
        text = f"{self.channel_order.upper()} in 0..{self.input_range:g}"
        mean = ",".join(f"{value:g}" for value in self.mean)
        std = ",".join(f"{value:g}" for value in self.std)
        return text if (mean, std) == ("0", "1") else f"{text}, less a mean of {mean} and over a deviation of {std}"

    def reversed(self) -> "Pixels":
        """The same treatment of each colour, with the channels in the other order."""
        order = "rgb" if self.channel_order == "bgr" else "bgr"
        return Pixels(order, self.input_range, self.mean[::-1], self.std[::-1])

    def changed_by(self, given: Mapping[str, Any]) -> "Pixels":
        """These pixels with the `given` fields in place of their own.

        A given mean or deviation replaces the whole normalization, and implies the range unless that is given too.
        """
        if "mean" not in given and "std" not in given:
            return replace(self, **given)
        changed = replace(Pixels(self.channel_order), **given)
        if "input_range" in given:
            return changed
        return replace(changed, input_range=range_of(changed.mean, changed.std))


def range_of(mean: Sequence[float], std: Sequence[float]) -> int:
    """The input range, 1 or 255, that a mean and deviation of this magnitude are meant for."""
    return 255 if max(mean) > _LARGEST_UNIT_MEAN or min(np.abs(std)) > _LARGEST_UNIT_STD else 1


def taking_rgb(graph: Graph, pixels: Pixels) -> Graph:
    """Make a graph that takes `pixels` take RGB in 0..1 instead.

    The conversion goes into the weights of the first convolutions where it can, and else into a new one before them.
    """
    if pixels == Pixels():
        return graph
    channels = graph.input.shape.channels
    is_bgr = pixels.channel_order == "bgr"
    if (is_bgr and channels != 3) or not {len(pixels.mean), len(pixels.std)} <= {1, channels}:
        raise UserError(f"the model takes {channels} channel(s), not {pixels}. Check channel_order=, mean= and std=.")
    order = np.eye(channels)[::-1] if is_bgr else np.eye(channels)
    mixing = (order * pixels.input_range / pixels.std).astype(np.float32)
    readers = _readers_of_image(graph)
    convs = [layer for layer in readers if isinstance(layer, Conv) and layer.kind == "conv"]
    # A mean cannot go into the next bias: that layer pads with zeros after it is taken off.
    if convs == readers and not any(pixels.mean):
        return graph.replacing(replace(conv, weights=mixing @ conv.weights, is_identity=False) for conv in convs)
    bias = np.broadcast_to(-np.divide(pixels.mean, pixels.std), channels).astype(np.float32)
    return _with_first_conv(graph, mixing, bias)


def _readers_of_image(graph: Graph) -> list[Layer]:
    """The layers that read the graph's input, directly or through a `Pad`."""
    readers: list[Layer] = []
    for layer in graph.consumers[graph.input.name]:
        readers += graph.consumers[layer.name] if isinstance(layer, Pad) else [layer]
    return readers


def _with_first_conv(graph: Graph, mixing: np.ndarray, bias: np.ndarray) -> Graph:
    """The graph with a 1x1 convolution, of [inputs, outputs] weights `mixing`, between its input and all the rest."""
    taken = [name for name in graph.shapes if name.startswith("prepare_pixels")]
    scope = "prepare_pixels" + "_again" * len(taken)  # a name that no layer has yet
    first = new_conv(scope, graph.input.name, mixing[None, None], bias)
    rest = [rewired(layer, {graph.input.name: first.name}) for layer in graph.layers[1:]]
    return Graph((graph.input, first, *rest), graph.outputs)
