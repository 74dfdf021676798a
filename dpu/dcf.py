"""A DPU's description, from a .dcf or from Vivado's .hwh, and to a .dcf.

A .dcf is a bare proto3 message whose schema is not published, so one is made here from its fields' numbers.
"""

import re
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes, read_xml
from yolo2dpu.dpu.description import Dpu

_CORE = (3, 2)
_ONES = (1,), (3, 1)  # fields that are 1 in every real file
_LARGEST_DCF = 1 << 16
# Each field's numbers within the core's message, and the .hwh parameter that it comes from.
_FIELDS: dict[str, tuple[tuple[int, ...], str | None]] = {
    "register_map": ((2, 1), "SYS_REGMAP_VER"),
    "instruction_set": ((2, 5), "VER_TARGET"),
    "port_bits": ((2, 6), "HP_DATA_BW"),
    "data_width_code": ((2, 7), "ARCH_DATA_BW"),
    "image_bank_groups": ((2, 8), "ARCH_IMG_BKGRP"),
    "pixel_parallel": ((2, 9), "ARCH_PP"),
    "output_parallel": ((2, 10), "ARCH_OCP"),
    "input_parallel": ((2, 11), "ARCH_ICP"),
    "mean_depth": ((3, 1), "RAM_DEPTH_MEAN"),
    "image_depth": ((3, 2), "RAM_DEPTH_IMG"),
    "weights_depth": ((3, 3), "RAM_DEPTH_WGT"),
    "bias_depth": ((3, 4), "RAM_DEPTH_BIAS"),
    "load_parallel": ((4, 1, 1), "LOAD_PARALLEL"),
    "channel_augmentation": ((4, 1, 5), "LOAD_AUGM"),
    "image_mean": ((4, 1, 6), "LOAD_IMG_MEAN"),
    "save_parallel": ((4, 2, 1), "SAVE_PARALLEL"),
    "conv_write_parallel": ((4, 3, 1), "CONV_WR_PARALLEL"),
    "leaky_relu": ((4, 3, 5), "CONV_LEAKYRELU"),
    "conv_relu6": ((4, 3, 6), "CONV_RELU6"),
    "prelu": ((4, 3, 7), None),
    "pool_parallel": ((4, 4, 1), None),
    "average_pool": ((4, 4, 5), "POOL_AVERAGE"),
    "oblong_average_pool": ((4, 4, 6), None),
    "average_pool_sizes": ((4, 4, 7), None),
    "depthwise_parallel": ((4, 5, 1), "DWCV_PARALLEL"),
    "depthwise_alu_mode": ((4, 5, 3), "DWCV_ALU_MODE"),
    "depthwise_relu6": ((4, 5, 6), "DWCV_RELU6"),
    "add_parallel": ((4, 6, 1), "ELEW_PARALLEL"),
    "misc_write_parallel": ((4, 7, 1), "MISC_WR_PARALLEL"),
    "summary": ((5, 1), None),
}
# An .hwh gives bank depths as codes, and these are the only ones seen in real files.
_DEPTH_CODES = {"mean_depth": 1, "image_depth": 3, "weights_depth": 3, "bias_depth": 3}


def read_dpu(path: Path) -> Dpu:
    is_xml = path.suffix.lower() == ".hwh" or first_bytes(path).lstrip(b"\xef\xbb\xbf").startswith(b"<")
    dpu = _read_hwh(path) if is_xml else _read_dcf(path)
    numbers = [value for value in vars(dpu).values() if isinstance(value, int)]
    sizes = dpu.pixel_parallel, dpu.input_parallel, dpu.output_parallel, dpu.weights_depth
    if min(sizes) < 1 or min(numbers) < 0 or max(numbers) > 1 << 20:
        raise UserError(f"{path} describes no usable DPU. Make it again from the Vivado project.")
    return dpu


@cache
def _message_class() -> Any:
    """Field n of each message is named `fn`."""
    schema = descriptor_pb2.FileDescriptorProto(name="dcf.proto", syntax="proto3")
    field_types: Any = descriptor_pb2.FieldDescriptorProto
    leaves = {(*_CORE, *numbers): isinstance(getattr(Dpu, name), bytes) for name, (numbers, _) in _FIELDS.items()}
    leaves |= dict.fromkeys(_ONES, False)
    messages: dict[tuple[int, ...], Any] = {(): schema.message_type.add(name="M")}
    for path in sorted({leaf[:depth] for leaf in leaves for depth in range(1, len(leaf) + 1)}):
        field = messages[path[:-1]].field.add(name=f"f{path[-1]}", number=path[-1])
        if path in leaves:
            field.type = field_types.TYPE_BYTES if leaves[path] else field_types.TYPE_UINT64
        else:
            messages[path] = schema.message_type.add(name="M" + "_".join(map(str, path)))
            field.type, field.type_name = field_types.TYPE_MESSAGE, messages[path].name
    return message_factory.GetMessages([schema])["M"]


def _at(message: Any, path: tuple[int, ...]) -> Any:
    return reduce(getattr, (f"f{number}" for number in path), message)


def _read_dcf(path: Path) -> Dpu:
    try:
        message = _message_class().FromString(first_bytes(path, _LARGEST_DCF))
    except DecodeError:
        raise UserError(f"{path} is truncated, or is not a .dcf file. Give a .dcf or Vivado's .hwh.") from None
    return Dpu(**{name: _at(message, (*_CORE, *numbers)) for name, (numbers, _) in _FIELDS.items()})


def _read_hwh(path: Path) -> Dpu:
    modules = list(read_xml(path).iter("MODULE"))
    tables = ({item.get("NAME"): item.get("VALUE", "") for item in module.iter("PARAMETER")} for module in modules)
    table = next((table for table in tables if "ARCH_PP" in table), None)
    names = (re.fullmatch(r".*:dpu(?:_eu)?:([\d.]{1,8})", module.get("VLNV", "")) for module in modules)
    if table is None and (other := next(filter(None, names), None)):
        raise UserError(
            f"{path} has version {other[1]} of the DPU IP, which is not served. "
            "Build the design with version 3.0, which belongs to DNNDK 3.1."
        )
    if table is None:
        raise UserError(f"{path} has no DPU in its design. Give the .hwh of a design with the DPU IP.")
    values: dict[str, Any] = {"summary": table.get("DNNDK_PRINT", "").encode()}
    for name, (_, parameter) in _FIELDS.items():
        if parameter is None:
            continue
        if not re.fullmatch(r"0x[0-9a-fA-F]{1,8}|0|[1-9][0-9]{0,8}", table.get(parameter, "")):
            raise UserError(f"{path}: the DPU's {parameter} is missing or no number. Give a .dcf made by dlet.")
        value = int(table[parameter], 0)
        if name not in _DEPTH_CODES:
            values[name] = value
        elif value != _DEPTH_CODES[name]:
            raise UserError(f"{path}: {parameter}={value} is a code unknown to us. Give a .dcf made by dlet.")
    dpu = Dpu(**values)
    return replace(dpu, pool_parallel=dpu.depthwise_parallel or 1)  # the two engines are sized together


def write_dcf(dpu: Dpu) -> bytes:
    message = _message_class()()
    values = {(*_CORE, *numbers): getattr(dpu, name) for name, (numbers, _) in _FIELDS.items()}
    for path, value in (values | dict.fromkeys(_ONES, 1)).items():
        setattr(_at(message, path[:-1]), f"f{path[-1]}", value)
    return bytes(message.SerializeToString(deterministic=True))
