"""A kernel's debug twin, which the board's library runs one node at a time, writing each result to a file."""

from collections import defaultdict, deque
from dataclasses import replace

from yolo2dpu.dpu.isa import End, Engine, Instruction, decode, encode, engines
from yolo2dpu.dpu.kernel import Kernel, Node, Tensor, TensorRole
from yolo2dpu.network.graph import Shape

_PLACEHOLDER = Tensor(TensorRole.INNER, Shape(1, 1, 1), position=0, offset=0, stride=1)  # every node must list an input


def debug_twin(kernel: Kernel) -> Kernel:
    """Make a debug kernel of the same instructions, with an END in place of the tokens between two nodes.

    The nth node that has code is named `node<n>`. The library would also write out parameters and inputs, so the twin
    lists as few of those as it can.
    """
    placeholder_index = len(kernel.tensors)
    real_nodes = [node for node in kernel.nodes if node.code]
    codes = [node.code for node in real_nodes] if kernel.debug else _standalone_code(real_nodes)
    twins = []
    for number, (node, code) in enumerate(zip(real_nodes, codes, strict=True)):
        network_inputs = tuple(index for index in node.inputs if kernel.tensors[index].role == TensorRole.INPUT)
        twin = Node(
            name=f"node{number}",
            operations=0,
            inputs=network_inputs or (placeholder_index,),
            outputs=node.outputs,
            parameters=(),
            code=code,
        )
        twins.append(twin)
    return replace(kernel, debug=True, tensors=(*kernel.tensors, _PLACEHOLDER), nodes=tuple(twins))


def _standalone_code(nodes: list[Node]) -> list[bytes]:
    """Each node's code with an END of its own, and without the tokens that one node posts and another takes.

    Such a token orders only instructions of earlier nodes, which the END now does.
    """
    programs = [[each for each in decode(node.code) if not isinstance(each, End)] for node in nodes]
    # For each counter, the posters of its tokens, with their nodes.
    untaken: dict[tuple[Engine, Engine], deque[tuple[int, Instruction]]] = defaultdict(deque)
    for number, program in enumerate(programs):
        for instruction in program:
            engine = instruction.engine
            for other in engines(instruction.wait & ~engine.bit):
                if not untaken[other, engine]:  # only in a faulty program, which its twin should be too
                    continue
                posting_node, poster = untaken[other, engine].popleft()
                if posting_node != number:
                    poster.post &= ~engine.bit
                    instruction.wait &= ~other.bit
            for other in engines(instruction.post & ~engine.bit):
                untaken[engine, other].append((number, instruction))
    return [encode([*program, End(wait=Engine.SAVE.bit, post=Engine.SAVE.bit)]) for program in programs]
