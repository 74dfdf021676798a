"""What `inspect` tells of a compiled model: inspect.json, and a listing of its instructions."""

from collections.abc import Iterator
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.elf_format import CONFIGURATION
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.isa import Convolve, Depthwise, Elementwise, Fault, Pooling, describe
from yolo2dpu.dpu.kernel import Kernel, Node, Role
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.dpu.timing import Timing, time_kernel
from yolo2dpu.pipeline.artifacts.schemas import ElfInspection, ElfNode, ElfTensor

_WORK: dict[type, str] = {Convolve: "conv", Depthwise: "depthwise", Pooling: "pool", Elementwise: "add or copy"}
_OPTIONS = {
    "channel_augmentation": "channel augmentation",
    "leaky_relu": "leaky ReLU",
    "conv_relu6": "ReLU6",
    "depthwise_parallel": "depthwise convolution",
    "average_pool": "average pooling",
}


def write_inspection(path: Path, clock_mhz: float, folder: Path) -> None:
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
        estimated_ms=timing.cycles / clock_mhz / 1e3,
        summary=list(_summary(kernel, timing, clock_mhz)),
        tensors=[
            ElfTensor.model_validate(vars(tensor) | {"role": tensor.role.name.lower()}) for tensor in kernel.tensors
        ],
        nodes=[_node(node, cycles) for node, cycles in zip(kernel.nodes, timing.nodes, strict=True)],
    ).write(folder)


def _node(node: Node, cycles: float) -> ElfNode:
    return ElfNode(
        name=node.name,
        does=[_WORK[kind] for kind in dict.fromkeys(map(type, node.instructions)) if kind in _WORK],
        inputs=list(node.inputs),
        outputs=list(node.outputs),
        operations=node.operations,
        instructions=len(node.instructions),
        cycles=round(cycles),
    )


def _summary(kernel: Kernel, timing: Timing, clock_mhz: float) -> Iterator[str]:
    options = ", ".join(title for name, title in _OPTIONS.items() if getattr(kernel.dpu, name)) or "no options"
    yield f"Kernel {kernel.name}{', in debug mode' if kernel.debug else ''}, by {kernel.compiler}."
    yield f"DPU: a {kernel.dpu.name} of target 1.4.0" + (f", with {options}." if kernel.configured else ".")
    for role in Role.INPUT, Role.OUTPUT:
        for node in kernel.nodes:
            for tensor in (kernel.tensors[index] for index in (node.inputs if role == Role.INPUT else node.outputs)):
                if tensor.role == role:
                    yield f"{role.name.title()}: {node.name}, {tensor.shape}, position {tensor.position}"
    sizes = len(kernel.parameters), kernel.code_bytes, kernel.io_bytes
    yield "Memory: {:.2f} MB of parameters, {:.2f} of code and {:.2f} for tensors.".format(*(n / 1e6 for n in sizes))
    hazard = first_hazard(kernel)
    yield f"Ordering: UNSAFE. In {hazard.node}, {hazard.text}." if hazard else "Ordering: safe."
    busy = ", ".join(f"{engine.name} {cycles / max(timing.cycles, 1):.0%}" for engine, cycles in timing.busy.items())
    yield f"DPU time at {clock_mhz:g} MHz: {timing.cycles / clock_mhz / 1e3:.1f} ms, an estimate. Busy: {busy}."


def _listing(kernel: Kernel) -> Iterator[str]:
    yield "# number, instruction, the engines that it waits for and posts to (Load, Save, Conv, Misc), its fields"
    number = 0
    for node in kernel.nodes:
        yield f"\n{node.name}:"
        for instruction in node.instructions:
            yield f"{number:7} {describe(instruction)}"
            number += 1
