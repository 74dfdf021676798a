"""The values of ONNX nodes, by ONNX's own reference evaluator, within limits on their size."""

import math
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError

_MOST_VALUES = 1 << 26  # in one computed tensor. YOLOv5's output at 1280x1280 has 9 million
_MOST_VALUES_IN_ALL = 1 << 28  # of those that are held at once
_SMALL = 64  # values. Shape inference is shown the inputs that could be a shape
_OP_TYPE_OF_FOUR_LETTERS = b"\x22\x04"  # in protobuf: the tag of a node's `op_type`, and its length

Values = dict[str, np.ndarray]  # by the tensor's name


class ScatterND(OpRun):
    """A vectorised ScatterND. The reference loops over the indices in Python, and in-place decoding has a million."""

    op_domain = ""

    def _run(self, data: np.ndarray, indices: np.ndarray, updates: np.ndarray, **_: object) -> tuple[np.ndarray]:
        result = data.copy()
        result[tuple(np.moveaxis(indices, -1, 0))] = updates
        return (result,)


def _widened(values: np.ndarray) -> np.ndarray:
    """Convert float16 to float32: in half precision, a box's centre is too coarse to tell how it was decoded."""
    return values.astype(np.float32) if values.dtype == np.float16 else values


def is_standard(node: NodeProto) -> bool:
    """Whether a node is one of ONNX's own operators, and not a runtime's plug-in."""
    return node.domain in ("", "ai.onnx") and onnx.defs.has(node.op_type)


def _has_loop(node: NodeProto) -> bool:
    """Whether a node is a Loop or a Scan, or has one in its subgraphs at any depth."""
    if node.op_type == "Constant":  # whose values could hold any bytes
        return False
    serialized = node.SerializeToString()
    return any(_OP_TYPE_OF_FOUR_LETTERS + op in serialized for op in (b"Loop", b"Scan"))


class Evaluator:
    """Runs a file's nodes one at a time, so that the size of each result is known before it is computed.

    `constants` holds the file's initializers, and the results of the nodes that have been folded.
    """

    def __init__(self, model: ModelProto) -> None:
        self.opsets = {each.domain.removeprefix("ai.onnx"): each.version for each in model.opset_import}
        self.constants = {each.name: _widened(numpy_helper.to_array(each)) for each in model.graph.initializer}

    def run(self, node: NodeProto, values: Mapping[str, np.ndarray]) -> Values:
        """A node's results for the inputs in `values`. A plug-in, a loop or a huge result is refused."""
        if not is_standard(node):
            raise UserError(f"{node.op_type} is no standard operator. Export it without a runtime's own plug-ins.")
        if _has_loop(node):
            raise UserError("it has a loop, which may never end. Export it without suppression.")
        inputs = {name: values[name] for name in node.input if name}
        if node.op_type == "If":  # its branches may read anything
            inputs = dict(values)
        elif inputs:
            limits.enforce(self._size(node, inputs), _MOST_VALUES, f"values made by a {node.op_type}", "Simplify it.")
        fed = [helper.make_empty_tensor_value_info(name) for name in inputs]
        made = [helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = helper.make_graph([node], "one node", fed, made)  # a bare node would be run in the newest opset
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, self.opsets, new_ops=[ScatterND]).run(None, inputs)
        return {name: _widened(np.asarray(result)) for name, result in zip(node.output, results, strict=False)}

    def fold(self, node: NodeProto) -> None:
        """Run a node whose inputs are all constants, and add its results to the constants."""
        self.constants |= self.run(node, self.constants)
        held = sum(value.size for value in self.constants.values() if any(value.strides))  # not the placeholders
        limits.enforce(held, _MOST_VALUES_IN_ALL, "the values of its constants", "Simplify it.")

    def _size(self, node: NodeProto, inputs: Values) -> int:
        """How many values a node would make of those inputs, by shape inference. An unknown side counts as 1."""
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in inputs.items()
        }
        small = {name: numpy_helper.from_array(value) for name, value in inputs.items() if value.size <= _SMALL}
        schema = onnx.defs.get_schema(node.op_type, self.opsets[""])
        results = shape_inference.infer_node_outputs(schema, node, types, small).values()
        return sum(math.prod(side.dim_value or 1 for side in each.tensor_type.shape.dim) for each in results)
