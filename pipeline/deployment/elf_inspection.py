"""What `inspect` tells of a compiled model: inspect.json, and a listing of its instructions."""

from collections.abc import Iterator
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.elf_format import CONFIGURATION
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.isa import Convolve, Depthwise, Elementwise, Fault, Pooling, describe
from yolo2dpu.dpu.kernel import Kernel, Node, TensorRole
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.dpu.timing import Timing, time_kernel
from yolo2dpu.pipeline.artifacts.schemas.inspection import ElfInspection, ElfNode, ElfTensor

_WORK: dict[type, str] = {Convolve: "conv", Depthwise: "depthwise", Pooling: "pool", Elementwise: "add or copy"}
_OPTIONS = {
    "channel_augmentation": "channel augmentation",
    "leaky_relu": "leaky ReLU",
    "conv_relu6": "ReLU6",
    "depthwise_parallel": "depthwise convolution",
    "average_pool": "average pooling",
}


def write_inspection(path: Path, clock_mhz: float, folder: Path) -> None:
    """Read and time the ELF at `path`, and write inspect.json and listing.txt into `folder`."""
    kernel = read_elf(path)
    try:
        timing = time_kernel(kernel)
    except Fault as fault:
        raise UserError(f"{path} is damaged: {fault}. Copy or compile it again.") from None
    with (folder / "listing.txt").open("w") as listing:
        listing.writelines(f"{line}\n" for line in _listing(kernel))
    ElfInspection(
        kernel=kernel.name,
        compiler=kernel.compiler,
        dpu=kernel.dpu.name,
        configuration={name: getattr(kernel.dpu, name) for name in CONFIGURATION} if kernel.configured else None,
        clock_mhz=clock_mhz,
        estimated_ms=_milliseconds(timing, clock_mhz),
        summary=list(_summary(kernel, timing, clock_mhz)),
        tensors=[
            ElfTensor.model_validate(vars(tensor) | {"role": tensor.role.name.lower()}) for tensor in kernel.tensors
        ],
        nodes=[_node(node, cycles) for node, cycles in zip(kernel.nodes, timing.nodes, strict=True)],
    ).write(folder)


def _milliseconds(timing: Timing, clock_mhz: float) -> float:
    """The time of one run at that clock."""
    return timing.cycles / clock_mhz / 1e3


def _node(node: Node, cycles: float) -> ElfNode:
    """A node's row in inspect.json, with the kinds of work that its instructions do."""
    instruction_types = dict.fromkeys(map(type, node.instructions))
    return ElfNode(
        name=node.name,
        does=[_WORK[kind] for kind in instruction_types if kind in _WORK],
        inputs=list(node.inputs),
        outputs=list(node.outputs),
        operations=node.operations,
        instructions=len(node.instructions),
        cycles=round(cycles),
    )


def _summary(kernel: Kernel, timing: Timing, clock_mhz: float) -> Iterator[str]:
    """Yield the lines that `inspect` prints of a kernel: its DPU, ends, memory, instruction ordering and time."""
    options = ", ".join(title for name, title in _OPTIONS.items() if getattr(kernel.dpu, name)) or "no options"
    mode = ", in debug mode" if kernel.debug else ""
    yield f"Kernel {kernel.name}{mode}, by {kernel.compiler}."
    configuration = f", with {options}" if kernel.configured else ""
    yield f"DPU: a {kernel.dpu.name} of target 1.4.0{configuration}."
    yield from _inputs_and_outputs(kernel)
    yield (
        f"Memory: {len(kernel.parameters) / 1e6:.2f} MB of parameters, {kernel.code_bytes / 1e6:.2f} of code "
        f"and {kernel.io_bytes / 1e6:.2f} for tensors."
    )
    hazard = first_hazard(kernel)
    yield f"Ordering: UNSAFE. In {hazard.node}, {hazard.text}." if hazard else "Ordering: safe."
    busy = ", ".join(f"{engine.name} {cycles / max(timing.cycles, 1):.0%}" for engine, cycles in timing.busy.items())
    yield f"DPU time at {clock_mhz:g} MHz: {_milliseconds(timing, clock_mhz):.1f} ms, an estimate. Busy: {busy}."


def _inputs_and_outputs(kernel: Kernel) -> Iterator[str]:
    """Yield a line with the node, the shape and the position of each input of a kernel, and then of each output."""
    for role in TensorRole.INPUT, TensorRole.OUTPUT:
        for node in kernel.nodes:
            indices = node.inputs if role == TensorRole.INPUT else node.outputs
            for index in indices:
                tensor = kernel.tensors[index]
                if tensor.role == role:
                    yield f"{role.name.title()}: {node.name}, {tensor.shape}, position {tensor.position}"


def _listing(kernel: Kernel) -> Iterator[str]:
    """Yield the lines of listing.txt: every instruction of a kernel, numbered, under its node's name."""
    yield "# number, instruction, the engines that it waits for and posts to (Load, Save, Conv, Misc), its fields"
    number = 0
    for node in kernel.nodes:
        yield f"\n{node.name}:"
        for instruction in node.instructions:
            yield f"{number:7} {describe(instruction)}"
            number += 1
