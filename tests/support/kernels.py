"""What several tests do to a compiled model."""

from dataclasses import replace

from support.graphs import Builder
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.elf_reader import parse_elf
from yolo2dpu.dpu.elf_writer import write_elf
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.isa import Engine, decode, encode, engines
from yolo2dpu.dpu.kernel import Role

B1152 = Dpu()


def compiled(graph, dpu=B1152):
    """By way of the file's bytes."""
    return parse_elf(write_elf(compile_graph(graph, dpu, "net")))


def outputs(kernel, values):
    """By the names of their nodes."""
    emulator = Emulator(kernel)
    emulator.tensor(0)[:] = values
    emulator.run()
    ends = ((node.name, index) for node in kernel.nodes for index in node.outputs)
    return {name: emulator.tensor(index) for name, index in ends if kernel.tensors[index].role == Role.OUTPUT}


def without_flags(kernel, *flags):
    """Each flag is an instruction's number, "wait" or "post", and an engine."""
    code = [decode(node.code) for node in kernel.nodes]
    program = [instruction for instructions in code for instruction in instructions]
    for index, side, engine in flags:
        setattr(program[index], side, getattr(program[index], side) & ~(1 << engine))
    return replace(
        kernel, nodes=tuple(replace(node, code=encode(new)) for node, new in zip(kernel.nodes, code, strict=True))
    )


def tokens(kernel):
    """The post and the wait of each token between two engines."""
    posts = {(poster, waiter): [] for poster in Engine for waiter in Engine}
    for index, instruction in enumerate(each for node in kernel.nodes for each in node.instructions):
        for other in engines(instruction.wait & ~(1 << instruction.engine)):
            yield (posts[other, instruction.engine].pop(0), "post", instruction.engine), (index, "wait", other)
        for other in engines(instruction.post):
            posts[instruction.engine, other].append(index)


def make_elf(kernel, node="first"):
    build = Builder((4, 4, 3))
    graph = build.graph(build.put(replace(build.layers[build.relu("image")], name=node)))
    return write_elf(compile_graph(graph, B1152, kernel))
