"""What a model was fed in training. The difference goes into its weights, so that every model takes RGB in 0..1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.graph import Conv, Graph, Pad, new_conv

_LARGEST_UNIT_MEAN = 2
_LARGEST_UNIT_STD = 32  # ImageNet's deviation is 58 in bytes, and nothing shrinks 0..1 so much


@dataclass(frozen=True)
class Pixels:
    """Bytes in this order are brought to 0..`input_range`, and then to (value - mean) / std."""

    channel_order: str = "rgb"
    input_range: float = 1
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)

    def __str__(self) -> str:
        text = f"{self.channel_order.upper()} in 0..{self.input_range:g}"
        mean, std = (",".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        return text if (mean, std) == ("0", "1") else f"{text}, less a mean of {mean} and over a deviation of {std}"

    def reversed(self) -> "Pixels":
        """The same treatment of each colour, with the channels in the other order."""
        order = "rgb" if self.channel_order == "bgr" else "bgr"
        return Pixels(order, self.input_range, self.mean[::-1], self.std[::-1])

    def changed_by(self, given: Mapping[str, Any]) -> "Pixels":
        """A mean or a deviation stands for the whole normalization, and tells its own range."""
        if "mean" not in given and "std" not in given:
            return replace(self, **given)
        told = Pixels(**{"channel_order": self.channel_order, **given})
        return told if "input_range" in given else replace(told, input_range=range_of(told.mean, told.std))


def range_of(mean: Sequence[float], std: Sequence[float]) -> int:
    """The largest value of the pixels that such a mean and deviation are meant for."""
    return 255 if max(mean) > _LARGEST_UNIT_MEAN or min(np.abs(std)) > _LARGEST_UNIT_STD else 1


def taking_rgb(graph: Graph, pixels: Pixels) -> Graph:
    channels = graph.input.shape.channels
    if pixels == Pixels():
        return graph
    if (pixels.channel_order == "bgr" and channels != 3) or not {len(pixels.mean), len(pixels.std)} <= {1, channels}:
        raise UserError(f"the model takes {channels} channel(s), not {pixels}. Check channel_order=, mean= and std=.")
    order = np.eye(channels)[:: -1 if pixels.channel_order == "bgr" else 1]
    mixing = (order * pixels.input_range / pixels.std).astype(np.float32)
    readers = [
        reader
        for layer in graph.consumers[graph.input.name]
        for reader in (graph.consumers[layer.name] if isinstance(layer, Pad) else [layer])
    ]
    convs = [layer for layer in readers if isinstance(layer, Conv) and layer.kind == "conv"]
    if convs == readers and not any(pixels.mean):
        return graph.replacing(replace(conv, weights=mixing @ conv.weights, is_identity=False) for conv in convs)
    # A mean cannot go into the next bias: that layer pads with zeros after it is taken off.
    bias = np.broadcast_to(-np.divide(pixels.mean, pixels.std), channels).astype(np.float32)
    scope = "prepare_pixels" + "_again" * sum(name.startswith("prepare_pixels") for name in graph.shapes)
    first, image = new_conv(scope, graph.input.name, mixing[None, None], bias), graph.input.name
    rest = (
        replace(layer, inputs=tuple(first.name if name == image else name for name in layer.inputs))
        for layer in graph.layers[1:]
    )
    return Graph((graph.input, first, *rest), graph.outputs)
