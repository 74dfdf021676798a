"""A kernel's debug twin, which the board's library runs one node at a time, writing each result to a file."""

from dataclasses import replace

from yolo2dpu.dpu.isa import End, Engine, Load, Save, decode, encode
from yolo2dpu.dpu.kernel import Kernel, Node, Tensor, TensorRole
from yolo2dpu.network.graph import Shape

_PLACEHOLDER = Tensor(TensorRole.INNER, Shape(1, 1, 1), position=0, offset=0, stride=1)  # every node must list an input


def debug_twin(kernel: Kernel) -> Kernel:
    """Make a debug kernel of the same instructions, with an END in place of the token between two nodes.

    The nth node that has code is named `node<n>`. The library would also write out parameters and inputs, so the twin
    lists as few of those as it can.
    """
    placeholder_index = len(kernel.tensors)
    real_nodes = [node for node in kernel.nodes if node.code]
    twins = []
    for number, node in enumerate(real_nodes):
        network_inputs = tuple(index for index in node.inputs if kernel.tensors[index].role == TensorRole.INPUT)
        twin = Node(
            name=f"node{number}",
            operations=0,
            inputs=network_inputs or (placeholder_index,),
            outputs=node.outputs,
            parameters=(),
            code=node.code if kernel.debug else _standalone_code(node),
        )
        twins.append(twin)
    return replace(kernel, debug=True, tensors=(*kernel.tensors, _PLACEHOLDER), nodes=tuple(twins))


def _standalone_code(node: Node) -> bytes:
    """A node's code without the tokens that tie it to its neighbours, and with an END of its own."""
    code = [each for each in decode(node.code) if not isinstance(each, End)]
    loads = [each for each in code if isinstance(each, Load)]
    saves = [each for each in code if isinstance(each, Save)]
    if loads:
        loads[0].wait &= ~Engine.SAVE.bit
    if saves:
        saves[-1].post &= ~Engine.LOAD.bit
    return encode([*code, End(wait=Engine.SAVE.bit, post=Engine.SAVE.bit)])
