"""Exact products of byte matrices, by the fastest means that this processor has.

The left matrix is unsigned, and the right one signed. Without int8 dot products (VNNI, AMX), an x86 processor saturates
pairs of those in 16 bits. If a trial shows that, the right one goes unsigned too.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.onnx_session import Session, session

ZERO = -LOWEST  # the unsigned byte that stands for 0
PRODUCTS_IN_INT32 = 1 << 16  # so many products of int8 values can be summed without overflow


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The int32 product of a uint8 matrix, in which `ZERO` stands for 0, and an int8 one."""
    signed = has_dot_products()
    return _general_session(signed)(left, _right_operand(right, signed))[0]


def product_with(right: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Build `product` for one right matrix, which is packed for the processor only once."""
    signed = has_dot_products()
    run = _session(signed, _right_operand(right.astype(np.int8), signed))
    return lambda left: run(left)[0]


@cache
def has_dot_products() -> bool:
    """Whether this processor multiplies by signed bytes exactly, as a trial on int8's extremes shows."""
    right = np.tile(np.array([LOWEST, HIGHEST], np.int8), (64, 16))
    left = np.full((32, 64), HIGHEST + ZERO, np.uint8)
    (sums,) = _session(True, right)(left)
    return bool((sums == HIGHEST * right.sum(axis=0)).all())


def _right_operand(right: np.ndarray, signed: bool) -> np.ndarray:
    """An int8 matrix as the runtime is given it."""
    return right if signed else right.view(np.uint8) ^ ZERO


@cache
def _general_session(signed: bool) -> Session:
    """The session that takes both matrices."""
    return _session(signed, None)


def _session(signed: bool, right: np.ndarray | None) -> Session:
    """An ONNX Runtime session that takes the left matrix, and the right one too unless that is given here."""
    from onnx import TensorProto, helper, numpy_helper

    constants: dict[str, np.ndarray | np.generic] = {"left_zero": np.uint8(ZERO)}
    constants["right_zero"] = np.int8(0) if signed else np.uint8(ZERO)
    inputs = {"left": TensorProto.UINT8}
    if right is None:
        inputs["right"] = TensorProto.INT8 if signed else TensorProto.UINT8
    else:
        constants["right"] = right
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["left", "right", "left_zero", "right_zero"], ["sums"])],
        "product",
        [helper.make_tensor_value_info(name, kind, [None, None]) for name, kind in inputs.items()],
        [helper.make_tensor_value_info("sums", TensorProto.INT32, None)],
        [numpy_helper.from_array(np.asarray(values), name) for name, values in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return session(model.SerializeToString())
