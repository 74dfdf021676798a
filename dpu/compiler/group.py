"""Pass: from layers to nodes. A convolution takes its padding and curve, and a pool, add or depthwise layer."""

import math
from dataclasses import replace
from typing import assert_never

import numpy as np

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.layout import InputRegion
from yolo2dpu.dpu.compiler.plan import (
    Axis,
    Constant,
    ConvJob,
    DepthwiseJob,
    DpuJob,
    PiecewiseConstants,
    Plan,
    PlannedNode,
    PoolJob,
    Shortcut,
    Sum,
    SumJob,
    View,
)
from yolo2dpu.dpu.compiler.storage import Storage
from yolo2dpu.dpu.compiler.tiling import strip_choices
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.kernel import first_reader, is_alias, node_names
from yolo2dpu.dpu.lanes import augments, dense_shape
from yolo2dpu.network.arithmetic import (
    PIECE_SHIFT,
    PIECE_SUM_BIAS_SHIFT,
    RELU6_POSITION,
    piece_biases,
    shifted_bias,
    sum_position,
)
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
    Pair,
    PiecewiseLinear,
    Pool,
    Reshape,
    Shape,
    Upsample,
    window_padding,
)


def group(graph: Graph, dpu: Dpu) -> Plan:
    return _Grouper(graph, dpu).plan()


class _Grouper:
    def __init__(self, graph: Graph, dpu: Dpu) -> None:
        self._names, graph = node_names(graph), graph.without_dead_layers()
        self._graph, self._dpu = graph, dpu
        self._first = first_reader(graph)
        self._curves = {layer.inputs[0]: layer for layer in graph.piecewise}
        self._fed = {conv.name: reader for conv in graph.convs if (reader := self._depthwise_after(conv))}
        # By the convolution's name. Of two pools after one convolution, only the last is fused.
        self._fused = {conv.name: layer for layer in graph.layers if (conv := self._carrier(layer))}
        pairs = {(self._result(conv), layer.name) for conv, layer in self._fused.items()}
        pairs |= {(conv, graph.consumers[conv][0].name) for conv in (*self._curves, *self._fed)}
        self._storage = Storage(graph, pairs)

    def plan(self) -> Plan:
        # A node runs where its add stood, since the shortcut may come between the two, and before its pool.
        heads: dict[str, Layer | None] = {layer.name: layer for layer in self._graph.layers[1:]}
        heads |= {layer.name: None for layer in (*self._curves.values(), *self._fed.values())}
        for conv, fused in self._fused.items():
            heads[fused.name] = heads.pop(conv) if isinstance(fused, Add) else None
        nodes = (self._node(head) for head in heads.values() if head and not is_alias(self._graph, head))
        ends = map(self._storage.record, self._graph.outputs)
        return Plan(tuple(filter(None, nodes)), self._storage.record(self._graph.input.name), tuple(ends))

    def _result(self, conv: str) -> str:
        return self._curves[conv].name if conv in self._curves else conv

    def _depthwise_after(self, conv: Conv) -> Conv | None:
        """One that alone reads `conv`, and can do so in the banks."""
        graph, chain = self._graph, list[Layer]([conv])
        while len(readers := graph.consumers[chain[-1].name]) == 1 and (chain == [conv] or is_alias(graph, chain[-1])):
            chain += readers
        reader, between = chain[-1], chain[1:-1]
        if conv.kind != "conv" or not isinstance(reader, Conv) or reader.kind != "depthwise":
            return None
        if any(layer.name in graph.outputs for layer in chain) or not all(isinstance(each, Pad) for each in between):
            return None
        fits = can_feed(self._axes(conv), conv.weights.shape[2], self._axes(reader), self._dpu)
        return reader if fits and self._result(reader.name) not in graph.outputs else None

    def _carrier(self, layer: Layer) -> Conv | None:
        """The convolution whose node can compute `layer` too. Outputs keep their own nodes, for their names."""
        graph = self._graph
        convs = [conv for conv in graph.convs if conv.kind == "conv" and self._result(conv.name) in layer.inputs]
        convs = [conv for conv in convs if {self._result(conv.name), layer.name}.isdisjoint(graph.outputs)]
        if isinstance(layer, Add) and len(set(layer.inputs)) == 2:
            # The board's library gives a wrong scale for the network's input, if its node has another.
            convs = [conv for conv in convs if conv is not self._first]
            alone = [conv for conv in convs if len(graph.consumers[self._result(conv.name)]) == 1]
            return alone[-1] if alone else None
        convs = [conv for conv in convs if conv.name not in self._curves]
        if isinstance(layer, Pool) and convs and (layer.kind, layer.size, layer.stride) == ("max", (2, 2), (2, 2)):
            (conv,) = convs
            rows, columns = self._axes(conv)
            even = rows.outputs % 2 == columns.outputs % 2 == 0 and conv.position == layer.position
            return conv if even and has_room_to_pool(rows, columns, conv.weights.shape[2], self._dpu) else None
        return None

    def _node(self, layer: Layer) -> PlannedNode | None:
        storage, results, sources = self._storage, [layer.name], list(layer.inputs)
        jobs: list[DpuJob]
        match layer:
            case Conv() if reader := self._fed.get(layer.name):
                producer, job = self._filter_job(layer), self._filter_job(reader)
                assert isinstance(producer, ConvJob) and isinstance(job, DepthwiseJob)
                jobs, results = [replace(job, producer=producer)], [self._result(reader.name)]
            case Conv():
                jobs, results = [self._filter_job(layer)], [self._result(layer.name)]
                if fused := self._fused.get(layer.name):
                    results.append(fused.name)
                    sources += [name for name in fused.inputs if name != results[0]]
            case Pool():
                jobs = [self._pool_job(layer)]
            case Concat() | Upsample():
                copied = [(name, views) for name, views in storage.parts(layer) if not storage.is_direct(layer, name)]
                jobs = [
                    SumJob(sources=(storage.view(name),), sum=self._sum(layer, name), targets=to) for name, to in copied
                ]
                if isinstance(layer, Upsample) and not jobs:
                    return None
            case Input() | Add() | Activate() | Pad() | Reshape():
                views = [storage.view(name) for name in layer.inputs]
                if isinstance(layer, Reshape):
                    views = [View.whole(views[0].buffer, self._graph.shapes[layer.name])]
                jobs = [
                    SumJob(sources=tuple(views), sum=self._sum(layer, *sources), targets=storage.targets[layer.name])
                ]
            case PiecewiseLinear() | ChannelSlice():
                raise AssertionError("the first is part of its convolution's node, and `legalize` removes the second")
            case _:
                assert_never(layer)
        inputs = tuple(dict.fromkeys(map(storage.record, sources)))
        outputs = tuple(storage.record(name) for name in results if storage.targets[name])
        return PlannedNode(self._names[layer.name], tuple(jobs), inputs, outputs)

    def _sum(self, layer: Layer, *sources: str) -> Sum:
        positions = list(map(self._graph.position, sources))
        shifts = tuple(position - min(positions) for position in positions)
        return Sum(shifts, self._graph.position(layer.name) - min(positions), layer.activation is not None)

    def _zero_padding(self, layer: Layer) -> tuple[Pair, Pair]:
        source = self._graph[layer.inputs[0]]
        return (source.rows, source.columns) if isinstance(source, Pad) else ((0, 0), (0, 0))

    def _axes(self, conv: Conv) -> tuple[Axis, Axis]:
        source, result = self._graph.shapes[conv.inputs[0]], self._graph.shapes[conv.name]
        zeros, own = self._zero_padding(conv), window_padding(conv, source)
        rows, columns = (
            _axis(source[i] - sum(zeros[i]), conv.size[i], conv.stride[i], zeros[i][0] + own[i][0], result[i])
            for i in range(2)
        )
        return rows, columns

    def _filter_job(self, conv: Conv) -> ConvJob | DepthwiseJob:
        graph, storage, name = self._graph, self._storage, self._names[conv.name]
        source, (rows, columns), weights = storage.view(conv.inputs[0]), self._axes(conv), conv.weights.astype(np.int8)
        if conv.kind == "dense" and source.stride == source.shape.channels:
            # A convolution whose kernel covers its input, which may be given any shape that has as many bytes.
            shape = dense_shape(storage.record(conv.inputs[0])[0].shape, self._dpu)
            assert shape is not None
            source, weights = View.whole(source.buffer, shape), weights.reshape(*shape, -1)
            rows, columns = (Axis(side, side, 1, 0, 1) for side in shape[:2])
        depthwise = conv.per_channel and self._dpu.depthwise_parallel > 0
        if conv.per_channel and not depthwise:  # only a 1x1 scale gets here
            weights = np.diag(weights.ravel())[None, None]
        sums = sum_position(conv, graph.position(conv.inputs[0]))
        bias, shift_bias = shifted_bias(conv, sums)
        job = (DepthwiseJob if depthwise else ConvJob)(
            source=source,
            rows=rows,
            columns=columns,
            targets=storage.targets[self._result(conv.name)],
            bias=Constant(f"{name}_bias", bias.astype(np.int8), sums - shift_bias, (len(bias), 1, 1, 1)),
            weights=Constant(
                f"{name}_weights",
                weights if depthwise else weights.transpose(3, 0, 1, 2),
                sums - graph.position(conv.inputs[0]),
                weights.shape,
            ),
            shift_bias=shift_bias,
            shift_cut=sums - graph.position(conv.name),
            act=_act(conv),
            piecewise=self._piecewise(self._curves[conv.name]) if conv.name in self._curves else None,
        )
        return self._with_extras(conv, job) if isinstance(job, ConvJob) else job

    def _piecewise(self, layer: PiecewiseLinear) -> PiecewiseConstants:
        """The constants with which the depthwise engine applies a piecewise-linear activation."""
        source = self._graph.position(layer.inputs[0])
        sums = sum_position(layer, source)
        last_slopes = layer.slopes[-1]

        def constant(part: str, values: np.ndarray, position: int) -> Constant:
            name = f"{self._names[layer.name]}_{part}"  # the ELF lists it under this name
            return Constant(name, values.astype(np.int8), position, (values.size, 1, 1, 1))

        return PiecewiseConstants(
            piece_weights=constant("ones", np.full(len(last_slopes), 2**PIECE_SHIFT), PIECE_SHIFT),
            piece_biases=constant("knees", piece_biases(layer.breakpoints, source), source - 1),
            sum_weights=constant("weights", layer.slope_deltas, sums - source),
            sum_bias=constant("bias", last_slopes, sums - PIECE_SUM_BIAS_SHIFT),
            shift_cut=sums - self._graph.position(layer.name),
        )

    def _with_extras(self, conv: Conv, job: ConvJob) -> ConvJob:
        reads_picture = job.source == self._storage.view(self._graph.input.name) and conv.kind == "conv"
        job = replace(job, augmented=reads_picture and augments(job.source.shape.channels, conv.size[1], self._dpu))
        fused = self._fused.get(conv.name)
        if isinstance(fused, Pool):
            return replace(job, pooled=self._storage.targets[fused.name])
        if isinstance(fused, Add):
            (other,) = set(fused.inputs) - {result := self._result(conv.name)}
            shortcut = Shortcut(self._storage.view(other), self._sum(fused, result, other))
            return replace(job, shortcut=shortcut, targets=self._storage.targets[fused.name])
        return job

    def _pool_job(self, pool: Pool) -> PoolJob:
        source, result = self._storage.view(pool.inputs[0]), self._graph.shapes[pool.name]
        zeros, own = self._zero_padding(pool), window_padding(pool, self._graph.shapes[pool.inputs[0]])
        lines = []
        for length, (before, after), repeats in zip(source.shape, zeros, own, strict=False):
            padded = (*[None] * before, *range(length), *[None] * after)
            lines.append(padded[:1] * repeats[0] + padded + padded[-1:] * repeats[1])  # which no maximum notices
        rows, columns = (_axis(len(lines[i]), pool.size[i], pool.stride[i], 0, result[i]) for i in range(2))
        blank = Shape(1, columns.length, result.channels)
        constant = Constant(f"{self._names[pool.name]}_zeros", np.zeros(blank, np.int8), 0, (math.prod(blank), 1, 1, 1))
        return PoolJob(
            source=source,
            rows=rows,
            columns=columns,
            targets=self._storage.targets[pool.name],
            average=pool.kind == "average",
            shift=self._graph.position(pool.name) - self._graph.position(pool.inputs[0]),
            source_rows=lines[0],
            source_columns=lines[1],
            zeros=constant if None in lines[0] + lines[1] else None,
        )


def has_room_to_pool(rows: Axis, columns: Axis, channels: int, dpu: Dpu) -> bool:
    strips = next(strip_choices(rows, dpu.pixel_parallel, dpu))
    row_words = columns.most_inputs(2) * dpu.words(channels)
    return strips.sliding and InputRegion.for_rows(dpu.image_group(0), strips, row_words).fits


def can_feed(axes: tuple[Axis, Axis], channels: int, reader: tuple[Axis, Axis], dpu: Dpu) -> bool:
    """Whether a convolution should be fused with a depthwise one. Each chunk of that loads its input again."""
    (rows, columns), (later_rows, later_columns) = axes, reader
    small = max(rows.size, columns.size, later_rows.size, later_columns.size) <= 5
    shallow = rows.size * columns.size * dpu.words(channels) <= 64
    return small and shallow and max(rows.stride, columns.stride, later_rows.stride) <= 2 and dpu.depthwise_parallel > 0


def _axis(length: int, size: int, stride: int, before: int, outputs: int) -> Axis:
    return Axis(length, size, stride if outputs > 1 else 1, before, outputs)  # a window that never moves has no stride


def _act(conv: Conv) -> int:
    if conv.activation is None:
        return isa.NO_ACTIVATION
    assert conv.position is not None
    if conv.activation.kind == "relu6" and conv.position <= RELU6_POSITION:  # at a finer one, 127 is below 6
        return isa.RELU6
    return isa.LEAKY if conv.activation.kind == "leaky" else isa.RELU
