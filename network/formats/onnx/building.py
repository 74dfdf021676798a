"""Collecting the layers of a graph that is being read from ONNX, with their names and shapes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.network.formats.onnx import pointwise
from yolo2dpu.network.formats.onnx.pointwise import Pointwise
from yolo2dpu.network.graph import Activate, ChannelSlice, Concat, Layer, Pad, Pair, Shape, new_conv, output_shape


class UnsupportedNode(Exception):
    """A node that has no equivalent among our layers. The text is a predicate, to follow the node's name."""


class GraphBuilder:
    """The layers so far, for a file that takes `batch` pictures. A method that adds layers names the last."""

    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.layers: dict[str, Layer] = {}
        self.shapes: dict[str, Shape] = {}  # by the layer's name
        self._scope_counts: Counter[str] = Counter()
        self._computed: dict[tuple[str, bytes], str] = {}  # the layer for each pointwise function

    def onnx_shape(self, name: str) -> tuple[int, int, int, int]:
        """The shape of a layer's result in the file: images, channels, rows and columns."""
        height, width, channels = self.shapes[name]
        return self.batch, channels, height, width

    def scope(self, kind: str) -> str:
        """The next unused name for a kind of layer, numbered as Keras does: conv2d_1, conv2d_2 and so on."""
        self._scope_counts[kind] += 1
        return f"{kind}_{self._scope_counts[kind]}"

    def add(self, layer: Layer) -> str:
        """Append a layer to the graph, checking its inputs' shapes."""
        self.shapes[layer.name] = output_shape(layer, [self.shapes[name] for name in layer.inputs])
        self.layers[layer.name] = layer
        return layer.name

    def computed(self, function: Pointwise) -> str:
        """Add the scale or the activation that computes `function`, unless that has been added before."""
        key = function.source, function.samples.tobytes()
        if key not in self._computed:
            self._computed[key] = self._pointwise_layer(function)
        return self._computed[key]

    def _pointwise_layer(self, function: Pointwise) -> str:
        """Add the scale or the activation that computes `function`. The identity needs no layer."""
        if function.is_like(pointwise.GRID):
            return function.source
        if line := function.as_line():
            return self.scaled(function.source, *line)
        if activation := function.as_activation(f"{self.scope('activation')}/Activation"):
            return self.add(Activate(name=activation.node, inputs=(function.source,), activation=activation))
        raise UnsupportedNode("follows an activation that is no ReLU, leaky ReLU, SiLU, Mish or Hardswish")

    def scaled(self, source: str, gain: np.ndarray | float, offset: np.ndarray | float) -> str:
        """Add the layer `source * gain + offset`. Each has one value, or one for each channel."""
        channels = self.shapes[source].channels
        weights = np.full(channels, gain, np.float32)[None, None, None]
        bias = np.full(channels, offset, np.float32)
        return self.add(replace(new_conv(self.scope("scale"), source, weights, bias), kind="scale"))

    def padded(self, source: str, rows: Pair, columns: Pair) -> str:
        """Add a `Pad` after `source`, unless it would add nothing. A `Pad` of a `Pad` becomes one."""
        if not any(rows + columns):
            return source
        earlier = self.layers[source]
        if isinstance(earlier, Pad):
            rows = rows[0] + earlier.rows[0], rows[1] + earlier.rows[1]
            columns = columns[0] + earlier.columns[0], columns[1] + earlier.columns[1]
            source = earlier.inputs[0]
        return self.add(Pad(name=f"{self.scope('zero_padding2d')}/Pad", inputs=(source,), rows=rows, columns=columns))

    def selected(self, source: str, kept: Sequence[int]) -> str:
        """Add the slice that takes the channels `kept` of `source`, unless those are all of them, in order.

        A slice of a slice becomes one.
        """
        if not kept:
            raise UnsupportedNode("takes no channels")
        earlier = self.layers[source]
        if isinstance(earlier, ChannelSlice):
            return self.selected(earlier.inputs[0], [earlier.channels[index] for index in kept])
        channels = self.shapes[source].channels
        limits.enforce(channels * len(kept), limits.TENSOR_VALUES, "channels in a split, squared", "Check the model.")
        if list(kept) == list(range(channels)):
            return source
        return self.add(ChannelSlice(name=self.scope("split"), inputs=(source,), channels=tuple(kept)))

    def joined(self, sources: Sequence[str]) -> str:
        """Add the concat of those layers, unless there is only one."""
        if len(sources) == 1:
            return sources[0]
        return self.add(Concat(name=f"{self.scope('concatenate')}/concat", inputs=tuple(sources)))
