"""One instruction for each form that a model's programs use, with as few of the other forms as it can have.

A real instruction has many forms at once, so its failure would not tell which is at fault. Each sample starts as a
real one, and every field that is not its own form is then given a plain value: one factor at a time.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, get_args

import numpy as np

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import Inits, bank_accesses, with_inits
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import AUGMENTED_LOAD_QUANTITY, WEIGHTS_FROM_IO, Form, instruction_forms
from yolo2dpu.dpu.kernel import Kernel, Node

# Quantities that choose what an instruction does, so that their seen values are sampled too. Sizes are not among them.
_MODES = {
    "CONV kernel",
    "CONV shift_cut",
    "DPTWISE kernel",
    "DPTWISE act",
    "DPTWISE shift_cut",
    "strided DPTWISE",
    "shift_bias",
    "POOL",
    "ELEW shift_read",
    "ELEW shift_write",
    AUGMENTED_LOAD_QUANTITY,
}
# Real programs have these plain values and models seldom do, so that a model's own values each get a sample.
_PLAIN_KERNEL_SIZE = 5
_PLAIN_SHIFT_CUTS = {isa.Convolve: 10, isa.Depthwise: 8}
_PLAIN_SHIFT_BIAS = 2
_SHORT_LENGTH = 8
_APART = {"in0": 0, "in1": 512, "in2": 0, "in3": 0, "out": 1536}  # addresses that keep a window clear of its result
ALIGNMENT = 8  # in bytes. A sample keeps its SAVE's address modulo this, and so does its probe
_PLACES = {"wait", "post", "port", "bank", "addr", "ddr", "weights", "bias", *_APART}  # fields that make no form
# For each kind of instruction, a function that gives the values of its other fields.
_FORM_FIELDS = {
    kind: attrgetter("opcode", *(field.name for field in dataclasses.fields(kind) if field.name not in _PLACES))
    for kind in get_args(isa.Instruction)
}

_Fields = dict[str, Any]


class Sample(NamedTuple):
    """One instruction with the INITs that it needs. It waits for nothing and posts nothing."""

    inits: tuple[isa.Init, ...]
    instruction: isa.Instruction
    # Where a CONV's weights are loaded from. No SAVE reads their banks, so only a CONV can show what a LOAD left there.
    weights_register: int = isa.PARAMETERS

    def accesses(self, dpu: Dpu) -> tuple[np.ndarray, np.ndarray]:
        """The cells that the instruction reads, and those that it writes, each as one flat array."""
        in_force = Inits()
        for init in self.inits:
            in_force.set(init)
        reads, writes = bank_accesses(self.instruction, in_force, dpu)
        return _flattened(reads), _flattened(writes)

    def forms(self, dpu: Dpu) -> dict[str, bool]:
        """The names of the forms that are worth a sample in this one, each with whether real programs show it."""
        node = Node("sample", 0, (), (), (), isa.encode([*self.inits, self.instruction]))
        mnemonic = self.instruction.mnemonic
        forms = dict.fromkeys(self._unmeasured_forms(), True)
        if self.weights_register == isa.IO:
            forms[WEIGHTS_FROM_IO.name] = False
        for measured in instruction_forms(node, dpu):
            forms |= {_name(form, mnemonic): form.is_seen for form in measured if _is_sampled(form)}
        return forms

    def _unmeasured_forms(self) -> Iterator[str]:
        """Yield the names of the instruction's kind, and of the modes that the envelope has no quantity for."""
        instruction = self.instruction
        yield f"any {instruction.mnemonic}"
        if isinstance(instruction, isa.Elementwise):
            yield f"ELEW operands {instruction.operands}"
        if isinstance(instruction, isa.Convolve):
            (init,) = self.inits
            assert isinstance(init, isa.ConvInit)
            yield f"CONV act {init.act}"
            if max(init.sh, init.sw) > 1:
                yield f"CONV stride {max(init.sh, init.sw)}"


def choose_samples(kernels: Sequence[Kernel]) -> list[tuple[Sample, list[str]]]:
    """Samples of all the forms in some kernels for one DPU, each with the names of the forms that it tries.

    They are ordered so that each brings few new forms, from a plain LOAD on. Unseen forms that only later kernels use
    come late, so give the most cautious kernel first. Last come real instructions with several unseen forms, which
    might fail only together.
    """
    dpu = kernels[0].dpu
    examples: dict[str, Sample] = {}
    first_kernel: dict[str, int] = {}
    combinations: dict[tuple[str, ...], Sample] = {}
    for number, kernel in enumerate(kernels):
        for sample in _distinct_samples(kernel):
            forms = sample.forms(dpu)
            for name in forms:
                first_kernel.setdefault(name, number)
                examples.setdefault(name, sample)
            if len(_unseen(forms)) > 1:
                combinations.setdefault(_unseen(forms), sample)

    ranked = []
    for name, example in examples.items():
        sample = _simplified(example, name, dpu)
        forms = {each: is_seen for each, is_seen in sample.forms(dpu).items() if each in examples}
        is_plain = name == f"any {sample.instruction.mnemonic}"
        latest_kernel = max(map(first_kernel.__getitem__, _unseen(forms)), default=0)
        rank = not is_plain, latest_kernel, len(_unseen(forms)), sample.instruction.engine, len(forms), name
        ranked.append((rank, tuple(sorted(forms)), sample))
    chosen: dict[tuple[str, ...], Sample] = {}
    for _, names, sample in sorted(ranked, key=itemgetter(0)):
        chosen.setdefault(names, sample)
    return [(sample, list(names)) for names, sample in [*chosen.items(), *combinations.items()]]


def _unseen(forms: dict[str, bool]) -> tuple[str, ...]:
    """The sorted names of those of a sample's forms that no real program shows."""
    return tuple(sorted(name for name, is_seen in forms.items() if not is_seen))


def _flattened(arrays: list[np.ndarray]) -> np.ndarray:
    """The values of some arrays of cells, end to end."""
    return np.concatenate([np.zeros(0, int), *(array.ravel() for array in arrays)])


def _is_sampled(form: Form) -> bool:
    """Whether a form gets a sample: every unseen one does, and every value of a mode."""
    return form.quantity in _MODES or not form.is_seen


def _name(form: Form, mnemonic: str) -> str:
    """A form's name, with the instruction's mnemonic in front if several kinds of instruction share the quantity."""
    return form.name if mnemonic in form.quantity else f"{mnemonic} {form.name}"


def _distinct_samples(kernel: Kernel) -> Iterator[Sample]:
    """Yield a kernel's instructions as samples, but only the first of any that differ in addresses and tokens alone."""
    known = set()
    for inits, instruction, weights_register in _samples(kernel):
        alignment = instruction.ddr % ALIGNMENT if isinstance(instruction, isa.Save) else 0
        loads_image = isinstance(instruction, isa.Load) and instruction.bank < kernel.dpu.image_banks
        fields = (_FORM_FIELDS[type(each)](each) for each in [*inits, instruction])
        key = alignment, loads_image, weights_register, *fields
        if key not in known:
            known.add(key)
            free_inits = tuple(replace(init, wait=0, post=0) for init in inits)
            yield Sample(free_inits, replace(instruction, wait=0, post=0), weights_register)


def _samples(kernel: Kernel) -> Iterator[Sample]:
    """Yield each of a kernel's instructions with its INITs. The region of a LOAD of weights passes to their CONVs."""
    weights_register = isa.PARAMETERS
    for node in kernel.nodes:
        for instruction, in_force in with_inits(node.instructions):
            match instruction:
                case isa.Load() if instruction.bank in kernel.dpu.weight_banks and instruction.register == isa.IO:
                    weights_register = isa.IO
                    yield Sample((), replace(instruction, register=isa.PARAMETERS))
                case isa.Load() if instruction.bank in kernel.dpu.weight_banks:
                    weights_register = isa.PARAMETERS
                    yield Sample((), instruction)
                case isa.Load() | isa.Save():
                    yield Sample((), instruction)
                case isa.Convolve():
                    yield Sample((in_force.window(instruction),), instruction, weights_register)
                case isa.Depthwise() | isa.Pooling():
                    yield Sample((in_force.window(instruction),), instruction)
                case isa.Elementwise():
                    yield Sample(tuple(in_force.operands(instruction)), instruction)


def _simplified(sample: Sample, name: str, dpu: Dpu) -> Sample:
    """Make each simplification of a sample that keeps the form `name`, adds no unseen form, and leaves it runnable."""
    if name != WEIGHTS_FROM_IO.name:
        sample = sample._replace(weights_register=isa.PARAMETERS)
    forms = sample.forms(dpu)
    for init_fields, fields in _simplifications(sample.instruction, dpu):
        inits = tuple(replace(init, **init_fields) for init in sample.inits)
        simpler = sample._replace(inits=inits, instruction=replace(sample.instruction, **fields))
        try:
            simpler_forms = simpler.forms(dpu)
            reads, writes = simpler.accesses(dpu)
        except isa.Fault:
            continue
        adds_unseen = any(each not in forms for each in _unseen(simpler_forms))
        if name in simpler_forms and not adds_unseen and not np.isin(writes, reads).any():
            sample = simpler
            forms = simpler_forms
    return sample


def _simplifications(instruction: isa.Instruction, dpu: Dpu) -> Iterator[tuple[_Fields, _Fields]]:
    """Yield the steps toward a plain instruction of this kind, each as new fields for its INITs and for itself."""
    assert not isinstance(instruction, isa.Init | isa.End)
    yield {}, {"length": min(instruction.length, _SHORT_LENGTH)}
    match instruction:
        case isa.Load():
            word = {"channels": dpu.input_parallel, "ddr_step": dpu.input_parallel, "bank_step": 1}
            yield {}, word | {"head_zeros": 0, "tail_zeros": 0, "tail_count": 1}
            yield {}, {"register": isa.IO}
        case isa.Save():
            aligned = {"ddr": 0, "ddr_step": instruction.channels + -instruction.channels % ALIGNMENT}
            yield {}, aligned
            yield {}, {"ddr": 0, "ddr_step": instruction.ddr_step + instruction.ddr_step % 2}
        case isa.Elementwise():
            yield {"shift_read": 0}, {}
            yield {}, {"shift_write": 0}
            yield {}, {"act": isa.NO_ACTIVATION}
        case isa.Pooling():
            yield {}, _APART
            halving = {"type": isa.MAX_POOL, "kh": 2, "kw": 2, "sh": 2, "sw": 2, "in_phase": 0}
            yield halving, _unpadded(isa.MAX_POOL_EDGE)
            yield {"shift": 0}, {}
        case isa.Convolve() | isa.Depthwise():
            yield from _filter_simplifications(instruction, dpu)


def _filter_simplifications(instruction: isa.Convolve | isa.Depthwise, dpu: Dpu) -> Iterator[tuple[_Fields, _Fields]]:
    """Yield the steps toward a plain CONV or DPTWISE, as `_simplifications` does."""
    yield {}, _APART
    yield {"sh": 1, "sw": 1, "in_phase": 0}, {}
    yield {"shift_cut": _PLAIN_SHIFT_CUTS[type(instruction)]}, {}
    yield {"shift_bias": _PLAIN_SHIFT_BIAS}, {}
    if isinstance(instruction, isa.Convolve):
        yield {"act": isa.RELU}, {}
        if instruction.out_bank in dpu.image_group(0):
            yield {}, {"out_bank": dpu.image_group(1)[0]}
        yield {"kh": _PLAIN_KERNEL_SIZE, "kw": _PLAIN_KERNEL_SIZE}, _unpadded(isa.MAX_EDGE) | {"groups": 1}
        return
    yield {}, {"act": isa.RELU}
    yield {"kh": 3, "kw": 3}, _unpadded(isa.MAX_EDGE)  # the only size that real programs have
    yield {"out_step": instruction.groups}, {}
    banks = dpu.image_group(1)
    yield {}, {"out_bank": banks[(instruction.in_bank + dpu.misc_rows) % len(banks)]}


def _unpadded(far_edge: int) -> _Fields:
    """The fields of a window with no padding, where `far_edge` is the most that `bottom` and `right` can hold."""
    return {"top": 0, "left": 0, "bottom": far_edge, "right": far_edge}
