"""How a layer's window slides over its input, once the Pad before the layer has become part of it."""

from yolo2dpu.dpu.compiler.plan import Axis
from yolo2dpu.network.graph import Conv, Graph, Layer, Pad, Pair, window_padding


def sliding_axis(length: int, size: int, stride: int, before: int, outputs: int) -> Axis:
    """An `Axis` with those fields, but with a stride of 1 if the window never moves, whatever the layer says."""
    return Axis(length, size, stride if outputs > 1 else 1, before, outputs)


def explicit_padding(graph: Graph, layer: Layer) -> tuple[Pair, Pair]:
    """The rows and the columns of zeros, before and after, that a Pad puts around a layer's input."""
    source = graph[layer.inputs[0]]
    if isinstance(source, Pad):
        return source.rows, source.columns
    return (0, 0), (0, 0)


def conv_axes(graph: Graph, conv: Conv) -> tuple[Axis, Axis]:
    """How a convolution slides along rows and along columns. A Pad before it counts as padding, not as input."""
    source = graph.shapes[conv.inputs[0]]
    result = graph.shapes[conv.name]
    explicit = explicit_padding(graph, conv)
    own = window_padding(conv, source)

    def axis(side: int) -> Axis:
        """Describe the rows, which are side 0, or the columns."""
        length = source[side] - sum(explicit[side])
        before = explicit[side][0] + own[side][0]
        return sliding_axis(length, conv.size[side], conv.stride[side], before, result[side])

    return axis(0), axis(1)
