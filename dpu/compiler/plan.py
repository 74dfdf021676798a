"""What the passes hand each other: nodes, their jobs, and views of the buffers that the jobs read and write."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.graph import Pair, Shape


@dataclass(frozen=True)
class View:
    """Where a tensor's values lie in a buffer that has no address yet."""

    buffer: str
    shape: Shape
    stride: int  # bytes from one pixel to the next, which is the buffer's number of channels
    channel: int = 0  # the first of the buffer's channels that is this tensor's
    factor: Pair = (1, 1)  # each value lies there this many times over, which is an upsampling
    row: int = 0  # the first of the buffer's rows that is this tensor's
    row_step: int = 1  # from one of its rows to the next, in the buffer's
    pixels: int | None = None  # how many the tensor really has, if `in_rows` has given it another shape
    constant: "Constant | None" = None  # that holds the values, among the parameters, in place of a buffer

    @classmethod
    def whole(cls, buffer: str, shape: Shape) -> "View":
        """The view of a tensor that has a buffer to itself."""
        return cls(buffer, shape, shape.channels)

    @classmethod
    def scratch(cls, buffer: str, shape: Shape) -> "View":
        """The view of a tensor that only its own node's jobs use. Every pixel starts at an even address."""
        return cls(buffer, shape, shape.channels + shape.channels % 2)

    @classmethod
    def of_constant(cls, constant: "Constant", shape: Shape) -> "View":
        """The view of a constant as a tensor of that shape, which a job can only read."""
        return cls(constant.name, shape, shape.channels, constant=constant)

    def in_rows(self, height: int, width: int) -> "View":
        """The view of the same pixels as other rows. One that would pass the last pixel starts earlier instead."""
        pixels = self.pixels or self.shape.height * self.shape.width
        return replace(self, shape=Shape(height, width, self.shape.channels), pixels=pixels)

    def repeated_columns(self, row: int) -> int:
        """How many pixels at the start of a row are in an earlier row too, because `in_rows` has moved it back."""
        return 0 if self.pixels is None else max(0, (row + 1) * self.shape.width - self.pixels)

    def take_channels(self, channels: range) -> "View":
        """The view of some consecutive channels of the tensor."""
        return self.part(channels.start, self.shape._replace(channels=len(channels)))

    def part(self, channel: int, shape: Shape) -> "View":
        """The view of one input of the concat that lies here. It has that shape, and starts at that channel."""
        return replace(self, shape=shape, channel=self.channel + channel)

    def phase(self, row: int, column: int, factor: int) -> "View":
        """The view of every `factor`th row and column from those on: one input of the depth-to-space that lies here."""
        height, width, channels = self.shape
        shape = Shape(height // factor, width // factor, channels)
        channel = self.channel + column * self.stride
        return View(self.buffer, shape, self.stride * factor, channel, row=row, row_step=factor)

    @property
    def is_spread_out(self) -> bool:
        """Whether the values lie in a tensor of more pixels, so that no record in the ELF can describe them."""
        return self.is_repeated or self.row_step > 1

    @property
    def is_repeated(self) -> bool:
        """Whether each value lies in the buffer more than once, because the buffer holds an upsampling."""
        return self.factor != (1, 1)

    @property
    def is_dense(self) -> bool:
        """Whether the tensor's values lie end to end, once each, with no other's between them."""
        return self.stride == self.shape.channels and not self.is_repeated

    @property
    def upsampled(self) -> "View":
        """The view of the same bytes that counts each repeated value as a pixel of its own."""
        height, width, channels = self.shape
        return replace(self, shape=Shape(height * self.factor[0], width * self.factor[1], channels), factor=(1, 1))

    @property
    def buffer_bytes(self) -> int:
        """The size of the whole buffer, with the channels of any other tensors in it."""
        height, width, _ = self.upsampled.shape
        return (self.pixels or height * self.row_step * width) * self.stride


@dataclass(frozen=True)
class Axis:
    """How a window slides along the rows or the columns."""

    length: int  # of the input, without padding
    size: int  # of the window
    stride: int
    before: int  # padding
    outputs: int

    def span(self, outputs: range) -> range:
        """The inputs under the windows of some consecutive outputs. Padding lies outside 0..length."""
        return range(outputs.start * self.stride - self.before, outputs[-1] * self.stride - self.before + self.size)

    def real(self, outputs: range) -> range:
        """The inputs under the windows of some consecutive outputs, without the padding."""
        span = self.span(outputs)
        return range(max(span.start, 0), min(span.stop, self.length))

    def most_inputs(self, outputs: int) -> int:
        """The greatest number of real inputs that lie under the windows of so many consecutive outputs."""
        return min((outputs - 1) * self.stride + self.size, self.length)


@dataclass(frozen=True, eq=False)
class Constant:
    """An int8 array among the kernel's parameters, such as a layer's weights, in the order of its bytes."""

    name: str
    values: np.ndarray
    position: int
    dimensions: tuple[int, ...]  # what the ELF's record says, which is only for people to read

    @classmethod
    def flat(cls, name: str, values: np.ndarray, position: int) -> "Constant":
        """A constant of those whole numbers as int8, which the ELF describes as one long vector."""
        return cls(name, values.astype(np.int8), position, (values.size, 1, 1, 1))

    @classmethod
    def filters(cls, name: str, values: np.ndarray, position: int) -> "Constant":
        """An ordinary convolution's weights as int8, from whole numbers as [filters, height, width, inputs]."""
        filters, *others = values.shape
        return cls(name, values.astype(np.int8), position, (*others, filters))


@dataclass(frozen=True)
class Sum:
    """The arithmetic of an ELEW. With one operand it is a copy, or a change of position."""

    read_shifts: tuple[int, ...]  # to the right, for each operand
    write_shift: int  # to the left
    relu: bool


COPY = Sum(read_shifts=(0,), write_shift=0, relu=False)


class PieceMethod(Enum):
    """How the pieces of a piecewise-linear activation are computed, before the depthwise engine sums them."""

    MISC = auto()  # each by a 1x1 DPTWISE
    MISC_AFTER_FIRST = auto()  # likewise, but the first piece equals its input, which is written in its place
    CONV = auto()  # each by 1x1 CONVs, which take twice as many rows at once


@dataclass(frozen=True, eq=False)
class PiecewiseConstants:
    """What the depthwise engine needs to apply a piecewise-linear activation. piecewise.py says how it does."""

    piece_weights: Constant  # shared by all pieces: 1 for each channel, or for CONVs an identity matrix of one word
    piece_biases: Constant  # [pieces, channels]: they hold the breakpoints
    sum_weights: Constant  # [pieces, channels]: how much the slope changes at each breakpoint
    sum_bias: Constant
    shift_cut: int  # of the sum
    method: PieceMethod = PieceMethod.MISC

    @property
    def count(self) -> int:
        """How many pieces there are."""
        return len(self.piece_biases.values)

    @property
    def computed_pieces(self) -> range:
        """The pieces that take instructions of their own."""
        first = 1 if self.method == PieceMethod.MISC_AFTER_FIRST else 0
        return range(first, self.count)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Job:
    """What every kind of `DpuJob` has."""

    targets: tuple[View, ...]  # it saves its result to each

    @property
    def saved_views(self) -> tuple[View, ...]:
        """Every view that the job writes to."""
        return self.targets

    @property
    def operations(self) -> int:
        """The job's multiplications and additions, as dnnc counts them: only those of convolutions."""
        return 0

    @property
    def constants(self) -> tuple[Constant, ...]:
        """The arrays that the job loads, in the order in which the ELF holds them."""
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class _WindowJob(_Job):
    """A job that slides a window over one tensor."""

    source: View
    rows: Axis
    columns: Axis

    @cached_property
    def shape(self) -> Shape:
        """The shape of the result, which is what a tiling cuts up."""
        return Shape(self.rows.outputs, self.columns.outputs, self.source.shape.channels)

    @cached_property
    def taps(self) -> int:
        """How many pixels of the banks lie under one window."""
        return self.rows.size * self.columns.size


@dataclass(frozen=True, eq=False, kw_only=True)
class _FilterJob(_WindowJob):
    """A job whose window has weights. The shifts and `act` are the instructions' fields of those names."""

    bias: Constant
    weights: Constant
    shift_bias: int
    shift_cut: int
    act: int
    piecewise: PiecewiseConstants | None  # of a fused piecewise-linear activation

    @property
    def operations(self) -> int:
        """A multiplication and an addition for each weight, at each pixel of the result."""
        return 2 * self.weights.values.size * self.rows.outputs * self.columns.outputs

    @property
    def constants(self) -> tuple[Constant, ...]:
        """The bias and the weights, and then those of any piecewise-linear activation."""
        own = (self.bias, self.weights)
        fused = self.piecewise
        if fused is None:
            return own
        return *own, fused.piece_biases, fused.piece_weights, fused.sum_bias, fused.sum_weights


class Shortcut(NamedTuple):
    """An add that is fused with a convolution: its other operand, and its arithmetic."""

    source: View
    sum: Sum


@dataclass(frozen=True, eq=False, kw_only=True)
class ConvJob(_FilterJob):
    """An ordinary convolution, on the CONV engine, with any layers that are fused after it."""

    augmented: bool = False  # channel augmentation: a LOAD gathers each row of the window into one pixel
    pooled: tuple[View, ...] = ()  # the targets of a fused 2x2 max pool
    shortcut: Shortcut | None = None  # with one, `targets` get the result of the add
    reuses_weights: bool = False  # the job before it in its batch left the same weights in the banks
    is_bound_by_saves: bool = False  # its SAVEs set its pace, so the fewest and longest of them are the quickest

    @cached_property
    def filters(self) -> int:
        """The number of output channels."""
        return len(self.bias.values)

    @cached_property
    def shape(self) -> Shape:
        """The shape of the result before any fused pool, which is what a tiling cuts up."""
        return Shape(self.rows.outputs, self.columns.outputs, self.filters)

    @property
    def saved_views(self) -> tuple[View, ...]:
        """Every view that the job writes to, those of a fused pool included."""
        return self.targets + self.pooled

    @cached_property
    def bank_channels(self) -> int:
        """The channels of an input pixel as it lies in the banks, which channel augmentation multiplies."""
        return self.source.shape.channels * (self.columns.size if self.augmented else 1)

    @cached_property
    def bank_columns(self) -> Axis:
        """How the window slides along a row as it lies in the banks. After channel augmentation it is 1 wide."""
        if not self.augmented:
            return self.columns
        return Axis(length=self.columns.outputs, size=1, stride=1, before=0, outputs=self.columns.outputs)

    @cached_property
    def taps(self) -> int:
        """How many pixels of the banks lie under one window. After channel augmentation, one for each row."""
        return self.rows.size * self.bank_columns.size


_NO_WEIGHTS = Constant.flat("", np.empty(0), position=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class ProductJob(ConvJob):
    """A product of two matrices: a 1x1 convolution whose filters are the pixels of a tensor, and not constants."""

    factor: View
    weights: Constant = _NO_WEIGHTS

    @property
    def operations(self) -> int:
        """A multiplication and an addition for each channel of the source, at each value of the result."""
        return 2 * self.source.shape.channels * math.prod(self.shape)

    @property
    def constants(self) -> tuple[Constant, ...]:
        """The source, if that is a constant, and then the bias and the arrays of any piecewise-linear activation."""
        own = tuple(constant for constant in super().constants if constant is not self.weights)
        return (self.source.constant, *own) if self.source.constant else own


@dataclass(frozen=True, eq=False, kw_only=True)
class DepthwiseJob(_FilterJob):
    """A depthwise convolution, on the MISC engine, with any convolution that is fused before it."""

    producer: ConvJob | None = None  # it makes this job's input in the banks, and has no targets

    @property
    def operations(self) -> int:
        """The multiplications and additions of both the depthwise convolution and its producer."""
        return super().operations + (self.producer.operations if self.producer else 0)

    @property
    def constants(self) -> tuple[Constant, ...]:
        """The producer's arrays, if there is one, and then the depthwise convolution's."""
        if self.producer is None:
            return super().constants
        return self.producer.constants + super().constants


@dataclass(frozen=True, eq=False, kw_only=True)
class PoolJob(_WindowJob):
    """A max or an average pool that stands alone.

    What a POOL reads as padding is not known, so the padding is loaded as real pixels, and the job's axes have none.
    """

    average: bool
    shift: int  # to the left
    source_rows: tuple[int | None, ...]  # for each row of the padded image: a row of the source, or None for zeros
    source_columns: tuple[int | None, ...]
    zeros: Constant | None  # a row of them, if the padding has any

    @property
    def constants(self) -> tuple[Constant, ...]:
        """The row of zeros, if the job pads with it."""
        return (self.zeros,) if self.zeros else ()


@dataclass(frozen=True, eq=False, kw_only=True)
class SumJob(_Job):
    """An add of two tensors, or a copy of one, by ELEW instructions."""

    sources: tuple[View, ...]
    sum: Sum

    @cached_property
    def shape(self) -> Shape:
        """The shape of each operand and of the result, which is what a tiling cuts up."""
        return self.sources[0].shape


# One sweep of the DPU over a tensor: from memory, through the banks, and back to memory. It is the unit that is tiled,
# emitted and ordered, and has nothing to do with the pipeline's tasks.
DpuJob = ConvJob | DepthwiseJob | PoolJob | SumJob


@dataclass(frozen=True, eq=False)
class Batch:
    """Jobs of which none reads what another writes, so that one need not wait for the last SAVE of the one before.

    Most batches have one job.
    """

    jobs: tuple[DpuJob, ...]


class Record(NamedTuple):
    """A tensor that has a record in the ELF."""

    view: View
    position: int


@dataclass(frozen=True, eq=False)
class PlannedNode:
    """A node of the kernel before it has code. Most have one job, and attention about twenty."""

    name: str
    batches: tuple[Batch, ...]  # none in a virtual node
    inputs: tuple[Record, ...]
    outputs: tuple[Record, ...]

    @property
    def jobs(self) -> list[DpuJob]:
        """The jobs of all the node's batches, in running order."""
        return [job for batch in self.batches for job in batch.jobs]

    @property
    def constants(self) -> list[Constant]:
        """The arrays that the node's jobs load, each once, in the order in which the ELF holds them."""
        return list(dict.fromkeys(constant for job in self.jobs for constant in job.constants))

    @property
    def views(self) -> list[View]:
        """Every view that the node reads or writes, whose buffers must therefore be alive while it runs."""
        recorded = [record.view for record in self.inputs + self.outputs]
        saved = [view for job in self.jobs for view in job.saved_views]
        return recorded + saved


@dataclass(frozen=True, eq=False)
class Plan:
    """A whole network as nodes in running order, with the tensors that the host writes and reads."""

    nodes: tuple[PlannedNode, ...]
    input: Record
    outputs: tuple[Record, ...]

    @property
    def jobs(self) -> list[DpuJob]:
        """The jobs of all the nodes, in running order."""
        return [job for node in self.nodes for job in node.jobs]

    @property
    def batches(self) -> list[Batch]:
        """The batches of all the nodes, in running order."""
        return [batch for node in self.nodes for batch in node.batches]
