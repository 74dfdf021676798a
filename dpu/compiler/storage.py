"""Where each tensor is saved. Concats and upsamples cost no code: their sources are saved straight into them."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import accumulate

from yolo2dpu.dpu.compiler.plan import Record, View
from yolo2dpu.dpu.kernel import is_alias
from yolo2dpu.network.graph import Concat, Graph, Input, Layer, Pad, Reshape, Upsample


class Storage:
    def __init__(self, graph: Graph, fused: Collection[tuple[str, str]]) -> None:
        """`fused` has each pair of a layer and a reader that gets its values in the banks."""
        self._graph = graph
        self.targets: dict[str, tuple[View, ...]] = {}
        for layer in reversed(graph.layers):
            if not is_alias(graph, layer):
                self.targets[layer.name] = self._targets(layer, fused)

    def is_direct(self, reader: Layer, source: str) -> bool:
        """Whether `source` is saved straight into `reader`. If not, a concat or an upsample copies it."""
        layer = self._graph[source]
        if not isinstance(reader, Concat | Upsample) or isinstance(layer, Input) or is_alias(self._graph, layer):
            return False
        if isinstance(reader, Upsample) and isinstance(layer, Concat | Upsample):
            return False  # or its parts would lie nowhere as a tensor that can be checked
        # A board program asks for an output by the name of its node, so that node must have code.
        return layer.position == reader.position and reader.name not in self._graph.outputs

    def parts(self, reader: Concat | Upsample) -> Iterator[tuple[str, tuple[View, ...]]]:
        """Each input, and where its values go."""
        shapes, views = [self._graph.shapes[name] for name in reader.inputs], self.targets[reader.name]
        if isinstance(reader, Upsample):
            yield reader.inputs[0], tuple(replace(view, shape=shapes[0], factor=reader.factor) for view in views)
            return
        starts = accumulate((shape.channels for shape in shapes), initial=0)
        for name, shape, start in zip(reader.inputs, shapes, starts, strict=False):
            yield name, tuple(view.part(start, shape) for view in views)

    def view(self, name: str) -> View:
        """Where to read a tensor. A Pad's view lacks the padding, which its readers add."""
        layer = self._graph[name]
        if not is_alias(self._graph, layer):
            in_the_banks = View.whole("", self._graph.shapes[name])
            return (self.targets[name] or [in_the_banks])[0].upsampled
        source = self.view(layer.inputs[0])
        return View.whole(source.buffer, self._graph.shapes[name]) if isinstance(layer, Reshape) else source

    def record(self, name: str) -> Record:
        while is_alias(self._graph, self._graph[name]):
            name = self._graph[name].inputs[0]
        return Record(self.view(name), self._graph.position(name))

    def _targets(self, layer: Layer, fused: Collection[tuple[str, str]]) -> tuple[View, ...]:
        """The first is the one that readers use."""
        views: list[View] = []
        is_read, must_be_dense = False, layer.name in self._graph.outputs
        for reader in self._graph.consumers[layer.name]:
            if isinstance(reader, Concat | Upsample) and self.is_direct(reader, layer.name):
                views += [view for name, part in self.parts(reader) if name == layer.name for view in part]
            elif (layer.name, reader.name) not in fused:
                is_read, must_be_dense = True, must_be_dense or isinstance(reader, Reshape)
        views.sort(key=lambda view: view.factor != (1, 1))
        if must_be_dense or (is_read and not (views and views[0].factor == (1, 1))):
            shape = self._graph.shapes[layer.inputs[0] if isinstance(layer, Pad) else layer.name]
            views.insert(0, View.whole(layer.name, shape))
        return tuple(views)
