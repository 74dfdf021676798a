"""A graph that works on NCHW tensors, rewritten to work on NHWC ones. Filters are stored alike in both."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from yolo2dpu.network.formats.tensorflow.constant_folding import constant_value
from yolo2dpu.network.formats.tensorflow.nodes import IMAGE_RANK, Node, Nodes, constant
from yolo2dpu.network.formats.tensorflow.op_families import KERAS_ACTIVATION

# The permutations of a Transpose.
TO_NCHW = [0, 3, 1, 2]
TO_NHWC = [0, 2, 3, 1]

_ELEMENTWISE = {"Add", "AddV2", "AddN", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "Neg", "Cast"}
_ELEMENTWISE |= {"Relu", "Relu6", "LeakyRelu", "Sigmoid", "Tanh", "Softplus", "Elu", "Selu"}
_AXES_INPUT = {"Pad": 1, "PadV2": 1, "Mean": 1, "ConcatV2": -1}  # the index of the input that refers to axes
_PER_AXIS_ATTRIBUTES = ("shape", "strides", "ksize", "dilations")


def as_channels_last(nodes: Nodes) -> Nodes | None:
    """Rewrite a graph so that its NCHW tensors are NHWC. Returns None if it has none.

    Transposes between the two layouts become Identity nodes. An op that is not known to work in both keeps the layout
    that it had, through new transposes. So it is later cut off or refused, and never misread.
    """
    nchw = _nchw_tensors(nodes)
    return _Rewriter(nodes, nchw).rewrite() if nchw else None


class _Rewriter:
    """Builds the NHWC graph node by node. `nchw` names the tensors that are NCHW in the original."""

    def __init__(self, nodes: Nodes, nchw: set[str]) -> None:
        self._nodes = nodes
        self._nchw = nchw
        self._converted = {node.name for node in nodes.values() if _can_convert(nodes, node, nchw)}
        self._result = Nodes()

    def rewrite(self) -> Nodes:
        """The whole graph, in which every original node keeps its name."""
        for node in self._nodes.values():
            if node.name in self._converted:
                self._add_converted(node)
            elif node.op == "Shape" and node.inputs[0] in self._nchw:
                self._add_nchw_shape(node)
            else:
                inputs = [self._in_layout(name, wants_nhwc=False) for name in node.inputs]
                self._result.add(replace(node, inputs=tuple(inputs)))
        return self._result

    def _add_converted(self, node: Node) -> None:
        """Add a node in its NHWC form, reading NHWC images and constants rearranged to suit them."""
        images = set(_image_inputs(self._nodes, node))
        inputs = [self._in_layout(name, wants_nhwc=True) if name in images else name for name in node.inputs]
        for index, value in _nhwc_constants(self._nodes, node).items():
            inputs[index] = self._result.add(constant(f"{node.name}/channels_last_{index}", value, value.dtype))
        self._result.add(_with_nhwc_attributes(replace(node, inputs=tuple(inputs))))

    def _add_nchw_shape(self, node: Node) -> None:
        """Add a Shape that reads the NHWC tensor, and still lists its sides in NCHW's order."""
        image = self._in_layout(node.inputs[0], wants_nhwc=True)
        shape = self._result.add(replace(node, name=f"{node.name}/channels_last", inputs=(image,)))
        order = self._result.add(constant(f"{shape}/order", TO_NCHW, np.int32))
        axis = self._result.add(constant(f"{shape}/axis", 0, np.int32))
        self._result.add(Node(node.name, "GatherV2", (shape, order, axis)))

    def _in_layout(self, name: str, wants_nhwc: bool) -> str:
        """The tensor `name`, through a new Transpose if it was NCHW and is not now in the wanted layout."""
        is_nhwc = name in self._converted and _gives_image(self._nodes[name])
        if name not in self._nchw or is_nhwc == wants_nhwc:
            return name
        suffix = "channels_last" if wants_nhwc else "channels_first"
        transposed = f"{name.replace(':', '_')}/{suffix}"
        order = self._result.add(constant(f"{transposed}/order", TO_NHWC if wants_nhwc else TO_NCHW, np.int32))
        return self._result.add(Node(transposed, "Transpose", (name, order)))


def _permutation(nodes: Nodes, node: Node) -> list[int] | None:
    """The permutation of a Transpose of four axes whose input is not constant. None for any other node."""
    if node.op != "Transpose":
        return None
    order = constant_value(nodes, node.inputs[1])
    if order is None or order.size != IMAGE_RANK or constant_value(nodes, node.inputs[0]) is not None:
        return None
    return list(order.tolist())


def _declares_nchw(node: Node) -> bool:
    return node.attributes.get("data_format") == "NCHW"


def _works_in_both_layouts(nodes: Nodes, node: Node) -> bool:
    """Whether a node is elementwise, or refers to axes only through a constant that can be rearranged."""
    if node.op in _AXES_INPUT:
        return constant_value(nodes, node.inputs[_AXES_INPUT[node.op]]) is not None
    return node.op in _ELEMENTWISE or node.op.startswith(KERAS_ACTIVATION)


def _gives_image(node: Node) -> bool:
    """Whether a node's result keeps the four axes of its input, which a Mean's may not."""
    return node.op != "Mean" or bool(node.attributes.get("keep_dims"))


def _image_inputs(nodes: Nodes, node: Node) -> list[str]:
    """Those of a node's inputs that it reads as NCHW images, if it works on any."""
    if node.op == "Transpose":
        return [node.inputs[0]] if _permutation(nodes, node) == TO_NHWC else []
    if _declares_nchw(node):
        return [node.inputs[0]]
    return [name for name in node.inputs if constant_value(nodes, name) is None]


def _nchw_tensors(nodes: Nodes) -> set[str]:
    """The tensors that an op or a transpose shows to be NCHW, and all joined to them by ops that suit both layouts."""
    pending = [name for node in nodes.values() if _declares_nchw(node) for name in (node.name, *node.inputs[:1])]
    pending += [node.name for node in nodes.values() if _permutation(nodes, node) == TO_NCHW]
    pending += [node.inputs[0] for node in nodes.values() if _permutation(nodes, node) == TO_NHWC]
    if not pending:
        return set()
    neighbours = defaultdict(list)
    for node in nodes.values():
        if _works_in_both_layouts(nodes, node) and _gives_image(node):
            for name in _image_inputs(nodes, node):
                neighbours[name].append(node.name)
                neighbours[node.name].append(name)
    found = set()
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            pending += neighbours[name]
    return found


def _can_convert(nodes: Nodes, node: Node, nchw: set[str]) -> bool:
    """Whether a node works on one of the `nchw` tensors and has a form that works on NHWC instead."""
    if node.op == "Placeholder":
        return node.name in nchw and node.may_take_images
    if node.op == "Transpose":  # one whose other side is NCHW too is no mere change of layout
        order = _permutation(nodes, node)
        return (order == TO_NCHW and node.inputs[0] not in nchw) or (order == TO_NHWC and node.name not in nchw)
    return _declares_nchw(node) or (_works_in_both_layouts(nodes, node) and not nchw.isdisjoint(node.inputs))


def _nhwc_constants(nodes: Nodes, node: Node) -> dict[int, np.ndarray]:
    """The values for NHWC of those constant inputs of a node that depend on the layout, by the input's index."""
    if not _works_in_both_layouts(nodes, node):
        return {}
    constants = {}
    for index, name in enumerate(node.inputs):
        value = constant_value(nodes, name)
        if value is None:
            continue
        refers_to_axes = node.op in _AXES_INPUT and index == _AXES_INPUT[node.op] % len(node.inputs)
        if refers_to_axes and node.op.startswith("Pad"):  # a row for each axis
            constants[index] = value[TO_NHWC]
        elif refers_to_axes:  # the numbers of axes
            constants[index] = np.array(TO_NCHW, np.int32)[value]
        elif value.size > 1 and value.ndim <= IMAGE_RANK:  # an operand that is broadcast over the image
            leading_axes = (np.newaxis,) * (IMAGE_RANK - value.ndim)
            constants[index] = value[leading_axes].transpose(TO_NHWC)
    return constants


def _with_nhwc_attributes(node: Node) -> Node:
    """A node with its per-axis attributes in NHWC's order. A Transpose between the layouts becomes an Identity."""
    if node.op == "Transpose":
        return Node(node.name, "Identity", node.inputs[:1])
    attributes = {key: value for key, value in node.attributes.items() if key != "data_format"}
    for key in _PER_AXIS_ATTRIBUTES:
        if len(attributes.get(key) or ()) == IMAGE_RANK:
            attributes[key] = [attributes[key][axis] for axis in TO_NHWC]
    return replace(node, attributes=attributes)
