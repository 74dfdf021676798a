"""Pass: an address in memory for every buffer, reusing the space of those that are spent, and for every constant."""

import math
from dataclasses import dataclass

from yolo2dpu.dpu.compiler.plan import Constant, Plan, View

# An augmented LOAD starts before the picture and ends after it, on bytes that it replaces with zeros.
_MARGIN_BEFORE = 128
_MARGIN_AFTER = 32
_ALIGNMENT = 8


@dataclass(frozen=True, eq=False)
class Memory:
    """Where everything lies in the kernel's two regions of memory: the IO region, and the parameters."""

    buffers: dict[str, int]  # offsets in the IO region
    io_bytes: int
    constants: dict[Constant, int]  # offsets among the parameters, in order

    def address(self, view: View, row: int = 0, column: int = 0, channel: int = 0) -> int:
        """The offset of one of a view's values in its region. Rows and columns count an upsampling's repeats."""
        buffer_row = view.row + row * view.row_step
        pixel = buffer_row * view.shape.width * view.factor[1] - view.repeated_columns(row) + column
        start = self.constants[view.constant] if view.constant else self.buffers[view.buffer]
        return start + pixel * view.stride + view.channel + channel


@dataclass
class _Buffer:
    """A buffer's size in bytes, and its live range: the first and the last step that use it."""

    name: str
    size: int
    first_use: int
    last_use: int

    def is_live_with(self, other: "_Buffer") -> bool:
        """Whether some step needs both buffers, so that they cannot share memory."""
        return self.first_use <= other.last_use and other.first_use <= self.last_use


def place(plan: Plan) -> Memory:
    """Lay out a plan's buffers in the IO region, and its constants end to end in the order of their jobs."""
    buffers = _live_ranges(plan)
    offsets = _first_fit(buffers)
    io_bytes = max(offsets[buffer.name] + buffer.size for buffer in buffers) + _MARGIN_AFTER
    constants = {}
    parameter_bytes = 0
    for node in plan.nodes:
        for constant in node.constants:
            constants[constant] = parameter_bytes
            parameter_bytes += constant.values.size
    return Memory(offsets, io_bytes, constants)


def _live_ranges(plan: Plan) -> list[_Buffer]:
    """List a plan's buffers by first use. The steps are the host's writing, each node, and the host's reading."""
    steps = [[plan.input.view], *(node.views for node in plan.nodes), [record.view for record in plan.outputs]]
    buffers: dict[str, _Buffer] = {}
    for step, views in enumerate(steps):
        for view in views:
            size = math.ceil(view.buffer_bytes / _ALIGNMENT) * _ALIGNMENT
            buffer = buffers.setdefault(view.buffer, _Buffer(view.buffer, size, step, step))
            buffer.size = max(buffer.size, size)  # a record may have only the first row
            buffer.last_use = step
    return list(buffers.values())


def _first_fit(buffers: list[_Buffer]) -> dict[str, int]:
    """Give each buffer, the largest first, the lowest offset at which it overlaps none that is live with it."""
    offsets: dict[str, int] = {}
    placed: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda each: -each.size):
        offset = _MARGIN_BEFORE
        for other in sorted(filter(buffer.is_live_with, placed), key=lambda each: offsets[each.name]):
            if offsets[other.name] < offset + buffer.size:
                offset = max(offset, offsets[other.name] + other.size)
        offsets[buffer.name] = offset
        placed.append(buffer)
    return offsets
