"""Which layers are fused with a convolution: they read its result in the banks, and share its node.

A network's outputs keep their own nodes, since a board program asks for them by those nodes' names.
"""

from yolo2dpu.dpu.compiler.axes import conv_axes
from yolo2dpu.dpu.compiler.layout import InputRegion
from yolo2dpu.dpu.compiler.plan import Axis
from yolo2dpu.dpu.compiler.tiling import strip_choices
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.kernel import first_reader, is_alias
from yolo2dpu.network.graph import Add, Conv, Graph, Layer, Pad, PiecewiseLinear, Pool

# A convolution is fused with the depthwise one after it only within these limits.
_LARGEST_KERNEL_SIZE = 5
_LARGEST_STRIDE = 2
_MOST_FILTER_WORDS = 64  # each chunk loads the convolution's input again, which a deep one would not repay


def is_small_producer(rows: Axis, columns: Axis, channels: int, dpu: Dpu) -> bool:
    """Whether a convolution with that window, over so many channels, may be fused with a depthwise one after it."""
    filter_words = rows.size * columns.size * dpu.words(channels)
    is_small = max(rows.size, columns.size) <= _LARGEST_KERNEL_SIZE and filter_words <= _MOST_FILTER_WORDS
    return is_small and max(rows.stride, columns.stride) <= _LARGEST_STRIDE


class Fusions:
    """The layers that are fused after each convolution of a graph. Each table is keyed by the convolution's name."""

    def __init__(self, graph: Graph, dpu: Dpu) -> None:
        self._graph = graph
        self._dpu = dpu
        self.piecewise: dict[str, PiecewiseLinear] = {layer.inputs[0]: layer for layer in graph.piecewise}
        self.depthwise: dict[str, Conv] = {}
        self.pool_or_add: dict[str, Pool | Add] = {}  # of two pools after one convolution, only the last is fused
        first = first_reader(graph)
        for conv in graph.convs:
            if conv.kind != "conv" or self.result(conv) in graph.outputs:
                continue
            if depthwise := self._depthwise_after(conv):
                self.depthwise[conv.name] = depthwise
            for reader in graph.consumers[self.result(conv)]:
                if isinstance(reader, Pool) and self._can_take_pool(conv, reader):
                    self.pool_or_add[conv.name] = reader
                # The board's library gives a wrong scale for the network's input, if its node has another input.
                elif isinstance(reader, Add) and conv is not first and self._can_take_add(conv, reader):
                    self._give_add(conv, reader)

    def result(self, conv: Conv) -> str:
        """The name of the tensor that a convolution hands on: its piecewise-linear activation's, if it has one."""
        return self.piecewise.get(conv.name, conv).name

    def fused_pairs(self) -> set[tuple[str, str]]:
        """Each pair of a layer and a reader that gets the layer's values in the banks, by their names."""
        pairs = {(name, self._graph.consumers[name][0].name) for name in (*self.piecewise, *self.depthwise)}
        for conv in self._graph.convs:
            if reader := self.pool_or_add.get(conv.name):
                pairs.add((self.result(conv), reader.name))
        return pairs

    def _only_reader(self, name: str) -> Layer | None:
        """The layer that reads a tensor, if exactly one does."""
        readers = self._graph.consumers[name]
        return readers[0] if len(readers) == 1 else None

    def _depthwise_after(self, conv: Conv) -> Conv | None:
        """Find a depthwise convolution that alone reads `conv`, directly or through a Pad, and is worth fusing."""
        graph = self._graph
        reader = self._only_reader(conv.name)
        while isinstance(reader, Pad) and is_alias(graph, reader):
            reader = self._only_reader(reader.name)
        if not isinstance(reader, Conv) or reader.kind != "depthwise" or not self._dpu.depthwise_parallel:
            return None
        if reader.name in graph.outputs or self.result(reader) in graph.outputs:
            return None
        rows, columns = conv_axes(graph, conv)
        reader_rows, _ = conv_axes(graph, reader)
        is_small_reader = max(reader.size) <= _LARGEST_KERNEL_SIZE and reader_rows.stride <= _LARGEST_STRIDE
        if is_small_reader and is_small_producer(rows, columns, conv.weights.shape[2], self._dpu):
            return reader
        return None

    def _can_take_pool(self, conv: Conv, pool: Pool) -> bool:
        """Whether a pool can be fused: a 2x2 max pool of stride 2, over even sides, at the convolution's position.

        It needs whole strips that slide, and the banks must hold the input of a tile that is two columns wide.
        """
        if (pool.kind, pool.size, pool.stride) != ("max", (2, 2), (2, 2)) or pool.position != conv.position:
            return False
        if pool.name in self._graph.outputs or conv.name in self.piecewise:
            return False
        rows, columns = conv_axes(self._graph, conv)
        if rows.outputs % 2 or columns.outputs % 2:
            return False
        strips = next(strip_choices(rows, self._dpu.pixel_parallel, self._dpu))
        row_words = columns.most_inputs(2) * self._dpu.words(conv.weights.shape[2])
        return strips.sliding and InputRegion.for_rows(self._dpu.image_group(0), strips, row_words).fits

    def _can_take_add(self, conv: Conv, add: Add) -> bool:
        """Whether an add can be fused: it alone reads the convolution's result, and its other operand is another."""
        is_only_reader = self._only_reader(self.result(conv)) is add
        return is_only_reader and len(set(add.inputs)) == 2 and add.name not in self._graph.outputs

    def _give_add(self, conv: Conv, add: Add) -> None:
        """Fuse an add with a convolution, and take it from any earlier one that makes its other operand."""
        self.pool_or_add = {name: layer for name, layer in self.pool_or_add.items() if layer is not add}
        self.pool_or_add[conv.name] = add
