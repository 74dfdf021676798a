"""A float model as Darknet cfg and weights, to train further elsewhere."""

import struct
from collections.abc import Mapping
from typing import assert_never

import numpy as np

from yolo2dpu.board.model.codings import ExpCoding, SquareCoding
from yolo2dpu.board.model.preprocessing import CORNER, STRETCH
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.darknet.cfg import section_text
from yolo2dpu.network.formats.darknet.reader import BATCH_NORM_EPSILON
from yolo2dpu.network.graph import (
    Activate,
    Add,
    Attention,
    Concat,
    Conv,
    DepthToSpace,
    Graph,
    Input,
    Layer,
    Lowered,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
    window_padding,
)
from yolo2dpu.network.model import Model

_TRAINING = {
    "batch": 64,
    "subdivisions": 16,
    "momentum": 0.9,
    "decay": 0.0005,
    "learning_rate": 0.0001,
    "max_batches": 10000,
}
_HEADER = struct.pack("<3iq", 0, 2, 0, 0)  # version 0.2.0, and no images seen
_SMALLEST_VARIANCE = 1e-3  # the forks' epsilons differ near zero


def write_darknet(model: Model, moments: Mapping[str, np.ndarray]) -> tuple[str, bytes]:
    """The text of a cfg and the bytes of a weights file for a float model. One that Darknet cannot express is refused.

    `moments` has the mean and variance, before activation, of the layers that get a batch norm.
    The batch norm changes no output, but training stays stable only if its statistics are the real ones.
    """
    graph = model.graph
    if model.heads[0].coding not in (ExpCoding, SquareCoding) or model.resize == CORNER:
        raise UserError("Darknet has no head or resizing like this model's, so no cfg can be written.")
    logistic = graph.outputs if model.heads[0].coding == SquareCoding else ()  # as new_coords=1 demands
    sections: list[str] = []
    section_of = {graph.input.name: -1}  # the index of the section that gives each layer's result
    values = [_HEADER]
    for layer in graph.layers[1:]:
        source = section_of[layer.inputs[-1]]
        if isinstance(layer, Pad):  # which becomes the padding of the convolutions that read it
            if not all(isinstance(consumer, Conv) for consumer in graph.consumers[layer.name]):
                raise _inexpressible(layer)
            section_of[layer.name] = source
            continue
        if source != len(sections) - 1 and not isinstance(layer, Concat):
            sections.append(section_text("route", layers=_numbered(layer, source)))
        if isinstance(layer, Conv):
            sections.append(_convolution(graph, layer, layer.name in moments, layer.name in logistic))
            values += [part.astype("<f4").tobytes() for part in _parameters(layer, moments.get(layer.name))]
        else:
            sections.append(_weightless(graph, layer, [section_of[name] for name in layer.inputs]))
        section_of[layer.name] = len(sections) - 1
        if layer.name in graph.outputs:
            sections.append(_yolo(model, graph.outputs.index(layer.name)))
    return _net(model) + "".join(sections).rstrip() + "\n", b"".join(values)


def _net(model: Model) -> str:
    """The [net] section: the input's size and resizing, and usual settings for training."""
    height, width, channels = model.graph.input.shape
    letter_box = 0 if model.resize == STRETCH else 1
    return section_text("net", width=width, height=height, channels=channels, letter_box=letter_box, **_TRAINING)


def _inexpressible(layer: Layer) -> UserError:
    """The error for a layer that no section of a cfg can express."""
    return UserError(f"Darknet has no equivalent of layer {layer.name}, so no cfg can be written.")


def _numbered(layer: Layer, *sources: int) -> str:
    """The indices of the sections that `layer` reads, as a cfg lists them. A cfg cannot name the input."""
    if min(sources) < 0:  # the input has no number
        raise _inexpressible(layer)
    return ",".join(map(str, sources))


def _activation(layer: Layer) -> str:
    """Darknet's name for a layer's activation. It has no Hardswish, and no leaky ReLU of a slope other than 0.1."""
    if layer.activation is None:
        return "linear"
    kind = layer.activation.kind
    if kind == "hardswish" or (kind == "leaky" and abs(layer.activation.slope - 0.1) > 1e-5):
        raise _inexpressible(layer)
    return "swish" if kind == "silu" else kind


def _convolution(graph: Graph, layer: Conv, normalized: bool, is_logistic: bool) -> str:
    """The [convolutional] section of a layer and of any `Pad` before it. Darknet pads all four sides alike."""
    source = graph[layer.inputs[0]]
    (top, _), (left, _) = window_padding(layer, graph.shapes[source.name])
    if isinstance(source, Pad):
        top += source.rows[0]
        left += source.columns[0]
        source = graph[source.inputs[0]]
    size = layer.size[0]
    stride = layer.stride[0]
    is_square = left == top and layer.size[1] == size and layer.stride[1] == stride
    darknet_sides = tuple((side + 2 * top - size) // stride + 1 for side in graph.shapes[source.name][:2])
    if layer.kind == "dense" or not is_square or darknet_sides != graph.shapes[layer.name][:2]:
        raise _inexpressible(layer)
    filters = layer.weights.shape[3]
    keys: dict[str, int] = {"batch_normalize": 1} if normalized else {}
    keys |= {"filters": filters, "size": size, "stride": stride}
    keys |= {"pad": 1} if top == size // 2 else {"padding": top}
    if layer.per_channel:
        keys["groups"] = filters
    return section_text("convolutional", **keys, activation="logistic" if is_logistic else _activation(layer))


def _parameters(layer: Conv, moments: np.ndarray | None) -> list[np.ndarray]:
    """A convolution's arrays in the order of a weights file. With `moments`, its bias becomes a batch norm."""
    weights = layer.weights.transpose(3, 2, 0, 1)
    if moments is None:
        return [layer.bias_or_zeros, weights]
    beta = moments[0]
    variance = np.maximum(moments[1], _SMALLEST_VARIANCE)
    gamma = np.sqrt(variance + BATCH_NORM_EPSILON)
    mean = beta - layer.bias_or_zeros
    return [beta, gamma, mean, variance, weights]


def _weightless(graph: Graph, layer: Layer, sources: list[int]) -> str:
    """The section of a layer that has no weights. `sources` are the indices of the sections that it reads."""
    match layer:
        case Add():
            return section_text("shortcut", **{"from": _numbered(layer, sources[0])}, activation=_activation(layer))
        case Concat():
            return section_text("route", layers=_numbered(layer, *sources))
        case Upsample(factor=(rows, columns)) if rows == columns:
            return section_text("upsample", stride=rows)
        case Pool() if _is_darknet_pool(graph, layer):
            return section_text("maxpool", size=layer.size[0], stride=layer.stride[0])
        case Input() | Conv() | PiecewiseLinear() | Lowered() | Activate() | Upsample() | Pool() | Pad() | Reshape():
            pass
        case DepthToSpace() | Attention():
            pass
        case _:
            assert_never(layer)
    raise _inexpressible(layer)


def _is_darknet_pool(graph: Graph, pool: Pool) -> bool:
    """Whether a pool is a square maximum whose windows lie where those of Darknet's [maxpool] do."""
    size = pool.size[0]
    stride = pool.stride[0]
    if pool.kind != "max" or pool.size[1] != size or pool.stride[1] != stride:
        return False
    source = graph.shapes[pool.inputs[0]]
    (top, _), (left, _) = window_padding(pool, source)
    return top == left == (size - 1) // 2 and graph.shapes[pool.name].height * stride == source.height


def _yolo(model: Model, index: int) -> str:
    """The [yolo] section of one head. It lists the anchors of all heads, and its mask chooses its own."""
    anchors = [anchor for head in model.heads for anchor in head.anchors]
    head = model.heads[index]
    first = sum(len(earlier.anchors) for earlier in model.heads[:index])
    keys: dict[str, object] = {
        "mask": ",".join(str(first + offset) for offset in range(len(head.anchors))),
        "anchors": ", ".join(f"{width:g},{height:g}" for width, height in anchors),
        "classes": len(model.classes),
        "num": len(anchors),
    }
    if head.scale_x_y != 1:
        keys["scale_x_y"] = head.scale_x_y
    if head.coding == SquareCoding:
        keys["new_coords"] = 1
    return section_text("yolo", **keys)
