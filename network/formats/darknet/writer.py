"""A float model as Darknet cfg and weights, to train further elsewhere."""

import struct
from collections.abc import Mapping
from typing import assert_never

import numpy as np

from yolo2dpu.board.model.codings import ExpCoding, SquareCoding
from yolo2dpu.board.model.preprocessing import CORNER
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.darknet.cfg import section_text
from yolo2dpu.network.formats.darknet.reader import BATCH_NORM_EPSILON
from yolo2dpu.network.graph import (
    Activate,
    Add,
    ChannelSlice,
    Concat,
    Conv,
    Graph,
    Input,
    Layer,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
    window_padding,
)
from yolo2dpu.network.model import Model

_TRAINING = {"batch": 64, "subdivisions": 16, "momentum": 0.9, "decay": 0.0005, "learning_rate": 0.0001}


def write_darknet(model: Model, moments: Mapping[str, np.ndarray]) -> tuple[str, bytes]:
    """`moments` has the mean and variance, before activation, of the layers that get a batch norm.

    The batch norm changes no output, but training stays stable only if its statistics are the real ones.
    """
    graph = model.graph
    height, width, channels = graph.input.shape
    if model.heads[0].coding not in (ExpCoding, SquareCoding) or model.resize == CORNER:
        raise UserError("Darknet has no head or resizing like this model's, so no cfg can be written.")
    squashed = graph.outputs if model.heads[0].coding == SquareCoding else ()
    sections: list[str] = []
    index = {graph.input.name: -1}
    values = [struct.pack("<3iq", 0, 2, 0, 0)]
    for layer in graph.layers[1:]:
        source = index[layer.inputs[-1]]
        if isinstance(layer, Pad):
            if not all(isinstance(consumer, Conv) for consumer in graph.consumers[layer.name]):
                raise _inexpressible(layer)
            index[layer.name] = source
            continue
        if source != len(sections) - 1 and not isinstance(layer, Concat):
            sections.append(section_text("route", layers=_numbered(layer, source)))
        if isinstance(layer, Conv):
            sections.append(_convolution(graph, layer, layer.name in moments, layer.name in squashed))
            values += [part.astype("<f4").tobytes() for part in _parameters(layer, moments.get(layer.name))]
        else:
            sections.append(_other(graph, layer, [index[name] for name in layer.inputs]))
        index[layer.name] = len(sections) - 1
        if layer.name in graph.outputs:
            sections.append(_yolo(model, graph.outputs.index(layer.name)))
    input_keys = {"width": width, "height": height, "channels": channels, "letter_box": int(model.resize != "stretch")}
    net = section_text("net", **input_keys, **_TRAINING, max_batches=10000)
    return net + "".join(sections).rstrip() + "\n", b"".join(values)


def _inexpressible(layer: Layer) -> UserError:
    return UserError(f"Darknet has no equivalent of layer {layer.name}, so no cfg can be written.")


def _numbered(layer: Layer, *sources: int) -> str:
    if min(sources) < 0:  # the input has no number
        raise _inexpressible(layer)
    return ",".join(map(str, sources))


def _activation(layer: Layer) -> str:
    if layer.activation and layer.activation.kind == "leaky" and abs(layer.activation.slope - 0.1) > 1e-5:
        raise _inexpressible(layer)
    if layer.activation and layer.activation.kind == "hardswish":
        raise _inexpressible(layer)
    return layer.activation.kind.replace("silu", "swish") if layer.activation else "linear"


def _convolution(graph: Graph, layer: Conv, normalized: bool, squashed: bool) -> str:
    source = graph[layer.inputs[0]]
    rows, columns = window_padding(layer, graph.shapes[source.name])
    top, left = rows[0], columns[0]
    if isinstance(source, Pad):
        top, left, source = top + source.rows[0], left + source.columns[0], graph[source.inputs[0]]
    size, stride = layer.size[0], layer.stride[0]
    sides = tuple((side + 2 * top - size) // stride + 1 for side in graph.shapes[source.name][:2])
    square = (left, layer.size[1], layer.stride[1]) == (top, size, stride)
    if layer.kind == "dense" or not square or sides != graph.shapes[layer.name][:2]:
        raise _inexpressible(layer)
    filters = layer.weights.shape[3]
    keys: dict[str, int] = {"batch_normalize": 1} if normalized else {}
    keys |= {"filters": filters, "size": size, "stride": stride}
    keys |= {"pad": 1} if top == size // 2 else {"padding": top}
    keys |= {"groups": filters} if layer.per_channel else {}
    return section_text("convolutional", **keys, activation="logistic" if squashed else _activation(layer))


def _parameters(layer: Conv, moments: np.ndarray | None) -> list[np.ndarray]:
    kernel = layer.weights.transpose(3, 2, 0, 1)
    if moments is None:
        return [layer.bias_or_zeros, kernel]
    mean, variance = moments[0], np.maximum(moments[1], 1e-3)  # the forks' epsilons differ near zero
    return [mean, np.sqrt(variance + BATCH_NORM_EPSILON), mean - layer.bias_or_zeros, variance, kernel]


def _other(graph: Graph, layer: Layer, sources: list[int]) -> str:
    match layer:
        case Add():
            return section_text("shortcut", **{"from": _numbered(layer, sources[0])}, activation=_activation(layer))
        case Concat():
            return section_text("route", layers=_numbered(layer, *sources))
        case Upsample(factor=(rows, columns)) if rows == columns:
            return section_text("upsample", stride=rows)
        case Pool(kind="max", size=(size, width), stride=(stride, across)) if (size, stride) == (width, across):
            shape = graph.shapes[layer.inputs[0]]
            starts = [before for before, _ in window_padding(layer, shape)]
            if starts == [(size - 1) // 2] * 2 and graph.shapes[layer.name].height * stride == shape.height:
                return section_text("maxpool", size=size, stride=stride)
        case (
            Input() | Conv() | PiecewiseLinear() | ChannelSlice() | Activate() | Upsample() | Pool() | Pad() | Reshape()
        ):
            pass
        case _:
            assert_never(layer)
    raise _inexpressible(layer)


def _yolo(model: Model, number: int) -> str:
    anchors = [anchor for head in model.heads for anchor in head.anchors]
    head = model.heads[number]
    first = sum(len(earlier.anchors) for earlier in model.heads[:number])
    return section_text(
        "yolo",
        mask=",".join(str(first + offset) for offset in range(len(head.anchors))),
        anchors=", ".join(f"{width:g},{height:g}" for width, height in anchors),
        classes=len(model.classes),
        num=len(anchors),
        **({"scale_x_y": head.scale_x_y} if head.scale_x_y != 1 else {}),
        **({"new_coords": 1} if head.coding == SquareCoding else {}),
    )
