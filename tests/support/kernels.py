"""What several tests do to a compiled model."""

from dataclasses import replace
from typing import NamedTuple

from support.graphs import Builder
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.elf_reader import parse_elf
from yolo2dpu.dpu.elf_writer import write_elf
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.isa import Engine, decode, encode, engines
from yolo2dpu.dpu.kernel import TensorRole

B1152 = Dpu()


def compiled(graph, dpu=B1152, cautious=False):
    """Compile a graph into a kernel called "net", and read it back from its ELF file's bytes."""
    return parse_elf(write_elf(compile_graph(graph, dpu, "net", cautious)))


def outputs(kernel, values):
    """Run a kernel on the emulator, and return the network's outputs by the names of their nodes."""
    emulator = Emulator(kernel)
    emulator.tensor(0)[:] = values
    emulator.run()
    return {
        node.name: emulator.tensor(index)
        for node in kernel.nodes
        for index in node.outputs
        if kernel.tensors[index].role == TensorRole.OUTPUT
    }


class Flag(NamedTuple):
    """One bit of one instruction's waits or posts."""

    instruction: int  # its number in the whole kernel
    field: str  # "wait" or "post"
    engine: Engine  # that it waits for, or posts to


def without_flags(kernel, *flags):
    """A copy of a kernel with those flags cleared."""
    code = [decode(node.code) for node in kernel.nodes]
    program = [instruction for instructions in code for instruction in instructions]
    for flag in flags:
        instruction = program[flag.instruction]
        setattr(instruction, flag.field, getattr(instruction, flag.field) & ~flag.engine.bit)
    nodes = [replace(node, code=encode(instructions)) for node, instructions in zip(kernel.nodes, code, strict=True)]
    return replace(kernel, nodes=tuple(nodes))


def tokens(kernel):
    """Yield the flag that posts each token between two engines, with the flag that waits for it."""
    posts = {(poster, waiter): [] for poster in Engine for waiter in Engine}
    program = [instruction for node in kernel.nodes for instruction in node.instructions]
    for index, instruction in enumerate(program):
        engine = instruction.engine
        for poster in engines(instruction.wait & ~engine.bit):
            yield Flag(posts[poster, engine].pop(0), "post", engine), Flag(index, "wait", poster)
        for waiter in engines(instruction.post):
            posts[engine, waiter].append(index)


def make_elf(kernel, node="first"):
    """The bytes of a small ELF file whose kernel and whose only node have those names."""
    build = Builder((4, 4, 3))
    relu = build.layers[build.relu("image")]
    graph = build.graph(build.put(replace(relu, name=node)))
    return write_elf(compile_graph(graph, B1152, kernel))
