"""A kernel's debug twin, which the board's library runs one node at a time, writing each result to a file."""

from dataclasses import replace

from yolo2dpu.dpu.isa import End, Engine, Load, Save, decode, encode
from yolo2dpu.dpu.kernel import Kernel, Node, Role, Tensor
from yolo2dpu.network.graph import Shape


def debug_twin(kernel: Kernel) -> Kernel:
    """The same instructions, with an END for the token between two nodes. Node `n` is the nth that has code.

    The library would also write out parameters and inputs, so the twin tells of as few of those as it can.
    """
    speck = Tensor(Role.INNER, Shape(1, 1, 1), 0, 0, 1)
    nodes = []
    for index, node in enumerate(node for node in kernel.nodes if node.code):
        inputs = tuple(each for each in node.inputs if kernel.tensors[each].role == Role.INPUT)
        code = node.code if kernel.debug else _standing_alone(node)
        nodes.append(Node(f"node{index}", 0, inputs or (len(kernel.tensors),), node.outputs, (), code))
    return replace(kernel, debug=True, tensors=(*kernel.tensors, speck), nodes=tuple(nodes))


def _standing_alone(node: Node) -> bytes:
    code = [each for each in decode(node.code) if not isinstance(each, End)]
    for load in [each for each in code if isinstance(each, Load)][:1]:
        load.wait &= ~(1 << Engine.SAVE)
    for save in [each for each in code if isinstance(each, Save)][-1:]:
        save.post &= ~(1 << Engine.LOAD)
    return encode([*code, End(wait=1 << Engine.SAVE, post=1 << Engine.SAVE)])
