"""From layers to jobs: the views that each reads and writes, its constants as int8, and its shifts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.attention import AttentionJobs
from yolo2dpu.dpu.compiler.axes import conv_axes, explicit_padding, sliding_axis
from yolo2dpu.dpu.compiler.fusion import Fusions
from yolo2dpu.dpu.compiler.plan import (
    Axis,
    Batch,
    Constant,
    ConvJob,
    DepthwiseJob,
    PieceMethod,
    PiecewiseConstants,
    PoolJob,
    Record,
    Shortcut,
    Sum,
    SumJob,
    View,
)
from yolo2dpu.dpu.compiler.storage import Assembled, Storage
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.lanes import augments, dense_shape, first_piece_is_input
from yolo2dpu.network.arithmetic import (
    PIECE_SHIFT,
    PIECE_SUM_BIAS_SHIFT,
    RELU6_POSITION,
    piece_biases,
    piece_sum_bias,
    shifted_bias,
    sum_position,
)
from yolo2dpu.network.graph import (
    Add,
    Attention,
    Conv,
    Graph,
    Layer,
    Pair,
    PiecewiseLinear,
    Pool,
    Reshape,
    Shape,
    window_padding,
)


class JobBuilder:
    """Builds the jobs of one graph's layers. `names` has each layer's name in the ELF."""

    def __init__(self, graph: Graph, dpu: Dpu, names: dict[str, str], fusions: Fusions, storage: Storage) -> None:
        self._graph = graph
        self._dpu = dpu
        self._names = names
        self._fusions = fusions
        self._storage = storage

    def conv_job(self, conv: Conv) -> ConvJob | DepthwiseJob:
        """The job of a convolution of any kind, with all the layers that are fused after it."""
        job = self._filter_job(conv)
        if isinstance(job, DepthwiseJob):
            return job
        reads_picture = conv.kind == "conv" and job.source == self._storage.view(self._graph.input.name)
        if reads_picture and augments(job.source.shape.channels, conv.size[1], self._dpu):
            job = replace(job, augmented=True)
        if depthwise := self._fusions.depthwise.get(conv.name):
            reader = self._filter_job(depthwise)
            assert isinstance(reader, DepthwiseJob)
            return replace(reader, producer=job)
        fused = self._fusions.pool_or_add.get(conv.name)
        if isinstance(fused, Pool):
            return replace(job, pooled=self._storage.targets[fused.name])
        if isinstance(fused, Add):
            result = self._fusions.result(conv)
            (other,) = set(fused.inputs) - {result}
            shortcut = Shortcut(self._storage.view(other), self._sum(fused, [result, other]))
            return replace(job, shortcut=shortcut, targets=self._storage.targets[fused.name])
        return job

    def pool_job(self, pool: Pool) -> PoolJob:
        """The job of a pool that stands alone, with all its padding spelled out as rows and columns to load."""
        graph = self._graph
        source = self._storage.view(pool.inputs[0])
        result = graph.shapes[pool.name]
        zero_rows, zero_columns = explicit_padding(graph, pool)
        own_rows, own_columns = window_padding(pool, graph.shapes[pool.inputs[0]])
        rows = _padded_indices(source.shape.height, zero_rows, own_rows)
        columns = _padded_indices(source.shape.width, zero_columns, own_columns)
        zeros = None
        if None in rows or None in columns:
            blank_row = np.zeros(Shape(1, len(columns), result.channels))
            zeros = Constant.flat(f"{self._names[pool.name]}_zeros", blank_row, position=0)
        return PoolJob(
            source=source,
            rows=sliding_axis(len(rows), pool.size[0], pool.stride[0], before=0, outputs=result.height),
            columns=sliding_axis(len(columns), pool.size[1], pool.stride[1], before=0, outputs=result.width),
            targets=self._storage.targets[pool.name],
            average=pool.kind == "average",
            shift=graph.position(pool.name) - graph.position(pool.inputs[0]),
            source_rows=rows,
            source_columns=columns,
            zeros=zeros,
        )

    def attention_batches(self, layer: Attention) -> tuple[Batch, ...]:
        """The batches of one head of attention."""
        inputs = [Record(self._storage.view(name), self._graph.position(name)) for name in layer.inputs]
        targets = self._storage.targets[layer.name]
        jobs = AttentionJobs(self._names[layer.name], inputs, targets, self._graph.position(layer.name), self._dpu)
        return tuple(jobs.batches())

    def copy_jobs(self, layer: Assembled) -> list[SumJob]:
        """A job for each input of an assembled layer that its maker cannot save straight into it."""
        return [
            SumJob(sources=(self._storage.view(name),), sum=self._sum(layer, [name]), targets=targets)
            for name, targets in self._storage.parts(layer)
            if not self._storage.is_direct(layer, name)
        ]

    def sum_job(self, layer: Layer) -> SumJob:
        """The job of an add that stands alone, or of a layer that only copies its input, with a ReLU or a shift."""
        sources = [self._storage.view(name) for name in layer.inputs]
        if isinstance(layer, Reshape):
            sources = [View.whole(sources[0].buffer, self._graph.shapes[layer.name])]
        targets = self._storage.targets[layer.name]
        return SumJob(sources=tuple(sources), sum=self._sum(layer, layer.inputs), targets=targets)

    def _sum(self, layer: Layer, sources: Sequence[str]) -> Sum:
        """The ELEW that computes a layer: each operand goes to the coarsest one's position, the sum to the layer's."""
        positions = [self._graph.position(name) for name in sources]
        coarsest = min(positions)
        return Sum(
            read_shifts=tuple(position - coarsest for position in positions),
            write_shift=self._graph.position(layer.name) - coarsest,
            relu=layer.activation is not None,
        )

    def _filter_job(self, conv: Conv) -> ConvJob | DepthwiseJob:
        """The job of a convolution with its own activation, piecewise-linear or not, and no other fused layer."""
        graph = self._graph
        name = self._names[conv.name]
        source, rows, columns, weights = self._as_window(conv)
        on_depthwise_engine = conv.per_channel and self._dpu.depthwise_parallel > 0
        if conv.per_channel and not on_depthwise_engine:  # only a 1x1 scale gets here, and becomes a diagonal matrix
            weights = np.diag(weights.ravel())[None, None]
        weight_bytes = weights if on_depthwise_engine else weights.transpose(3, 0, 1, 2)  # filter by filter
        source_position = graph.position(conv.inputs[0])
        sums = sum_position(conv, source_position)
        bias, shift_bias = shifted_bias(conv, sums)
        piecewise = self._fusions.piecewise.get(conv.name)
        kind = DepthwiseJob if on_depthwise_engine else ConvJob
        return kind(
            source=source,
            rows=rows,
            columns=columns,
            targets=self._storage.targets[self._fusions.result(conv)],
            bias=Constant.flat(f"{name}_bias", bias, sums - shift_bias),
            weights=Constant(f"{name}_weights", weight_bytes, sums - source_position, weights.shape),
            shift_bias=shift_bias,
            shift_cut=sums - graph.position(conv.name),
            act=_act(conv),
            piecewise=self._piecewise_constants(piecewise) if piecewise else None,
        )

    def _as_window(self, conv: Conv) -> tuple[View, Axis, Axis, np.ndarray]:
        """Describe a convolution as a sliding window: its input, its rows and columns, and its int8 weights.

        A dense layer becomes a window that covers its whole input, which may take any shape with as many bytes.
        """
        source = self._storage.view(conv.inputs[0])
        weights = conv.weights.astype(np.int8)
        is_contiguous = source.stride == source.shape.channels
        if conv.kind != "dense" or not is_contiguous:
            return source, *conv_axes(self._graph, conv), weights
        shape = dense_shape(self._storage.record(conv.inputs[0]).view.shape, self._dpu)
        assert shape is not None, "`find_problems` refuses a dense layer that no shape suits"
        rows = Axis(length=shape.height, size=shape.height, stride=1, before=0, outputs=1)
        columns = Axis(length=shape.width, size=shape.width, stride=1, before=0, outputs=1)
        return View.whole(source.buffer, shape), rows, columns, weights.reshape(*shape, -1)

    def _piecewise_constants(self, layer: PiecewiseLinear) -> PiecewiseConstants:
        """The constants with which the depthwise engine applies a piecewise-linear activation.

        Each piece is `x - breakpoint - 128`, which saturates at -128 and so is a ReLU with all 8 bits. The pieces are
        summed with the slope deltas as weights. Those add up to the last slope, so 128 times that is the bias that
        gives the 128s back. `shift_cut` is how far right the sum is shifted to become int8.

        The constants' names are part of the ELF's bytes, where "knees" stands for the breakpoints.
        """
        name = self._names[layer.name]
        source = self._graph.position(layer.inputs[0])
        sums = sum_position(layer, source)
        last_slopes = layer.slopes[-1]
        skips_first = first_piece_is_input(layer, self._graph)
        return PiecewiseConstants(
            piece_weights=Constant.flat(f"{name}_ones", np.full(len(last_slopes), 2**PIECE_SHIFT), PIECE_SHIFT),
            piece_biases=Constant.flat(f"{name}_knees", piece_biases(layer.breakpoints, source), source - 1),
            sum_weights=Constant.flat(f"{name}_weights", layer.slope_deltas, sums - source),
            sum_bias=Constant.flat(f"{name}_bias", piece_sum_bias(layer, source), sums - PIECE_SUM_BIAS_SHIFT),
            shift_cut=sums - self._graph.position(layer.name),
            method=PieceMethod.MISC_AFTER_FIRST if skips_first else PieceMethod.MISC,
        )


def _padded_indices(length: int, zeros: Pair, repeats: Pair) -> tuple[int | None, ...]:
    """For each place along one side of a pool's padded input, the source's index there, or None for a zero.

    `zeros` come from a Pad. `repeats` are the pool's own padding, as copies of the edge, which no maximum notices.
    """
    padded = (None,) * zeros[0] + tuple(range(length)) + (None,) * zeros[1]
    return padded[:1] * repeats[0] + padded + padded[-1:] * repeats[1]


def _act(conv: Conv) -> int:
    """The instructions' field `act` for a convolution's activation."""
    if conv.activation is None:
        return isa.NO_ACTIVATION
    assert conv.position is not None
    if conv.activation.kind == "relu6" and conv.position <= RELU6_POSITION:  # at a finer one, 127 is below 6
        return isa.RELU6
    return isa.LEAKY if conv.activation.kind == "leaky" else isa.RELU
