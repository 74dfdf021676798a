"""From a quantized graph to a kernel. One pass a file, and docs/compiler.md tells the whole."""

from yolo2dpu.common._console import track
from yolo2dpu.dpu._compiler.emit import emit
from yolo2dpu.dpu._compiler.group import group
from yolo2dpu.dpu._compiler.order import chain, order
from yolo2dpu.dpu._compiler.place import place
from yolo2dpu.dpu._compiler.tile import tile
from yolo2dpu.dpu._compiler.write import write
from yolo2dpu.dpu._description import Dpu
from yolo2dpu.dpu._kernel import Kernel
from yolo2dpu.network._graph import Graph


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
