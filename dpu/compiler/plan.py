"""What the passes hand each other: nodes, their jobs, and views of the buffers that the jobs read and write.

A job is one sweep over a tensor: from memory, through the banks, and back to memory.
"""

from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.network.graph import Pair, Shape


@dataclass(frozen=True)
class View:
    """Where a tensor's values lie in a buffer that has no address yet."""

    buffer: str
    shape: Shape
    stride: int  # the buffer's channels
    channel: int = 0  # the first of them that is this tensor's
    factor: Pair = (1, 1)  # each value lies there this many times over, which is an upsampling

    @classmethod
    def whole(cls, buffer: str, shape: Shape) -> "View":
        return cls(buffer, shape, shape.channels)

    def part(self, channel: int, shape: Shape) -> "View":
        return replace(self, shape=shape, channel=self.channel + channel)

    @property
    def spread_out(self) -> "View":
        """The same bytes, as the upsampled tensor."""
        height, width, channels = self.shape
        return replace(self, shape=Shape(height * self.factor[0], width * self.factor[1], channels), factor=(1, 1))

    @property
    def buffer_bytes(self) -> int:
        return self.spread_out.shape.height * self.spread_out.shape.width * self.stride


@dataclass(frozen=True)
class Axis:
    """How a window slides along the rows or the columns."""

    length: int  # of the input, without padding
    size: int
    stride: int
    before: int  # padding
    outputs: int

    def span(self, outputs: range) -> range:
        """The inputs under those outputs. Padding lies outside 0..length."""
        return range(outputs.start * self.stride - self.before, outputs[-1] * self.stride - self.before + self.size)

    def real(self, outputs: range) -> range:
        span = self.span(outputs)
        return range(max(span.start, 0), min(span.stop, self.length))

    def most_inputs(self, outputs: int) -> int:
        return min((outputs - 1) * self.stride + self.size, self.length)


@dataclass(frozen=True, eq=False)
class Constant:
    """Parameters, in the order of their bytes."""

    name: str
    values: np.ndarray
    position: int
    dimensions: tuple[int, ...]


@dataclass(frozen=True)
class Sum:
    """The arithmetic of an ELEW. With one operand it is a copy, or a change of position."""

    read_shifts: tuple[int, ...]  # to the right, for each operand
    write_shift: int  # to the left
    relu: bool


@dataclass(frozen=True, eq=False)
class Piecewise:
    """What the depthwise engine needs to bend a result: the weights and biases of the pieces, and of their sum."""

    ones: Constant
    breakpoints: Constant
    slope_deltas: Constant
    bias: Constant
    shift_cut: int


@dataclass(frozen=True, eq=False, kw_only=True)
class _Job:
    targets: tuple[View, ...]  # it saves its result to each

    @property
    def operations(self) -> int:
        return 0

    @property
    def constants(self) -> tuple[Constant, ...]:
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class _WindowJob(_Job):
    source: View
    rows: Axis
    columns: Axis


@dataclass(frozen=True, eq=False, kw_only=True)
class _FilterJob(_WindowJob):
    bias: Constant
    weights: Constant
    shift_bias: int
    shift_cut: int
    act: int
    curve: Piecewise | None

    @property
    def operations(self) -> int:
        return 2 * self.weights.values.size * self.rows.outputs * self.columns.outputs

    @property
    def constants(self) -> tuple[Constant, ...]:
        if curve := self.curve:
            return self.bias, self.weights, curve.breakpoints, curve.ones, curve.bias, curve.slope_deltas
        return self.bias, self.weights


@dataclass(frozen=True, eq=False, kw_only=True)
class ConvJob(_FilterJob):
    augmented: bool = False  # a LOAD gathers each row of the kernel into one pixel
    pooled: tuple[View, ...] = ()  # the targets of a fused 2x2 max pool
    shortcut: tuple[View, Sum] | None = None  # of a fused add, whose result is then what `targets` get

    @property
    def filters(self) -> int:
        return len(self.bias.values)

    @property
    def bank_channels(self) -> int:
        return self.source.shape.channels * (self.columns.size if self.augmented else 1)

    @property
    def bank_columns(self) -> Axis:
        return Axis(self.columns.outputs, 1, 1, 0, self.columns.outputs) if self.augmented else self.columns


@dataclass(frozen=True, eq=False, kw_only=True)
class DepthwiseJob(_FilterJob):
    producer: ConvJob | None = None  # of a fused convolution, which makes its input in the banks. It has no targets

    @property
    def operations(self) -> int:
        return super().operations + (self.producer.operations if self.producer else 0)

    @property
    def constants(self) -> tuple[Constant, ...]:
        return (*(self.producer.constants if self.producer else ()), *super().constants)


@dataclass(frozen=True, eq=False, kw_only=True)
class PoolJob(_WindowJob):
    """What a POOL reads as padding is not known, so the padding is loaded, and its axes have none."""

    average: bool
    shift: int  # to the left
    source_rows: tuple[int | None, ...]  # for each row of the padded image: a row of the source, or zeros
    source_columns: tuple[int | None, ...]
    zeros: Constant | None

    @property
    def constants(self) -> tuple[Constant, ...]:
        return (self.zeros,) if self.zeros else ()


@dataclass(frozen=True, eq=False, kw_only=True)
class SumJob(_Job):
    sources: tuple[View, ...]
    sum: Sum


Job = ConvJob | DepthwiseJob | PoolJob | SumJob
Record = tuple[View, int]  # a tensor that the ELF tells of, with its position


@dataclass(frozen=True, eq=False)
class PlannedNode:
    name: str
    jobs: tuple[Job, ...]  # none in a virtual node
    inputs: tuple[Record, ...]
    outputs: tuple[Record, ...]

    @property
    def views(self) -> list[View]:
        saved = [
            view for job in self.jobs for view in (*job.targets, *(job.pooled if isinstance(job, ConvJob) else ()))
        ]
        return [*(view for view, _ in self.inputs + self.outputs), *saved]


@dataclass(frozen=True, eq=False)
class Plan:
    nodes: tuple[PlannedNode, ...]
    input: Record
    outputs: tuple[Record, ...]

    @property
    def jobs(self) -> list[Job]:
        return [job for node in self.nodes for job in node.jobs]
