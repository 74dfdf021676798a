"""A graph that works on NCHW tensors, as the same graph on NHWC ones. Kernels are stored alike in both."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo2dpu.network.formats.tensorflow.constant_folding import evaluate
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes, constant

TO_FIRST, TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]

_ELEMENTWISE = {"Add", "AddV2", "AddN", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "Neg", "Cast"}
_ELEMENTWISE |= {"Relu", "Relu6", "LeakyRelu", "Sigmoid", "Tanh", "Softplus", "Elu", "Selu"}
_AXES_ARGUMENT = {"Pad": 1, "PadV2": 1, "Mean": 1, "ConcatV2": -1}  # which input speaks of axes


def as_channels_last(nodes: Nodes) -> Nodes | None:
    """None if no tensor is NCHW. Transposes between the two orders become Identity nodes.

    An op that is not known to suit either order keeps the order it had, through new transposes. So it is then cut
    off or refused, and never misread.
    """
    turned = _nchw_tensors(nodes)
    if not turned:
        return None
    moved = {node.name for node in nodes.values() if _follows_layout(nodes, node, turned)}
    result = Nodes()

    def add(node: Node) -> str:
        result[node.name] = node
        return node.name

    def operand(name: str, wanted_last: bool) -> str:
        is_last = name in moved and _gives_image(nodes[name])
        if name not in turned or is_last == wanted_last:
            return name
        label = f"{name.replace(':', '_')}/channels_{'last' if wanted_last else 'first'}"
        order = add(constant(f"{label}/order", TO_LAST if wanted_last else TO_FIRST, np.int32))
        return add(Node(label, "Transpose", (name, order)))

    for node in nodes.values():
        if node.name in moved:
            images = set(_images_read(nodes, node))
            inputs = [operand(name, True) if name in images else name for name in node.inputs]
            for index, value in _turned_constants(nodes, node):
                inputs[index] = add(constant(f"{node.name}/channels_last_{index}", value, value.dtype))
            add(_turned_node(replace(node, inputs=tuple(inputs))))
        elif node.op == "Shape" and node.inputs[0] in turned:
            shape = add(replace(node, name=f"{node.name}/channels_last", inputs=(operand(node.inputs[0], True),)))
            order, axis = constant(f"{shape}/order", TO_FIRST, np.int32), constant(f"{shape}/axis", 0, np.int32)
            add(Node(node.name, "GatherV2", (shape, add(order), add(axis))))
        else:
            add(replace(node, inputs=tuple(operand(name, False) for name in node.inputs)))
    return result


def _order(nodes: Nodes, node: Node) -> list[int] | None:
    """A Transpose's permutation, if it moves a tensor that is not constant."""
    order = evaluate(nodes, node.inputs[1]) if node.op == "Transpose" else None
    if order is None or order.size != 4 or evaluate(nodes, node.inputs[0]) is not None:
        return None
    return list(order.tolist())


def _is_nchw_op(node: Node) -> bool:
    return node.attributes.get("data_format") == "NCHW"


def _suits_either(nodes: Nodes, node: Node) -> bool:
    if node.op in _AXES_ARGUMENT:
        return evaluate(nodes, node.inputs[_AXES_ARGUMENT[node.op]]) is not None
    return node.op in _ELEMENTWISE or node.op.startswith("Keras activation")


def _gives_image(node: Node) -> bool:
    return node.op != "Mean" or bool(node.attributes.get("keep_dims"))


def _images_read(nodes: Nodes, node: Node) -> list[str]:
    if node.op == "Transpose":
        return [node.inputs[0]] if _order(nodes, node) == TO_LAST else []
    if _is_nchw_op(node):
        return [node.inputs[0]]
    return [name for name in node.inputs if evaluate(nodes, name) is None]


def _nchw_tensors(nodes: Nodes) -> set[str]:
    """Those that an op declares so, and all that are joined to them by ops that suit either order."""
    pending = [name for node in nodes.values() if _is_nchw_op(node) for name in (node.name, *node.inputs[:1])]
    pending += [node.name for node in nodes.values() if _order(nodes, node) == TO_FIRST]
    pending += [node.inputs[0] for node in nodes.values() if _order(nodes, node) == TO_LAST]
    neighbours = defaultdict(list)
    for node in nodes.values() if pending else ():
        if _suits_either(nodes, node) and _gives_image(node):
            for name in _images_read(nodes, node):
                neighbours[name].append(node.name)
                neighbours[node.name].append(name)
    found = set()
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += neighbours[name]
    return found


def _follows_layout(nodes: Nodes, node: Node, turned: set[str]) -> bool:
    """Whether the node is rewritten to work on NHWC."""
    if node.op == "Placeholder":
        return node.name in turned and len(node.attributes.get("shape") or TO_LAST) == 4
    if node.op == "Transpose":  # one whose other side is NCHW too is no mere change of layout
        order = _order(nodes, node)
        return (order == TO_FIRST and node.inputs[0] not in turned) or (order == TO_LAST and node.name not in turned)
    return _is_nchw_op(node) or (_suits_either(nodes, node) and not turned.isdisjoint(node.inputs))


def _turned_constants(nodes: Nodes, node: Node) -> Iterator[tuple[int, np.ndarray]]:
    for index, name in enumerate(node.inputs if _suits_either(nodes, node) else ()):
        if (value := evaluate(nodes, name)) is None:
            continue
        if node.op in _AXES_ARGUMENT and index == _AXES_ARGUMENT[node.op] % len(node.inputs):
            yield index, value[TO_LAST] if node.op.startswith("Pad") else np.array(TO_FIRST, np.int32)[value]
        elif value.size > 1 and value.ndim <= 4:
            yield index, value[(None,) * (4 - value.ndim)].transpose(TO_LAST)


def _turned_node(node: Node) -> Node:
    if node.op == "Transpose":
        return Node(node.name, "Identity", node.inputs[:1])
    attributes = {key: value for key, value in node.attributes.items() if key != "data_format"}
    for key in "shape", "strides", "ksize", "dilations":
        if len(attributes.get(key) or ()) == 4:
            attributes[key] = [attributes[key][axis] for axis in TO_LAST]
    return replace(node, attributes=attributes)
