"""A DPU's description, from a .dcf or from Vivado's .hwh, which may be inside an .xsa or .hdf, and to a .dcf.

A .dcf is a bare proto3 message whose schema is not published, so one is made here from its fields' numbers.
"""

import codecs
import re
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes, read_xml, refuse_failed_download
from yolo2dpu.dpu.description import USE_A_SERVED_DESIGN, Dpu

# A field's path is the numbers of the nested messages that lead to it, and then its own.
_CORE = (3, 2)  # the message that describes one DPU core
_ONES = (1,), (3, 1)  # fields that are 1 in every real file
_LARGEST_DCF = 1 << 16  # bytes
_LARGEST_VALUE = 1 << 20
_NUMBER = re.compile(r"0x[0-9a-fA-F]{1,8}|0|[1-9][0-9]{0,8}")
# A module's vendor, library, name and version.
_DPU_IP = re.compile(r".*:(?:dpu|dpu_eu|DPUCZDX8G):(\d{1,3})\.(\d{1,3})")
_SERVED_IP = 3, 0
_ZIP_START = b"PK\x03\x04"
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
    """Read a DPU's description from a .dcf, an .hwh, or Vivado's export of a design, which is a zip with the .hwh.

    The kind is told by the file's first bytes, whatever its name.
    """
    start = first_bytes(path).removeprefix(codecs.BOM_UTF8)
    if not start.lstrip().startswith((b"<?xml", b"<!--")):  # an .hwh starts as some web pages do
        refuse_failed_download(path)
    if start.startswith(_ZIP_START):
        dpu = _from_modules(_exported_modules(path), path)
    elif start.startswith(b"<") or path.suffix.lower() == ".hwh":
        dpu = _from_modules(list(read_xml(path).iter("MODULE")), path)
    elif start.lstrip().startswith(b"{"):
        raise UserError(f"{path} is JSON, like Vitis AI's arch.json, and no .dcf. Give the design's .hwh or .xsa.")
    else:
        dpu = _read_dcf(path)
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


def _exported_modules(path: Path) -> list[Element]:
    """The MODULE elements of every .hwh inside Vivado's export of a design, an .xsa or an .hdf."""
    modules: list[Element] = []
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
            members = [member for member in archive.infolist() if member.filename.lower().endswith(".hwh")]
            if not members:
                raise UserError(f"{path} is a zip with no .hwh in it. Give the design's .hwh, .xsa or .hdf.")
            unpacked_bytes = sum(member.file_size for member in members)
            limits.enforce(unpacked_bytes, limits.TEXT_BYTES, f"{path}, bytes of .hwh", "Is it the right file?")
            for member in members:
                modules += _modules_in(archive, member, Path(folder, "design.hwh"))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise UserError(f"{path} is damaged. Export the hardware from Vivado again, or give its .hwh.") from None
    return modules


def _modules_in(archive: zipfile.ZipFile, member: zipfile.ZipInfo, scratch: Path) -> list[Element]:
    """The MODULE elements of one .hwh in a zip, which is unpacked to `scratch`. A damaged one raises BadZipFile."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a bound
        raise zipfile.BadZipFile
    with archive.open(member) as packed:
        scratch.write_bytes(packed.read(member.file_size))
    try:
        return list(read_xml(scratch).iter("MODULE"))
    except UserError:
        raise zipfile.BadZipFile from None


def _from_modules(modules: Sequence[Element], path: Path) -> Dpu:
    """Read the DPU among the modules of the design in `path`. What they do not give keeps the tutorial's value."""
    module = _dpu_module(modules, path)
    parameters = _parameters(module)
    values: dict[str, Any] = {"summary": parameters.get("DNNDK_PRINT", "").encode()}
    for name, (_, parameter) in _FIELDS.items():
        if parameter is None:
            continue
        if not _NUMBER.fullmatch(parameters.get(parameter, "")):
            _refuse_other_version(module, path)
            raise UserError(f"{path}: the DPU's {parameter} is missing or no number. Give a .dcf made by dlet.")
        value = int(parameters[parameter], 0)
        if name not in _DEPTH_CODES:
            values[name] = value
        elif value != _DEPTH_CODES[name]:
            raise UserError(f"{path}: {parameter}={value} is a code unknown to us. Give a .dcf made by dlet.")
    dpu = Dpu(**values)
    return replace(dpu, pool_parallel=dpu.depthwise_parallel or 1)  # the two engines are sized together


def _parameters(module: Element) -> dict[str | None, str]:
    """The values of a module's parameters, by their names."""
    return {item.get("NAME"): item.get("VALUE", "") for item in module.iter("PARAMETER")}


def _dpu_module(modules: Sequence[Element], path: Path) -> Element:
    """The first of a design's modules that is a DPU, by its parameters or its IP's name. Having none is an error."""
    for module in modules:
        if "ARCH_PP" in _parameters(module) or _DPU_IP.fullmatch(module.get("VLNV", "")):
            return module
    raise UserError(f"{path} has no DPU in its design. Give the .hwh of a design with the DPU IP.")


def _refuse_other_version(module: Element, path: Path) -> None:
    """Raise a `UserError` that names the cause if a DPU's module is of an IP older or newer than DNNDK 3.1's."""
    match = _DPU_IP.fullmatch(module.get("VLNV", ""))
    if not match:
        return
    version = int(match[1]), int(match[2])
    if version == _SERVED_IP:
        return
    if version < _SERVED_IP:
        cause = "It runs with DNNDK 3.0 or earlier, whose library lacks the functions that our runtime calls"
    else:
        cause = "It runs with Vitis AI, whose instructions and runtime are not DNNDK's"
    raise UserError(
        f"{path} has version {match[1]}.{match[2]} of the DPU IP, which is not served. {cause}. {USE_A_SERVED_DESIGN}."
    )
