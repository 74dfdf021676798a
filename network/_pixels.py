"""What a model was fed in training. The difference goes into its weights, so that every model takes RGB in 0..1."""

from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.common._errors import UserError
from yolo2dpu.network._graph import Conv, Graph, Pad, new_conv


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
        return graph.replacing(replace(conv, weights=mixing @ conv.weights) for conv in convs)
    # A mean cannot go into the next bias: that layer pads with zeros after it is taken off.
    bias = np.broadcast_to(-np.divide(pixels.mean, pixels.std), channels).astype(np.float32)
    first, image = new_conv("prepare_pixels", graph.input.name, mixing[None, None], bias), graph.input.name
    rest = (
        replace(layer, inputs=tuple(first.name if name == image else name for name in layer.inputs))
        for layer in graph.layers[1:]
    )
    return Graph((graph.input, first, *rest), graph.outputs)
