"""The compiler: from a quantized graph to a kernel, one pass a file. docs/compiler.md explains it.

The passes, in order, and the files that each draws on:

    group   layers become nodes and jobs (plan.py)   fusion.py, storage.py, jobs.py, axes.py
    place   buffers get addresses in memory
    tile    each job is cut to fit the banks         tiling.py, layout.py, cost.py
    emit    each job becomes instructions            layout.py, transfers.py, windows.py, filters.py, piecewise.py
    order   tokens let the engines work at once
    write   all of that becomes a kernel
"""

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

_PROGRESS_PER_JOB = 10**7  # what any job counts for in the progress bar, beyond its operations


def compile_graph(graph: Graph, dpu: Dpu, name: str) -> Kernel:
    """Compile a quantized graph into a kernel called `name`. The graph must have passed `find_problems` for the DPU."""
    plan = group(graph, dpu)
    memory = place(plan)
    programs = []
    for job in track(plan.jobs, "compiling", [job.operations + _PROGRESS_PER_JOB for job in plan.jobs]):
        tiling = tile(job, dpu)
        instructions = emit(job, tiling, memory, dpu)
        programs.append(order(instructions, dpu))
    chain(programs)
    return write(plan, memory, programs, dpu, name)
