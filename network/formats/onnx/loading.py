"""An ONNX file, held against the limits, and the values of its nodes by ONNX's own reference evaluator."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, external_data_helper, helper, inliner, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import refuse_failed_download

_MOST_BYTES = 1 << 30
_MOST_NODES = 20_000  # an unsimplified YOLOv3 has about 1,200
_MOST_VALUES = 1 << 26  # in one computed tensor. YOLOv5's output at 1280x1280 has 9 million
_MOST_VALUES_IN_ALL = 1 << 28  # of those that are held at once
_SMALL = 64  # values. Shape inference is shown the inputs that could be a shape

Values = dict[str, np.ndarray]


def load_onnx(path: Path) -> ModelProto:
    refuse_failed_download(path)
    limits.enforce(path.stat().st_size, _MOST_BYTES, "its size in bytes", "Is it the right file?")
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        raise UserError("it is cut short, or is not ONNX. Export or copy it again.") from None
    if model.functions:
        calls = {(function.domain, function.name) for function in model.functions}
        if any((node.domain, node.op_type) in calls for function in model.functions for node in function.node):
            raise UserError("its functions call each other. Export it with the default options, or simplify it.")
        nodes = len(model.graph.node) * max(len(function.node) for function in model.functions)
        limits.enforce(nodes, 50 * _MOST_NODES, "its nodes, with functions inlined", "Simplify it.")
        model = inliner.inline_local_functions(model)
    limits.enforce(len(model.graph.node) + len(model.graph.initializer), _MOST_NODES, "its nodes", "Simplify it.")
    outside = filter(external_data_helper.uses_external_data, model.graph.initializer)
    sizes = []
    for stored in map(external_data_helper.ExternalDataInfo, outside):
        if not (file := path.parent / stored.location).is_file():
            raise UserError(f"its weights are in {stored.location}, which is not beside it. Copy that file too.")
        sizes.append(stored.length or file.stat().st_size)
    limits.enforce(sum(sizes), _MOST_BYTES, "its weights, in bytes", "Is it the right file?")
    onnx.load_external_data_for_model(model, str(path.parent))
    return model


def attributes(node: NodeProto) -> dict[str, Any]:
    values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


class ScatterND(OpRun):
    """The reference loops over the indices in Python, and in-place decoding has a million of them."""

    op_domain = ""

    def _run(self, data: np.ndarray, indices: np.ndarray, updates: np.ndarray, **_: object) -> tuple[np.ndarray]:
        result = data.copy()
        result[tuple(np.moveaxis(indices, -1, 0))] = updates
        return (result,)


def _widened(values: np.ndarray) -> np.ndarray:
    """In half precision, a box's centre is too coarse to tell how it was decoded."""
    return values.astype(np.float32) if values.dtype == np.float16 else values


class Evaluator:
    """One node at a time, so that the size of each result is known before it is computed."""

    def __init__(self, model: ModelProto) -> None:
        self.opsets = {each.domain.removeprefix("ai.onnx"): each.version for each in model.opset_import}
        self.constants = {each.name: _widened(numpy_helper.to_array(each)) for each in model.graph.initializer}

    def run(self, node: NodeProto, values: Mapping[str, np.ndarray]) -> Values:
        if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type):
            raise UserError(f"{node.op_type} is no standard operator. Export it without a runtime's own plug-ins.")
        if any(b"\x22\x04" + op in node.SerializeToString() for op in (b"Loop", b"Scan") if node.op_type != "Constant"):
            raise UserError("it has a loop, which may never end. Export it without suppression.")
        inputs = {name: values[name] for name in node.input if name}
        if node.op_type == "If":  # its branches may read anything
            inputs = dict(values)
        elif inputs:
            limits.enforce(self._size(node, inputs), _MOST_VALUES, f"values made by a {node.op_type}", "Simplify it.")
        fed, made = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (inputs, node.output))
        graph = helper.make_graph([node], "one node", fed, made)  # a bare node would be run in the newest opset
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, self.opsets, new_ops=[ScatterND]).run(None, inputs)
        return {name: _widened(np.asarray(result)) for name, result in zip(node.output, results, strict=False)}

    def fold(self, node: NodeProto) -> None:
        self.constants |= self.run(node, self.constants)
        held = sum(value.size for value in self.constants.values() if any(value.strides))
        limits.enforce(held, _MOST_VALUES_IN_ALL, "the values of its constants", "Simplify it.")

    def _size(self, node: NodeProto, inputs: Values) -> int:
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in inputs.items()
        }
        small = {name: numpy_helper.from_array(value) for name, value in inputs.items() if value.size <= _SMALL}
        schema = onnx.defs.get_schema(node.op_type, self.opsets[""])
        results = shape_inference.infer_node_outputs(schema, node, types, small).values()
        return sum(math.prod(side.dim_value or 1 for side in each.tensor_type.shape.dim) for each in results)
