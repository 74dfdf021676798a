"""A DPU's description, from a .dcf or from Vivado's .hwh, and to a .dcf.

A .dcf is a bare proto3 message whose schema is not published, so its few fields are walked by number.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import first_bytes, read_xml
from yolo2dpu.dpu._description import Dpu

_CORE = (3, 2)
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


def _read_dcf(path: Path) -> Dpu:
    data = first_bytes(path, _LARGEST_DCF)
    values: dict[str, Any] = {}
    try:
        for name, (numbers, _) in _FIELDS.items():
            kind = type(getattr(Dpu, name))
            value: Any = data
            for number in (*_CORE, *numbers):
                value = next((item for key, item in list(_fields(value or b"")) if key == number), None)
            if not isinstance(value, kind | None):
                raise TypeError
            values[name] = value or kind()
    except (TypeError, ValueError):
        raise UserError(f"{path} is truncated, or is not a .dcf file. Give a .dcf or Vivado's .hwh.") from None
    return Dpu(**values)


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    position = 0

    def varint() -> int:
        nonlocal position
        value = 0
        for count, byte in enumerate(message[position : position + 10]):
            value |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                position += count + 1
                return value
        raise ValueError

    while position < len(message):
        (number, wire_type), value = divmod(varint(), 8), varint()
        if wire_type == 0:
            yield number, value
        elif wire_type == 2 and position + value <= len(message):
            yield number, message[position : position + value]
            position += value
        else:
            raise ValueError


def _read_hwh(path: Path) -> Dpu:
    modules = read_xml(path).iter("MODULE")
    tables = ({item.get("NAME"): item.get("VALUE", "") for item in module.iter("PARAMETER")} for module in modules)
    table = next((table for table in tables if "ARCH_PP" in table), None)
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
    core: dict[int, Any] = {}
    for name, (numbers, _) in _FIELDS.items():
        message = core
        for number in numbers[:-1]:
            message = message.setdefault(number, {})
        message[numbers[-1]] = getattr(dpu, name)
    return _encoded({1: 1, 3: {1: 1, 2: core}})


def _encoded(message: dict[int, Any]) -> bytes:
    def varint(value: int) -> bytes:
        return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)

    data = b""
    for number, value in message.items():
        if isinstance(value, int):
            data += varint(number << 3) + varint(value) if value else b""
        elif value:
            body = _encoded(value) if isinstance(value, dict) else value
            data += varint(number << 3 | 2) + varint(len(body)) + body
    return data
