"""Where each tensor is saved. A layer that only assembles tensors has no code: they are saved straight into it."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from yolo2dpu.dpu.compiler.plan import Record, View
from yolo2dpu.dpu.kernel import is_alias
from yolo2dpu.network.graph import Concat, DepthToSpace, Graph, Input, Layer, Pad, Reshape, Upsample

_NO_BUFFER = ""  # of a tensor that never leaves the banks
Assembled = Concat | Upsample | DepthToSpace  # the layers that their sources can be saved straight into


class Storage:
    """The views to which each of a graph's tensors is saved, and from which it is read.

    `fused` has each pair of a layer and a reader that gets the layer's values in the banks, by their names.
    """

    def __init__(self, graph: Graph, fused: Collection[tuple[str, str]]) -> None:
        self._graph = graph
        self._fused = fused
        self.targets: dict[str, tuple[View, ...]] = {}  # by the layer's name
        for layer in reversed(graph.layers):  # a tensor's place may lie inside those of its readers
            if not is_alias(graph, layer):
                self.targets[layer.name] = self._find_targets(layer)

    def is_direct(self, reader: Assembled, source: str) -> bool:
        """Whether the tensor `source` is saved straight into `reader`. If not, the reader has to copy it."""
        layer = self._graph[source]
        if isinstance(layer, Input) or is_alias(self._graph, layer):
            return False
        if isinstance(reader, Upsample | DepthToSpace) and isinstance(layer, Assembled):
            return False  # or its parts would lie nowhere as a tensor that can be checked
        # A board program asks for an output by the name of its node, so that node must have code.
        return layer.position == reader.position and reader.name not in self._graph.outputs

    def parts(self, reader: Assembled) -> Iterator[tuple[str, tuple[View, ...]]]:
        """Yield the name of each input of an assembled layer, with the views to which its values must go."""
        targets = self.targets[reader.name]
        first_channel = 0
        for index, name in enumerate(reader.inputs):
            shape = self._graph.shapes[name]
            if isinstance(reader, Upsample):
                yield name, tuple(replace(view, shape=shape, factor=reader.factor) for view in targets)
            elif isinstance(reader, DepthToSpace):
                row, column = divmod(index, reader.factor)
                yield name, tuple(view.phase(row, column, reader.factor) for view in targets)
            else:
                yield name, tuple(view.part(first_channel, shape) for view in targets)
            first_channel += shape.channels

    def view(self, name: str) -> View:
        """Where to read a tensor. A Pad's view lacks the padding, which its readers add."""
        layer = self._graph[name]
        shape = self._graph.shapes[name]
        if is_alias(self._graph, layer):
            source = self.view(layer.inputs[0])
            return View.whole(source.buffer, shape) if isinstance(layer, Reshape) else source
        if not self.targets[name]:
            return View.whole(_NO_BUFFER, shape)
        return self.targets[name][0].upsampled

    def record(self, name: str) -> Record:
        """The ELF's record for a tensor. An alias has none of its own, and gets that of the tensor behind it."""
        while is_alias(self._graph, self._graph[name]):
            name = self._graph[name].inputs[0]
        view = self.view(name)
        if view.row_step > 1:  # a record cannot skip rows, so it has the first alone
            view = replace(view, shape=view.shape._replace(height=1))
        return Record(view, self._graph.position(name))

    def _find_targets(self, layer: Layer) -> tuple[View, ...]:
        """Find every view to which a layer's result must be saved. The first is the one that its readers load.

        Those are its places in assembled layers, and a buffer of its own unless one of them serves its readers.
        """
        views: list[View] = []
        loaders: list[Layer] = []
        for reader in self._graph.consumers[layer.name]:
            if isinstance(reader, Assembled) and self.is_direct(reader, layer.name):
                views += [view for name, part in self.parts(reader) if name == layer.name for view in part]
            elif (layer.name, reader.name) not in self._fused:
                loaders.append(reader)
        views.sort(key=lambda view: view.is_spread_out)
        can_be_loaded = any(not view.is_spread_out for view in views)
        must_be_contiguous = layer.name in self._graph.outputs or any(isinstance(each, Reshape) for each in loaders)
        if must_be_contiguous or (loaders and not can_be_loaded):
            unpadded = layer.inputs[0] if isinstance(layer, Pad) else layer.name
            views.insert(0, View.whole(layer.name, self._graph.shapes[unpadded]))
        return tuple(views)
