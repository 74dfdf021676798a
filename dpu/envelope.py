"""What real code is known to do. Ours keeps to that where it can, and `unseen_forms` says where it could not.

The figures are from 48 of dnnc's programs for target 1.4.0, on the tutorial's B1152 and on three larger DPUs.
"""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import product

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import Inits, with_inits
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import Engine, engines
from yolo2dpu.dpu.kernel import Kernel

# The greatest value of each quantity: on a B1152, and on any DPU.
_GREATEST = {
    "LOAD length": (320, 512),
    "LOAD channels": (1280, 1280),
    "LOAD ddr_step": (1280, 1280),
    "LOAD bytes": (12288, 32768),
    "LOAD words": (1024, 2048),
    "LOAD tail_count": (1, 2),
    "SAVE length": (256, 512),
    "SAVE channels": (960, 1280),
    "SAVE ddr_step": (960, 960),
    "CONV length": (256, 512),
    "CONV groups": (107, 107),
    "CONV result words": (1024, 1024),
    "CONV in_row": (320, 512),
    "CONV out_row": (456, 960),
    "stride": (2, 2),
    "shift_bias": (9, 12),
    "bases of a window": (3, 3),
    "DPTWISE groups": (80, 80),
    "ELEW length": (86, 256),
    "ELEW groups": (14, 26),
    "ELEW shift_read": (2, 3),
    "ELEW act": (0, 1),
    **{f"tokens from {poster.name} to {waiter.name}": (18, 18) for poster, waiter in product(Engine, Engine)},
    "tokens from SAVE to CONV": (90, 90),
    "tokens from CONV to LOAD": (32, 32),
    "tokens from SAVE to MISC": (18, 48),
}
MOST = {name: here for name, (here, _) in _GREATEST.items()}

# The values of each quantity: those seen on a B1152, and those seen on larger DPUs.
_SEEN: dict[str, tuple[Container[object], Container[object]]] = {
    **{name: (range(here + 1), range(larger + 1)) for name, (here, larger) in _GREATEST.items()},
    "augmented LOAD (ddr_step, channels, head_zeros, tail_zeros)": (
        {(1, 3, 0, 0), (6, 9, 3, 0), (6, 9, 0, 0), (6, 15, 6, 0), (6, 15, 0, 12), (6, 15, 0, 0)},
        {(3, 9, 3, 10)},
    ),
    "SAVE address": ({"even"}, {"odd"}),
    "CONV kernel": ({"1x1", "3x3", "5x5", "11x11", "3x1", "5x1"}, {"2x2", "1x5", "8x8", "16x16"}),
    "CONV words in a filter": (range(2, 2049), {1}),
    "CONV shift_cut": (range(5, 13), {13}),
    "DPTWISE shift_cut": (range(4, 13), {13}),
    "POOL": ({"max 2x2/2", "average 7x7/1"}, {"max 3x3/1", "max 3x3/2", "average 8x8/1"}),
    "POOL shift": ({0, 1}, ()),
    "DPTWISE kernel": ({"3x3"}, {"1x1", "2x2"}),
    "DPTWISE act": ({isa.RELU, isa.RELU6}, {isa.NO_ACTIVATION}),
    "ELEW shift_write": ({0, 1, 9}, ()),
}


@dataclass(frozen=True)
class Form:
    quantity: str
    values: list[str]
    seen_on_larger_dpus: bool
    nodes: list[str]


def unseen_forms(kernel: Kernel) -> list[Form]:
    """Whatever this program does that no real one for a B1152 does."""
    found: dict[tuple[str, bool], tuple[dict[object, None], dict[str, None]]] = {}
    backlog = Counter[str]()
    for node in kernel.nodes:
        measured = set[tuple[str, object]]()
        for instruction, inits in with_inits(node.instructions):
            measured.update(_quantities(instruction, inits, kernel.dpu))
            backlog.subtract(
                f"tokens from {each.name} to {instruction.engine.name}" for each in engines(instruction.wait)
            )
            for waiter in engines(instruction.post):
                backlog[pair := f"tokens from {instruction.engine.name} to {waiter.name}"] += 1
                measured.add((pair, backlog[pair]))
        for quantity, value in sorted(measured):
            here, larger = _SEEN[quantity]
            if value not in here:
                values, nodes = found.setdefault((quantity, value in larger), ({}, {}))
                values[value] = nodes[node.name] = None
    return [
        Form(name, list(map(str, values)), larger, list(nodes)) for (name, larger), (values, nodes) in found.items()
    ]


def _quantities(instruction: isa.Instruction, inits: Inits, dpu: Dpu) -> Iterator[tuple[str, object]]:
    kind = instruction.mnemonic
    match instruction:
        case isa.Load(length=length, channels=channels, ddr_step=step):
            yield from {"LOAD length": length, "LOAD channels": channels, "LOAD bytes": length * channels}.items()
            yield from {"LOAD words": length * dpu.words(channels), "LOAD tail_count": instruction.tail_count}.items()
            yield "LOAD ddr_step", step if length > 1 else 0
            if (length > 1 and step < channels) or instruction.head_zeros or instruction.tail_zeros:
                form = step, channels, instruction.head_zeros, instruction.tail_zeros
                yield "augmented LOAD (ddr_step, channels, head_zeros, tail_zeros)", form
        case isa.Save(length=length):
            step = instruction.ddr_step if length > 1 else 0
            yield from {"SAVE length": length, "SAVE channels": instruction.channels, "SAVE ddr_step": step}.items()
            yield "SAVE address", "odd" if (instruction.ddr | step) & 1 else "even"
        case isa.Convolve() | isa.Depthwise() | isa.Pooling():
            init = inits.window(instruction)
            turns = instruction.in_bank % dpu.pixel_parallel + init.rows + (init.in_phase + init.kh - 1) // init.sh
            yield from {"stride": max(init.sh, init.sw), "bases of a window": -(-turns // dpu.pixel_parallel)}.items()
            if isinstance(init, isa.PoolInit):
                yield "POOL", f"{'average' if init.type else 'max'} {init.kh}x{init.kw}/{max(init.sh, init.sw)}"
                yield "POOL shift", init.shift
                return
            yield from {f"{kind} shift_cut": init.shift_cut, "shift_bias": init.shift_bias}.items()
            yield from {f"{kind} kernel": f"{init.kh}x{init.kw}", f"{kind} groups": instruction.groups}.items()
            if isinstance(instruction, isa.Depthwise):
                yield "DPTWISE act", instruction.act
                return
            yield from {"CONV in_row": init.in_row, "CONV out_row": init.out_row}.items()
            yield from {
                "CONV length": instruction.length,
                "CONV result words": instruction.length * init.out_step,
            }.items()
            yield "CONV words in a filter", init.kh * init.kw * instruction.groups
        case isa.Operand():
            yield "ELEW shift_read", instruction.shift_read
        case isa.Elementwise():
            yield from {"ELEW length": instruction.length, "ELEW groups": instruction.groups}.items()
            yield from {"ELEW shift_write": instruction.shift_write, "ELEW act": instruction.act}.items()
