"""The envelope: what real programs are known to do. Ours keep inside it where they can, and `unseen_forms` says where
they could not.

The figures are from 48 of dnnc's programs for target 1.4.0, on the tutorial's B1152 and on three larger DPUs.
The quantities' names, such as "LOAD length", are stored in compile.json.
"""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, fields
from itertools import product
from typing import NamedTuple

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import Inits, Windowed, WindowInit, window_laps, with_inits
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.isa import Engine, engines
from yolo2dpu.dpu.kernel import Kernel, Node

_Measurement = tuple[str, object]  # a quantity's name, and its value in one instruction


class _Seen(NamedTuple):
    """The values that one quantity has in real programs."""

    on_b1152: Container[object]
    on_larger_dpus: Container[object]


def _up_to(on_b1152: int, on_any_dpu: int) -> _Seen:
    """Count every value from 0 to the greatest one observed as seen."""
    return _Seen(range(on_b1152 + 1), range(on_any_dpu + 1))


def _observed(quantity: str, on_b1152: int, on_any_dpu: int) -> int:
    """Declare a field of `ObservedMax`: the quantity's name, and its greatest value on a B1152 and on any DPU."""
    return field(default=on_b1152, metadata={quantity: _up_to(on_b1152, on_any_dpu)})


@dataclass(frozen=True)
class ObservedMax:
    """The greatest value of each quantity in real programs for a B1152. Most are fields of an instruction."""

    load_length: int = _observed("LOAD length", 320, 512)
    load_channels: int = _observed("LOAD channels", 1280, 1280)
    load_ddr_step: int = _observed("LOAD ddr_step", 1280, 1280)
    load_bytes: int = _observed("LOAD bytes", 12288, 32768)
    load_words: int = _observed("LOAD words", 1024, 2048)
    load_tail_count: int = _observed("LOAD tail_count", 1, 2)
    save_length: int = _observed("SAVE length", 256, 512)
    save_channels: int = _observed("SAVE channels", 960, 1280)
    save_ddr_step: int = _observed("SAVE ddr_step", 960, 960)
    conv_length: int = _observed("CONV length", 256, 512)
    conv_groups: int = _observed("CONV groups", 107, 107)
    conv_result_words: int = _observed("CONV result words", 1024, 1024)
    conv_in_row: int = _observed("CONV in_row", 320, 512)
    conv_out_row: int = _observed("CONV out_row", 456, 960)
    stride: int = _observed("stride", 2, 2)
    shift_bias: int = _observed("shift_bias", 9, 12)
    window_laps: int = _observed("bases of a window", 3, 3)
    depthwise_groups: int = _observed("DPTWISE groups", 80, 80)
    elementwise_length: int = _observed("ELEW length", 86, 256)
    elementwise_groups: int = _observed("ELEW groups", 14, 26)
    elementwise_shift_read: int = _observed("ELEW shift_read", 2, 3)
    elementwise_act: int = _observed("ELEW act", 0, 1)


OBSERVED_MAX = ObservedMax()
# What else real programs for a B1152 show, and the cautious program keeps to.
CONV_KERNEL_SIZES = (1, 1), (3, 1), (5, 1), (3, 3), (5, 5), (11, 11)  # the fewest taps first
FEWEST_FILTER_WORDS = 2
CONV_SHIFT_CUTS = range(5, 13)
DEPTHWISE_SHIFT_CUTS = range(4, 13)
ELEMENTWISE_WRITE_SHIFTS = -1, 0, 1  # to the left
AUGMENTED_LOADS = {(1, 3, 0, 0), (6, 9, 3, 0), (6, 9, 0, 0), (6, 15, 6, 0), (6, 15, 0, 12), (6, 15, 0, 0)}

# The name of each backlog: the tokens that one engine has posted to another, and that the other has not yet taken.
_BACKLOGS = {
    (poster, waiter): f"tokens from {poster.name} to {waiter.name}" for poster, waiter in product(Engine, Engine)
}
AUGMENTED_LOAD_QUANTITY = "augmented LOAD (ddr_step, channels, head_zeros, tail_zeros)"

_SEEN: dict[str, _Seen] = {
    **{quantity: seen for each in fields(ObservedMax) for quantity, seen in each.metadata.items()},
    **dict.fromkeys(_BACKLOGS.values(), _up_to(18, 18)),
    _BACKLOGS[Engine.SAVE, Engine.CONV]: _up_to(90, 90),
    _BACKLOGS[Engine.CONV, Engine.LOAD]: _up_to(32, 32),
    _BACKLOGS[Engine.SAVE, Engine.MISC]: _up_to(18, 48),
    AUGMENTED_LOAD_QUANTITY: _Seen(AUGMENTED_LOADS, {(3, 9, 3, 10)}),
    "nodes": _Seen({"one at a time"}, ()),
    "LOAD of weights": _Seen({"from the parameters"}, ()),
    "LOAD of an image": _Seen({"from the IO region"}, ()),
    "SAVE address": _Seen({"even"}, {"odd"}),
    "CONV kernel": _Seen({f"{kh}x{kw}" for kh, kw in CONV_KERNEL_SIZES}, {"2x2", "1x5", "8x8", "16x16"}),
    "CONV words in a filter": _Seen(range(FEWEST_FILTER_WORDS, BANK_WORDS + 1), {1}),
    "CONV out_bank": _Seen({"in the second group"}, ()),
    "CONV shift_cut": _Seen(CONV_SHIFT_CUTS, {13}),
    "DPTWISE shift_cut": _Seen(DEPTHWISE_SHIFT_CUTS, {13}),
    "POOL": _Seen({"max 2x2/2", "average 7x7/1"}, {"max 3x3/1", "max 3x3/2", "average 8x8/1"}),
    "POOL shift": _Seen({0, 1}, ()),
    "DPTWISE kernel": _Seen({"3x3"}, {"1x1", "2x2"}),
    "strided DPTWISE": _Seen({"3x3/2"}, ()),
    "DPTWISE in_bank": _Seen({"other than out_bank"}, ()),
    "DPTWISE out_step": _Seen({"equal to groups"}, {"above groups"}),
    "DPTWISE act": _Seen({isa.RELU}, {isa.NO_ACTIVATION}),
    "ELEW shift_write": _Seen(set(map(isa.shift_code, ELEMENTWISE_WRITE_SHIFTS)), ()),
}


class Form(NamedTuple):
    """One value of one quantity in an instruction, such as a depthwise kernel size of 1x1."""

    quantity: str
    value: object

    @property
    def name(self) -> str:
        """The quantity and then the value, as reports and compile.json spell them: "DPTWISE kernel 1x1"."""
        return f"{self.quantity} {self.value}"

    @property
    def is_seen(self) -> bool:
        """Whether a real program for a B1152 has an instruction of this form."""
        return self.value in _SEEN[self.quantity].on_b1152


WEIGHTS_FROM_IO = Form("LOAD of weights", "from the IO region")  # what makes a product of two tensors
OVERLAPPING_NODES = Form("nodes", "overlapping")  # a node starts before the last SAVE of the one before has finished


@dataclass(frozen=True)
class UnseenValues:
    """Values of one quantity that a program uses and no real program for a B1152 does, with the nodes that use them."""

    quantity: str
    values: list[str]
    seen_on_larger_dpus: bool
    nodes: list[str]


def instruction_forms(node: Node, dpu: Dpu) -> list[list[Form]]:
    """List the forms, seen or not, of each of a node's instructions, in the order of `node.instructions`.

    What an INIT sets, such as the kernel size, counts as a form of each CONV, DPTWISE or POOL that it is in force for.
    `OVERLAPPING_NODES` is no single instruction's.
    """
    return [list(map(Form._make, measurements)) for measurements in _measure_node(node, dpu, Counter())]


def unseen_forms(kernel: Kernel, ignored: Container[str] = ()) -> list[UnseenValues]:
    """List whatever the kernel does that no real program for a B1152 does, in the order in which it first occurs.

    The forms whose names are in `ignored` are left out.
    """
    found: dict[tuple[str, bool], UnseenValues] = {}
    for node, measured in _measure_kernel(kernel):
        for form in map(Form._make, sorted(measured)):
            if form.is_seen or form.name in ignored:
                continue
            on_larger = form.value in _SEEN[form.quantity].on_larger_dpus
            entry = found.setdefault((form.quantity, on_larger), UnseenValues(form.quantity, [], on_larger, []))
            if str(form.value) not in entry.values:
                entry.values.append(str(form.value))
            if node.name not in entry.nodes:
                entry.nodes.append(node.name)
    return list(found.values())


def has_overlapping_nodes(kernel: Kernel) -> bool:
    """Whether any of a kernel's nodes starts before the one before it has finished."""
    return any(OVERLAPPING_NODES in measured for _, measured in _measure_kernel(kernel))


def _measure_kernel(kernel: Kernel) -> Iterator[tuple[Node, set[_Measurement]]]:
    """Yield each of a kernel's nodes that has code, with the quantities of all its instructions."""
    backlogs = Counter[str]()
    previous = None
    for node in kernel.nodes:
        if not node.code:
            continue
        measured = set[_Measurement]()
        if previous and not kernel.debug and not _waits_for(previous, node, backlogs):
            measured.add(OVERLAPPING_NODES)
        yield node, measured.union(*_measure_node(node, kernel.dpu, backlogs))
        previous = node


def _waits_for(previous: Node, node: Node, backlogs: Counter[str]) -> bool:
    """Whether a node's first LOAD takes the token of the last SAVE before it, given the backlogs between the nodes."""
    saves = (each for each in reversed(previous.instructions) if isinstance(each, isa.Save))
    loads = (each for each in node.instructions if isinstance(each, isa.Load))
    posts = next(saves, isa.Save()).post & Engine.LOAD.bit
    waits = next(loads, isa.Load()).wait & Engine.SAVE.bit
    return bool(posts and waits) and backlogs[_BACKLOGS[Engine.SAVE, Engine.LOAD]] == 1


def _measure_node(node: Node, dpu: Dpu, backlogs: Counter[str]) -> Iterator[list[_Measurement]]:
    """Yield the quantities of each of a node's instructions. `backlogs` has those at its start, and is kept up."""
    for instruction, inits in with_inits(node.instructions):
        yield [*_measure(instruction, inits, dpu), *_count_tokens(instruction, backlogs)]


def _count_tokens(instruction: isa.Instruction, backlogs: Counter[str]) -> Iterator[_Measurement]:
    """Apply an instruction's waits and posts to `backlogs`, and yield each backlog that a post has raised."""
    for poster in engines(instruction.wait):
        backlogs[_BACKLOGS[poster, instruction.engine]] -= 1
    for waiter in engines(instruction.post):
        backlog = _BACKLOGS[instruction.engine, waiter]
        backlogs[backlog] += 1
        yield backlog, backlogs[backlog]


def _measure(instruction: isa.Instruction, inits: Inits, dpu: Dpu) -> Iterator[_Measurement]:
    """Yield each of an instruction's quantities that the envelope covers."""
    match instruction:
        case isa.Load():
            yield from _measure_load(instruction, dpu)
        case isa.Save():
            yield from _measure_save(instruction)
        case isa.Convolve() | isa.Depthwise() | isa.Pooling():
            yield from _measure_windowed(instruction, inits.window(instruction), dpu)
        case isa.Operand():
            yield "ELEW shift_read", instruction.shift_read
        case isa.Elementwise():
            yield "ELEW length", instruction.length
            yield "ELEW groups", instruction.groups
            yield "ELEW shift_write", instruction.shift_write
            yield "ELEW act", instruction.act


def _step_in_use(transfer: isa.Load | isa.Save) -> int:
    """A transfer's step in memory, or 0 if it has only one burst: dnnc then leaves any value in the field."""
    return transfer.ddr_step if transfer.length > 1 else 0


def _measure_load(load: isa.Load, dpu: Dpu) -> Iterator[_Measurement]:
    """Yield a LOAD's region and sizes, and its whole form if it has overlaps or padding, as in channel augmentation."""
    region = "from the IO region" if load.register == isa.IO else "from the parameters"
    if load.bank < dpu.image_banks:
        yield "LOAD of an image", region
    elif load.bank in dpu.weight_banks:
        yield "LOAD of weights", region
    yield "LOAD length", load.length
    yield "LOAD channels", load.channels
    yield "LOAD bytes", load.length * load.channels
    yield "LOAD words", load.length * dpu.words(load.channels)
    yield "LOAD tail_count", load.tail_count
    yield "LOAD ddr_step", _step_in_use(load)
    overlaps = load.length > 1 and load.ddr_step < load.channels
    if overlaps or load.head_zeros or load.tail_zeros:
        yield AUGMENTED_LOAD_QUANTITY, (load.ddr_step, load.channels, load.head_zeros, load.tail_zeros)


def _measure_save(save: isa.Save) -> Iterator[_Measurement]:
    """Yield a SAVE's sizes, and whether any of its bursts starts at an odd address."""
    step = _step_in_use(save)
    yield "SAVE length", save.length
    yield "SAVE channels", save.channels
    yield "SAVE ddr_step", step
    yield "SAVE address", "odd" if save.ddr % 2 or step % 2 else "even"


def _measure_windowed(instruction: Windowed, init: WindowInit, dpu: Dpu) -> Iterator[_Measurement]:
    """Yield the quantities of a CONV, a DPTWISE or a POOL, and of the INIT in force for it."""
    stride = max(init.sh, init.sw)
    kernel_size = f"{init.kh}x{init.kw}"
    yield "stride", stride
    yield "bases of a window", window_laps(instruction, init, dpu)
    if isinstance(init, isa.PoolInit):
        kind = "max" if init.type == isa.MAX_POOL else "average"
        yield "POOL", f"{kind} {kernel_size}/{stride}"
        yield "POOL shift", init.shift
        return
    yield "shift_bias", init.shift_bias
    yield f"{instruction.mnemonic} shift_cut", init.shift_cut
    yield f"{instruction.mnemonic} kernel", kernel_size
    yield f"{instruction.mnemonic} groups", instruction.groups
    if isinstance(instruction, isa.Depthwise):
        yield from _measure_depthwise(instruction, init)
        return
    yield "CONV out_bank", "in the first group" if instruction.out_bank in dpu.image_group(0) else "in the second group"
    yield "CONV in_row", init.in_row
    yield "CONV out_row", init.out_row
    yield "CONV length", instruction.length
    yield "CONV result words", instruction.length * init.out_step
    yield "CONV words in a filter", init.kh * init.kw * instruction.groups


def _measure_depthwise(depthwise: isa.Depthwise, init: WindowInit) -> Iterator[_Measurement]:
    """Yield what only a DPTWISE is measured for: its activation, its stride, and where its results go."""
    stride = max(init.sh, init.sw)
    yield "DPTWISE act", depthwise.act
    if stride > 1:
        yield "strided DPTWISE", f"{init.kh}x{init.kw}/{stride}"
    yield "DPTWISE in_bank", "equal to out_bank" if depthwise.in_bank == depthwise.out_bank else "other than out_bank"
    yield "DPTWISE out_step", "above groups" if init.out_step > depthwise.groups else "equal to groups"
