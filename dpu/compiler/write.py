"""Pass: the code, the parameters and the records, as the kernel that an ELF file holds."""

from importlib.metadata import version

from yolo2dpu.dpu.compiler.place import Memory
from yolo2dpu.dpu.compiler.plan import Batch, Plan, PlannedNode, Record
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import Instruction, encode
from yolo2dpu.dpu.kernel import Kernel, Node, Parameter, Tensor, TensorRole

_NO_PARAMETERS = bytes(4)  # the board's library refuses a kernel whose parameters are empty


def write(plan: Plan, memory: Memory, programs: list[list[Instruction]], dpu: Dpu, name: str) -> Kernel:
    """Assemble the kernel called `name`. `programs` has the finished instructions of each of the plan's batches."""
    used = [record for node in plan.nodes for record in node.inputs + node.outputs]
    records = list(dict.fromkeys([plan.input, *used]))  # the input is tensor 0
    indices = {record: index for index, record in enumerate(records)}
    code = dict(zip(plan.batches, map(encode, programs), strict=True))
    parameters = b"".join(constant.values.tobytes() for constant in memory.constants)
    return Kernel(
        name=name,
        compiler=f"yolo2dpu {version('yolo2dpu')}",
        dpu=dpu,
        debug=False,
        io_bytes=memory.io_bytes,
        tensors=tuple(_tensor(record, plan, memory) for record in records),
        nodes=tuple(_node(node, indices, code, memory) for node in plan.nodes),
        parameters=parameters or _NO_PARAMETERS,
    )


def _tensor(record: Record, plan: Plan, memory: Memory) -> Tensor:
    """The kernel's tensor for one of a plan's records, with its role and its address."""
    if record in plan.outputs:
        role = TensorRole.OUTPUT
    elif record == plan.input:
        role = TensorRole.INPUT
    else:
        role = TensorRole.INNER
    return Tensor(role, record.view.shape, record.position, memory.address(record.view), record.view.stride)


def _node(node: PlannedNode, indices: dict[Record, int], code: dict[Batch, bytes], memory: Memory) -> Node:
    """The kernel's node for a planned one, given each tensor's index and each batch's encoded instructions."""
    return Node(
        name=node.name,
        operations=sum(job.operations for job in node.jobs),
        inputs=tuple(indices[record] for record in node.inputs),
        outputs=tuple(indices[record] for record in node.outputs),
        parameters=tuple(
            Parameter(each.name, memory.constants[each], each.values.size, each.position, each.dimensions)
            for each in node.constants
        ),
        code=b"".join(code[batch] for batch in node.batches),
    )
