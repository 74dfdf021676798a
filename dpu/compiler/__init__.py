"""The compiler: from a quantized graph to a kernel, one pass a file. docs/compiler.md explains it.

The passes, in order, and the files that each draws on:

    group   layers become nodes and jobs (plan.py)   fusion.py, storage.py, jobs.py, axes.py,
                                                     attention.py, global_max.py
    lower   only if cautious: jobs of seen forms     blocks.py, kernel_sizes.py, shifts.py, sums.py,
                                                     pairwise_max.py, odd_channels.py
    balance otherwise: quicker jobs, where any pay   blocks.py, cost.py
    place   buffers get addresses in memory
    tile    each job is cut to fit the banks         tiling.py, layout.py, cost.py
    emit    each job becomes instructions            layout.py, transfers.py, windows.py, filters.py, piecewise.py
    order   tokens let the engines work at once      rotate.py, tokens.py
    write   all of that becomes a kernel
"""

from dataclasses import replace

from yolo2dpu.common.console import track
from yolo2dpu.dpu.compiler.balance import balance
from yolo2dpu.dpu.compiler.emit import emit
from yolo2dpu.dpu.compiler.group import group
from yolo2dpu.dpu.compiler.lower import lower
from yolo2dpu.dpu.compiler.order import OverlappingProgram, Program
from yolo2dpu.dpu.compiler.place import place
from yolo2dpu.dpu.compiler.plan import Batch, ConvJob, DepthwiseJob, Plan
from yolo2dpu.dpu.compiler.tile import Tiler
from yolo2dpu.dpu.compiler.write import write
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.kernel import Kernel
from yolo2dpu.network.graph import Graph

_PROGRESS_PER_JOB = 10**7  # what any job counts for in the progress bar, beyond its operations


def compile_graph(graph: Graph, dpu: Dpu, name: str, cautious: bool = False) -> Kernel:
    """Compile a quantized graph into a kernel called `name`. The graph must have passed `find_problems` for the DPU.

    A cautious kernel has the same nodes and gives the same integers. It is slower, and avoids the forms of instruction
    that no real program for a B1152 shows, wherever that can be done exactly.
    """
    plan = group(graph, dpu)
    overlaps = not cautious and _gains_by_overlapping(plan)
    tiler = Tiler(dpu)
    plan = lower(plan, dpu) if cautious else balance(plan, tiler)
    if overlaps:
        plan = _with_a_batch_for_each_job(plan)
    memory = place(plan)
    costs = [sum(job.operations + _PROGRESS_PER_JOB for job in batch.jobs) for batch in plan.batches]
    program = OverlappingProgram(dpu, memory.io_bytes) if overlaps else Program(dpu)
    for batch in track(plan.batches, "compiling cautiously" if cautious else "compiling", costs):
        instructions = []
        for job in batch.jobs:
            instructions += emit(job, tiler.tiling(job), memory, dpu, cautious=cautious, weights_first=overlaps)
        program.append(instructions)
    return write(plan, memory, program.finish(), dpu, name)


def _gains_by_overlapping(plan: Plan) -> bool:
    """Whether a plan uses the depthwise engine, whose work at the end of a job the next job's CONVs can hide.

    Any other plan would gain about 1%, which is not worth an unseen form.
    """
    return any(isinstance(job, DepthwiseJob) or (isinstance(job, ConvJob) and job.piecewise) for job in plan.jobs)


def _with_a_batch_for_each_job(plan: Plan) -> Plan:
    """The plan with its batches split, so that each job's data can be moved clear of the job's before it."""
    nodes = (replace(node, batches=tuple(Batch((job,)) for job in node.jobs)) for node in plan.nodes)
    return replace(plan, nodes=tuple(nodes))
