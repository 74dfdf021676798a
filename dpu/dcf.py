"""A DPU's description, from a .dcf or from Vivado's .hwh, and to a .dcf.

A .dcf is a bare proto3 message whose schema is not published, so one is made here from its fields' numbers.
"""

import codecs
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes, read_xml
from yolo2dpu.dpu.description import Dpu

# A field's path is the numbers of the nested messages that lead to it, and then its own.
_CORE = (3, 2)  # the message that describes one DPU core
_ONES = (1,), (3, 1)  # fields that are 1 in every real file
_LARGEST_DCF = 1 << 16  # bytes
_LARGEST_VALUE = 1 << 20
_NUMBER = re.compile(r"0x[0-9a-fA-F]{1,8}|0|[1-9][0-9]{0,8}")
_DPU_IP = re.compile(r".*:dpu(?:_eu)?:([\d.]{1,8})")  # a module's vendor, library, name and version
# Each field's path within the core's message, and the .hwh parameter that it comes from.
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
_PATHS = {name: (*_CORE, *path) for name, (path, _) in _FIELDS.items()}
# An .hwh gives bank depths as codes, and these are the only ones seen in real files.
_DEPTH_CODES = {"mean_depth": 1, "image_depth": 3, "weights_depth": 3, "bias_depth": 3}


def read_dpu(path: Path) -> Dpu:
    """Read a DPU's description from a .dcf or an .hwh. A file that starts as XML is an .hwh, whatever its name."""
    is_xml = path.suffix.lower() == ".hwh" or first_bytes(path).lstrip(codecs.BOM_UTF8).startswith(b"<")
    dpu = _read_hwh(path) if is_xml else _read_dcf(path)
    numbers = [value for value in vars(dpu).values() if isinstance(value, int)]
    sizes = dpu.pixel_parallel, dpu.input_parallel, dpu.output_parallel, dpu.weights_depth
    if min(sizes) < 1 or min(numbers) < 0 or max(numbers) > _LARGEST_VALUE:
        raise UserError(f"{path} describes no usable DPU. Make it again from the Vivado project.")
    return dpu


def write_dcf(dpu: Dpu) -> bytes:
    """The bytes of a DPU's .dcf, as Xilinx's dlet writes it."""
    message = _message_class()()
    values = {path: getattr(dpu, name) for name, path in _PATHS.items()} | dict.fromkeys(_ONES, 1)
    for path, value in values.items():
        setattr(_field_at(message, path[:-1]), f"f{path[-1]}", value)
    return bytes(message.SerializeToString(deterministic=True))


@cache
def _message_class() -> Any:
    """Build the protobuf class of a .dcf from the paths of its fields. Field n of each message is named `fn`."""
    kinds: Any = descriptor_pb2.FieldDescriptorProto
    leaf_types = dict.fromkeys(_ONES, kinds.TYPE_UINT64)
    for name, path in _PATHS.items():
        leaf_types[path] = kinds.TYPE_BYTES if isinstance(getattr(Dpu, name), bytes) else kinds.TYPE_UINT64
    schema = descriptor_pb2.FileDescriptorProto(name="dcf.proto", syntax="proto3")
    messages: dict[tuple[int, ...], Any] = {(): schema.message_type.add(name="M")}
    every_path = {leaf[:depth] for leaf in leaf_types for depth in range(1, len(leaf) + 1)}
    for path in sorted(every_path):  # each message comes before its fields
        field = messages[path[:-1]].field.add(name=f"f{path[-1]}", number=path[-1])
        if path in leaf_types:
            field.type = leaf_types[path]
        else:
            messages[path] = schema.message_type.add(name="M" + "_".join(map(str, path)))
            field.type = kinds.TYPE_MESSAGE
            field.type_name = messages[path].name
    return message_factory.GetMessages([schema])["M"]


def _field_at(message: Any, path: tuple[int, ...]) -> Any:
    """Follow a path of field numbers down from a message, and return the value or the message there."""
    for number in path:
        message = getattr(message, f"f{number}")
    return message


def _read_dcf(path: Path) -> Dpu:
    """Read a .dcf. A field that it lacks reads as 0, as in any proto3 message."""
    try:
        message = _message_class().FromString(first_bytes(path, _LARGEST_DCF))
    except DecodeError:
        raise UserError(f"{path} is truncated, or is not a .dcf file. Give a .dcf or Vivado's .hwh.") from None
    return Dpu(**{name: _field_at(message, numbers) for name, numbers in _PATHS.items()})


def _read_hwh(path: Path) -> Dpu:
    """Read the DPU's parameters from the .hwh of a Vivado design. What it does not give keeps the tutorial's value."""
    parameters = _dpu_parameters(path)
    values: dict[str, Any] = {"summary": parameters.get("DNNDK_PRINT", "").encode()}
    for name, (_, parameter) in _FIELDS.items():
        if parameter is None:
            continue
        if not _NUMBER.fullmatch(parameters.get(parameter, "")):
            raise UserError(f"{path}: the DPU's {parameter} is missing or no number. Give a .dcf made by dlet.")
        value = int(parameters[parameter], 0)
        if name not in _DEPTH_CODES:
            values[name] = value
        elif value != _DEPTH_CODES[name]:
            raise UserError(f"{path}: {parameter}={value} is a code unknown to us. Give a .dcf made by dlet.")
    dpu = Dpu(**values)
    return replace(dpu, pool_parallel=dpu.depthwise_parallel or 1)  # the two engines are sized together


def _dpu_parameters(path: Path) -> dict[str | None, str]:
    """Find the DPU among the modules of an .hwh, and return its parameters by name. A design without one is refused."""
    modules = list(read_xml(path).iter("MODULE"))
    for module in modules:
        parameters = {item.get("NAME"): item.get("VALUE", "") for item in module.iter("PARAMETER")}
        if "ARCH_PP" in parameters:
            return parameters
    for module in modules:
        if other_version := _DPU_IP.fullmatch(module.get("VLNV", "")):
            raise UserError(
                f"{path} has version {other_version[1]} of the DPU IP, which is not served. "
                "Build the design with version 3.0, which belongs to DNNDK 3.1."
            )
    raise UserError(f"{path} has no DPU in its design. Give the .hwh of a design with the DPU IP.")
