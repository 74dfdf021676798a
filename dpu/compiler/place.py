"""Pass: an address for every buffer, reusing the space of those that are spent, and for every parameter."""

from dataclasses import dataclass
from itertools import accumulate

from yolo2dpu.dpu.compiler.plan import Constant, Plan, View

# An augmented LOAD starts before the picture and ends after it, on bytes that it replaces with zeros.
_MARGIN_BEFORE, _MARGIN_AFTER = 128, 32
_ALIGNMENT = 8


@dataclass(frozen=True, eq=False)
class Memory:
    buffers: dict[str, int]  # offsets in the IO region
    io_bytes: int
    constants: dict[Constant, int]  # offsets among the parameters, in order

    def address(self, view: View, row: int = 0, column: int = 0, channel: int = 0) -> int:
        """The row and column are those of the buffer, if the view is upsampled."""
        pixel = row * view.shape.width * view.factor[1] + column
        return self.buffers[view.buffer] + pixel * view.stride + view.channel + channel


def place(plan: Plan) -> Memory:
    uses = [[plan.input[0]], *(node.views for node in plan.nodes), [view for view, _ in plan.outputs]]
    sizes, first, last = {}, dict[str, int](), {}
    for time, views in enumerate(uses):
        for view in views:
            sizes[view.buffer] = -(-view.buffer_bytes // _ALIGNMENT) * _ALIGNMENT
            first.setdefault(view.buffer, time)
            last[view.buffer] = time
    offsets: dict[str, int] = {}
    for buffer in sorted(sizes, key=lambda name: -sizes[name]):  # the large ones first, each in the lowest gap
        offset = _MARGIN_BEFORE
        alive = (other for other in offsets if first[other] <= last[buffer] and first[buffer] <= last[other])
        for other in sorted(alive, key=offsets.__getitem__):
            if offsets[other] < offset + sizes[buffer]:
                offset = max(offset, offsets[other] + sizes[other])
        offsets[buffer] = offset
    constants = [constant for job in plan.jobs for constant in job.constants]
    starts = accumulate((constant.values.size for constant in constants), initial=0)
    end = max(offsets[buffer] + size for buffer, size in sizes.items())
    return Memory(offsets, end + _MARGIN_AFTER, dict(zip(constants, starts, strict=False)))
