"""Pass: the code, the parameters and the records, as the kernel that an ELF file holds."""

from importlib.metadata import version

from yolo2dpu.dpu.compiler.place import Memory
from yolo2dpu.dpu.compiler.plan import Plan
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import Instruction, encode
from yolo2dpu.dpu.kernel import Kernel, Node, Parameter, Role, Tensor


def write(plan: Plan, memory: Memory, programs: list[list[Instruction]], dpu: Dpu, name: str) -> Kernel:
    records = dict.fromkeys([plan.input, *(record for node in plan.nodes for record in node.inputs + node.outputs)])
    indices = {record: index for index, record in enumerate(records)}
    roles = {plan.input: Role.INPUT} | dict.fromkeys(plan.outputs, Role.OUTPUT)
    tensors = tuple(
        Tensor(roles.get(each, Role.INNER), each.view.shape, each.position, memory.address(each.view), each.view.stride)
        for each in records
    )
    code = dict(zip(plan.jobs, map(encode, programs), strict=True))
    nodes = tuple(
        Node(
            node.name,
            sum(job.operations for job in node.jobs),
            tuple(indices[record] for record in node.inputs),
            tuple(indices[record] for record in node.outputs),
            tuple(
                Parameter(each.name, memory.constants[each], each.values.size, each.position, each.dimensions)
                for job in node.jobs
                for each in job.constants
            ),
            b"".join(code[job] for job in node.jobs),
        )
        for node in plan.nodes
    )
    parameters = b"".join(each.values.tobytes() for each in memory.constants) or bytes(4)  # the board refuses none
    return Kernel(name, f"yolo2dpu {version('yolo2dpu')}", dpu, False, memory.io_bytes, tensors, nodes, parameters)
