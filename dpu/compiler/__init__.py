"""From a quantized graph to a kernel. One pass a file, and docs/compiler.md tells the whole."""

from yolo2dpu.common.console import track
from yolo2dpu.dpu.compiler.emit import emit
from yolo2dpu.dpu.compiler.group import group
from yolo2dpu.dpu.compiler.order import chain, order
from yolo2dpu.dpu.compiler.place import place
from yolo2dpu.dpu.compiler.tile import tile
from yolo2dpu.dpu.compiler.write import write
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.kernel import Kernel
from yolo2dpu.network.graph import Graph


def compile_graph(graph: Graph, dpu: Dpu, name: str) -> Kernel:
    """The graph must have passed `find_problems` for this DPU."""
    plan = group(graph, dpu)
    memory = place(plan)
    programs = []
    for job in track(plan.jobs, "compiling", [job.operations + 10**7 for job in plan.jobs]):
        tiling = tile(job, dpu)
        instructions = emit(job, tiling, memory, dpu)
        programs.append(order(instructions, dpu))
    chain(programs)
    return write(plan, memory, programs, dpu, name)
